"""Where chains start: where Adam or the unit moves end, or at a draw of `atoms`."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.arrays import Scalar
from jaxbnn.core.data import Data
from jaxbnn.core.model import Settings
from jaxbnn.core.network import Network
from jaxbnn.core.program import Pilot, Record
from jaxbnn.models.atoms.draws import AtomDraws
from jaxbnn.models.atoms.prior import Atoms
from jaxbnn.models.atoms.program import LARGEST_CAPACITY
from jaxbnn.models.atoms.sampler import ReversibleJump
from jaxbnn.models.atoms.state import AtomDensity
from jaxbnn.models.weights.state import Coordinates, WeightDensity
from jaxbnn.models.weights.units.search import UnitSearch
from jaxbnn.models.weights.warmup.adam import Adam, with_noise
from jaxbnn.models.weights.warmup.embedding import Ramps, embed, most_ramps

STEPS = 2000
# With one input a step is cheap, and chains never repair a jump that the start has misplaced.
ONE_INPUT_ATOM_STEPS = 8000
UNIT_STEPS = 16000
LEAST_RAMPS = 3  # With room for fewer, a search for jumps is not worth compiling.


@dataclass(frozen=True)
class Start:
    kind: str
    steps: int = field(compare=False)  # They do not change what the sampler compiles.

    @classmethod
    def chosen(cls, kind: str, steps: int | None, settings: Settings, has_units: bool) -> Self:
        """With "auto", and steps that were left open, settled for this fit."""
        prior, network = settings.prior, settings.network
        if kind == "units" and not has_units:
            raise ValueError(
                "start='units' needs unit moves: a sparse prior, two hidden layers, the normal "
                "likelihood, and a sampler with unit_steps above 0. Use start='auto'."
            )
        if kind == "units" or (kind == "auto" and has_units and settings.inputs == 1):
            return cls("units", steps or (UNIT_STEPS if settings.inputs == 1 else STEPS))
        is_possible = isinstance(network, Network) and settings.likelihood.is_additive
        is_possible &= not settings.weight
        ramps = most_ramps(network, prior) if is_possible else 0
        if kind == "auto":
            kind = (
                "atoms" if ramps >= LEAST_RAMPS and prior.suits_ramps(settings.inputs) else "adam"
            )
        if kind == "atoms" and not is_possible:
            raise ValueError(
                "start='atoms' writes ramps that fit y into the layers of a jaxbnn.Network, so it "
                "cannot start a CustomNetwork, or a fit in which y is not f plus noise, or whose "
                "weights are not repeats. Use start='adam'."
            )
        if kind == "atoms" and ramps == 0:
            raise ValueError(
                "start='atoms' needs room for a ramp: two hidden layers of two units, and about "
                "eight weights outside the spike. Use start='adam'."
            )
        return cls(
            kind,
            steps or (ONE_INPUT_ATOM_STEPS if (kind, settings.inputs) == ("atoms", 1) else STEPS),
        )

    def pilot(self, density: WeightDensity, needs_float64: bool = False) -> Pilot:
        if self.kind == "units":
            return UnitSearch(density).as_pilot(self.steps)
        if self.kind == "adam":
            return Pilot(Adam(density, self.steps, needs_float64))
        ramps = most_ramps(density.layered, density.prior)
        capacity = int(np.clip(ramps, ReversibleJump.capacity, LARGEST_CAPACITY))
        search = ReversibleJump(capacity=capacity, most_rounds=1).for_shape(
            density.rows, density.layered.inputs
        )
        program = search.program(AtomDensity(Atoms(), density.learns_noise), density.rows)
        # A smooth background's fixed knots would make the chains' starts alike.
        return Pilot(replace(program, is_start=True), self.steps, partial(_embedded, density))

    def position(
        self, density: WeightDensity, origin: Any, data: Data
    ) -> tuple[Coordinates, Scalar]:
        """From the pilot's origin. Also returns the mean squared residual to expect of draws."""
        if self.kind == "adam":
            return with_noise(density, origin, data)
        theta, noise = (part.astype(float) for part in origin)
        position = density.join(theta, 0.0)
        error = jnp.maximum(density.mean_squared_error(position, data), noise**2)
        return density.with_noise(position, jnp.sqrt(error), data), error


def _embedded(density: WeightDensity, records: Record, data: Data) -> tuple[NDArray, NDArray]:
    """Each chain's weights and noise."""
    draws = AtomDraws.packed(density.layered.inputs, *records.parameters)
    thetas, noises = [], np.asarray(records.noise[:, 0])
    for chain, noise in enumerate(noises):
        used = chain, 0, np.flatnonzero(draws.weights[chain, 0])
        ramps = Ramps(draws.directions[used], draws.low[used], draws.high[used])
        thetas.append(embed(density.layered, density.prior, ramps, data, float(noise)))
    dtype = jax.dtypes.canonicalize_dtype(float)
    return np.asarray(thetas, dtype), noises.astype(dtype)
