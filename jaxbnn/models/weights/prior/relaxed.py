"""The paper's Example 3."""

import math
from dataclasses import dataclass
from typing import Self

from jax import Array

from jaxbnn import theory
from jaxbnn.core.network import Network
from jaxbnn.models.weights.prior import practical
from jaxbnn.models.weights.prior.base import Components
from jaxbnn.models.weights.prior.shrinkage import Shrinkage
from jaxbnn.support.checks import number_between

# Samplers stay within the bound, which leaves out under 1e-6 of a spike this many times narrower.
SPIKES_IN_BOUND = 5


@dataclass(frozen=True)
class Relaxed(Shrinkage):
    """The relaxed spike-and-slab: a narrow normal mixed with Uniform[-bound, bound].

    Parameters
    ----------
    slab_probability
        The weight of the uniform component, the paper's pi2.
    spike_scale, log_spike_scale
        The spike's standard deviation (default 0.1), or its natural logarithm.
    bound
        The paper's B, at least five times the spike's standard deviation.
    """

    slab_probability: float = 0.15
    bound: float = 2.0

    name = "relaxed"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "bound", number_between("bound", self.bound))
        if self._log_spike > math.log(self.bound / SPIKES_IN_BOUND) + 1e-9:
            raise ValueError(
                f"The spike ({math.exp(self._log_spike):g}) spills over the bound "
                f"({self.bound:g}). Keep spike_scale at or below bound / {SPIKES_IN_BOUND}."
            )

    @classmethod
    def from_paper(cls, sizes: theory.Sizes) -> Self:
        """Example 3 for `jaxbnn.theory.sizes(n, s, p)`."""
        example = theory.relaxed_example(sizes)
        return cls(example.pi2, log_spike_scale=example.log_sigma1, bound=example.B)

    @classmethod
    def for_jumps(cls, rows: int, network: Network) -> Self:
        share = practical.slab_probability(network)
        return cls(share, practical.spike_scale(rows), practical.bound(rows))

    def components(self, in_slab: Array | None = None) -> Components:
        return Components(self._sampled_spike, self.bound, True, self._log_odds)
