"""The tabular benchmark's suite: numbers, classes and counts, beside peers at their defaults."""
