"""The prior of the paper's Theorem 1."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Self

import jax
import jax.numpy as jnp
from jax import Array
from scipy import special

from jaxbnn import theory
from jaxbnn.core.arrays import Key
from jaxbnn.core.network import Network
from jaxbnn.models.weights.prior import practical
from jaxbnn.models.weights.prior.base import Components, Room, WeightPrior
from jaxbnn.support.options import Count, between

LARGEST_BOUND = 1e15  # Its square must fit in float32.


@dataclass(frozen=True)
class SpikeSlab(WeightPrior):
    """Exactly `nonzeros` weights, chosen uniformly, are Uniform[-bound, bound]; the rest are 0.

    It is the prior of Theorem 1, with practical defaults. For n rows and d inputs the default
    network has L = 2 hidden layers of W = 1.5 ∛n units, rounded up to eights and at least 24.

    Parameters
    ----------
    nonzeros
        The paper's S. By default (1 + min(L, 3) + min(d, 3)) W + L, which is room for a ramp on
        most units, and at most half the weights.
    bound
        The paper's B. By default 3 ∛n and at least 4, so that a ramp fits between two inputs.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y, prior=jaxbnn.priors.SpikeSlab(nonzeros=40, bound=10.0))
    """

    nonzeros: Count | None = None
    bound: Annotated[float, between(0, LARGEST_BOUND)] | None = None

    name = "spike_slab"

    @classmethod
    def from_paper(cls, sizes: theory.Sizes) -> Self:
        """Theorem 1's S and B for `jaxbnn.theory.sizes(n, s, p)`."""
        return cls(sizes.S, sizes.B)

    def on_layers(self, rows: int, inputs: int, network: Network | None) -> tuple[Self, Network]:
        network = network or practical.sparse_network(rows, inputs)
        prior = replace(
            self,
            nonzeros=self.nonzeros or practical.nonzeros(network),
            bound=self.bound or practical.bound(rows),
        )
        prior._count(network.size)
        return prior, network

    def components(self, in_slab: Array | None = None) -> Components:
        return Components(0.0, self._given()[1], is_uniform=True)

    def room(self, network: Network) -> Room:
        return Room(network.width, self._count(network.size))

    def suits_ramps(self, inputs: int) -> bool:
        return True

    def sample(self, rng_key: Key, network: Network) -> Array:
        mask_key, slab_key = jax.random.split(rng_key)
        in_slab = jax.random.permutation(mask_key, network.size) < self._count(network.size)
        return jnp.where(in_slab, self.components().slab.sample(slab_key, (network.size,)), 0)

    def log_density(self, theta: Array) -> Array:
        """The mask's probability times the nonzero weights' density; -inf off the support."""
        count, bound = self._count(len(theta)), self._given()[1]
        is_supported = (jnp.count_nonzero(theta) == count) & jnp.all(jnp.abs(theta) <= bound)
        value = -log_masks(len(theta), count) - count * math.log(2 * bound)
        return jnp.where(is_supported, value, -jnp.inf)

    def _given(self) -> tuple[int, float]:
        if self.nonzeros is None or self.bound is None:
            raise ValueError("Give SpikeSlab its nonzeros and bound. Only fit can choose them.")
        return self.nonzeros, self.bound

    def _count(self, weights: int) -> int:
        count = self._given()[0]
        if count > weights:
            raise ValueError(
                f"nonzeros is {count}, but the network has only {weights} weights. "
                "Lower nonzeros or pass a larger network."
            )
        return count


def log_masks(weights: int, nonzeros: int) -> float:
    """The logarithm of the binomial coefficient."""
    return -math.log(weights + 1) - float(special.betaln(weights - nonzeros + 1, nonzeros + 1))
