"""Distributions of a target given f: one file each, and a line in `BY_NAME`."""

from jaxbnn.core.likelihood import Likelihood
from jaxbnn.likelihoods.classes import Classes
from jaxbnn.likelihoods.count import Count
from jaxbnn.likelihoods.normal import Normal
from jaxbnn.likelihoods.robust import Robust

__all__ = ["Classes", "Count", "Likelihood", "Normal", "Robust"]

BY_NAME: dict[str, type[Likelihood]] = {
    "normal": Normal,
    "robust": Robust,
    "classes": Classes,
    "count": Count,
}
