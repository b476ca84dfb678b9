"""From tables as people keep them to the numbers that a network takes. Nothing here imports JAX."""
