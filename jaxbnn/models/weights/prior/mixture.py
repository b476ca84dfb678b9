"""The paper's Example 2."""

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


@dataclass(frozen=True)
class Mixture(Shrinkage):
    """Independent weights from a mixture of a narrow and a wide normal.

    Parameters
    ----------
    slab_probability
        The weight of the wide component, the paper's pi2.
    spike_scale, log_spike_scale
        The narrow component's standard deviation (default 0.1), or its natural logarithm.
    slab_scale
        The wide component's standard deviation.
    """

    slab_scale: float = 0.7

    name = "mixture"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "slab_scale", number_between("slab_scale", self.slab_scale))
        if self._log_spike > math.log(self.slab_scale):
            raise ValueError(
                f"The spike ({math.exp(self._log_spike):g}) is wider than the slab "
                f"({self.slab_scale:g}). Lower spike_scale or raise slab_scale."
            )

    @classmethod
    def from_paper(cls, sizes: theory.Sizes) -> Self:
        """Example 2 for `jaxbnn.theory.sizes(n, s, p)`."""
        example = theory.mixture_example(sizes)
        return cls(example.pi2, log_spike_scale=example.log_sigma1, slab_scale=example.sigma2)

    @classmethod
    def for_jumps(cls, rows: int, network: Network) -> Self:
        share = practical.slab_probability(network)
        return cls(share, practical.spike_scale(rows), practical.slab_scale(rows))

    def components(self, in_slab: Array | None = None) -> Components:
        return Components(self._sampled_spike, self.slab_scale, False, self._log_odds)
