"""SGHMC and SGLD: a warm start, windows of tuning, then frozen dynamics."""

import math
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn import health
from jaxbnn.checks import number_between, whole_number
from jaxbnn.engine.program import Program, Record, Stage
from jaxbnn.kernels import langevin, sghmc, sgld
from jaxbnn.kernels.minibatch import stratified_rows
from jaxbnn.model import Data, Model
from jaxbnn.samplers.base import Sampler
from jaxbnn.tuning import preconditioner, step_size
from jaxbnn.tuning.warm_start import warm_start

ALIGNMENT = 64  # XLA's CPU loops over an odd length are scalar: noise then costs 4 times more.
WINDOWS = 10
STEPS_BETWEEN_INDICATORS = 50
MONITORED_ROWS = 1024
NOISE_MARGIN = 2  # The tuned step stays stable until a learned noise falls by this factor.


@dataclass(frozen=True)
class StochasticGradient(Sampler):
    """Options of SGHMC and SGLD.

    Parameters
    ----------
    thin
        Gradient steps between kept draws. SGHMC takes them five at a time.
    start_steps
        Adam steps of the warm start.
    step_scale
        Multiplies the tuned step size. Halving it shows whether discretisation matters.
    """

    thin: int = 50
    start_steps: int = 2000
    step_scale: float = 1.0

    default_warmup = 5000
    kernel: ClassVar[ModuleType]

    def __post_init__(self) -> None:
        for name in ("thin", "start_steps"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 1))
        object.__setattr__(self, "step_scale", number_between("step_scale", self.step_scale))

    def batch_size(self, rows: int, requested: int | None) -> int:
        if requested is not None:
            return min(rows, requested)
        return rows if rows <= 384 else 256 if rows <= 4096 else 512

    def program(self, model: Model, batch_size: int) -> Program:
        return LangevinProgram(self, replace(model, alignment=ALIGNMENT), batch_size)


@dataclass(frozen=True)
class SGHMC(StochasticGradient):
    """Stochastic-gradient Hamiltonian Monte Carlo, with persistent momentum."""

    name = "sghmc"
    kernel: ClassVar[ModuleType] = sghmc


@dataclass(frozen=True)
class SGLD(StochasticGradient):
    """Stochastic-gradient Langevin dynamics. It mixes far more slowly than SGHMC."""

    name = "sgld"
    kernel: ClassVar[ModuleType] = sgld


class Tuning(NamedTuple):
    windows: Array
    curvature: preconditioner.Curvature  # Averaged over recent windows.
    noise: Array  # The level at which `precision` holds.
    precision: Array
    largest_curvature: Array
    gradient_noise: Array
    caution: Array  # Shrinks the step after a window that went wrong.
    step_size: Array


class Vitals(NamedTuple):
    """Signs of trouble, summed over the current window."""

    moves: Array
    squared_error: Array
    temperature: Array


class Chain(NamedTuple):
    state: langevin.State
    in_slab: Array
    tuning: Tuning
    vitals: Vitals
    last_sound_position: Array
    expected_error: Array


