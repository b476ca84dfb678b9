"""Priors over networks. Defaults are practical; `from_paper` gives the theorems' values."""

from jaxbnn.priors.adaptive import Adaptive
from jaxbnn.priors.atoms import Atoms
from jaxbnn.priors.base import Prior
from jaxbnn.priors.gaussian import Gaussian
from jaxbnn.priors.horseshoe import Horseshoe
from jaxbnn.priors.hybrid import Hybrid
from jaxbnn.priors.mixture import Mixture
from jaxbnn.priors.relaxed import Relaxed
from jaxbnn.priors.spike_slab import SpikeSlab

__all__ = [
    "Adaptive",
    "Atoms",
    "Gaussian",
    "Horseshoe",
    "Hybrid",
    "Mixture",
    "Prior",
    "Relaxed",
    "SpikeSlab",
]

BY_NAME: dict[str, type[Prior]] = {
    "auto": Hybrid,  # Usually: see `jaxbnn.auto`.
    **{
        prior.name: prior
        for prior in (Gaussian, Mixture, Relaxed, SpikeSlab, Adaptive, Atoms, Hybrid, Horseshoe)
    },
}
