"""One restart of a point estimate: cycles of projected Adam, each kept only if it helps."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxbnn.core.arrays import Key, select, stored_as
from jaxbnn.core.data import Data
from jaxbnn.core.noise import NOISE_FLOOR
from jaxbnn.core.program import Pilot, Program, Record, Stage
from jaxbnn.core.rows import sum_rows
from jaxbnn.mcmc.minibatch import minibatch
from jaxbnn.models.weights.state import WeightDensity
from jaxbnn.models.weights.warmup.preconditioner import measure_curvature
from jaxbnn.models.weights.warmup.start import Start
from jaxbnn.models.weights.wiring import largest

CYCLE = 250  # Steps, over which the learning rate falls to zero.
# In conditional standard deviations. One rate in the weights' own units would wreck steep ramps.
LEARNING_RATE = 0.5
RETREAT, RECOVERY = 0.5, 1.5


@stored_as("theta noise squared_error penalty caution")
class Estimate(NamedTuple):
    theta: Array
    noise: Array  # Held at its start, since a joint mode shrinks it to the floor if f can.
    squared_error: Array  # Mean over rows.
    penalty: Array
    step_factor: Array  # Shrinks the steps, and the changes of support, after a cycle that failed.


@dataclass(frozen=True)
class DescentProgram(Program):
    """Minimise the squared residuals over twice the noise variance, plus a penalty."""

    density: WeightDensity
    batch_size: int
    origin: Start
    step_scale: float

    @property
    def pilot(self) -> Pilot:
        return self.origin.pilot(self.density)

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        return [
            Stage("descent", DescentProgram.descend, math.ceil(warmup / CYCLE)),
            Stage("descent", DescentProgram.report, draws, keep=True),
        ]

    def start(self, rng_key: Key, data: Data, origin: Any = None) -> tuple[Estimate, Record]:
        """A learned noise comes from held-out rows or from a posterior draw, never from the fit."""
        density = self.density
        position, _ = self.origin.position(density, origin, data)
        theta, noise = density.theta(position), density.noise(position, data)
        first = self._judged(within(theta, density.prior.components().bound), noise, data)
        return first, Record(first.theta, noise, first.squared_error, {})

    def descend(self, rng_key: Key, old: Estimate, data: Data) -> tuple[Estimate, None]:
        """Choose the weights that may be nonzero by a proximal step, then optimise those."""
        density, parts = replace(self.density, learns_noise=False), self.density.prior.components()
        data = data._replace(noise_scale=old.noise)
        measured = measure_curvature(density, old.theta, data, self.batch_size)
        stiffness = 1 / parts.slab_variance if density.prior.is_sparse else parts.spike_scale**-2
        support = jnp.ones_like(old.theta, bool)
        if density.prior.is_sparse:
            metric = (measured.precision(old.noise) + stiffness) / old.step_factor
            slope = jax.grad(self._squared_error)(old.theta, data) * density.rows / 2 / old.noise**2
            support = self._support(old.theta - slope / metric, metric)
        # Steps follow the residuals, which a known noise may be far from.
        spread = jnp.maximum(old.squared_error, (NOISE_FLOOR * old.noise) ** 2)
        scale = support * jax.lax.rsqrt(measured.precision(jnp.sqrt(spread)) + stiffness)
        rate = LEARNING_RATE * self.step_scale * old.step_factor
        optimiser = optax.adam(lambda step: rate * optax.cosine_decay_schedule(1.0, CYCLE)(step))

        def objective(theta: Array, batch: Data) -> Array:
            return self._penalty(theta) - density.log_likelihood(theta, batch)

        def step(carry: tuple[Array, optax.OptState], key: Array) -> tuple[tuple, None]:
            (theta, state), batch = carry, minibatch(key, data, self.batch_size)
            gradient = jax.grad(objective)(theta, batch)
            update, state = optimiser.update(scale * gradient * old.noise**2 / spread, state)
            return (within(theta + scale * update, parts.bound), state), None

        first = jnp.where(support, old.theta, 0), optimiser.init(old.theta)
        (theta, _), _ = jax.lax.scan(step, first, jax.random.split(rng_key, CYCLE))
        new = self._judged(theta, old.noise, data)
        saved = density.rows * (old.squared_error - new.squared_error) / 2 / old.noise**2
        helps = (saved > new.penalty - old.penalty) & jnp.isfinite(theta).all()
        step_factor = jnp.minimum(1, old.step_factor * jnp.where(helps, RECOVERY, RETREAT))
        return select(helps, new, old)._replace(step_factor=step_factor), None

    def report(self, rng_key: Key, estimate: Estimate, data: Data) -> tuple[Estimate, Record]:
        theta, noise, squared_error, penalty, _ = estimate
        return estimate, Record(theta, noise, squared_error, {"penalty": penalty})

    def _judged(self, theta: Array, noise: Array, data: Data) -> Estimate:
        error = self._squared_error(theta, data)
        return Estimate(theta, noise, error, self._penalty(theta), jnp.ones(()))

    def _squared_error(self, theta: Array, data: Data) -> Array:
        @jax.checkpoint  # The gradient then holds one block's activations at a time.
        def total(is_real: Array, x: Array, y: Array) -> Array:
            return jnp.sum((y - self.density.network.apply(theta, x)) ** 2, where=is_real)

        return sum_rows(total, data.x, data.y, axis=0) / self.density.rows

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
        prior = self.density.prior
        nonzeros = prior.room(self.density.layered).nonzeros
        return project(target, nonzeros, prior.components().bound, metric) != 0


@dataclass(frozen=True)
class MapProgram(DescentProgram):
    """A narrow spike counts by its probability, as a point mass at zero.

    By its height, each weight would cost hundreds of nats under the paper's values, and the mode
    would be f = 0 whatever the posterior says.
    """

    def _penalty(self, theta: Array) -> Array:
        if not self.density.prior.is_sparse:
            return -self.density.prior.log_density(theta)
        return jnp.sum(self._slab_cost(theta), where=theta != 0)

    def _support(self, target: Array, metric: Array) -> Array:
        parts = self.density.prior.components()
        best = within(target * metric / (metric + parts.precision(jnp.array(True))), parts.bound)
        return metric * best * (2 * target - best) / 2 > self._slab_cost(best)

    def _slab_cost(self, theta: Array) -> Array:
        parts = self.density.prior.components()
        assert parts.log_odds is not None
        return -parts.log_odds - parts.slab.log_prob(theta)


def project(theta: Array, nonzeros: int, bound: float, metric: ArrayLike = 1.0) -> Array:
    """The nearest point of the paper's Theta(L, W, S, B), by sum(metric * (point - theta)²)."""
    clipped = within(theta, bound)
    saved = metric * clipped * (2 * theta - clipped)  # By keeping a weight instead of zeroing it.
    return jnp.where(largest(saved, nonzeros), clipped, 0)


def within(theta: Array, bound: float) -> Array:
    """Clip to [-bound, bound], even where the nearest float to `bound` lies outside."""
    limit = np.asarray(bound, theta.dtype)
    if float(limit) > bound:
        limit = np.nextafter(limit, np.zeros_like(limit))
    return jnp.clip(theta, -limit, limit)
