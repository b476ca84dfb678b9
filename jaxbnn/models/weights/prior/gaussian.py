"""The paper's Example 1."""

import math
from dataclasses import dataclass
from typing import Self

from jax import Array

from jaxbnn import theory
from jaxbnn.core.arrays import Key
from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.network import Network
from jaxbnn.models.weights.prior import practical
from jaxbnn.models.weights.prior.base import Components, ContinuousPrior
from jaxbnn.support.options import Positive


@dataclass(frozen=True)
class Gaussian(ContinuousPrior):
    """Independent Normal(0, scale²) weights, with no shrinkage: the paper's Example 1.

    The name "gaussian" stands for a wide slab where "mixture" stands for a sparse prior.

    Parameters
    ----------
    scale
        The standard deviation of every weight and bias.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y, prior=jaxbnn.priors.Gaussian(scale=1.0))
    """

    scale: Positive = 0.5

    name = "gaussian"
    has_spike = False

    @classmethod
    def from_paper(cls, sizes: theory.Sizes) -> Self:
        """Example 1 for `jaxbnn.theory.sizes(n, s, p)`."""
        return cls(scale=theory.gaussian_example(sizes).sigma)

    @classmethod
    def for_jumps(cls, rows: int, network: Network) -> Self:
        return cls(practical.slab_scale(rows))

    def components(self, in_slab: Array | None = None) -> Components:
        return Components(self.scale, self.scale, log_odds=math.inf)

    def sample(self, rng_key: Key, network: AnyNetwork) -> Array:
        return self.components().slab.sample(rng_key, (network.size,))

    def log_density(self, theta: Array) -> Array:
        return self.components().slab_log_density(theta).sum()
