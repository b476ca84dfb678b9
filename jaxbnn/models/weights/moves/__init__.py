"""Metropolis and Gibbs moves between the gradient steps."""
