"""One restart of a point estimate: rounds of projected Adam, each kept only if it helps."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxbnn.core import noise as likelihood
from jaxbnn.core import rows as blocks
from jaxbnn.core.program import Program, Record, Stage
from jaxbnn.mcmc.minibatch import stratified_rows
from jaxbnn.models.weights.moves.mask import select
from jaxbnn.models.weights.program.projection import project, within
from jaxbnn.models.weights.state import Data, Model
from jaxbnn.models.weights.warmup.adam import Adam, with_noise
from jaxbnn.models.weights.warmup.adam_program import AdamProgram
from jaxbnn.models.weights.warmup.preconditioner import measure_curvature

ROUND = 250  # Steps, over which the learning rate falls to zero.
# In conditional standard deviations. One rate in the weights' own units would wreck steep ramps.
LEARNING_RATE = 0.5
RETREAT, RECOVERY = 0.5, 1.5


class Estimate(NamedTuple):
    theta: Array
    noise: Array  # Held at its start, since a joint mode shrinks it to the floor if f can.
    squared_error: Array  # Mean over rows.
    penalty: Array
    caution: Array  # Shrinks the steps, and the changes of support, after a round that failed.


@dataclass(frozen=True)
class DescentProgram(Program):
    """Minimise the squared residuals over twice the noise variance, plus a penalty."""

    model: Model
    batch_size: int
    adam_steps: int | None  # None if the restarts are given (theta, noise) to begin from.
    step_scale: float

    def prepare(self, data: Data) -> Data:
        return jax.tree.map(lambda part: jnp.asarray(part, float), data)

    @property
    def search(self) -> Program | None:
        return None if self.adam_steps is None else AdamProgram(Adam(self.model, self.adam_steps))

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        return [
            Stage("descent", DescentProgram.descend, math.ceil(warmup / ROUND)),
            Stage("descent", DescentProgram.report, draws, keep=True),
        ]

    def start(self, rng_key: Array, data: Data, origin: Any = None) -> tuple[Estimate, Record]:
        """A learned noise comes from held-out rows or from a posterior draw, never from the fit."""
        model = self.model
        if self.search:
            position, _ = with_noise(model, origin, data)
            theta, noise = model.theta(position), model.noise(position, data)
        else:
            theta, noise = (part.astype(float) for part in origin)
        first = self._judged(within(theta, model.prior.components().bound), noise, data)
        return first, Record(first.theta, noise, first.squared_error, {})

    def descend(self, rng_key: Array, old: Estimate, data: Data) -> tuple[Estimate, None]:
        """Choose the weights that may be nonzero by a proximal step, then optimise those."""
        model, parts = replace(self.model, learns_noise=False), self.model.prior.components()
        data = data._replace(noise_scale=old.noise)
        measured = measure_curvature(model, old.theta, data, self.batch_size)
        curvature = measured.diagonal + measured.reserve
        stiffness = 1 / parts.slab_variance if model.prior.is_sparse else parts.spike_scale**-2
        support = jnp.ones_like(old.theta, bool)
        if model.prior.is_sparse:
            metric = (curvature / old.noise**2 + stiffness) / old.caution
            slope = jax.grad(self._squared_error)(old.theta, data) * model.rows / 2 / old.noise**2
            support = self._support(old.theta - slope / metric, metric)
        # Steps follow the residuals, which a known noise may be far from.
        spread = jnp.maximum(old.squared_error, (likelihood.NOISE_FLOOR * old.noise) ** 2)
        scale = support * jax.lax.rsqrt(curvature / spread + stiffness)
        rate = LEARNING_RATE * self.step_scale * old.caution
        optimiser = optax.adam(lambda step: rate * optax.cosine_decay_schedule(1.0, ROUND)(step))

        def objective(theta: Array, batch: Data) -> Array:
            return self._penalty(theta) - model.log_likelihood(theta, batch)

        def step(carry: tuple[Array, optax.OptState], key: Array) -> tuple[tuple, None]:
            (theta, state), batch = carry, data
            if self.batch_size < model.rows:
                batch = data.take(stratified_rows(key, model.rows, self.batch_size))
            gradient = jax.grad(objective)(theta, batch)
            update, state = optimiser.update(scale * gradient * old.noise**2 / spread, state)
            return (within(theta + scale * update, parts.bound), state), None

        first = jnp.where(support, old.theta, 0), optimiser.init(old.theta)
        (theta, _), _ = jax.lax.scan(step, first, jax.random.split(rng_key, ROUND))
        new = self._judged(theta, old.noise, data)
        saved = model.rows * (old.squared_error - new.squared_error) / 2 / old.noise**2
        helps = (saved > new.penalty - old.penalty) & jnp.isfinite(theta).all()
        caution = jnp.minimum(1, old.caution * jnp.where(helps, RECOVERY, RETREAT))
        return select(helps, new, old)._replace(caution=caution), None

    def report(self, rng_key: Array, estimate: Estimate, data: Data) -> tuple[Estimate, Record]:
        theta, noise, squared_error, penalty, _ = estimate
        return estimate, Record(theta, noise, squared_error, {"penalty": penalty})

    def _judged(self, theta: Array, noise: Array, data: Data) -> Estimate:
        error = self._squared_error(theta, data)
        return Estimate(theta, noise, error, self._penalty(theta), jnp.ones(()))

    def _squared_error(self, theta: Array, data: Data) -> Array:
        @jax.checkpoint  # The gradient then holds one block's activations at a time.
        def total(is_real: Array, x: Array, y: Array) -> Array:
            return jnp.sum((y - self.model.network.apply(theta, x)) ** 2, where=is_real > 0)

        return blocks.sum_rows(total, data.x, data.y) / self.model.rows

    @abstractmethod
    def _penalty(self, theta: Array) -> Array: ...

    @abstractmethod
    def _support(self, target: Array, metric: Array) -> Array:
        """The nonzeros of the point that minimises the penalty plus half its squared distance."""


@dataclass(frozen=True)
class LeastSquaresProgram(DescentProgram):
    def _penalty(self, theta: Array) -> Array:
        return jnp.zeros(())

    def _support(self, target: Array, metric: Array) -> Array:
        prior = self.model.prior
        nonzeros = prior.room(self.model.layered).nonzeros
        return project(target, nonzeros, prior.components().bound, metric) != 0


@dataclass(frozen=True)
class MapProgram(DescentProgram):
    """A narrow spike counts by its probability, as a point mass at zero.

    By its height, each weight would cost hundreds of nats under the paper's values, and the mode
    would be f = 0 whatever the posterior says.
    """

    def _penalty(self, theta: Array) -> Array:
        if not self.model.prior.is_sparse:
            return -self.model.prior.log_density(theta)
        return jnp.sum(self._slab_cost(theta), where=theta != 0)

    def _support(self, target: Array, metric: Array) -> Array:
        parts = self.model.prior.components()
        best = within(target * metric / (metric + parts.precision(jnp.array(True))), parts.bound)
        return metric * best * (2 * target - best) / 2 > self._slab_cost(best)

    def _slab_cost(self, theta: Array) -> Array:
        parts = self.model.prior.components()
        assert parts.log_odds is not None
        return -parts.log_odds - parts.slab.log_prob(theta)
