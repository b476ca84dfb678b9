"""The sampler of the atoms prior: its options, and one chain."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn.core import noise as likelihood
from jaxbnn.core.custom_network import AnyNetwork
from jaxbnn.core.devices import has_accelerator
from jaxbnn.core.model import Sampler
from jaxbnn.core.program import ONE_THREAD, QUICK_COMPILE, Program, Record, Stage
from jaxbnn.core.variates import normal, random_words, uniform
from jaxbnn.models.atoms import ramps
from jaxbnn.models.atoms.background import Background
from jaxbnn.models.atoms.moves import atoms as kernel
from jaxbnn.models.atoms.moves import hyperparameters as atom_hyperparameters
from jaxbnn.models.atoms.moves.candidates import Dice
from jaxbnn.models.atoms.prior import HYPER_MARKS, Atoms
from jaxbnn.models.atoms.state import BORDER, AtomData, AtomModel, Position
from jaxbnn.models.weights.prior.base import Prior
from jaxbnn.models.weights.state import Data
from jaxbnn.posterior import diagnostics
from jaxbnn.support.checks import whole_number

LARGEST_CAPACITY = 1024
LARGE_TABLE = 2048  # Rows.
SHORTEST_PADDED = 32768
FIRST_WORTH, LAST_BLUR = 16, 0.1


@dataclass(frozen=True)
class ReversibleJump(Sampler):
    """Gibbs steps on a set of atoms. Every step uses all rows, and nothing is tuned.

    Parameters
    ----------
    thin
        Steps between draws. By default 16 with one input and 32 with several.
    capacity
        Slots for atoms at the start. They grow whenever a chain fills them.
    candidates
        Ramps that a step chooses among. By default 16 with one input and 8 with several, or 64
        on an accelerator.
    most_rounds
        Rounds of `draws` draws are added until the chains have mixed, up to this many. By default
        8 with one input, and with several 4, or 1 on large tables, where a round takes minutes.
    """

    thin: int | None = None
    capacity: int = 46
    candidates: int | None = None
    most_rounds: int | None = None

    name = "reversible_jump"
    default_warmup = 3000
    prior_family = Atoms

    def __post_init__(self) -> None:
        limits = {
            "thin": (1, math.inf),
            "capacity": (1, LARGEST_CAPACITY),
            "candidates": (2, 1024),
            "most_rounds": (1, math.inf),
        }
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None or name == "capacity":
                object.__setattr__(self, name, whole_number(name, value, low, high))

    def complete(self, rows: int, inputs: int, prior: Prior, network: AnyNetwork | None) -> Self:
        several = 32, 8, 4 if rows <= LARGE_TABLE else 1
        thin, on_cpu, most_rounds = (16, 16, 8) if inputs == 1 else several
        return replace(
            self,
            thin=self.thin or thin,
            candidates=self.candidates or (64 if has_accelerator() else on_cpu),
            most_rounds=self.most_rounds or most_rounds,
        )

    def program(self, model: AtomModel, batch_size: int) -> "AtomProgram":
        assert self.thin and self.candidates and self.most_rounds
        return AtomProgram(model, self.thin, self.capacity, self.candidates, self.most_rounds)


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
    model: AtomModel
    thin: int
    capacity: int
    candidates: int
    most_rounds: int = field(compare=False)  # It does not change what is compiled.
    # A start for another sampler has no background and never grows. It compiles to the same code.
    is_start: bool = field(default=False, compare=False)

    @property
    def needs_float64(self) -> bool:
        return True

    @property
    def compiler_options(self) -> dict[str, Any] | None:
        return QUICK_COMPILE | ONE_THREAD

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
        moves = math.ceil(warmup / self.thin)
        sampling = Stage("sampling", AtomProgram.move, draws, keep=True)
        return [
            *([Stage("warm-up", Cool(2 * moves // 3), 1)] if moves > 1 else []),
            Stage("warm-up", AtomProgram.move, moves),
            sampling,
            *[sampling._replace(is_optional=True)] * (self.most_rounds - 1),
        ]

    def has_mixed(self, records: Record) -> bool:
        return diagnostics.has_mixed(records.diagnosed)

    def start(self, rng_key: Array, data: AtomData, origin: Any = None) -> tuple[Chain, Record]:
        """Start with no atoms, at the mean of y."""
        slots, zero = self.capacity, jnp.zeros(())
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
        words = random_words(
            rng_key,
            *Dice.shapes(self.thin, self.candidates, ramps.mark_count(data.inputs)),
            atom_hyperparameters.DICE,
            (2, len(chain.position.active) + 1 + len(data.background.norms)),
        )
        *for_steps, for_hyper, for_weights = map(uniform, words)
        dice, normals = Dice(*for_steps), normal(*for_weights)
        chain, blur = self._cool(chain, data)
        state, info = kernel.run(model, dice, kernel.init(chain.position, data), data, blur)
        position = atom_hyperparameters.step(
            for_hyper, model, state.position, state.products, data, blur
        )
        noise = model.noise(position, data)
        weights, term_weights = model.sample_weights(normals, position, state.products, data)
        residual, (gram, overlaps) = jnp.append(weights, -1), state.products
        squared_error = residual @ (gram @ residual + 2 * overlaps @ term_weights)
        squared_error += data.background.norms @ term_weights**2
        statistics = {
            "atoms": position.active.sum(),
            "atoms_moved": jnp.sum(info.has_changed & info.wandered),
            "atoms_replaced": jnp.sum(info.has_changed & ~info.wandered),
        }
        # A crowd of atoms while cooling passes, and would only slow the rest of the run.
        was_full = chain.was_full | (info.is_full.any() & (chain.heat == 0))
        parameters = self._parameters(position, weights, term_weights, data)
        constant, all_weights, placed = parameters
        diagnosed = constant + all_weights @ jax.vmap(data.diagnosed.footprint)(placed)
        record = Record(parameters, noise, squared_error / data.rows, statistics, diagnosed)
        return chain._replace(position=position, was_full=was_full), record

    @property
    def can_grow(self) -> bool:
        return not self.is_start

    def is_outgrown(self, states: Chain) -> bool:
        return bool(np.asarray(states.was_full).any())

    def grow(self, states: Any) -> Chain:
        slots = states.position.active.shape[1]
        if slots >= LARGEST_CAPACITY:
            raise ValueError(
                f"The posterior needs more than {LARGEST_CAPACITY} atoms, the most that this "
                "sampler handles. Check that `noise` is not too small, or use prior='mixture'."
            )
        extra = (0, min(slots + BORDER, LARGEST_CAPACITY - slots))
        position = states.position._replace(
            marks=np.pad(states.position.marks, ((0, 0), extra, (0, 0))),
            active=np.pad(states.position.active, ((0, 0), extra)),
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
