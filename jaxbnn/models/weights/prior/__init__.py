"""Priors on weights. Defaults are practical; `from_paper` gives the theorems' values."""
