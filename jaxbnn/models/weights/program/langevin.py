"""One chain of SGHMC or SGLD: a start, windows of tuning, then frozen dynamics."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core import noise as likelihood
from jaxbnn.core.program import Program, Record, Stage
from jaxbnn.mcmc import health, langevin
from jaxbnn.mcmc.minibatch import stratified_rows
from jaxbnn.models.weights.moves import mask, rescale
from jaxbnn.models.weights.moves import mask_sweep as mask_round
from jaxbnn.models.weights.prior.base import Components, ContinuousPrior
from jaxbnn.models.weights.state import Data, Model
from jaxbnn.models.weights.warmup import preconditioner, step_size
from jaxbnn.models.weights.warmup.adam import Adam, with_noise
from jaxbnn.models.weights.warmup.adam_program import AdamProgram

WINDOWS = 10
STEPS_BETWEEN_INDICATORS = 50
RETREAT = 0.8  # Of the step, after a burst.
FLOAT32_DIGITS = 32  # Of its 38, the rest are for sums over rows.
NOISE_MARGIN = 2  # The tuned step stays stable until a learned noise falls by this factor.
CURVATURE_MARGIN = 4  # A weight's step is shortened once its curvature has grown by this factor.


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
    last_sound: tuple[Array, Array]  # The position and indicators.
    error: Array  # The mean squared residual on the monitored rows.
    expected_error: Array
    moves: Array
    rates: mask_round.Rates  # Of the latest round.
    places: Array | None  # See `kernels.rescale`.
    log_global_scale: Array | None = None  # The horseshoe's.


@dataclass(frozen=True)
class LangevinProgram(Program):
    kernel: Any  # The module `coin_sghmc`, `sghmc` or `sgld` of `kernels`.
    model: Model
    batch_size: int
    thin: int
    adam_steps: int | None  # None if the chains are given (theta, noise) to start from.
    step_scale: float
    is_steep: bool  # Whether a few large weights make f, which calls for moves on all rows.

    @property
    def needs_float64(self) -> bool:
        return self.model.prior.idle_digits(self.model.network) > FLOAT32_DIGITS

    def prepare(self, data: Data) -> Data:
        return jax.tree.map(lambda part: jnp.asarray(part, float), data)

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        moves = math.ceil(warmup / self.thin)
        windows = min(WINDOWS, moves)
        tune = Stage("warm-up", LangevinProgram.tune, 1)
        stages = [tune]
        for window in range(windows):
            length = moves * (window + 1) // windows - moves * window // windows
            stages += [Stage("warm-up", LangevinProgram.move, length), tune]
        return [*stages, Stage("sampling", LangevinProgram.move, draws, keep=True)]

    @property
    def search(self) -> Program | None:
        if self.adam_steps is None:
            return None
        return AdamProgram(Adam(self.model, self.adam_steps), self.needs_float64)

    def start(self, rng_key: Array, data: Data, origin: Any = None) -> tuple[Chain, Record]:
        if self.search:
            return self._first(rng_key, *with_noise(self.model, origin, data), data)
        theta, noise = (part.astype(float) for part in origin)
        position = self.model.join(theta, 0.0)
        error = jnp.maximum(self.model.mean_squared_error(position, data), noise**2)
        log_noise = likelihood.log_from_noise(jnp.sqrt(error), data.noise_scale)
        return self._first(rng_key, self.model.join(theta, log_noise), error, data)

    def _first(
        self, rng_key: Array, position: Array, expected_error: Array, data: Data
    ) -> tuple[Chain, Record]:
        # The monitored rows may hold more than their share of outliers.
        error = self._monitored_error(position, data)
        expected_error = jnp.maximum(expected_error, error)
        theta = self.model.theta(position)
        zero, zeros = jnp.zeros(()), jnp.zeros_like(theta)
        curvature = preconditioner.Curvature(zeros, zeros, zeros)
        in_slab = mask_round.first_mask(jax.random.fold_in(rng_key, 2), self.model, theta)
        chain = Chain(
            langevin.State(position, jnp.zeros_like(position)),
            in_slab,
            Tuning(zero, curvature, zero, zeros, zero, zero, jnp.ones(()), zero),
            Vitals(zero, zero, zero),
            (position, in_slab),
            error,
            expected_error,
            jnp.zeros((), int),
            mask_round.Rates(zero, zero, zero, zero),
            mask_round.draw_places(jax.random.fold_in(rng_key, 3), self.model),
        )
        return chain, Record(theta, self.model.noise(position, data), expected_error, {})

    def tune(self, rng_key: Array, chain: Chain, data: Data) -> tuple[Chain, None]:
        """End a window: undo it if it went wrong, then measure the geometry again."""
        model, old = self.model, chain.tuning
        momentum_key, batch_key, power_key, places_key = jax.random.split(rng_key, 4)
        moves = jnp.maximum(chain.vitals.moves, 1)
        error = chain.vitals.squared_error / moves
        is_sound = error < health.tolerated_error(chain.expected_error, model.rows)
        if self.kernel.HAS_MOMENTUM:
            hottest = health.tolerated_temperature(moves * self._moving_weights)
            is_sound &= chain.vitals.temperature / moves < hottest
        current = chain.state.position, chain.in_slab
        position, in_slab = mask.select(is_sound, current, chain.last_sound)
        state = langevin.State(position, jax.random.normal(momentum_key, position.shape))
        chain = chain._replace(state=state, in_slab=in_slab, last_sound=(position, in_slab))
        caution = jnp.where(is_sound, jnp.minimum(1, 1.2 * old.caution), 0.5 * old.caution)

        rate = jnp.maximum(1 / (old.windows + 1), 0.3)
        measured = preconditioner.measure_curvature(model, position, data, self.batch_size)
        curvature = jax.tree.map(lambda a, b: a + rate * (b - a), old.curvature, measured)
        noise = model.noise(position, data)
        precision = (curvature.diagonal + curvature.reserve) / noise**2
        if self.is_steep:
            precision = self._outgrown(precision, measured, noise, in_slab)
        prior = self._components(jax.random.fold_in(rng_key, 4), chain)
        scale = preconditioner.position_scale(model, precision, prior.variance(in_slab))
        batch = self._minibatches(batch_key, data, ()) or data
        largest = step_size.largest_curvature(power_key, model, position, scale, batch)
        largest = jnp.maximum(largest, 0.8 * old.largest_curvature)
        gradient_noise = step_size.gradient_noise(curvature, model.theta(scale))
        step = self.kernel.largest_step_size(largest, gradient_noise)
        step *= caution * self.step_scale

        tuning = Tuning(
            old.windows + 1, curvature, noise, precision, largest, gradient_noise, caution, step
        )
        vitals = jax.tree.map(jnp.zeros_like, chain.vitals)
        chain = chain._replace(error=self._monitored_error(position, data))
        places = mask_round.draw_places(places_key, model)
        return chain._replace(tuning=tuning, vitals=vitals, places=places), None

    def move(self, rng_key: Array, chain: Chain, data: Data) -> tuple[Chain, Record]:
        """Advance to the next draw."""
        model = self.model
        blocks = math.ceil(self.thin / STEPS_BETWEEN_INDICATORS)
        block = partial(self._block, data=data, gradients=math.ceil(self.thin / blocks))
        old, statistics = chain, {"step_size": chain.tuning.step_size}
        if self._has_rounds:
            rng_key, round_key = jax.random.split(rng_key)
            is_due = chain.moves % mask_round.period(self._passes) == 0
            chain = jax.lax.cond(is_due, self._round, lambda *_: chain, round_key, chain, data)
        chain, _ = jax.lax.scan(block, chain, jax.random.split(rng_key, blocks))

        chain, statistics["undone_rounds"] = self._unless_burst(old, chain, data)
        (position, momentum), error = chain.state, chain.error
        # Weights in a narrow spike never feel the data, and would hide the others' heat.
        moving = chain.in_slab | (not model.prior.is_sparse)
        excess = jnp.sum(model.theta(momentum) ** 2 - 1, where=moving)
        temperature = 1 + excess / jnp.maximum(moving.sum(), self._moving_weights)
        if self.kernel.HAS_MOMENTUM:
            statistics["temperature"] = temperature
        statistics |= self._statistics(old.in_slab, chain)
        vitals = jax.tree.map(jnp.add, chain.vitals, Vitals(jnp.ones(()), error, temperature))
        record = Record(model.theta(position), model.noise(position, data), error, statistics)
        return chain._replace(vitals=vitals, moves=chain.moves + 1), record

    def _statistics(self, before: Array, chain: Chain) -> dict[str, Array]:
        statistics = {}
        if self.model.prior.has_spike:
            statistics["slab_share"] = jnp.mean(chain.in_slab)
            statistics["mask_turnover"] = jnp.mean(chain.in_slab != before)
        if self.is_steep:
            statistics |= mask_round.statistics(self.model, before, chain.in_slab, chain.rates)
        return statistics

    def _components(self, rng_key: Array, chain: Chain) -> Components:
        """The prior that the gradient steps see, given the chain's indicators."""
        return self.model.prior.components(chain.in_slab)

    def _unless_burst(self, old: Chain, new: Chain, data: Data) -> tuple[Chain, Array]:
        """Undo a move that met more curvature than the step can bear, and shorten the step."""
        new = new._replace(error=self._monitored_error(new.state.position, data))
        before, after = (
            jnp.maximum(own.error, self.model.noise(own.state.position, data) ** 2)
            for own in (old, new)
        )
        is_burst = health.is_burst(before, after, self.model.rows) & jnp.isfinite(after)
        tuning = old.tuning._replace(
            caution=RETREAT * old.tuning.caution, step_size=RETREAT * old.tuning.step_size
        )
        undone = old._replace(state=old.state._replace(momentum=-old.state.momentum), tuning=tuning)
        return mask.select(is_burst, undone, new), is_burst

    def _round(self, rng_key: Array, chain: Chain, data: Data) -> Chain:
        """Make the Metropolis moves."""
        model, tuning, position = self.model, chain.tuning, chain.state.position
        state, places = mask.State(model.theta(position), chain.in_slab), chain.places
        precision = tuning.precision
        if places is not None:
            rng_key, scale_key = jax.random.split(rng_key)
            bound = model.prior.components(chain.in_slab).bound
            state, places, factors = rescale.step(scale_key, model.layered, bound, state, places)
            precision /= factors**2
        state, rates = mask_round.step(
            rng_key, model, state, data, model.noise(position, data), self._passes
        )
        return self._moved(chain._replace(rates=rates, places=places), state, precision, data)

    def _moved(self, chain: Chain, state: mask.State, precision: Array, data: Data) -> Chain:
        """Take up a round's weights, and slow any that it left far stiffer."""
        model, tuning, in_slab = self.model, chain.tuning, state.in_slab
        position = chain.state.position.at[: model.network.size].set(state.theta)
        measured = preconditioner.measure_curvature(model, position, data, self.batch_size)
        precision = self._outgrown(precision, measured, tuning.noise, in_slab)
        return chain._replace(
            state=chain.state._replace(position=position),
            in_slab=in_slab,
            tuning=tuning._replace(precision=precision),
        )

    def _outgrown(
        self, precision: Array, measured: preconditioner.Curvature, noise: Array, in_slab: Array
    ) -> Array:
        """Raise the precisions that are far too low. Never lowering any makes this die out."""
        needed = (measured.diagonal + measured.reserve) / noise**2
        variance = self.model.prior.components(in_slab).variance(in_slab)
        scale = self.model.theta(preconditioner.position_scale(self.model, precision, variance))
        return jnp.where(needed * scale**2 > CURVATURE_MARGIN, needed, precision)

    @property
    def _has_rounds(self) -> bool:
        return self.is_steep

    @property
    def _moving_weights(self) -> int:
        return self.model.prior.moving_weights(self.model.network)

    @property
    def _passes(self) -> float:
        return self.thin * self.batch_size / self.model.rows

    def _monitored_error(self, position: Array, data: Data) -> Array:
        """The mean squared residual on evenly spaced rows; NaN if the chain has diverged."""
        model = self.model
        monitored = data.take(slice(None, None, math.ceil(model.rows / health.MONITORED_ROWS)))
        # Clipping can hide infinite weights from the residuals, which never see the noise.
        is_finite = jnp.isfinite(position).all() & jnp.isfinite(model.noise(position, data))
        return jnp.where(is_finite, model.mean_squared_error(position, monitored), jnp.nan)

    def _block(
        self, chain: Chain, rng_key: Array, data: Data, gradients: int
    ) -> tuple[Chain, None]:
        """Draw the indicators given the weights, then run the dynamics given the indicators."""
        model, tuning, kernel = self.model, chain.tuning, self.kernel
        indicator_key, batch_key, steps_key = jax.random.split(rng_key, 3)
        in_slab = chain.in_slab
        if isinstance(model.prior, ContinuousPrior) and model.prior.has_spike:
            log_odds = model.prior.slab_log_odds(model.theta(chain.state.position))
            uniform = jax.random.uniform(indicator_key, chain.state.position.shape)
            in_slab = model.theta(uniform) < jax.nn.sigmoid(log_odds)
        prior = self._components(indicator_key, chain._replace(in_slab=in_slab))
        bound = prior.bound
        if prior.is_uniform:
            bound = model.join(jnp.full(model.network.size, bound), jnp.inf)
        target = langevin.Target(
            lambda position, batch: jax.grad(model.log_likelihood)(position, batch or data),
            partial(model.log_prior_grad, precision=prior.precision(in_slab)),
            bound,
            needs_normal_noise=chain.log_global_scale is not None,
        )
        scale = preconditioner.position_scale(model, tuning.precision, prior.variance(in_slab))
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
