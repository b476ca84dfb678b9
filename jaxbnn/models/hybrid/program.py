"""One chain of the hybrid sampler: each part in turn, on what the other leaves of y."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn.core.arrays import Key, Rows, Scalar, Theta, select, stored_as
from jaxbnn.core.augmentation import Odds, RowForm
from jaxbnn.core.data import Data
from jaxbnn.core.program import QUICK_COMPILE, Pilot, Program, Record, Stage
from jaxbnn.core.variates import random_words, uniform
from jaxbnn.models.hybrid import warmup as warm
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.moves import (
    corners,
    dynamics,
    gates,
    hyperparameters,
    levels,
    stretch,
    trend,
)
from jaxbnn.models.hybrid.state import Frequencies, HybridDensity, Position


@stored_as("rows theta")
class Held(NamedTuple):
    """What lasts from one pass over all rows to the next, if that is several sweeps later."""

    rows: RowForm
    theta: Theta  # The one whose values the position has.


@stored_as("position dynamics reach held")
class Chain(NamedTuple):
    position: Position
    dynamics: dynamics.Dynamics
    birth_share: Scalar  # Of the slots, that a pass may fill or empty. Warm-up settles it.
    held: Held | None = None


class Variates(NamedTuple):
    """The random numbers of a sweep, by move."""

    dense: dynamics.Variates
    indicators: Array
    scales: Array
    rates: Array
    gates: Array
    corners: Array
    noise: tuple[Array, Array]
    trend: Array
    stretch: Array
    levels: Array


@dataclass(frozen=True)
class HybridProgram(Program):
    density: HybridDensity
    batch_size: int
    gradients: int
    passes: int
    flips: int
    visits: int
    step_scale: float
    most_rounds: int = field(compare=False)  # It does not change what is compiled.
    pilot: Pilot | None = None
    pilot_rows: int = 1
    continues: bool = field(default=False, compare=False)  # From an earlier fit.
    period: int = 1

    compiler_options = QUICK_COMPILE

    def prepare(self, data: Data) -> HybridData:
        return HybridData.of(data, self.density.dense.ports, self.batch_size, self.density.pieces)

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        if self.continues:
            warmup = round(warm.CONTINUED_SHARE * warmup)
            schedule = partial(warm.continuing, warmup)
        else:
            schedule = partial(warm.schedule, warmup, self.pilot is not None, 0)
        first = Stage("warm-up", HybridProgram.sweep, warmup, schedule=schedule)
        return first.then_sampling(draws, self.most_rounds)

    def start(self, rng_key: Key, data: HybridData, origin: Any = None) -> tuple[Chain, Record]:
        density, one = self.density, jnp.ones(())
        normals = jax.random.normal(rng_key, (density.dense.size,), jnp.float32)
        if origin is not None:
            position = warm.adopted(density, origin, data)
            birth_share = warm.birth_share(position.corners, data)
        else:
            position, birth_share = warm.blank(density, normals, data), one
        first = dynamics.Dynamics.first(density.dense, normals)
        first = first._replace(step_factor=first.step_factor * self.step_scale)
        record = Record(self._parameters(position, data), one, one * jnp.inf, {})
        held = (
            Held(density.likelihood.row_form(*[data.y] * 4), position.theta)
            if self.period > 1
            else None
        )
        return Chain(position, first, birth_share, held), record

    def sweep(
        self, rng_key: Key, chain: Chain, data: HybridData, phase: warm.Phase
    ) -> tuple[Chain, Record]:
        density, position, u = self.density, chain.position, self._variates(rng_key, data)
        relative = hyperparameters.draw_indicators(u.indicators, density, position)
        position = hyperparameters.draw_scales(
            u.scales, density, position, relative, phase.free_scales
        )
        position, frequencies = hyperparameters.draw_rates(u.rates, position)
        position, rows = self._every_period(
            phase.sweep,
            lambda: hyperparameters.draw_noise(u.noise, density, position, data, phase.rows),
            lambda: (position, chain.held.rows),  # type: ignore[union-attr]
        )
        chain, statistics = self._move_dense(
            u, chain._replace(position=position), relative, rows, data, phase
        )
        chain, turnover = self._every_period(
            phase.sweep + 1,
            lambda: self._move_exactly(u, chain, frequencies, rows, data, phase),
            lambda: (chain, jnp.zeros((), jnp.float32)),
        )
        statistics["corner_turnover"] = turnover * self.period
        return chain, self._record(chain.position, statistics, data)

    def _every_period(self, sweep: Array, with_rows: Callable, without: Callable) -> Any:
        if self.period == 1:
            return with_rows()
        return jax.lax.cond(sweep % self.period == 0, with_rows, without)

    def _variates(self, rng_key: Key, data: HybridData) -> Variates:
        density, skips_slots = self.density, self.visits < self.density.slots
        for_rows, for_coins, for_energies, *words = random_words(
            rng_key,
            *dynamics.Variates.shapes(density.dense, self.gradients, self.batch_size),
            (density.dense.size,),
            (2, density.dense.ports + 2),
            hyperparameters.rate_variates(density),
            (self.flips + 1, gates.Variates.count(density.dense.width)),
            (self.passes, density.slots, corners.VARIATES + skips_slots),
            *density.likelihood.variates(len(data.y)),
            trend.variates(data.basis) if data.basis else (0,),
            (stretch.VARIATES,),
            levels.variates(data.levels) if data.levels else (0,),
        )
        *uniforms, for_noise, for_augmentation, for_trend, for_stretch, for_levels = map(
            uniform, words
        )
        for_dense = dynamics.Variates(for_rows, for_coins, for_energies)
        last = (for_noise, for_augmentation), for_trend, for_stretch, for_levels
        return Variates(for_dense, *uniforms, *last)  # type: ignore[call-arg,arg-type]

    def _power(self, data: HybridData, phase: warm.Phase) -> Scalar:
        """Of the likelihood."""
        return (self.pilot_rows / data.rows) ** phase.tempering

    def _move_dense(
        self,
        u: Variates,
        chain: Chain,
        relative: Theta,
        rows: RowForm,
        data: HybridData,
        phase: warm.Phase,
    ) -> tuple[Chain, dict[str, Array]]:
        """Run the dynamics and, at a period's end, flip gates. Undo both if the fit was lost."""
        density, old, held = self.density, chain.position, chain.held
        scales = density.weight_scales(old.gates, old.log_output_scales, relative)
        scales *= (np.arange(len(scales)) < len(scales) - density.dense.width) | phase.moves_tilt
        power = self._power(data, phase)
        theta, moved, info = dynamics.step(
            u.dense, density, old, scales, chain.dynamics, rows, data, phase.learning_rate, power
        )
        stale, flags = old._replace(theta=theta), (phase.is_trial, phase.is_exact)

        def with_pass() -> tuple[Position, Scalar, Scalar]:
            new, after, flips = gates.step(u.gates, self.flips, density, stale, rows, data, *flags)
            return new, jnp.sum(after - density.log_likelihood(old, rows, data)), flips

        new, gain, flips = self._every_period(
            phase.sweep + 1, with_pass, lambda: (stale, jnp.zeros(()), jnp.zeros((), int))
        )
        moved, is_sound = dynamics.judge(
            chain.dynamics,
            moved,
            info,
            gain,
            jnp.maximum(data.rows, data.weights.sum()),
            self.step_scale,
        )
        new = select(is_sound, new, old._replace(theta=held.theta) if held else old)
        if held:
            has_passed = (phase.sweep + 1) % self.period == 0
            held = Held(rows, jnp.where(has_passed, new.theta, held.theta))
        statistics = {
            "step_size": info.step_size,
            "temperature": jnp.where(is_sound, info.temperature, 1),
            "undone_rounds": ~is_sound,
            "gate_flips": flips * is_sound,
        }
        return Chain(new, moved, chain.birth_share, held), statistics

    def _move_exactly(
        self,
        u: Variates,
        chain: Chain,
        frequencies: Frequencies,
        rows: RowForm,
        data: HybridData,
        phase: warm.Phase,
    ) -> tuple[Chain, Scalar]:
        """Redraw the parts in whose weights the augmented rows are normal."""
        position, share = chain.position, chain.birth_share
        noise = self.density.row_noise(position, data)
        normal = rows.as_normal(u.noise[1], position.f)
        precisions = normal.curvatures(position.f, noise) * self._power(data, phase)
        augmented = normal.targets - noise * normal.shifts, precisions
        position = self._move_additive(u, position, augmented, data, phase)
        position, turnover = corners.run(
            u.corners, self.visits, position, augmented, frequencies, share * phase.has_births, data
        )
        share = jnp.where(phase.tunes_births, warm.birth_share(position.corners, data), share)
        if isinstance(rows, Odds):
            power = self._power(data, phase)
            stretched = stretch.step(u.stretch, self.density, position, rows, power, data)
            position = select(phase.free_scales[0], stretched, position)
        held = chain.held and chain.held._replace(theta=position.theta)
        return Chain(position, chain.dynamics, share, held), turnover

    def _move_additive(
        self,
        u: Variates,
        position: Position,
        augmented: tuple[Rows, Rows],
        data: HybridData,
        phase: warm.Phase,
    ) -> Position:
        limits, decorrelated = self.density.trend_scales, None
        if data.levels and position.levels:
            column = phase.sweep // self.period % len(data.levels.slots)
            decorrelated = levels.integrating_out(
                column, position.levels, augmented[1], data.levels
            )
        if data.basis:
            position = trend.step(u.trend, position, augmented, data.basis, limits, decorrelated)
        if data.levels:
            position = levels.step(
                u.levels, column, position, augmented, data.levels, limits, phase.free_scales[0]
            )
        return position

    def _record(self, position: Position, statistics: dict[str, Array], data: HybridData) -> Record:
        density, is_used = self.density, position.gates.is_used
        statistics |= {
            "corners": jnp.sum(position.corners.band > 0),
            "open_gates": is_used.sum(),
            "ports_full": is_used.all() & (data.inputs > density.dense.ports),
        }
        watched = position.f[data.diagnosed]
        if self.period > 1:
            inputs = density.dense.read(data.x[:, data.diagnosed], position.gates.ports)
            fresh = density.dense.apply(position.theta, inputs)[0]
            watched += fresh - position.dense_values[data.diagnosed]
        return Record(
            self._parameters(position, data),
            jnp.sqrt(data.mean(density.row_noise(position, data) ** 2)),
            data.mean(density.likelihood.residuals(data.y, position.f) ** 2),
            statistics,
            watched,
            position.shape,
        )

    def _parameters(self, position: Position, data: HybridData) -> tuple:
        """The arrays of `HybridDraws`."""
        own, noise = position.corners, self.density.noise(position.log_noise, data)
        dense, placed = (position.theta, position.gates.ports, noise), own.placed(data.quantiles)
        constant, added = own.constant, [position.levels.effects] if position.levels else []
        if data.basis and position.trend:
            lift, written = data.basis.written(position.trend.weights)
            constant, added = constant + lift, [*written, *added]
        return *dense, constant, own.weights, *placed, *added
