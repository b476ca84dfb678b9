"""What Examples 2 and 3 share: a normal spike of any width, mixed with a slab."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.network import Network
from jaxbnn.models.weights.prior.base import ContinuousPrior, Room
from jaxbnn.support.checks import number_between

# Samplers widen a narrower spike to this, so that its variance and precision fit in float32.
# Weights this small are lost to rounding in the network's output either way.
LOG_NARROWEST_SAMPLED_SPIKE = math.log(1e-15)
# Distances from zero, in spike widths, are capped here so that their squares stay finite.
FARTHEST = 1e6


@dataclass(frozen=True)
class Shrinkage(ContinuousPrior):
    """Independent weights from (1 - slab_probability)·Normal(0, spike_scale²) + a slab."""

    slab_probability: float = 0.3
    spike_scale: float | None = None
    log_spike_scale: float | None = field(default=None, kw_only=True)

    default_spike_scale: ClassVar[float] = 0.1

    def __post_init__(self) -> None:
        probability = number_between("slab_probability", self.slab_probability, 0, 1)
        object.__setattr__(self, "slab_probability", probability)
        if self.log_spike_scale is None:
            given = self.default_spike_scale if self.spike_scale is None else self.spike_scale
            object.__setattr__(self, "spike_scale", number_between("spike_scale", given))
        elif self.spike_scale is None:
            logarithm = number_between("log_spike_scale", self.log_spike_scale, -1e9, 40)
            object.__setattr__(self, "log_spike_scale", logarithm)
        else:
            raise ValueError("Give spike_scale or log_spike_scale, not both.")

    def room(self, network: Network) -> Room:
        share = self.slab_probability if self.is_sparse else 1
        return Room(network.width, max(1, round(share * network.size)))

    @property
    def _log_odds(self) -> float:
        return math.log(self.slab_probability) - math.log1p(-self.slab_probability)

    @property
    def _log_spike(self) -> float:
        if self.log_spike_scale is not None:
            return self.log_spike_scale
        assert self.spike_scale is not None
        return math.log(self.spike_scale)

    @property
    def _log_sampled_spike(self) -> float:
        return max(self._log_spike, LOG_NARROWEST_SAMPLED_SPIKE)

    @property
    def _sampled_spike(self) -> float:
        return math.exp(self._log_sampled_spike)

    def sample(self, rng_key: Array, network: AnyNetwork) -> Array:
        choice_key, spike_key, slab_key = jax.random.split(rng_key, 3)
        shape = (network.size,)
        return jnp.where(
            jax.random.bernoulli(choice_key, self.slab_probability, shape),
            self.components().slab.sample(slab_key, shape),
            math.exp(self._log_spike) * jax.random.normal(spike_key, shape),
        )

    def log_density(self, theta: Array) -> Array:
        return jnp.logaddexp(*self._log_components(theta, self._log_spike)).sum()

    def slab_log_odds(self, theta: Array) -> Array:
        spike, slab = self._log_components(theta, self._log_sampled_spike)
        return slab - spike

    def _log_components(self, theta: Array, log_spike: float) -> tuple[Array, Array]:
        """The joint log density of each weight with the spike, and with the slab."""
        # The spike keeps its true height even when its width is below the smallest float.
        log_narrowest = math.log(10 * FARTHEST / float(jnp.finfo(theta.dtype).max))
        width = math.exp(max(log_spike, log_narrowest))
        distance = jnp.clip(theta, -FARTHEST * width, FARTHEST * width) * (1 / width)
        log_height = math.log1p(-self.slab_probability) - log_spike - 0.5 * math.log(math.tau)
        slab = math.log(self.slab_probability) + self.components().slab_log_density(theta)
        return log_height - 0.5 * distance**2, slab
