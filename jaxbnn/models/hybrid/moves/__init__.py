"""Markov transitions on each part of the hybrid."""
