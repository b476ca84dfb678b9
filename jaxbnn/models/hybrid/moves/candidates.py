"""Candidates for one face of every slot, among which a Gibbs step then chooses.

A slot either *wanders* or is *redrawn*. A wandering face has candidates near it, placed so that
each would have given the same set. A redrawn face competes with fresh ones and with having no
face there, and the slot may be emptied or filled. An empty slot's marks are drawn afresh, as if
from a pseudo-prior equal to the proposal, so that it weighs 1.

Only a random share of the slots, the *birth share*, may be emptied or filled. The others keep
their status, so the empty ones among them can be left out.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from scipy import special

from jaxbnn.core.variates import log_uniform
from jaxbnn.models.hybrid.corners import FACES, Corners, Faces
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.prior import WIDTH_BANDS
from jaxbnn.models.hybrid.state import Frequencies

CANDIDATES = 4
KEPT = FACES - 1  # The faces that stay as they are. The candidates follow them.
WANDERING = 0.6  # The chance that a face which is there wanders.
UNIFORM_INPUTS = 0.3  # The share of fresh faces that ignore the gates.
LONGEST_SHIFT, SHORTEST_SHIFT_IN_GAPS = 0.6, 8
STRETCHES = 0.01, 0.5
VARIATES = 4 * (KEPT + CANDIDATES) + 5  # Uniform numbers a slot.


class Candidates(NamedTuple):
    faces: Faces  # (slots, KEPT + CANDIDATES)
    log_weights: Float[Array, "*slots candidates"]  # Each one's prior over its proposal.
    log_empty: Float[Array, " *slots"]  # The same for emptying the slot.
    present_weights: Float[Array, "*slots candidates"]  # The slot's, at its present candidate.


def propose(
    uniforms: Float[Array, "slots variates"],
    corners: Corners,
    shares: Float[Array, " columns"],
    frequencies: Frequencies,
    birth_share: Array,
    data: HybridData,
) -> tuple[Candidates, Array]:
    """Slots and their faces come back in a new order.

    Also returns how many slots can change. They come first, and the rest stay empty.
    """
    for_faces, for_slots = jnp.split(uniforms, [VARIATES - 5], axis=1)
    for_input, for_centre, for_width, for_side = jnp.split(for_faces, 4, axis=1)
    for_order, for_turn, for_mode, for_shift, for_stretch = for_slots.T[..., None]
    columns = np.arange(KEPT + CANDIDATES)
    is_kept = columns < KEPT

    # Blocks are neighbouring slots, so a shuffle lets any two weights move together.
    is_idle = (for_order[:, 0] >= birth_share) & (corners.band == 0)
    order = jnp.argsort(for_order[:, 0] + is_idle)[:, None]
    turned = (np.minimum(columns, KEPT) + (FACES * for_turn).astype(int)) % FACES
    own = Faces(*(marks[order, turned] for marks in corners.faces))
    is_filled = corners.band[order] > 0
    is_there = is_filled & (own.side[:, -1:] != 0)
    wanders = is_there & (for_mode < WANDERING)

    def near(marks: Array, uniform: Array, length: Array) -> Array:
        return marks + ~is_kept * length * (uniform - uniform[:, KEPT, None])

    shift = log_uniform(for_shift, SHORTEST_SHIFT_IN_GAPS / (data.rows + 32), LONGEST_SHIFT)
    nearby = own._replace(
        centre=near(own.centre, for_centre, shift),
        width=near(own.width, for_width, log_uniform(for_stretch, *STRETCHES)),
    )
    chances = (1 - UNIFORM_INPUTS) * shares + UNIFORM_INPUTS * (shares > 0) / data.inputs
    inputs = jnp.minimum(jnp.searchsorted(jnp.cumsum(chances), for_input), data.inputs - 1)
    # A kept face is there half of the time. The last candidate stands for no face.
    has_face = jnp.where(is_kept, jnp.abs(for_side - 0.5) < 0.25, columns < columns[-1])
    fresh = Faces(inputs, for_centre, for_width, jnp.where(for_side < 0.5, 1, -1) * has_face)
    stays = (is_filled & is_kept) | (is_there & (columns == KEPT))
    faces = Faces(
        *(
            jnp.where(wanders, moved, jnp.where(stays, old, new))
            for moved, old, new in zip(nearby, own, fresh, strict=True)
        )
    )

    proposed = np.log([*[0.5 * (1 - WANDERING) / (CANDIDATES - 1)] * (CANDIDATES - 1), 0.5])
    log_weights = _log_importance(faces, jnp.log(shares / chances), frequencies)
    is_present = np.arange(CANDIDATES) == jnp.where(is_there, 0, CANDIDATES - 1)
    log_weights += jnp.where(wanders, 0, proposed) + frequencies.filled[1]
    stays_filled = wanders | (is_filled & (for_order[order, 0] >= birth_share))
    candidates = Candidates(
        faces,
        jnp.where(is_idle[order], -jnp.inf, log_weights),
        jnp.where(stays_filled[:, 0], -jnp.inf, frequencies.filled[0]),
        is_present * corners.weights[order],
    )
    return candidates, jnp.sum(~is_idle)


def _log_importance(faces: Faces, for_inputs: Array, frequencies: Frequencies) -> Array:
    """The prior of each candidate corner over that of faces that are fresh, or absent by a coin."""
    is_there = faces.side != 0
    is_inside = (faces.centre >= 0) & (faces.centre <= 1) & (faces.width >= 0) & (faces.width < 1)
    for_widths = frequencies.widths[(faces.width * WIDTH_BANDS).astype(int)] + math.log(WIDTH_BANDS)
    own = jnp.where(is_inside, for_inputs[faces.input] + for_widths, -jnp.inf)
    patterns = special.comb(FACES, np.arange(1, FACES + 1)) / 2**FACES
    for_counts = jnp.append(-jnp.inf, frequencies.faces - np.log(patterns))

    def total(values: Array) -> Array:
        kept, candidates = jnp.split(values, [KEPT], axis=1)
        return kept.sum(axis=1, keepdims=True) + candidates

    return total(jnp.where(is_there, own, 0)) + for_counts[total(is_there)]
