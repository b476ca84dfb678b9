"""Annealing: warm-up adds noise to the likelihood, less and less.

Coarse features are then fitted first, which avoids tangles of atoms that cancel each other.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.arrays import Scalar
from jaxbnn.core.augmentation import Trial
from jaxbnn.core.noise import log_from_noise
from jaxbnn.models.atoms.state import AtomData, AtomDensity, Position

ANNEALED_SHARE = 2 / 3  # Of warm-up.
FIRST_ROWS = 16  # At full heat the data count for this many.
LAST_EXTRA_NOISE = 0.1  # In the targets' spread.


class Phase(NamedTuple):
    heat: Any  # It falls from 1 to 0.
    ends_annealing: Any
    rows: Trial


def schedule(warmup: int, steps: NDArray) -> Phase:
    annealed = int(ANNEALED_SHARE * warmup)
    heat = np.maximum(1 - (steps + 1) / max(annealed, 1), 0)
    return Phase(heat, steps + 1 == annealed, Trial.at(steps, annealed, warmup))


def anneal(
    density: AtomDensity, position: Position, data: AtomData, phase: Phase
) -> tuple[Position, Scalar]:
    """The extra noise. When it ends, a learned noise takes over the part that it stood in for."""
    mean, mean_square = data.border[1] / data.rows
    last = LAST_EXTRA_NOISE * jnp.sqrt(jnp.maximum(mean_square - mean**2, 0))
    extra = last * (jnp.sqrt(data.rows / FIRST_ROWS) / LAST_EXTRA_NOISE) ** phase.heat
    raised = log_from_noise(jnp.hypot(density.noise(position, data), last), data.noise_scale)
    log_noise = jnp.where(phase.ends_annealing, raised, position.log_noise)
    return position._replace(log_noise=log_noise), jnp.where(phase.heat > 0, extra, 0)
