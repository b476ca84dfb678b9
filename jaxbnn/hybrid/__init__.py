"""The hybrid model: a dense network plus corner atoms, behind shared input gates."""
