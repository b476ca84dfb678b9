"""Distributions of a target given f: one file each, and a line in `BY_NAME`."""

from jaxbnn.core.likelihood import Likelihood
from jaxbnn.likelihoods.normal import Normal

__all__ = ["Likelihood", "Normal"]

BY_NAME: dict[str, type[Likelihood]] = {
    "normal": Normal,
}
