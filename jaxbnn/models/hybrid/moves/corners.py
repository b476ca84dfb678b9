"""A Gibbs pass over the slots for corners, a block of slots at a time.

`block.py` has the algebra of one block.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxbnn.core import together
from jaxbnn.core.arrays import Rows, Scalar
from jaxbnn.core.variates import normal
from jaxbnn.models.hybrid import corners as geometry
from jaxbnn.models.hybrid.corners import Corners, Faces
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.moves import block
from jaxbnn.models.hybrid.moves.candidates import CANDIDATES, KEPT, propose
from jaxbnn.models.hybrid.moves.candidates import VARIATES as PROPOSAL_VARIATES
from jaxbnn.models.hybrid.state import Frequencies, Position

BLOCK = 8
VARIATES = PROPOSAL_VARIATES + block.OPTIONS + 2 * block.NORMALS  # Uniform numbers a slot.
NO_PRECISION = 1e-16


class State(NamedTuple):
    corners: Corners
    residuals: Rows  # Of each row before the passes, over its noise.
    gains: Rows  # Of f since, in those units. A residual may be too large to keep their digits.


def run(
    uniforms: Float[Array, "passes slots variates"],
    visits: int,
    position: Position,
    augmented: tuple[Rows, Array],
    frequencies: Frequencies,
    birth_share: Scalar,
    data: HybridData,
) -> tuple[Position, Scalar]:
    """Passes over `visits` slots each, given the rows' pseudo-targets and precisions.

    To skip slots, `uniforms` needs a further column. Also returns the turnover.
    """
    # The gains must carry f at rows that do not count, too.
    roots = jnp.sqrt(jnp.maximum(augmented[1], NO_PRECISION))
    given = roots, position.gates.shares(data), frequencies, birth_share, data

    def one_pass(state: State, own: Array) -> tuple[State, Array]:
        if visits >= len(own):
            return step(own, state, *given)
        return step_some(own[:visits, :-1], own[:, -1], state, *given)

    first = State(position.corners, (augmented[0] - position.f) * roots, jnp.zeros_like(roots))
    (corners, _, gains), changed = jax.lax.scan(one_pass, first, uniforms)
    values = position.corner_values + gains / roots
    return position._replace(corners=corners, corner_values=values), changed.mean()


def step(
    uniforms: Float[Array, "slots variates"],
    state: State,
    root_precision: Rows,
    shares: Float[Array, " columns"],
    frequencies: Frequencies,
    birth_share: Array,
    data: HybridData,
) -> tuple[State, Array]:
    """Also returns the share of slots that changed a face, or were filled or emptied."""
    for_faces, for_choice, *for_weights = jax.lax.split(
        uniforms, [PROPOSAL_VARIATES, block.OPTIONS, block.NORMALS, block.NORMALS], axis=1
    )
    gumbels, normals = -jnp.log(-jnp.log(for_choice)), normal(*for_weights)
    candidates, active = propose(for_faces, state.corners, shares, frequencies, birth_share, data)
    placed = geometry.place(candidates.faces, data.quantiles)

    by_block = jax.tree.map(
        lambda leaf: leaf.reshape(-1, BLOCK, *leaf.shape[1:]),
        (placed, candidates._replace(faces=None), gumbels, normals),  # type: ignore[arg-type]
    )

    def visit(index: Array, carry: tuple) -> tuple:
        *fit, results = carry
        own = jax.tree.map(lambda leaf: leaf[index], by_block)
        moved, new = block.step(
            *fit, state.residuals, *own, root_precision, frequencies.bands, data.x
        )  # type: ignore[call-arg]
        return *moved, jax.tree.map(lambda part, one: part.at[index].set(one), results, new)

    zeros = jnp.zeros((len(uniforms) // BLOCK, BLOCK), int)
    first = state.corners.constant, state.gains, (zeros, zeros, zeros.astype(float))
    with jax.named_scope("blocks"):
        constant, gains, results = together.repeat(-(-active // BLOCK), visit, first)
    chosen, band, weights = (result.reshape(-1, 1) for result in results)
    columns = jnp.where(np.arange(KEPT + 1) < KEPT, np.arange(KEPT + 1), KEPT + chosen)
    faces = Faces(*(jnp.take_along_axis(marks, columns, axis=1) for marks in candidates.faces))
    is_new = (np.arange(CANDIDATES) == chosen) & (band > 0)
    changed = jnp.any(is_new != (candidates.present_weights != 0), axis=1).mean()
    return State(
        Corners(faces, band[:, 0], weights[:, 0], constant), state.residuals, gains
    ), changed


def step_some(uniforms: Array, for_slots: Array, state: State, *given: Any) -> tuple[State, Array]:
    """`step` on as many random slots as `uniforms` has rows. `for_slots` has one for every slot."""
    chosen, whole = jnp.argsort(for_slots)[: len(uniforms)], state.corners
    some = jax.tree.map(lambda leaf: leaf[chosen] if leaf.ndim else leaf, whole)
    (moved, *rows), changed = step(uniforms, state._replace(corners=some), *given)
    whole = jax.tree.map(
        lambda old, new: old.at[chosen].set(new) if old.ndim else new, whole, moved
    )
    return State(whole, *rows), changed
