"""The sampler of the atoms prior: births, deaths, splits, merges and local moves."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn import likelihood
from jaxbnn.atoms import ramps
from jaxbnn.atoms.background import Background
from jaxbnn.atoms.model import BORDER, AtomData, AtomModel, Position
from jaxbnn.checks import whole_number
from jaxbnn.engine.program import Program, Record, Stage
from jaxbnn.kernels import atoms as kernel
from jaxbnn.kernels.atom_proposals import Dice
from jaxbnn.model import Data
from jaxbnn.priors.atoms import HYPER_MARKS, Atoms
from jaxbnn.samplers.base import Sampler

LARGEST_CAPACITY = 1024
SHORTEST_PADDED = 32768
FIRST_WORTH, LAST_BLUR = 16, 0.1


@dataclass(frozen=True)
class ReversibleJump(Sampler):
    """Metropolis moves on a set of atoms. Every step uses all rows, and nothing is tuned.

    Parameters
    ----------
    thin
        Proposals between kept draws.
    capacity
        Slots for atoms at the start. They grow whenever a chain fills them.
    """

    thin: int = 256
    capacity: int = 46

    name = "reversible_jump"
    default_warmup = 20_000
    prior_family = Atoms

    def __post_init__(self) -> None:
        object.__setattr__(self, "thin", whole_number("thin", self.thin, 1))
        capacity = whole_number("capacity", self.capacity, 1, LARGEST_CAPACITY)
        object.__setattr__(self, "capacity", capacity)

    def program(self, model: AtomModel, batch_size: int) -> Program:
        return AtomProgram(self, model)


class Chain(NamedTuple):
    position: Position
    heat: Array  # Falls from 1 to 0 in steps of `cooling`.
    cooling: Array
    was_full: Array


@dataclass(frozen=True)
class Cool:
    """Begin to blur the likelihood, less and less over `moves` moves.

    Coarse features are then fitted first, which avoids tangles of atoms that cancel each other.
    """

    moves: int

    def __call__(
        self, program: "AtomProgram", rng_key: Array, chain: Chain, data: AtomData
    ) -> tuple[Chain, None]:
        return chain._replace(heat=jnp.ones(()), cooling=jnp.full((), 1 / self.moves, float)), None


@dataclass(frozen=True)
class AtomProgram(Program):
    sampler: ReversibleJump
    model: AtomModel
    # A start for another sampler has no background and never grows. It compiles to the same code.
    is_start: bool = field(default=False, compare=False)

    @property
    def needs_float64(self) -> bool:
        return True

    def prepare(self, data: Data) -> AtomData:
        rows, inputs = data.x.shape
        # With one input, padding costs a proposal nothing and lets many sizes share compiled code.
        length = SHORTEST_PADDED
        while length < rows:
            length *= 4
        padding = length - rows if inputs == 1 else 0
        terms = self.model.prior.terms(inputs)
        prepared = AtomData.of(*data, terms, padding)
        if self.is_start:
            constant = np.zeros((rows, inputs))  # No term varies over a constant input.
            return prepared._replace(background=Background.of(constant, constant[:, 0], terms))
        return prepared

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        moves = math.ceil(warmup / self.sampler.thin)
        return [
            *([Stage("warm-up", Cool(2 * moves // 3), 1)] if moves > 1 else []),
            Stage("warm-up", AtomProgram.move, moves),
            Stage("sampling", AtomProgram.move, draws, keep=True),
        ]

    def start(self, rng_key: Array, data: AtomData) -> tuple[Chain, Record]:
        """Start with no atoms, at the mean of y."""
        slots, zero = self.sampler.capacity, jnp.zeros(())
        marks = jnp.zeros((slots, ramps.mark_count(data.inputs)))
        position = Position(marks, jnp.zeros(slots, bool), zero, jnp.full(HYPER_MARKS, 0.5))
        weights = jnp.append(jnp.zeros(slots), data.border[0, 1] / data.rows)
        parameters = self._parameters(
            position, weights, jnp.zeros_like(data.background.norms), data
        )
        record = Record(parameters, self.model.noise(position, data), jnp.asarray(jnp.inf), {})
        return Chain(position, zero, zero, jnp.zeros((), bool)), record

    def move(self, rng_key: Array, chain: Chain, data: AtomData) -> tuple[Chain, Record]:
        """Advance to the next draw."""
        model = self.model
        dice_key, weights_key = jax.random.split(rng_key)
        moves = kernel.moves_for(model, data.inputs)
        chain, blur = self._cool(chain, data)
        state, info = jax.lax.scan(
            lambda state, dice: kernel.step(model, moves, dice, state, data, blur),
            kernel.init(model, chain.position, data, blur),
            Dice.roll(dice_key, self.sampler.thin, chain.position.marks.shape[1]),
        )
        position = state.position
        noise = model.noise(position, data)
        weights, term_weights = model.sample_weights(weights_key, position, state.products, data)
        residual, (gram, overlaps) = jnp.append(weights, -1), state.products
        squared_error = residual @ (gram @ residual + 2 * overlaps @ term_weights)
        squared_error += data.background.norms @ term_weights**2
        statistics = {"atoms": position.active.sum()}
        for index, (move, share) in enumerate(moves.items()):
            expected_tries = self.sampler.thin * share / sum(moves.values())
            accepted = jnp.sum(info.is_accepted & (info.move == index))
            statistics[f"{move.__name__}_acceptance"] = accepted / expected_tries
        # A crowd of atoms while cooling passes, and would only slow the rest of the run.
        was_full = chain.was_full | (info.is_full.any() & (chain.heat == 0))
        record = Record(
            self._parameters(position, weights, term_weights, data),
            noise,
            squared_error / data.rows,
            statistics,
        )
        return chain._replace(position=position, was_full=was_full), record

    def is_outgrown(self, states: Chain) -> bool:
        return not self.is_start and bool(states.was_full.any())

    def grow(self, states: Chain) -> Chain:
        slots = states.position.active.shape[1]
        if slots >= LARGEST_CAPACITY:
            raise ValueError(
                f"The posterior needs more than {LARGEST_CAPACITY} atoms, the most that this "
                "sampler handles. Check that `noise` is not too small, or use prior='mixture'."
            )
        extra = (0, min(slots + BORDER, LARGEST_CAPACITY - slots))
        position = states.position._replace(
            marks=jnp.pad(states.position.marks, ((0, 0), extra, (0, 0))),
            active=jnp.pad(states.position.active, ((0, 0), extra)),
        )
        return states._replace(position=position)

    def _cool(self, chain: Chain, data: AtomData) -> tuple[Chain, Array]:
        """Lower the heat by one move, and return the blur that goes with it."""
        heat = jnp.maximum(chain.heat - chain.cooling, 0)
        mean, mean_square = data.border[1] / data.rows
        last_blur = LAST_BLUR * jnp.sqrt(jnp.maximum(mean_square - mean**2, 0))
        # At full heat the data are worth a few rows.
        blur = last_blur * (jnp.sqrt(data.rows / FIRST_WORTH) / LAST_BLUR) ** heat
        position = chain.position
        if self.model.learns_noise:
            # The blur has stood in for part of the noise, which must now take that part over.
            noise = jnp.hypot(self.model.noise(position, data), last_blur)
            log_noise = jnp.where(
                (chain.heat > 0) & (heat == 0),
                likelihood.log_from_noise(noise, data.noise_scale),
                position.log_noise,
            )
            position = position._replace(log_noise=log_noise)
        return chain._replace(position=position, heat=heat), jnp.where(heat > 0, blur, 0)

    def _parameters(
        self, position: Position, weights: Array, term_weights: Array, data: AtomData
    ) -> Any:
        placed = jax.vmap(ramps.place, (0, None))(position.marks, data.quantiles)
        return data.background.added_to(weights[-1], weights[:-1], placed, term_weights)
