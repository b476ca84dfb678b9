"""The prior of the paper's Theorem 2."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from numpy.typing import NDArray

from jaxbnn.core.arrays import Key
from jaxbnn.core.network import Network
from jaxbnn.models.weights import wiring
from jaxbnn.models.weights.prior import practical
from jaxbnn.models.weights.prior.base import Components, Room, WeightPrior
from jaxbnn.models.weights.prior.spike_slab import LARGEST_BOUND, log_masks
from jaxbnn.support.options import between, whole

MEDIAN_SIZE, DEEP_MEDIAN_SIZE = 4, 24
WIDTH_A_SIZE, WEIGHTS_A_UNIT = 2, 4
LEFT_OUT = 1e-12  # The prior probability of the sizes above the default capacity.
LARGEST_CAPACITY, MOST_WEIGHTS = 2000, 5_000_000


@dataclass(frozen=True)
class Adaptive(WeightPrior):
    """A spike-and-slab prior whose sizes follow from a random N: that of Theorem 2.

    With n rows, N = ceil(Z / log(n)²) for a positive Poisson Z. The network has two hidden layers
    of 2N units, and 8N of its weights are uniform within `SpikeSlab`'s default bound.
    The summary's statistics hold N's posterior: its mean `N`, and `P(N=k)` for each value drawn.

    Parameters
    ----------
    multiplier
        The paper's H. If given, the sizes are those of its (17): depth L = ceil(H log n), width
        H·N, and H·N·L weights that are Uniform[-N^H, N^H]. No move builds a ramp in so deep a
        network, so N then stays near its median.
    rate
        The paper's lambda, the Poisson rate. By default 4 log(n)², which puts N's prior median at
        4, or with a `multiplier` 24 log(n)².
    capacity
        The largest N that is sampled, up to 2000. By default it leaves out a prior probability
        of 1e-12 at most, and with no `multiplier` allows `SpikeSlab`'s default width and 8
        more. The fit warns if over 1% of the draws reach it.
    rows
        The n of these formulas. `fit` takes it from the data, and other uses must give it.

    Examples
    --------
    >>> prior = jaxbnn.priors.Adaptive(rows=100)
    >>> theta = prior.sample(jax.random.key(0), prior.network(inputs=1))
    """

    multiplier: Annotated[int, whole(1, 16)] | None = None
    rate: Annotated[float, between(0, 1e9)] | None = None
    capacity: Annotated[int, whole(1, LARGEST_CAPACITY)] | None = None
    rows: Annotated[int, whole(2)] | None = None

    name = "adaptive"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rows is not None:
            self._fill_in(self.rows)

    def _fill_in(self, rows: int) -> None:
        multiplier, unit = self.multiplier, math.log(rows) ** 2
        rate = self.rate or (DEEP_MEDIAN_SIZE if multiplier else MEDIAN_SIZE) * unit
        least = 1 if multiplier else (practical.sparse_network(rows, 1).width + 8) // WIDTH_A_SIZE
        tail = scipy.stats.poisson.isf(LEFT_OUT, max(rate, 1))
        capacity = self.capacity or max(least, math.ceil(tail / unit) + 1)
        if capacity > LARGEST_CAPACITY or capacity ** (multiplier or 1) > LARGEST_BOUND:
            raise ValueError(
                f"N would reach {capacity}; the limits are {LARGEST_CAPACITY} for N and "
                f"{LARGEST_BOUND:g} for N^multiplier. Lower rate, multiplier or capacity."
            )
        for name, value in (("rate", rate), ("capacity", capacity)):
            object.__setattr__(self, name, value)

    def as_released(self, rows: int) -> Self:
        """In 0.1.0 the multiplier had a default, and the other defaults followed it."""
        if self.multiplier:
            return self
        multiplier = max(1, math.floor(math.log(self.rows or rows) / 7))
        rate = None if self.rate == replace(self, rate=None).rate else self.rate
        capacity = None if self.capacity == replace(self, capacity=None).capacity else self.capacity
        return replace(self, multiplier=multiplier, rate=rate, capacity=capacity)

    def network(self, inputs: int = 1) -> Network:
        """The network at the largest N. At a smaller N, the weights of its spare units are 0."""
        network = Network(inputs, self._depth, self.width(self._given("capacity")))
        if network.size > MOST_WEIGHTS:
            raise ValueError(
                f"The adaptive network would have {network.size:,} weights, and the limit is "
                f"{MOST_WEIGHTS:,}. Lower rate, multiplier or capacity."
            )
        return network

    def on_layers(self, rows: int, inputs: int, network: Network | None) -> tuple[Self, Network]:
        if rows < 2 and self.rows is None:
            raise ValueError("The adaptive prior divides by log(n), so it needs at least 2 rows.")
        prior = replace(self, rows=self.rows or rows)
        return prior, prior._checked(network or prior.network(inputs))

    def width(self, size: Any) -> Any:
        return (self.multiplier or WIDTH_A_SIZE) * size

    def nonzeros(self, size: Any) -> Any:
        return self.width(size) * (self._depth if self.multiplier else WEIGHTS_A_UNIT)

    def bound(self, size: Any) -> Any:
        if self.multiplier:
            return (1.0 * size) ** self.multiplier
        return practical.bound(self._given("rows"))

    def size(self, in_slab: Array) -> Array:
        """The N of a network with these indicators."""
        return in_slab.sum() // self.nonzeros(1)

    @property
    def sizes(self) -> NDArray:
        return np.arange(1, self._given("capacity") + 1)

    @property
    def log_size_probabilities(self) -> NDArray:
        """Equation (18), for each of `sizes`."""
        rate, unit = self._given("rate"), math.log(self._given("rows")) ** 2
        counts = np.arange(1, math.floor(self.sizes[-1] * unit) + 1)
        log_counts = scipy.stats.poisson.logpmf(counts, rate) - math.log(-math.expm1(-rate))
        table = np.full(len(self.sizes), -np.inf)
        np.logaddexp.at(table, np.ceil(counts / unit).astype(int) - 1, log_counts)
        return table

    def components(self, in_slab: Array | None = None) -> Components:
        size = self._typical_size if in_slab is None else self.size(in_slab)
        return Components(0.0, self.bound(size), is_uniform=True)

    def room(self, network: Network) -> Room:
        size = self._typical_size if self.multiplier else self._given("capacity")
        return Room(self.width(size), self.nonzeros(size))

    def moving_weights(self, network: Any) -> int:
        return int(self.nonzeros(self._typical_size))

    def suits_ramps(self, inputs: int) -> bool:
        return True

    def sample(self, rng_key: Key, network: Network) -> Array:
        """Draw a `theta` for `self.network(inputs)`. The units that exist are a random subset."""
        size_key, units_key, mask_key, slab_key = jax.random.split(rng_key, 4)
        size = 1 + jax.random.categorical(size_key, self.log_size_probabilities)
        ranks = jax.random.uniform(units_key, (network.depth, network.width)).argsort(axis=1)
        exists = wiring.among(self._checked(network), list(ranks < self.width(size)))
        in_slab = wiring.choose(mask_key, exists, self.nonzeros(size))
        slab = self.components(in_slab).slab
        return jnp.where(in_slab, slab.sample(slab_key, (network.size,)), 0)

    def log_density(self, theta: Array) -> Array:
        """The mask's probability times the nonzero weights' density; -inf off the support."""
        inputs = 1 + (len(theta) - self.network().size) // self.network().width
        network, in_slab = self.network(inputs), theta != 0
        size = jnp.clip(self.size(in_slab), 1, self.capacity)
        width, count, bound = self.width(size), self.nonzeros(size), self.bound(size)
        used = jnp.stack(
            [
                jnp.sum(weights.any(axis=1) | biases | onward.any(axis=0))
                for (weights, biases), (onward, _) in pairwise(network.unflatten(in_slab))
            ]
        )
        # The chance that the units in use are among those that exist.
        index = jnp.arange(network.width)
        log_chances = jnp.log(jnp.maximum(width - index, 0) / (network.width - index))
        value = jnp.where(index < used[:, None], log_chances, 0).sum() - count * jnp.log(2 * bound)
        value += jnp.asarray(self.log_size_probabilities - self.log_mask_counts(inputs))[size - 1]
        is_supported = (in_slab.sum() == count) & jnp.all(jnp.abs(theta) <= bound)
        return jnp.where(is_supported, value, -jnp.inf)

    def log_mask_counts(self, inputs: int) -> NDArray:
        """The logarithm of the number of masks, for each of `sizes`."""
        networks = [Network(inputs, self._depth, self.width(size)) for size in self.sizes]
        counts = self.nonzeros(self.sizes)
        return np.array([log_masks(own.size, k) for own, k in zip(networks, counts, strict=True)])

    @property
    def _depth(self) -> int:
        log_rows = math.log(self._given("rows"))
        return max(1, math.ceil(self.multiplier * log_rows)) if self.multiplier else 2

    @property
    def _typical_size(self) -> int:
        table = self.log_size_probabilities
        if not np.isfinite(table).any():
            raise ValueError(f"With {self.rows} rows, no N up to the capacity is possible.")
        return int(self.sizes[table.argmax()])

    def _given(self, name: str) -> Any:
        if self.rows is None:
            raise ValueError("Give Adaptive its rows. Only fit can take them from the data.")
        return getattr(self, name)

    def _checked(self, network: Network) -> Network:
        own = self.network(network.inputs)
        if replace(network, clip=None) != own:
            raise ValueError(
                f"The adaptive prior sizes its own network, here of depth {own.depth} and width "
                f"{own.width}. Leave network out."
            )
        return network
