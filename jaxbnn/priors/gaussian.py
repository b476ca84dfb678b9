"""The paper's Example 1."""

from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Normal

from jaxbnn import theory
from jaxbnn.checks import number_between
from jaxbnn.network import Network
from jaxbnn.priors.base import WeightPrior


@dataclass(frozen=True)
class Gaussian(WeightPrior):
    """Independent Normal(0, scale²) weights: a slab with no spike."""

    scale: float = 0.5

    name = "gaussian"
    has_spike = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", number_between("scale", self.scale))

    @classmethod
    def from_paper(cls, sizes: theory.Sizes) -> Self:
        """Example 1 for `jaxbnn.theory.sizes(n, s, p)`."""
        return cls(scale=theory.gaussian_example(sizes).sigma)

    def sample(self, rng_key: Array, network: Network) -> Array:
        return Normal(0.0, self.scale).sample(rng_key, (network.size,))

    def log_density(self, theta: Array) -> Array:
        return Normal(0.0, self.scale, validate_args=False).log_prob(theta).sum()

    def slab_log_odds(self, theta: Array) -> Array:
        return jnp.full_like(theta, jnp.inf)

    def variance(self, in_slab: Array) -> Array:
        return jnp.full(in_slab.shape, self.scale**2)
