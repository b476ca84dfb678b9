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
from jaxbnn.models.atoms import ramps, tilt
from jaxbnn.models.atoms.background import Background
from jaxbnn.models.atoms.moves import atoms, hyperparameters, noise
from jaxbnn.models.atoms.moves.candidates import Variates
from jaxbnn.models.atoms.prior import HYPER_MARKS
from jaxbnn.models.atoms.state import (
    BORDER,
    AtomData,
    AtomDensity,
    Chain,
    Position,
    Products,
    Weights,
)
from jaxbnn.models.atoms.warmup import Phase, anneal, schedule

LARGEST_CAPACITY = 1024
SHORTEST_PADDED, SHORTEST_WEIGHTED = 32768, 1024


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
        length, factor = (
            (SHORTEST_WEIGHTED, 2) if self.density.weights_rows else (SHORTEST_PADDED, 4)
        )
        while length < rows:
            length *= factor
        padding = length - rows if inputs == 1 else 0
        terms = self.density.prior.terms(inputs)
        prepared = AtomData.of(*data[:3], terms, padding)
        if self.is_start:
            constant = np.zeros((rows, inputs))  # No term varies over a constant input.
            return prepared._replace(background=Background.of(constant, constant[:, 0], terms))
        if self.density.weights_rows:
            return prepared.with_table(data, self.density.likelihood.is_additive)
        return prepared

    def stages(self, warmup: int, draws: int) -> list[Stage]:
        moves = math.ceil(warmup / self.thin)
        first = Stage("warm-up", AtomProgram.sweep, moves, schedule=partial(schedule, moves))
        return first.then_sampling(draws, self.most_rounds)

    def start(self, rng_key: Key, data: AtomData, origin: Any = None) -> tuple[Chain, Record]:
        """Start with no atoms, at the mean of y."""
        density, slots, zero = self.density, self.capacity, jnp.zeros(())
        varies = density.weights_rows and density.learns_noise and data.inputs == 1
        position = Position(
            *(jnp.zeros((slots, ramps.mark_count(data.inputs))), jnp.zeros(slots, bool)),
            *(zero, jnp.full(HYPER_MARKS, 0.5)),
            jnp.zeros(size) if (size := density.likelihood.shape_size) else None,
            jnp.zeros(1 + tilt.TERMS) if varies else None,
        )
        at_mean = jnp.append(jnp.zeros(slots), data.border[0, 1] / data.rows)
        weights = Weights(at_mean, jnp.zeros_like(data.background.offsets))
        parameters, level = self._parameters(position, weights, data)
        chain = Chain(position, jnp.zeros((), bool), weights if density.weights_rows else None)
        return chain, Record(parameters, level, jnp.asarray(jnp.inf), {})

    def sweep(
        self, rng_key: Key, chain: Chain, data: AtomData, phase: Phase
    ) -> tuple[Chain, Record]:
        density = self.density
        for_atoms, for_hyper, normals, for_noise = self._variates(rng_key, chain, data)
        position, extra = anneal(density, chain.position, data, phase)
        if chain.weights is not None:
            position, data = noise.step(
                noise.Variates(*for_noise), density, position, chain.weights, data, phase.rows
            )
        state, info = atoms.run(density, for_atoms, atoms.init(position, data), data, extra)
        position, products = state.position, state.products
        position = hyperparameters.step(for_hyper, density, position, products, data, extra)
        weights = density.sample_weights(normals, position, products, data)
        # A crowd of atoms while annealing passes, and would only slow the rest of the run.
        was_full = chain.was_full | (info.is_full.any() & (phase.heat == 0))
        moved = Chain(position, was_full, None if chain.weights is None else weights)
        return moved, self._record(position, products, weights, info, data)

    def _variates(
        self, rng_key: Key, chain: Chain, data: AtomData
    ) -> tuple[Variates, Array, Array, list[Array]]:
        shapes = [
            *Variates.shapes(self.thin, self.candidates, ramps.mark_count(data.inputs)),
            hyperparameters.VARIATES,
            (2, len(chain.position.active) + 1 + len(data.background.offsets)),
        ]
        count = len(shapes)
        if data.table is not None:
            shapes += [*self.density.likelihood.variates(len(data.table.y)), noise.TILT_VARIATES]
        uniforms = list(map(uniform, random_words(rng_key, *shapes)))
        *for_atoms, for_hyper, for_weights = uniforms[:count]
        return Variates(*for_atoms), for_hyper, normal(*for_weights), uniforms[count:]

    def _record(
        self,
        position: Position,
        products: Products,
        weights: Weights,
        info: atoms.Info,
        data: AtomData,
    ) -> Record:
        residual, (gram, overlaps) = jnp.append(weights.slots, -1), products
        squared_error = residual @ (gram @ residual + 2 * overlaps @ weights.terms)
        squared_error += weights.terms @ data.background.gram @ weights.terms
        statistics = {
            "atoms": position.active.sum(),
            "atoms_moved": jnp.sum(info.has_changed & info.wandered),
            "atoms_replaced": jnp.sum(info.has_changed & ~info.wandered),
        }
        parameters, level = self._parameters(position, weights, data)
        diagnosed = parameters[0] + data.diagnosed.total(parameters[2], parameters[1])
        return Record(
            parameters, level, squared_error / data.rows, statistics, diagnosed, position.shape
        )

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
        if (weights := states.weights) is not None:
            padded = np.pad(weights.slots[:, :-1], ((0, 0), extra))
            weights = weights._replace(slots=np.hstack([padded, weights.slots[:, -1:]]))
        return states._replace(position=position, weights=weights)

    def _parameters(
        self, position: Position, weights: Weights, data: AtomData
    ) -> tuple[tuple, Array]:
        """What `AtomDraws.packed` takes, and the noise's root mean square over the rows."""
        placed = jax.vmap(ramps.place, (0, None))(position.marks, data.quantiles)
        parts = data.background.added_to(
            weights.slots[-1], weights.slots[:-1], placed, weights.terms
        )
        level = self.density.noise(position, data)
        if position.tilt is None or data.table is None:
            return parts, level
        bins, noises = data.table.noise_bins, level * jnp.exp(self.density.tilts(position, data))
        return (*parts, bins.edges, noises), jnp.sqrt(bins.rows @ noises**2 / data.rows)
