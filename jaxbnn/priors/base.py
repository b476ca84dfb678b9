"""What samplers ask of a prior."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from jax import Array

from jaxbnn.network import Network


class Prior(ABC):
    """A distribution over networks. Subclasses are frozen dataclasses of plain numbers."""

    name: ClassVar[str]

    @abstractmethod
    def sample(self, rng_key: Array, network: Network) -> Array:
        """Draw a `theta` for `network`."""


class WeightPrior(Prior):
    """A prior under which each weight lies in a spike or a slab.

    Given these indicators a weight is normal or uniform, so its gradient is one product and
    its scale is known however narrow the spike. Gradient samplers work in that form.
    """

    has_spike: ClassVar[bool] = True

    @property
    def support(self) -> float:
        """Samplers keep every weight within [-support, support]."""
        return math.inf

    @abstractmethod
    def log_density(self, theta: Array) -> Array:
        """The log density of `theta`, with the indicators summed out."""

    @abstractmethod
    def slab_log_odds(self, theta: Array) -> Array:
        """The log odds that each weight lies in the slab, given its value."""

    @abstractmethod
    def variance(self, in_slab: Array) -> Array:
        """The variance of each weight, given its indicator."""

    def precision(self, in_slab: Array) -> Array:
        """Given the indicators, the log density has gradient `-precision * theta`."""
        return 1 / self.variance(in_slab)
