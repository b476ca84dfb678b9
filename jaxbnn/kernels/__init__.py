"""Markov transitions. They are pure, and know nothing of files, devices or progress."""
