"""What NUTS and MCLMC share: the density of all rows, over unbounded coordinates."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.program import Program, Record
from jaxbnn.models.weights.prior.base import ContinuousPrior
from jaxbnn.models.weights.prior.horseshoe import Horseshoe
from jaxbnn.models.weights.program import noncentred
from jaxbnn.models.weights.state import Data, Model
from jaxbnn.models.weights.warmup.adam import Adam, with_noise
from jaxbnn.models.weights.warmup.adam_program import AdamProgram

START_STEPS = 1000


class Chain(NamedTuple):
    state: Any  # BlackJAX's, over unbounded coordinates.
    tuned: dict[str, Array]  # The arguments of its kernel.
    tuning: Any  # What warm-up has gathered.


@dataclass(frozen=True)
class FullBatchProgram(Program):
    model: Model

    def log_density(self, unbounded: Array, data: Data) -> Array:
        if isinstance(self.model.prior, Horseshoe):
            return noncentred.log_density(self.model, unbounded, data)
        _, log_jacobian = _bound(self.model.theta(unbounded), self.model.prior.components().bound)
        return self.model.log_density(self._position(unbounded), data) + log_jacobian

    @property
    def search(self) -> Program:
        return AdamProgram(Adam(self.model, START_STEPS))

    def _first(self, origin: Array, data: Data) -> tuple[Array, Record]:
        model, bound = self.model, self.model.prior.components().bound
        position, expected_error = with_noise(model, origin, data)
        inner = 0.99 * bound  # The bound itself lies at infinity.
        theta = jnp.clip(model.theta(position), -inner, inner)
        unbounded = model.join(_unbound(theta, bound), model.log_noise(position))
        if isinstance(model.prior, Horseshoe):
            unbounded = noncentred.from_position(model, position)
        return unbounded, Record(theta, model.noise(position, data), expected_error, {})

    def _record(self, before: Chain, after: Chain, statistics: dict, data: Data) -> Record:
        model, prior = self.model, self.model.prior
        old, new = (self._position(chain.state.position) for chain in (before, after))
        statistics = {"step_size": after.tuned["step_size"], **statistics}
        if isinstance(prior, ContinuousPrior) and prior.has_spike:
            was_slab, is_slab = (prior.slab_log_odds(model.theta(end)) > 0 for end in (old, new))
            statistics["mask_turnover"] = jnp.mean(was_slab != is_slab)
        if isinstance(prior, Horseshoe):
            log_global_scale = noncentred.log_global_scale(after.state.position)
            statistics |= prior.statistics(model.theta(new), log_global_scale)
        error = model.mean_squared_error(new, data)
        return Record(model.theta(new), model.noise(new, data), error, statistics)

    def _position(self, unbounded: Array) -> Array:
        if isinstance(self.model.prior, Horseshoe):
            return noncentred.to_position(self.model, unbounded)
        theta, _ = _bound(self.model.theta(unbounded), self.model.prior.components().bound)
        return self.model.join(theta, self.model.log_noise(unbounded))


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
