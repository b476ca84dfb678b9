"""A new prior on weights. Use it as `jaxbnn.fit(x, y, prior=Box())`."""

import math
from dataclasses import dataclass

import jax.numpy as jnp

from jaxbnn.models.weights.prior.base import Components, ContinuousPrior


@dataclass(frozen=True)
class Box(ContinuousPrior):
    """Every weight is uniform on [-bound, bound]: a slab without a spike."""

    bound: float = 3.0

    name = "box"
    has_spike = False

    def components(self, in_slab=None):
        return Components(self.bound, self.bound, is_uniform=True, log_odds=math.inf)

    def slab_log_odds(self, theta):
        return jnp.full_like(theta, jnp.inf)

    def log_density(self, theta):
        return self.components().slab_log_density(theta).sum()

    def sample(self, rng_key, network):
        return self.components().slab.sample(rng_key, (network.size,))
