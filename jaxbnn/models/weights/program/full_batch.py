"""What NUTS and MCLMC share: the density of all rows, over unbounded coordinates."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import stored_as
from jaxbnn.core.data import Data
from jaxbnn.core.program import Pilot, Program, Record
from jaxbnn.models.weights.prior.base import ContinuousPrior
from jaxbnn.models.weights.prior.horseshoe import Horseshoe
from jaxbnn.models.weights.program import noncentred
from jaxbnn.models.weights.state import WeightDensity
from jaxbnn.models.weights.warmup.adam import Adam, with_noise

START_STEPS = 1000


@stored_as("state tuned tuning")
class Chain(NamedTuple):
    state: Any  # BlackJAX's, over unbounded coordinates.
    tuned: dict[str, Array]  # The arguments of its kernel.
    tuning: Any  # What warm-up has gathered.


@dataclass(frozen=True)
class FullBatchProgram(Program):
    density: WeightDensity

    def log_density(self, unbounded: Array, data: Data) -> Array:
        if isinstance(self.density.prior, Horseshoe):
            return noncentred.log_density(self.density, unbounded, data)
        _, log_jacobian = _bound(
            self.density.theta(unbounded), self.density.prior.components().bound
        )
        return self.density.log_density(self._position(unbounded), data) + log_jacobian

    @property
    def pilot(self) -> Pilot:
        return Pilot(Adam(self.density, START_STEPS))

    def _first(self, origin: Array, data: Data) -> tuple[Array, Record]:
        density, bound = self.density, self.density.prior.components().bound
        position, expected_error = with_noise(density, origin, data)
        inner = 0.99 * bound  # The bound itself lies at infinity.
        theta = jnp.clip(density.theta(position), -inner, inner)
        unbounded = density.join(_unbound(theta, bound), density.extras(position))
        if isinstance(density.prior, Horseshoe):
            unbounded = noncentred.from_position(density, position)
        return unbounded, density.record(
            density.join(theta, density.extras(position)), expected_error, {}, data
        )

    def _record(self, before: Chain, after: Chain, statistics: dict, data: Data) -> Record:
        density, prior = self.density, self.density.prior
        old, new = (self._position(chain.state.position) for chain in (before, after))
        statistics = {"step_size": after.tuned["step_size"], **statistics}
        if isinstance(prior, ContinuousPrior) and prior.has_spike:
            was_slab, is_slab = (prior.slab_log_odds(density.theta(end)) > 0 for end in (old, new))
            statistics["mask_turnover"] = jnp.mean(was_slab != is_slab)
        if isinstance(prior, Horseshoe):
            log_global_scale = noncentred.log_global_scale(after.state.position)
            statistics |= prior.statistics(density.theta(new), log_global_scale)
        return density.record(new, density.mean_squared_error(new, data), statistics, data)

    def _position(self, unbounded: Array) -> Array:
        if isinstance(self.density.prior, Horseshoe):
            return noncentred.to_position(self.density, unbounded)
        theta, _ = _bound(self.density.theta(unbounded), self.density.prior.components().bound)
        return self.density.join(theta, self.density.extras(unbounded))


def _bound(values: Array, bound: float) -> tuple[Array, Array]:
    """Map the real line onto (-bound, bound), and give the log Jacobian.

    Unlike a shifted sigmoid, tanh keeps small weights precise under the paper's huge bounds.
    """
    if bound == math.inf:
        return values, jnp.zeros(())
    ratio = values / bound
    log_slope = 2 * (math.log(2) - ratio - jax.nn.softplus(-2 * ratio))
    return jnp.clip(bound * jnp.tanh(ratio), -bound, bound), log_slope.sum()


def _unbound(theta: Array, bound: float) -> Array:
    return theta if bound == math.inf else bound * jnp.arctanh(theta / bound)