@dataclass(frozen=True)
class LangevinProgram(Program):
    sampler: StochasticGradient
    model: Model
    batch_size: int

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        moves = math.ceil(warmup / self.sampler.thin)
        windows = min(WINDOWS, moves)
        tune = Stage("warm-up", LangevinProgram.tune, 1)
        stages = [tune]
        for window in range(windows):
            length = moves * (window + 1) // windows - moves * window // windows
            stages += [Stage("warm-up", LangevinProgram.move, length), tune]
        return [*stages, Stage("sampling", LangevinProgram.move, draws, keep=True)]

    def start(self, rng_key: Array, data: Data) -> tuple[Chain, Record]:
        position, expected_error = warm_start(rng_key, self.model, data, self.sampler.start_steps)
        # The monitored rows may hold more than their share of outliers.
        expected_error = jnp.maximum(expected_error, self._monitored_error(position, data))
        theta = self.model.theta(position)
        zero, zeros = jnp.zeros(()), jnp.zeros_like(theta)
        curvature = preconditioner.Curvature(zeros, zeros)
        chain = Chain(
            langevin.State(position, jnp.zeros_like(position)),
            self.model.prior.slab_log_odds(theta) > 0,
            Tuning(zero, curvature, zero, zeros, zero, zero, jnp.ones(()), zero),
            Vitals(zero, zero, zero),
            position,
            expected_error,
        )
        return chain, Record(theta, self.model.noise(position, data), expected_error, {})

    def tune(self, rng_key: Array, chain: Chain, data: Data) -> tuple[Chain, None]:
        """End a window: undo it if it went wrong, then measure the geometry again."""
        model, old = self.model, chain.tuning
        momentum_key, curvature_key, batch_key, power_key = jax.random.split(rng_key, 4)
        moves = jnp.maximum(chain.vitals.moves, 1)
        error = chain.vitals.squared_error / moves
        is_sound = error < health.tolerated_error(chain.expected_error, model.rows)
        if self._has_momentum:
            hottest = health.tolerated_temperature(moves * model.network.size)
            is_sound &= chain.vitals.temperature / moves < hottest
        position = jnp.where(is_sound, chain.state.position, chain.last_sound_position)
        in_slab = jnp.where(
            is_sound, chain.in_slab, model.prior.slab_log_odds(model.theta(position)) > 0
        )
        caution = jnp.where(is_sound, jnp.minimum(1, 1.2 * old.caution), 0.5 * old.caution)

        rate = jnp.maximum(1 / (old.windows + 1), 0.3)
        measured = preconditioner.measure_curvature(
            curvature_key, model, position, data, self.batch_size
        )
        curvature = jax.tree.map(lambda a, b: a + rate * (b - a), old.curvature, measured)
        noise = model.noise(position, data)
        precision = preconditioner.likelihood_precision(model, curvature, noise)
        scale = preconditioner.position_scale(model, precision, in_slab)
        batch = self._minibatches(batch_key, data, ()) or data
        largest = step_size.largest_curvature(power_key, model, position, scale, batch)
        largest = jnp.maximum(largest, 0.8 * old.largest_curvature)
        gradient_noise = step_size.gradient_noise(curvature, model.theta(scale))
        step = self.sampler.kernel.largest_step_size(largest, gradient_noise)
        step *= caution * self.sampler.step_scale

        tuning = Tuning(
            old.windows + 1, curvature, noise, precision, largest, gradient_noise, caution, step
        )
        state = langevin.State(position, jax.random.normal(momentum_key, position.shape))
        vitals = jax.tree.map(jnp.zeros_like, chain.vitals)
        return Chain(state, in_slab, tuning, vitals, position, chain.expected_error), None

    def move(self, rng_key: Array, chain: Chain, data: Data) -> tuple[Chain, Record]:
        """Advance to the next draw."""
        model = self.model
        blocks = math.ceil(self.sampler.thin / STEPS_BETWEEN_INDICATORS)
        block = partial(self._block, data=data, gradients=math.ceil(self.sampler.thin / blocks))
        before = chain.in_slab
        chain, _ = jax.lax.scan(block, chain, jax.random.split(rng_key, blocks))

        position, momentum = chain.state
        error = self._monitored_error(position, data)
        temperature = jnp.mean(model.theta(momentum) ** 2)
        statistics = {"step_size": chain.tuning.step_size}
        if self._has_momentum:
            statistics["temperature"] = temperature
        if model.prior.has_spike:
            statistics["slab_share"] = jnp.mean(chain.in_slab)
            statistics["mask_turnover"] = jnp.mean(chain.in_slab != before)
        vitals = jax.tree.map(jnp.add, chain.vitals, Vitals(jnp.ones(()), error, temperature))
        record = Record(model.theta(position), model.noise(position, data), error, statistics)
        return chain._replace(vitals=vitals), record

    @property
    def _has_momentum(self) -> bool:
        return isinstance(self.sampler, SGHMC)

    def _monitored_error(self, position: Array, data: Data) -> Array:
        """The mean squared residual on evenly spaced rows; NaN if the chain has diverged."""
        model = self.model
        monitored = data.take(slice(None, None, math.ceil(model.rows / MONITORED_ROWS)))
        # Clipping can hide infinite weights from the residuals, which never see the noise.
        is_finite = jnp.isfinite(position).all() & jnp.isfinite(model.noise(position, data))
        return jnp.where(is_finite, model.mean_squared_error(position, monitored), jnp.nan)

    def _block(
        self, chain: Chain, rng_key: Array, data: Data, gradients: int
    ) -> tuple[Chain, None]:
        """Draw the indicators given the weights, then run the dynamics given the indicators."""
        model, tuning, kernel = self.model, chain.tuning, self.sampler.kernel
        indicator_key, batch_key, steps_key = jax.random.split(rng_key, 3)
        in_slab = chain.in_slab
        if model.prior.has_spike:
            log_odds = model.prior.slab_log_odds(model.theta(chain.state.position))
            uniform = jax.random.uniform(indicator_key, chain.state.position.shape)
            in_slab = model.theta(uniform) < jax.nn.sigmoid(log_odds)
        bound: float | Array = model.prior.support
        if bound < math.inf:
            bound = model.join(jnp.full(model.network.size, bound), jnp.inf)
        target = langevin.Target(
            lambda position, batch: jax.grad(model.log_likelihood)(position, batch or data),
            partial(model.log_prior_grad, precision=model.prior.precision(in_slab)),
            bound,
        )
        scale = preconditioner.position_scale(model, tuning.precision, in_slab)
        if model.learns_noise:
            # Curvature grows as the noise falls, so past the margin the weights slow down too.
            fall = model.noise(chain.state.position, data) / tuning.noise
            brake = jnp.minimum(1, NOISE_MARGIN * fall)
            scale *= model.join(jnp.full(model.network.size, brake), 1.0)
        parameters = langevin.Parameters(tuning.step_size, scale, tuning.gradient_noise)

        def step(state: langevin.State, item: tuple[Array, Data | None]) -> tuple:
            return kernel.step(item[0], state, item[1], target, parameters), None

        steps = math.ceil(gradients / kernel.GRADIENTS_A_STEP)
        batches = self._minibatches(batch_key, data, (steps, kernel.GRADIENTS_A_STEP))
        state, _ = jax.lax.scan(step, chain.state, (jax.random.split(steps_key, steps), batches))
        return chain._replace(state=state, in_slab=in_slab), None

    def _minibatches(self, rng_key: Array, data: Data, shape: tuple[int, ...]) -> Data | None:
        """Minibatches stacked to `shape`, or None if every gradient sees all rows."""
        if self.batch_size == self.model.rows:
            return None
        batches = data.take(stratified_rows(rng_key, self.model.rows, self.batch_size, shape))
        return batches._replace(noise_scale=jnp.full(shape, data.noise_scale))
