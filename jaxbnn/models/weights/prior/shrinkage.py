"""The paper's Examples 2 and 3: a normal spike of any width, mixed with a slab."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn import theory
from jaxbnn.core.arrays import Key
from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.network import Network
from jaxbnn.models.weights.prior import practical
from jaxbnn.models.weights.prior.base import Components, ContinuousPrior, Room
from jaxbnn.support.options import Positive, Share, between

# Samplers widen a narrower spike to this, so that its variance and precision fit in float32.
# Weights this small are lost to rounding in the network's output either way.
LOG_NARROWEST_SAMPLED_SPIKE = math.log(1e-15)
# Distances from zero, in spike widths, are capped here so that their squares stay finite.
FARTHEST = 1e6
SPIKE_SCALE = 0.1
# Samplers stay within the bound, which leaves out under 1e-6 of a spike this many times narrower.
SPIKES_IN_BOUND = 5


@dataclass(frozen=True)
class Shrinkage(ContinuousPrior):
    """Independent weights from (1 - slab_probability)·Normal(0, spike_scale²) + a slab."""

    slab_probability: Share = 0.3
    spike_scale: Positive | None = None
    log_spike_scale: Annotated[float, between(-1e9, 40)] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.log_spike_scale is None:
            object.__setattr__(self, "spike_scale", self.spike_scale or SPIKE_SCALE)
        elif self.spike_scale is not None:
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

    def sample(self, rng_key: Key, network: AnyNetwork) -> Array:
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


@dataclass(frozen=True)
class Mixture(Shrinkage):
    """Independent weights from a narrow and a wide normal: the paper's Example 2.

    An object always means its own values. With one input, two or more hidden layers and a sampler
    that can cross a narrow spike, the name "mixture" stands for a sparse prior that holds jumps.
    In the sizes of `SpikeSlab`, its slab has probability S/T and variance B²/3, and its spike the
    standard deviation 0.001 / (B² √n).

    Parameters
    ----------
    slab_probability
        The weight of the wide component, the paper's pi2.
    spike_scale, log_spike_scale
        The narrow component's standard deviation (default 0.1), or its natural logarithm. Below
        1/30 of the slab's it is narrow, and gradients do not cross it. Samplers take it to be at
        least 1e-15.
    slab_scale
        The wide component's standard deviation.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y, prior=jaxbnn.priors.Mixture(0.5, spike_scale=0.05))
    """

    slab_scale: Positive = 0.7

    name = "mixture"

    def __post_init__(self) -> None:
        super().__post_init__()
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


@dataclass(frozen=True)
class Relaxed(Shrinkage):
    """A narrow normal mixed with Uniform[-bound, bound]: the paper's Example 3.

    With the values of `from_paper` it meets Theorem 3, as the other two examples do not. The name
    "relaxed" stands for a sparse prior with the bound B where "mixture" stands for one.

    Parameters
    ----------
    slab_probability
        The weight of the uniform component, the paper's pi2.
    spike_scale, log_spike_scale
        As for `Mixture`.
    bound
        The paper's B, at least five times the spike's standard deviation. Bounces heat a weight
        that the data press against it: raise it then, or use `NUTS`.

    Examples
    --------
    >>> posterior = jaxbnn.fit(x, y, prior=jaxbnn.priors.Relaxed(bound=4.0))
    >>> paper = jaxbnn.priors.Relaxed.from_paper(jaxbnn.theory.sizes(100, s=1, p=1))
    """

    slab_probability: Share = 0.15
    bound: Positive = 2.0

    name = "relaxed"

    def __post_init__(self) -> None:
        super().__post_init__()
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
