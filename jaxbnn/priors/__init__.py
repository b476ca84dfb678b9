"""Priors over networks. Defaults are practical; `from_paper` gives the theorems' values."""

from jaxbnn.priors.atoms import Atoms
from jaxbnn.priors.base import Prior
from jaxbnn.priors.gaussian import Gaussian
from jaxbnn.priors.mixture import Mixture
from jaxbnn.priors.relaxed import Relaxed

__all__ = ["Atoms", "Gaussian", "Mixture", "Prior", "Relaxed"]

BY_NAME: dict[str, type[Prior]] = {
    "auto": Mixture,
    **{prior.name: prior for prior in (Gaussian, Mixture, Relaxed, Atoms)},
}
