"""Draws and what people ask of them, their diagnostics and their files."""

# Pickles name these.
from jaxbnn.posterior.posterior import Posterior, load, unpickle

__all__ = ["Posterior", "load", "unpickle"]
