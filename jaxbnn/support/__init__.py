"""Argument checks, files and signals. Nothing here imports JAX."""
