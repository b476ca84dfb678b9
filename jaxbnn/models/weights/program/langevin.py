"""One chain of SGHMC or SGLD: a start, windows of tuning, then frozen dynamics."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnn.core.arrays import Flag, Key, Mask, select, stored_as
from jaxbnn.core.data import Data
from jaxbnn.core.program import Pilot, Program, Record, Stage
from jaxbnn.core.together import branch
from jaxbnn.mcmc import health, langevin
from jaxbnn.mcmc.minibatch import stratified_rows
from jaxbnn.models.weights.moves import mask, mask_sweep, rescale
from jaxbnn.models.weights.prior.base import Components, ContinuousPrior
from jaxbnn.models.weights.state import WeightDensity
from jaxbnn.models.weights.warmup import preconditioner
from jaxbnn.models.weights.warmup.start import Start

WINDOWS = 10
STEPS_BETWEEN_INDICATORS = 50
RETREAT = 0.8  # Of the step, after a burst.
FLOAT32_DIGITS = 32  # Of its 38, the rest are for sums over rows.
NOISE_MARGIN = 2  # The tuned step stays stable until a learned noise falls by this factor.
CURVATURE_MARGIN = 4  # A weight's step is shortened once its curvature has grown by this factor.


@stored_as("windows curvature noise precision largest_curvature gradient_noise caution step_size")
class Tuning(NamedTuple):
    windows: Array
    curvature: preconditioner.Curvature  # Averaged over recent windows.
    noise: Array  # The level at which `precision` holds.
    precision: Array
    largest_curvature: Array
    gradient_noise: Array
    step_factor: Array  # Shrinks the step after a window that went wrong.
    step_size: Array


@stored_as("moves squared_error temperature")
class Totals(NamedTuple):
    """Signs of trouble, summed over the current window."""

    moves: Array
    squared_error: Array
    temperature: Array


@stored_as(
    "state in_slab tuning vitals last_sound",
    "error expected_error moves rates places log_global_scale unit_rates idle_share",
)
class Chain(NamedTuple):
    state: langevin.State
    in_slab: Mask
    tuning: Tuning
    totals: Totals
    last_sound: tuple[Array, Array]  # The position and indicators.
    error: Array  # The mean squared residual on the monitored rows.
    expected_error: Array
    moves: Array
    rates: mask_sweep.Rates  # Of the latest sweep.
    places: Array | None  # See `moves.rescale`.
    log_global_scale: Array | None = None  # The horseshoe's.
    unit_rates: Any = None
    idle_share: Array | None = None  # See `units.sweep`.


@dataclass(frozen=True)
class LangevinProgram(Program):
    kernel: Any  # The module `coin_sghmc`, `sghmc` or `sgld` of `mcmc`.
    density: WeightDensity
    batch_size: int
    thin: int
    origin: Start
    step_scale: float
    is_steep: bool  # Whether a few large weights make f, which calls for moves on all rows.

    undoes_divergence = False  # Otherwise it ends the chain, and is reported.

    @property
    def needs_float64(self) -> bool:
        return self.density.prior.idle_digits(self.density.network) > FLOAT32_DIGITS

    def prepare(self, data: Data) -> Data:
        data = data.bare()
        return jax.tree.map(lambda part: jnp.asarray(part, float), data)

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        moves = math.ceil(warmup / self.thin)
        windows = min(WINDOWS, moves)
        tune = Stage("warm-up", type(self).tune, 1)
        stages = [tune]
        for window in range(windows):
            length = moves * (window + 1) // windows - moves * window // windows
            stages += [Stage("warm-up", type(self).move, length), tune]
        return [*stages, Stage("sampling", type(self).move, draws, keep=True)]

    @property
    def pilot(self) -> Pilot:
        return self.origin.pilot(self.density, self.needs_float64)

    def start(self, rng_key: Key, data: Data, origin: Any = None) -> tuple[Chain, Record]:
        position, expected_error = self.origin.position(self.density, origin, data)
        # The monitored rows may hold more than their share of outliers.
        error = self.density.monitored_error(position, data)
        expected_error = jnp.maximum(expected_error, error)
        theta = self.density.theta(position)
        zero, zeros = jnp.zeros(()), jnp.zeros_like(theta)
        curvature = preconditioner.Curvature(zeros, zeros, zeros)
        in_slab = mask_sweep.first_mask(jax.random.fold_in(rng_key, 2), self.density, theta)
        chain = Chain(
            langevin.State(position, jnp.zeros_like(position)),
            in_slab,
            Tuning(zero, curvature, zero, zeros, zero, zero, jnp.ones(()), zero),
            Totals(zero, zero, zero),
            (position, in_slab),
            error,
            expected_error,
            jnp.zeros((), int),
            mask_sweep.Rates(zero, zero, zero, zero),
            mask_sweep.draw_places(jax.random.fold_in(rng_key, 3), self.density),
        )
        return chain, self.density.record(position, expected_error, {}, data)

    def tune(self, rng_key: Key, chain: Chain, data: Data) -> tuple[Chain, None]:
        """End a window: undo it if it went wrong, then measure the geometry again."""
        density, old = self.density, chain.tuning
        momentum_key, batch_key, power_key, places_key = jax.random.split(rng_key, 4)
        moves = jnp.maximum(chain.totals.moves, 1)
        error = chain.totals.squared_error / moves
        is_sound = error < health.tolerated_error(chain.expected_error, density.counted_rows)
        if self.kernel.HAS_MOMENTUM:
            hottest = health.tolerated_temperature(moves * self._moving_weights)
            is_sound &= chain.totals.temperature / moves < hottest
        current = chain.state.position, chain.in_slab
        position, in_slab = select(is_sound, current, chain.last_sound)
        state = langevin.State(position, jax.random.normal(momentum_key, position.shape))
        chain = chain._replace(state=state, in_slab=in_slab, last_sound=(position, in_slab))
        step_factor = jnp.where(
            is_sound, jnp.minimum(1, 1.2 * old.step_factor), 0.5 * old.step_factor
        )

        rate = jnp.maximum(1 / (old.windows + 1), 0.3)
        measured = preconditioner.measure_curvature(density, position, data, self.batch_size)
        curvature = jax.tree.map(lambda a, b: a + rate * (b - a), old.curvature, measured)
        noise = density.noise(position, data)
        precision = curvature.precision(noise)
        if self.is_steep:
            precision = self._outgrown(precision, measured, noise, in_slab)
        prior = self._components(jax.random.fold_in(rng_key, 4), chain)
        scale = preconditioner.position_scale(density, precision, prior.variance(in_slab))
        batch = self._minibatches(batch_key, data, ()) or data
        largest = preconditioner.largest_curvature(power_key, density, position, scale, batch)
        largest = jnp.maximum(largest, 0.8 * old.largest_curvature)
        gradient_noise = preconditioner.gradient_noise(curvature, density.theta(scale))
        step = self.kernel.largest_step_size(largest, gradient_noise)
        step *= step_factor * self.step_scale

        tuning = Tuning(
            old.windows + 1, curvature, noise, precision, largest, gradient_noise, step_factor, step
        )
        totals = jax.tree.map(jnp.zeros_like, chain.totals)
        chain = chain._replace(error=self.density.monitored_error(position, data))
        places = mask_sweep.draw_places(places_key, density)
        return chain._replace(tuning=tuning, totals=totals, places=places), None

    def move(self, rng_key: Key, chain: Chain, data: Data) -> tuple[Chain, Record]:
        """Advance to the next draw."""
        sweep_key, blocks_key = jax.random.split(rng_key)
        moved = self._sweep_if_due(sweep_key, chain, data)
        moved = self._blocks(blocks_key, moved, data)
        moved, is_undone = self._unless_burst(chain, moved, data)
        return self._recorded(chain, moved, is_undone, data)

    def _sweep_if_due(self, rng_key: Key, chain: Chain, data: Data) -> Chain:
        if not self._has_sweeps:
            return chain
        is_due = chain.moves % mask_sweep.period(self._passes) == 0
        return branch(is_due, self._sweep, lambda *_: chain, rng_key, chain, data)

    def _blocks(self, rng_key: Key, chain: Chain, data: Data) -> Chain:
        blocks = math.ceil(self.thin / STEPS_BETWEEN_INDICATORS)
        block = partial(self._block, data=data, gradients=math.ceil(self.thin / blocks))
        return jax.lax.scan(block, chain, jax.random.split(rng_key, blocks))[0]

    def _recorded(
        self, old: Chain, chain: Chain, is_undone: Flag, data: Data
    ) -> tuple[Chain, Record]:
        density, (position, momentum) = self.density, chain.state
        statistics = {"step_size": old.tuning.step_size, "undone_rounds": is_undone}
        # Weights in a narrow spike never feel the data, and would hide the others' heat.
        moving = chain.in_slab | (not density.prior.is_sparse)
        excess = jnp.sum(density.theta(momentum) ** 2 - 1, where=moving)
        temperature = 1 + excess / jnp.maximum(moving.sum(), self._moving_weights)
        if self.kernel.HAS_MOMENTUM:
            statistics["temperature"] = temperature
        statistics |= self._statistics(old.in_slab, chain)
        totals = jax.tree.map(jnp.add, chain.totals, Totals(jnp.ones(()), chain.error, temperature))
        record = density.record(position, chain.error, statistics, data)
        return chain._replace(totals=totals, moves=chain.moves + 1), record

    def _statistics(self, before: Array, chain: Chain) -> dict[str, Array]:
        statistics = {}
        if self.density.prior.has_spike:
            statistics["slab_share"] = jnp.mean(chain.in_slab)
            statistics["mask_turnover"] = jnp.mean(chain.in_slab != before)
        if self.is_steep:
            statistics |= mask_sweep.statistics(self.density, before, chain.in_slab, chain.rates)
        return statistics

    def _components(self, rng_key: Key, chain: Chain) -> Components:
        """The prior that the gradient steps see, given the chain's indicators."""
        theta = self.density.theta(chain.state.position)
        return self.density.prior.given(rng_key, theta, chain.in_slab)

    def _unless_burst(self, old: Chain, new: Chain, data: Data) -> tuple[Chain, Array]:
        """Undo a move that met more curvature than the step can bear, and shorten the step."""
        new = new._replace(error=self.density.monitored_error(new.state.position, data))
        before, after = (
            jnp.maximum(own.error, self.density.noise(own.state.position, data) ** 2)
            for own in (old, new)
        )
        is_burst = health.is_burst(before, after, self.density.counted_rows)
        is_burst = jnp.where(jnp.isfinite(after), is_burst, self.undoes_divergence)
        tuning = old.tuning._replace(
            step_factor=RETREAT * old.tuning.step_factor, step_size=RETREAT * old.tuning.step_size
        )
        undone = old._replace(state=old.state._replace(momentum=-old.state.momentum), tuning=tuning)
        return select(is_burst, undone, new), is_burst

    def _sweep(self, rng_key: Key, chain: Chain, data: Data) -> Chain:
        """Make the Metropolis moves."""
        density, tuning, position = self.density, chain.tuning, chain.state.position
        state, places = mask.State(density.theta(position), chain.in_slab), chain.places
        precision = tuning.precision
        if places is not None:
            rng_key, scale_key = jax.random.split(rng_key)
            bound = density.prior.components(chain.in_slab).bound
            state, places, factors = rescale.step(scale_key, density.layered, bound, state, places)
            precision /= factors**2
        prior = density.prior.given(jax.random.fold_in(rng_key, 4), *state)
        target = mask.Target.at(density, position, data)._replace(prior=prior)
        state, rates = mask_sweep.step(rng_key, density, state, target, self._passes)
        return self._moved(chain._replace(rates=rates, places=places), state, precision, data)

    def _moved(self, chain: Chain, state: mask.State, precision: Array, data: Data) -> Chain:
        """Take up a sweep's weights, and slow any that it left far stiffer."""
        density, tuning, in_slab = self.density, chain.tuning, state.in_slab
        position = chain.state.position.at[: density.network.size].set(state.theta)
        measured = preconditioner.measure_curvature(density, position, data, self.batch_size)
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
        needed = measured.precision(noise)
        variance = self.density.prior.components(in_slab).variance(in_slab)
        scale = self.density.theta(preconditioner.position_scale(self.density, precision, variance))
        return jnp.where(needed * scale**2 > CURVATURE_MARGIN, needed, precision)

    @property
    def _has_sweeps(self) -> bool:
        return self.is_steep

    @property
    def _moving_weights(self) -> int:
        return self.density.prior.moving_weights(self.density.network)

    @property
    def _passes(self) -> float:
        return self.thin * self.batch_size / self.density.rows

    def _block(self, chain: Chain, rng_key: Key, data: Data, gradients: int) -> tuple[Chain, None]:
        """Draw the indicators given the weights, then run the dynamics given the indicators."""
        density, tuning, kernel = self.density, chain.tuning, self.kernel
        indicator_key, batch_key, steps_key = jax.random.split(rng_key, 3)
        in_slab = chain.in_slab
        if isinstance(density.prior, ContinuousPrior) and density.prior.has_spike:
            log_odds = density.prior.slab_log_odds(density.theta(chain.state.position))
            uniform = jax.random.uniform(indicator_key, chain.state.position.shape)
            in_slab = density.theta(uniform) < jax.nn.sigmoid(log_odds)
        prior = self._components(indicator_key, chain._replace(in_slab=in_slab))
        bound = prior.bound
        if prior.is_uniform:
            bound = density.join(bound, jnp.inf)
        target = langevin.Target(
            lambda position, batch: jax.grad(density.log_likelihood)(position, batch or data),
            partial(density.log_prior_grad, precision=prior.precision(in_slab)),
            bound,
            needs_normal_noise=chain.log_global_scale is not None,
        )
        scale = preconditioner.position_scale(density, tuning.precision, prior.variance(in_slab))
        if density.learns_noise:
            # Curvature grows as the noise falls, so past the margin the weights slow down too.
            fall = density.noise(chain.state.position, data) / tuning.noise
            brake = jnp.minimum(1, NOISE_MARGIN * fall)
            scale *= density.join(brake, 1.0)
        parameters = langevin.Parameters(tuning.step_size, scale, tuning.gradient_noise)

        def step(state: langevin.State, item: tuple[Array, Data | None]) -> tuple:
            return kernel.step(item[0], state, item[1], target, parameters), None

        steps = math.ceil(gradients / kernel.GRADIENTS_A_STEP)
        batches = self._minibatches(batch_key, data, (steps, kernel.GRADIENTS_A_STEP))
        state, _ = jax.lax.scan(step, chain.state, (jax.random.split(steps_key, steps), batches))
        return chain._replace(state=state, in_slab=in_slab), None

    def _minibatches(self, rng_key: Key, data: Data, shape: tuple[int, ...]) -> Data | None:
        """Minibatches stacked to `shape`, or None if every gradient sees all rows."""
        if self.batch_size == self.density.rows:
            return None
        batches = data.take(stratified_rows(rng_key, self.density.rows, self.batch_size, shape))
        return batches._replace(noise_scale=jnp.full(shape, data.noise_scale))
