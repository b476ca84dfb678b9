"""Candidates for one atom, among which a Gibbs step then chooses.

An atom *wanders* among evenly spaced points of a curve through it. Its place among them is
uniform, so each would have given the same points. Or it is *redrawn*: it competes with fresh atoms
and with having none. A *birth* is the same contest, begun from none. Either way every candidate
is tried at several scales of its weight, which cost no further inner products.

Densities are taken against a unit Poisson process on the cube of marks.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jaxbnn.core.arrays import Scalar
from jaxbnn.core.variates import choose, lattice, log_uniform
from jaxbnn.models.atoms.prior import Atoms
from jaxbnn.models.atoms.ramps import CENTRE, INPUT, SCALE, WIDTH
from jaxbnn.models.atoms.state import Position
from jaxbnn.models.quantiles import log_width_span, width_from_mark

SCALES = 4
BIRTH, REDRAW = 0.25, 0.25  # The other steps wander.
# The ranges of a lattice's spacing. They are wide enough to suit any posterior without tuning.
SHIFTS = 0.004, 0.25  # In widths of the ramp.
STRETCHES = 0.006, 0.5  # In its log width.
NUDGES = 0.001, 0.06  # In the mark of an input or a tilt.


class Variates(NamedTuple):
    """The uniform numbers of one step, drawn in bulk because single draws are slow."""

    mode: Array
    pick: Array
    curve: Array
    place: Array
    spacing: Array
    scale_place: Array
    scale_spacing: Array
    choice: Array
    marks: Float[Array, "*steps candidates marks"]

    @classmethod
    def shapes(cls, steps: int, candidates: int, mark_count: int) -> list[tuple[int, ...]]:
        return [*[(steps,)] * (len(cls._fields) - 1), (steps, candidates, mark_count)]


class Candidates(NamedTuple):
    """What one slot may hold. If it holds an atom, that is the first candidate and scale."""

    slot: Array
    rest: Bool[Array, " slots"]  # Which other slots hold atoms.
    marks: Float[Array, "candidates marks"]  # Their scale is yet to be chosen.
    scales: Float[Array, "candidates scales"]
    log_weights: Float[Array, "candidates scales"]  # The prior, times this contest's chance.
    log_empty: Array  # The same for no atom.
    wanders: Array


def propose(prior: Atoms, position: Position, variates: Variates, rows: Scalar) -> Candidates:
    active = position.active
    is_birth = ((variates.mode < BIRTH) & ~active.all()) | ~active.any()
    # With no room for a birth the atom wanders, so that a redraw keeps its chance.
    wanders = ~is_birth & ((variates.mode < BIRTH) | (variates.mode >= BIRTH + REDRAW))
    slot = jnp.where(is_birth, jnp.argmin(active), choose(active.astype(float), variates.pick))
    rest = active & (jnp.arange(len(active)) != slot)
    own, counts = position.marks[slot], prior.counts(position.marks, rest)

    # Fresh atoms favour the widths that the others have.
    chances = prior.concentration / prior.width_bands + counts.sum(axis=1)
    chances /= chances.sum()
    is_own = ~is_birth & (np.arange(len(variates.marks)) == 0)
    fresh = jnp.where(is_own[:, None], own, _fresh(variates.marks, chances))
    marks = jnp.where(wanders, _along_curve(own, variates, rows), fresh)

    spacing = jnp.where(wanders, variates.scale_spacing, 1) / SCALES
    scales = (marks[:, SCALE, None] + spacing * lattice(SCALES, variates.scale_place)) % 1
    width_band, scale_band = prior.bands(marks[:, WIDTH, None], scales)
    log_priors = prior.log_density_of_another(counts[width_band, scale_band])
    proposed = prior.width_bands * chances[width_band] * scales.size
    log_proposed = jnp.where(wanders, 0, jnp.log(proposed * (rest.sum() + 1) / REDRAW))
    is_inside = jnp.all((marks >= 0) & (marks < 1), axis=1, keepdims=True)
    log_empty = jnp.where(rest.any(), math.log(BIRTH), 0)
    return Candidates(
        slot,
        rest,
        marks,
        scales,
        jnp.where(is_inside, log_priors - log_proposed, -jnp.inf),
        jnp.where(wanders, -jnp.inf, log_empty),
        wanders,
    )


def _fresh(uniforms: Array, chances: Array) -> Array:
    """Uniform marks, except that each band of width has its own chance."""
    ends = jnp.cumsum(chances)
    shares = jnp.clip((uniforms[:, WIDTH, None] - (ends - chances)) / chances, 0, 1)
    is_width = np.arange(uniforms.shape[1]) == WIDTH
    return jnp.where(is_width, shares.mean(axis=1, keepdims=True), uniforms)


def _along_curve(own: Array, variates: Variates, rows: Scalar) -> Array:
    """Shift the ramp, stretch it about one end or its centre, or change an input or a tilt.

    Each keeps volume in the marks, and no spacing depends on a mark that changes.
    """
    steps, columns = lattice(len(variates.marks), variates.place), np.arange(len(own))
    curves = 6 if len(own) == INPUT else 9
    curve = jnp.floor(curves * variates.curve)
    shifts, nudges = curve == 5, curve > 5
    side = jnp.where(curve == 4, 0, 1 - 2 * (curve % 2))

    width = width_from_mark(own[WIDTH], rows)
    stretch = (curve < 5) * steps * log_uniform(variates.spacing, *STRETCHES)
    shift = shifts * steps * (width + 2 / rows) * log_uniform(variates.spacing, *SHIFTS)
    shift += side * width * jnp.expm1(stretch) / 2
    moved = own + jnp.outer(shift, columns == CENTRE)
    moved += jnp.outer(stretch / log_width_span(rows), columns == WIDTH)

    nudged = INPUT + jnp.floor((curves * variates.curve - 6) / 3 * (len(own) - INPUT))
    wrapped = (own + steps[:, None] * log_uniform(variates.spacing, *NUDGES)) % 1
    return jnp.where(nudges & (columns == nudged), wrapped, moved)
