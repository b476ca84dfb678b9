"""One package for each model, and their registry."""
