"""One chain over sets of atoms."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn.core.arrays import Key
from jaxbnn.core.data import Data
from jaxbnn.core.program import ONE_THREAD, QUICK_COMPILE, Program, Record, Stage
from jaxbnn.core.variates import normal, random_words, uniform
from jaxbnn.models.atoms import ramps
from jaxbnn.models.atoms.background import Background
from jaxbnn.models.atoms.moves import atoms, hyperparameters
from jaxbnn.models.atoms.moves.candidates import Variates
from jaxbnn.models.atoms.prior import HYPER_MARKS
from jaxbnn.models.atoms.state import BORDER, AtomData, AtomDensity, Chain, Position, Products
from jaxbnn.models.atoms.warmup import Phase, anneal, schedule

LARGEST_CAPACITY = 1024
SHORTEST_PADDED = 32768


@dataclass(frozen=True)
class AtomProgram(Program):
    density: AtomDensity
    thin: int
    capacity: int
    candidates: int
    most_rounds: int = field(compare=False)  # It does not change what is compiled.
    # A start for another sampler has no background and never grows. It compiles to the same code.
    is_start: bool = field(default=False, compare=False)

    needs_float64 = True
    compiler_options = QUICK_COMPILE | ONE_THREAD

    def prepare(self, data: Data) -> AtomData:
        rows, inputs = data.x.shape
        # With one input, padding costs a proposal nothing and lets many sizes share compiled code.
        length = SHORTEST_PADDED
        while length < rows:
            length *= 4
        padding = length - rows if inputs == 1 else 0
        terms = self.density.prior.terms(inputs)
        prepared = AtomData.of(*data, terms, padding)
        if self.is_start:
            constant = np.zeros((rows, inputs))  # No term varies over a constant input.
            return prepared._replace(background=Background.of(constant, constant[:, 0], terms))
        return prepared

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        moves = math.ceil(warmup / self.thin)
        first = Stage("warm-up", AtomProgram.sweep, moves, schedule=partial(schedule, moves))
        return first.then_sampling(draws, self.most_rounds)

    def start(self, rng_key: Key, data: AtomData, origin: Any = None) -> tuple[Chain, Record]:
        """Start with no atoms, at the mean of y."""
        slots, zero = self.capacity, jnp.zeros(())
        marks = jnp.zeros((slots, ramps.mark_count(data.inputs)))
        position = Position(marks, jnp.zeros(slots, bool), zero, jnp.full(HYPER_MARKS, 0.5))
        weights = jnp.append(jnp.zeros(slots), data.border[0, 1] / data.rows)
        parameters = self._parameters(
            position, weights, jnp.zeros_like(data.background.norms), data
        )
        record = Record(parameters, self.density.noise(position, data), jnp.asarray(jnp.inf), {})
        return Chain(position, jnp.zeros((), bool)), record

    def sweep(
        self, rng_key: Key, chain: Chain, data: AtomData, phase: Phase
    ) -> tuple[Chain, Record]:
        density = self.density
        for_atoms, for_hyper, normals = self._variates(rng_key, chain, data)
        position, extra = anneal(density, chain.position, data, phase)
        state, info = atoms.run(density, for_atoms, atoms.init(position, data), data, extra)
        position, products = state.position, state.products
        position = hyperparameters.step(for_hyper, density, position, products, data, extra)
        weights = density.sample_weights(normals, position, products, data)
        # A crowd of atoms while annealing passes, and would only slow the rest of the run.
        was_full = chain.was_full | (info.is_full.any() & (phase.heat == 0))
        return Chain(position, was_full), self._record(position, products, *weights, info, data)

    def _variates(
        self, rng_key: Key, chain: Chain, data: AtomData
    ) -> tuple[Variates, Array, Array]:
        words = random_words(
            rng_key,
            *Variates.shapes(self.thin, self.candidates, ramps.mark_count(data.inputs)),
            hyperparameters.VARIATES,
            (2, len(chain.position.active) + 1 + len(data.background.norms)),
        )
        *for_atoms, for_hyper, for_weights = map(uniform, words)
        return Variates(*for_atoms), for_hyper, normal(*for_weights)

    def _record(
        self,
        position: Position,
        products: Products,
        weights: Array,
        term_weights: Array,
        info: atoms.Info,
        data: AtomData,
    ) -> Record:
        residual, (gram, overlaps) = jnp.append(weights, -1), products
        squared_error = residual @ (gram @ residual + 2 * overlaps @ term_weights)
        squared_error += data.background.norms @ term_weights**2
        statistics = {
            "atoms": position.active.sum(),
            "atoms_moved": jnp.sum(info.has_changed & info.wandered),
            "atoms_replaced": jnp.sum(info.has_changed & ~info.wandered),
        }
        parameters = self._parameters(position, weights, term_weights, data)
        constant, all_weights, placed = parameters
        diagnosed = constant + all_weights @ jax.vmap(data.diagnosed.footprint)(placed)
        noise = self.density.noise(position, data)
        return Record(parameters, noise, squared_error / data.rows, statistics, diagnosed)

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

    def _parameters(
        self, position: Position, weights: Array, term_weights: Array, data: AtomData
    ) -> Any:
        placed = jax.vmap(ramps.place, (0, None))(position.marks, data.quantiles)
        return data.background.added_to(weights[-1], weights[:-1], placed, term_weights)
