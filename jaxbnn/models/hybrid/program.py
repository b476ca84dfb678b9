"""One chain of the hybrid sampler: each part in turn, on what the other leaves of y."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn.core import rows as blocks
from jaxbnn.core.program import QUICK_COMPILE, Program, Record, Stage
from jaxbnn.core.variates import random_words, uniform
from jaxbnn.models.atoms import ramps
from jaxbnn.models.hybrid import corners as geometry
from jaxbnn.models.hybrid.corners import FACES, Corners, Faces
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.moves import corners, gates, hyperparameters
from jaxbnn.models.hybrid.moves import dynamics as dense_round
from jaxbnn.models.hybrid.state import Gates, HybridModel, Position, Tastes, log_likelihood
from jaxbnn.models.weights.moves.mask import select
from jaxbnn.models.weights.state import Data
from jaxbnn.posterior import diagnostics

if TYPE_CHECKING:
    from jaxbnn.models.hybrid.warmup import HybridPilot

# Shares of warm-up. Until the dense part has found the signal its scales would collapse and its
# gates would close, and a varying noise would excuse it from the hard rows for good.
SCALES_FROM, TRIAL_FROM, FLIPS_FROM, TILT_FROM = 0.15, 0.45, 0.7, 0.7
ALL_ROWS_FROM = 0.8  # After a pilot, the rows gain their full weight gradually.
FIRST_OUTPUT_SCALES = 0.1, 0.01
LEAST_REACH = 1 / 8
CHEAP_ROWS = 1024  # Up to here every slot is worth a visit.
RAREST_FLIPS = 4  # Sweeps between flips on a very long table, where each costs a pass over it.
RECOVERY, RETREAT, ROUT = 1.02, 0.9, 0.6  # Factors on the step after a sound, hot or lost round.


class Chain(NamedTuple):
    position: Position
    dynamics: dense_round.Dynamics
    reach: Array  # The share of slots that a pass may fill or empty. Warm-up settles it.
    sweeps: Array
    warmup: Array


@dataclass(frozen=True)
class Begin:
    """Tell the chain how long its warm-up is, which then does not decide what is compiled."""

    warmup: int

    def __call__(self, program: Program, rng_key: Array, chain: Chain, data: Any) -> tuple:
        return chain._replace(warmup=jnp.full((), self.warmup, float)), None


@dataclass(frozen=True)
class HybridProgram(Program):
    model: HybridModel
    batch_size: int
    gradients: int
    passes: int
    flips: int
    visits: int
    step_scale: float
    most_rounds: int = field(compare=False)  # It does not change what is compiled.
    pilot: "HybridPilot | None" = None

    corners_from: ClassVar[float] = 0.0  # A share of warm-up.

    @property
    def search(self) -> Program | None:
        return self.pilot

    @property
    def needs_float64(self) -> bool:
        return True

    @property
    def compiler_options(self) -> dict[str, Any] | None:
        return QUICK_COMPILE

    def prepare(self, data: Data) -> HybridData:
        return HybridData.of(*data, self.model.dense.ports, self.batch_size)

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        sampling = Stage("sampling", HybridProgram.sweep, draws, keep=True)
        return [
            Stage("warm-up", Begin(warmup), 1),
            Stage("warm-up", HybridProgram.sweep, warmup),
            sampling,
            *[sampling._replace(is_optional=True)] * (self.most_rounds - 1),
        ]

    def has_mixed(self, records: Record) -> bool:
        return diagnostics.has_mixed(records.diagnosed)

    def start(self, rng_key: Array, data: HybridData, origin: Any = None) -> tuple[Chain, Record]:
        dense, zero = self.model.dense, jnp.zeros(())
        normals = jax.random.normal(rng_key, (dense.size,), jnp.float32)
        position = self._adopted(origin, data) if self.pilot else self._blank(normals, data)
        dynamics = dense_round.Dynamics.first(dense, normals)
        dynamics = dynamics._replace(caution=dynamics.caution * self.step_scale)
        record = Record(self._parameters(position, data), zero + 1, zero + jnp.inf, {})
        reach = self.reach(position.corners, data) if self.pilot else zero + 1
        return Chain(position, dynamics, reach, zero, zero), record

    def _adopted(self, found: Position, data: HybridData) -> Position:
        """What the pilot handed over, on all rows."""
        own = found.corners
        faces = own.faces._replace(width=ramps.mark_from_width(own.faces.width, data.rows))
        own = own._replace(faces=faces)
        values, tilts = self.model.dense.on_table(found.theta, data.x, found.gates.ports)
        return found._replace(
            corners=own,
            dense_values=values.astype(float),
            tilts=tilts.astype(float),
            corner_values=own.constant + geometry.total(_placed(own, data), own.weights, data.x),
        )

    def _blank(self, normals: Array, data: HybridData) -> Position:
        """A small random dense part and no corners, with all of y taken for noise."""
        model, dense, ports = self.model, self.model.dense, data.first_ports
        log_scales = jnp.full(dense.ports, -0.5 * jnp.log(jnp.sum(ports >= 0)))
        opened = Gates(ports, log_scales, jnp.ones(dense.ports))
        log_output_scales = jnp.log(jnp.array(FIRST_OUTPUT_SCALES))
        *hidden, last = dense.unflatten(normals * model.weight_scales(opened, log_output_scales, 1))
        theta = dense.flatten([*hidden, 0.1 * last * np.outer([True, False], ~dense.is_constant)])
        marks, zero, zeros = jnp.zeros((model.slots, FACES)), jnp.zeros(()), jnp.zeros_like(data.y)
        faces = Faces(marks.astype(int), marks, marks, marks.astype(int))
        empty = Corners(faces, faces.side[:, 0], marks[:, 0], zero)
        values = dense.on_table(theta, data.x, ports)[0].astype(float)
        return Position(theta, opened, log_output_scales, empty, zero, values, zeros, zeros)

    def sweep(self, rng_key: Array, chain: Chain, data: HybridData) -> tuple[Chain, Record]:
        model, position = self.model, chain.position
        for_rows, for_coins, *words = random_words(
            rng_key,
            *dense_round.Dice.shapes(model.dense, self.gradients, self.batch_size),
            (model.dense.size,),
            (3, model.dense.ports + 3),
            hyperparameters.rate_dice(model),
            (self.flips + 1, gates.Dice.count(model.dense.width)),
            (self.passes, model.slots, corners.DICE + self._skips_slots),
        )
        for_dense = dense_round.Dice(for_rows, for_coins)
        for_indicators, for_scales, for_rates, for_gates, for_corners = map(uniform, words)
        progress = (chain.sweeps + 1) / chain.warmup
        worth: Array | float = 1.0
        if self.pilot:  # It has been through the early phases, with fewer rows.
            worth = (self.pilot.rows / data.rows) ** jnp.maximum(1 - progress / ALL_ROWS_FROM, 0)
            progress = jnp.maximum(progress, FLIPS_FROM)

        relative = hyperparameters.draw_indicators(for_indicators, model, position)
        scaled = hyperparameters.draw_scales(for_scales, model, position, relative, data)
        early = position._replace(log_noise=scaled.log_noise)
        position = select(progress < SCALES_FROM, early, scaled)
        # Weights that are held at zero would drag their scale to its floor.
        is_young = (progress < TILT_FROM + 0.1) | (chain.sweeps <= TILT_FROM * chain.warmup)
        is_held = np.array([False, True]) & is_young
        log_scales = jnp.where(is_held, early.log_output_scales, position.log_output_scales)
        position = position._replace(log_output_scales=log_scales)
        rated, tastes = hyperparameters.draw_rates(for_rates, position.corners, position.gates)
        position = position._replace(gates=rated)

        position, dynamics, statistics = self._move_dense(
            for_dense, for_gates, chain._replace(position=position), relative, progress, worth, data
        )
        reach = chain.reach * (progress >= self.corners_from)
        position, changed = self._move_corners(for_corners, position, tastes, reach, worth, data)
        is_settling = (progress >= FLIPS_FROM) & (progress <= 1)
        reach = jnp.where(is_settling, self.reach(position.corners, data), chain.reach)

        noise = model.noise(position.log_noise, data)
        statistics |= {
            "corners": jnp.sum(position.corners.band > 0),
            "corner_turnover": changed,
            "open_gates": position.gates.is_used.sum(),
            "ports_full": position.gates.is_used.all() & (data.inputs > model.dense.ports),
        }
        record = Record(
            self._parameters(position, data),
            noise * jnp.sqrt(data.is_real @ jnp.exp(2 * position.tilts) / data.rows),
            jnp.sum(position.residuals(data) ** 2) / data.rows,
            statistics,
            (position.dense_values + position.corner_values)[data.diagnosed],
        )
        return Chain(position, dynamics, reach, chain.sweeps + 1, chain.warmup), record

    def reach(self, own: Corners, data: HybridData) -> Array:
        """Where few corners are wanted, most empty slots are not worth a visit."""
        return max(LEAST_REACH, CHEAP_ROWS / len(data.y)) + 2 * jnp.mean(own.band > 0, dtype=float)

    @property
    def _skips_slots(self) -> bool:
        return self.visits < self.model.slots

    def _move_dense(
        self,
        dice: dense_round.Dice,
        for_gates: Array,
        chain: Chain,
        relative: Array,
        progress: Array,
        worth: Array | float,
        data: HybridData,
    ) -> tuple[Position, dense_round.Dynamics, dict[str, Array]]:
        """Run the dynamics and flip gates. Undo both if the dynamics lost the fit."""
        model, old = self.model, chain.position
        scales = model.weight_scales(old.gates, old.log_output_scales, relative)
        is_tilt = np.arange(len(scales)) >= len(scales) - model.dense.width
        scales *= ~is_tilt | (progress >= TILT_FROM)
        # The geometry is followed ever more slowly, so that the dynamics settle.
        since = jnp.maximum(chain.sweeps - 0.2 * chain.warmup, 0)
        theta, dynamics, info = dense_round.step(
            dice,
            model,
            old,
            scales,
            chain.dynamics,
            data,
            learning_rate=jnp.where(chain.sweeps == 0, 1, jnp.maximum(0.5 / (1 + since / 8), 0.02)),
            worth=worth,
        )
        phase = gates.Phase(progress >= TRIAL_FROM, progress >= FLIPS_FROM)
        period = int(np.clip(len(data.y) // blocks.LONG, 1, RAREST_FLIPS))
        is_selecting = (progress <= 1) & (self.pilot is None)
        tries = self.flips * (is_selecting | (chain.sweeps % period == 0))
        moved = old._replace(theta=theta)
        new, after, flips = gates.step(for_gates, tries, model, moved, data, phase)
        noise = model.noise(old.log_noise, data)
        before = log_likelihood(old.residuals(data), old.tilts, noise, data.is_real)
        # Chance moves a log-likelihood by about the root of the rows; a divergence, by far more.
        is_sound = after > before - 50 - 5 * jnp.sqrt(data.rows) - 0.1 * data.rows
        is_sound &= info.temperature < 4 + 6 * info.temperature_error
        is_hot = info.temperature > 1.03 + 4.5 * info.temperature_error
        caution = dynamics.caution * jnp.where(is_sound, jnp.where(is_hot, RETREAT, RECOVERY), ROUT)
        dynamics = dynamics._replace(
            momentum=jnp.where(is_sound, dynamics.momentum, -chain.dynamics.momentum),
            caution=jnp.minimum(caution, self.step_scale).astype(jnp.float32),
        )
        statistics = {
            "step_size": info.step_size,
            "temperature": jnp.where(is_sound, info.temperature, 1),
            "undone_rounds": ~is_sound,
            "gate_flips": flips * is_sound,
        }
        return select(is_sound, new, old), dynamics, statistics

    def _move_corners(
        self,
        uniforms: Array,
        position: Position,
        tastes: Tastes,
        reach: Array,
        worth: Array | float,
        data: HybridData,
    ) -> tuple[Position, Array]:
        noises = self.model.noise(position.log_noise, data) * jnp.exp(position.tilts) / worth**0.5
        sharpness, shares = data.is_real / noises, position.gates.shares(data)
        given = sharpness, shares, tastes, reach, data

        def one_pass(state: corners.State, dice: Array) -> tuple[corners.State, Array]:
            if not self._skips_slots:
                return corners.step(dice, state, *given)
            return corners.step_some(dice[: self.visits, :-1], dice[:, -1], state, *given)

        first = corners.State(position.corners, position.residuals(data) * sharpness)
        state, changed = jax.lax.scan(one_pass, first, uniforms)
        values = data.y - position.dense_values - state.residuals * noises
        return position._replace(corners=state.corners, corner_values=values), changed.mean()

    def _parameters(self, position: Position, data: HybridData) -> tuple:
        """The fields of `HybridDraws`."""
        own = position.corners
        placed = _placed(own, data)
        noise = self.model.noise(position.log_noise, data)
        return position.theta, position.gates.ports, noise, own.constant, own.weights, *placed


def _placed(own: Corners, data: HybridData) -> geometry.Placed:
    return geometry.place(own.faces._replace(side=own.faces.side * own.is_present), data.quantiles)
