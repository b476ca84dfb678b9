"""Markov transitions on a set of atoms."""
