"""The hybrid's first position, and the order in which warm-up frees its parts.

Until the dense part has found the signal its scales would collapse and its gates would close, and
a varying noise would excuse it from the hard rows for good.

Gates at first only open. Once the dense part has wrapped itself around an idle input, a flip takes
long to close it, so a *trial* then closes every gate that the dense part barely needs. An input
that matters keeps some corners meanwhile, and they open its gate again.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.arrays import Scalar, Theta
from jaxbnn.core.augmentation import Trial
from jaxbnn.models.hybrid.corners import FACES, Corners, Faces
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.levels import Effects
from jaxbnn.models.hybrid.state import Gates, HybridDensity, Position
from jaxbnn.models.hybrid.trend import Terms
from jaxbnn.models.quantiles import mark_from_width

# Shares of warm-up.
SCALES_FROM, TRIAL_FROM, FLIPS_FROM, TILT_FROM = 0.15, 0.45, 0.7, 0.7
DOUBT_FROM = 0.87  # See `Trial`. Heavy tails come last, or they too would excuse the hard rows.
ALL_ROWS_FROM = 0.8  # After a pilot, the rows gain their full weight gradually.
CONTINUED_SHARE = 1 / 3  # What is left of warm-up, for a fit that continues from another.
FIRST_OUTPUT_SCALES, FIRST_TREND_SCALES = (0.1, 0.01), (0.05, 0.05)
FIRST_LEVEL_SCALE = 0.003  # What levels have in common goes to the other parts first.
LEAST_BIRTH_SHARE = 1 / 8
CHEAP_ROWS = 1024  # Up to here every slot is worth a visit.


class Phase(NamedTuple):
    sweep: Any
    free_scales: Any  # All but the tilt's, and the tilt's.
    moves_tilt: Any
    learning_rate: Any  # Of the preconditioner.
    is_trial: Any
    is_exact: Any
    has_births: Any
    tunes_births: Any
    rows: Trial
    tempering: Any  # From 1, where the rows count as the pilot's did, to 0.


def schedule(warmup: int, follows_pilot: bool, births_from: float, sweeps: NDArray) -> Phase:
    progress = (sweeps + 1) / max(warmup, 0.5)
    tempering = follows_pilot * np.maximum(1 - progress / ALL_ROWS_FROM, 0)
    progress = np.maximum(progress, follows_pilot * FLIPS_FROM)
    # Weights that are held at zero would drag their scale to its floor.
    tilt_has_moved = (progress >= TILT_FROM + 0.1) & (sweeps > TILT_FROM * warmup)
    # The geometry is followed ever more slowly, so that the dynamics settle.
    rate = np.maximum(0.5 / (1 + np.maximum(sweeps - 0.2 * warmup, 0) / 8), 0.02)
    return Phase(
        sweeps,
        np.column_stack([progress >= SCALES_FROM, tilt_has_moved]),
        progress >= TILT_FROM,
        np.where(sweeps == 0, 1, rate),
        progress >= TRIAL_FROM,
        progress >= FLIPS_FROM,
        progress >= births_from,
        (progress >= FLIPS_FROM) & (progress <= 1),
        Trial.at(sweeps, -warmup if follows_pilot else DOUBT_FROM * warmup, warmup),
        tempering,
    )


def continuing(warmup: int, sweeps: NDArray) -> Phase:
    """From an earlier fit, whose parts are all free. New rows are trusted before they are tried."""
    rows = Trial.at(sweeps, warmup - (1 - DOUBT_FROM) * warmup / CONTINUED_SHARE, warmup)
    return schedule(warmup, True, 0, sweeps)._replace(rows=rows, tempering=np.zeros(len(sweeps)))


def birth_share(own: Corners, data: HybridData) -> Scalar:
    """Where few corners are wanted, most empty slots are not worth a visit."""
    return max(LEAST_BIRTH_SHARE, CHEAP_ROWS / len(data.y)) + 2 * jnp.mean(
        own.band > 0, dtype=float
    )


def blank(density: HybridDensity, normals: Theta, data: HybridData) -> Position:
    """A small random dense part and no other, with all of y taken for noise."""
    dense, ports = density.dense, data.first_ports
    log_scales = jnp.full(dense.ports, -0.5 * jnp.log(jnp.sum(ports >= 0)))
    opened = Gates(ports, log_scales, jnp.ones(dense.ports))
    log_output_scales = jnp.log(jnp.array(FIRST_OUTPUT_SCALES))
    *hidden, last = dense.unflatten(normals * density.weight_scales(opened, log_output_scales, 1.0))
    theta = dense.flatten([*hidden, 0.1 * last * np.outer([True, False], ~dense.is_constant)])
    marks, zero, zeros = jnp.zeros((density.slots, FACES)), jnp.zeros(()), jnp.zeros_like(data.y)
    faces = Faces(marks.astype(int), marks, marks, marks.astype(int))
    empty = Corners(faces, faces.side[:, 0], marks[:, 0], zero)
    shape = jnp.zeros(size) if (size := density.likelihood.shape_size) else None
    first = Position(theta, opened, log_output_scales, empty, zero, zeros, zeros, zeros, shape)
    if data.basis:
        terms = jnp.zeros(len(data.basis.kinds)), jnp.log(jnp.array(FIRST_TREND_SCALES)), zeros
        first = first._replace(trend=Terms(*terms))
    if levels := data.levels:
        scales = jnp.full(len(levels.slots), FIRST_LEVEL_SCALE, float)
        first = first._replace(
            levels=Effects(jnp.zeros(len(levels.owners)), jnp.log(scales), zeros)
        )
    return density.with_dense(first, theta, opened, data)


def adopted(density: HybridDensity, found: Position, data: HybridData) -> Position:
    """What a pilot or an earlier fit handed over, on all rows."""
    faces = found.corners.faces
    own = found.corners._replace(
        faces=faces._replace(width=mark_from_width(faces.width, data.rows))
    )
    values = own.at(data.quantiles, data.x)
    found = found._replace(corners=own, corner_values=values)
    if data.basis and (terms := found.trend):
        found = found._replace(trend=terms._replace(values=terms.weights @ data.basis.values))
    if data.levels and (levels := found.levels):
        found = found._replace(levels=levels._replace(values=data.levels.total(levels.effects)))
    return density.with_dense(found, found.theta, found.gates, data)
