"""A Gibbs pass over the slots for corners, a block of slots at a time.

One matrix product gives the inner products of all of a block's candidates. Each slot then chooses
its candidate and its scale with its own weight integrated out, and those of the constant and the
block's earlier slots too. That is a Cholesky factorisation that picks its pivots as it goes, and
the factor then draws all these weights together.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxbnn.core import together
from jaxbnn.core.arrays import Rows, Scalar
from jaxbnn.core.network import matmul
from jaxbnn.core.rows import map_rows, sum_rows
from jaxbnn.core.variates import normal
from jaxbnn.models.hybrid import corners as geometry
from jaxbnn.models.hybrid.corners import Corners, Faces, Placed
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.moves.candidates import CANDIDATES, KEPT, Candidates, propose
from jaxbnn.models.hybrid.moves.candidates import VARIATES as PROPOSAL_VARIATES
from jaxbnn.models.hybrid.prior import CONSTANT_SCALE, WEIGHT_SCALES
from jaxbnn.models.hybrid.state import Frequencies, Position

BLOCK = 8
OPTIONS = 1 + CANDIDATES * len(WEIGHT_SCALES)  # Of a slot. The first empties it.
VARIATES = PROPOSAL_VARIATES + OPTIONS + 4  # Uniform numbers a slot.
# A float32 product errs in a log-likelihood by 1e-7 of weight² · rows / noise². It takes half the
# time, so it serves large tables whose rows / noise² is below this.
FLOAT32_INFORMATION, FLOAT32_ROWS = 1e6, 4096
NO_PRECISION = 1e-16
CONSTANT, RESIDUAL = -2, -1  # The columns of a block's products after its candidates'.


class State(NamedTuple):
    corners: Corners
    residuals: Array  # Of each row, over its noise.


class Pivot(NamedTuple):
    """A chosen feature, after the earlier ones were integrated out."""

    column: Array
    products: Array
    variance: Array  # Of its weight, given the later ones. 0 for an empty slot.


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
    targets = augmented[0] - (position.f - position.corner_values)
    # The residuals must carry f at rows that do not count, too.
    roots = jnp.sqrt(jnp.maximum(augmented[1], NO_PRECISION))
    given = roots, position.gates.shares(data), frequencies, birth_share, data

    def one_pass(state: State, own: Array) -> tuple[State, Array]:
        if visits >= len(own):
            return step(own, state, *given)
        return step_some(own[:visits, :-1], own[:, -1], state, *given)

    first = State(position.corners, (targets - position.corner_values) * given[0])
    (corners, residuals), changed = jax.lax.scan(one_pass, first, uniforms)
    return position._replace(
        corners=corners, corner_values=targets - residuals / roots
    ), changed.mean()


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
        uniforms, [PROPOSAL_VARIATES, OPTIONS, 2, 2], axis=1
    )
    gumbels, normals = -jnp.log(-jnp.log(for_choice)), normal(*for_weights)
    candidates, active = propose(for_faces, state.corners, shares, frequencies, birth_share, data)
    placed = geometry.place(candidates.faces, data.quantiles)

    by_block = jax.tree.map(
        lambda leaf: leaf.reshape(-1, BLOCK, *leaf.shape[1:]),
        (placed, candidates._replace(faces=None), gumbels, normals),  # type: ignore[arg-type]
    )

    def visit_blocks(dtype: type, count: Array, carry: tuple) -> tuple:
        rounded = root_precision.astype(dtype)

        def visit(index: Array, carry: tuple) -> tuple:
            constant, residuals, results = carry
            own = jax.tree.map(lambda leaf: leaf[index], by_block)
            fit, new = _block(constant, residuals, *own, rounded, frequencies.bands, data.x)  # type: ignore[call-arg]
            return *fit, jax.tree.map(lambda part, one: part.at[index].set(one), results, new)

        constant, residuals, results = carry
        first = constant, residuals.astype(dtype), results
        with jax.named_scope(f"blocks_{jnp.dtype(dtype)}"):
            constant, visited, results = together.repeat(count, visit, first)
        return constant, jnp.where(count > 0, visited, residuals), results

    count, zeros = -(-active // BLOCK), jnp.zeros((len(uniforms) // BLOCK, BLOCK), int)
    carry = state.corners.constant, state.residuals, (zeros, zeros, zeros.astype(float))
    if len(root_precision) > FLOAT32_ROWS:
        is_blunt = root_precision @ root_precision < FLOAT32_INFORMATION
        carry, count = visit_blocks(jnp.float32, count * is_blunt, carry), count * ~is_blunt
    constant, residuals, results = visit_blocks(jnp.float64, count, carry)
    chosen, band, weights = (result.reshape(-1, 1) for result in results)
    columns = jnp.where(np.arange(KEPT + 1) < KEPT, np.arange(KEPT + 1), KEPT + chosen)
    faces = Faces(*(jnp.take_along_axis(marks, columns, axis=1) for marks in candidates.faces))
    is_new = (np.arange(CANDIDATES) == chosen) & (band > 0)
    changed = jnp.any(is_new != (candidates.present_weights != 0), axis=1).mean()
    return State(Corners(faces, band[:, 0], weights[:, 0], constant), residuals), changed


def step_some(uniforms: Array, for_slots: Array, state: State, *given: Any) -> tuple[State, Array]:
    """`step` on as many random slots as `uniforms` has rows. `for_slots` has one for every slot."""
    chosen, whole = jnp.argsort(for_slots)[: len(uniforms)], state.corners
    some = jax.tree.map(lambda leaf: leaf[chosen] if leaf.ndim else leaf, whole)
    (moved, residuals), changed = step(uniforms, state._replace(corners=some), *given)
    whole = jax.tree.map(
        lambda old, new: old.at[chosen].set(new) if old.ndim else new, whole, moved
    )
    return State(whole, residuals), changed


def _block(
    constant: Array,
    residuals: Rows,
    placed: Placed,
    candidates: Candidates,
    gumbels: Array,
    normals: Array,
    root_precision: Rows,
    log_bands: Float[Array, " bands"],
    x: Float[Array, "columns rows"],
) -> tuple[tuple[Array, Array], tuple[Array, Array, Array]]:
    def features(x: Array, root_precision: Array, residuals: Array) -> Array:
        values = geometry.values(placed, x).reshape(-1, len(residuals))
        return jnp.vstack([values * root_precision, root_precision, residuals])

    def gram(is_counted: Array, x: Array, *rows: Array) -> Array:
        own = features(x, *(is_counted * part for part in rows))
        return jnp.einsum("in,jn->ij", own, own, precision="highest").astype(float)

    products = sum_rows(gram, x, root_precision, residuals)

    # A slot's target is the residual plus the features whose weights are no longer held fixed.
    columns = np.arange(len(products))
    target = jnp.hstack([candidates.present_weights.ravel(), constant, 1])
    starts = CANDIDATES * np.arange(BLOCK)
    targets = target * ((columns < starts[:, None] + CANDIDATES) | (columns >= CANDIDATES * BLOCK))
    first_variance = 1 / (products[CONSTANT, CONSTANT] + CONSTANT_SCALE**-2)
    first = Pivot(jnp.asarray(columns[CONSTANT]), products[CONSTANT], first_variance)

    def slot(products: Array, item: tuple) -> tuple[Array, Any]:
        start, own, own_target, gumbel = item
        rows = jax.lax.dynamic_slice_in_dim(products, start, CANDIDATES)
        norms = jnp.diagonal(jax.lax.dynamic_slice_in_dim(rows, start, CANDIDATES, axis=1))
        variances = 1 / (jnp.maximum(norms, 0)[:, None] + WEIGHT_SCALES**-2)
        fits = jnp.sum(rows * own_target, axis=1, keepdims=True) ** 2 * variances
        evidence = 0.5 * (fits + jnp.log(variances / WEIGHT_SCALES**2))
        logits = jnp.append(own.log_empty, own.log_weights[:, None] + log_bands + evidence)
        option = jnp.argmax(logits + gumbel)
        chosen, band = jnp.divmod(jnp.maximum(option - 1, 0), len(WEIGHT_SCALES))
        row, variance = (
            own.at[index].get(mode="clip")
            for own, index in [(rows, chosen), (variances, (chosen, band))]
        )
        pivot = Pivot(start + chosen, row, (option > 0) * variance)
        return _integrate_out(products, pivot), (pivot, chosen, (option > 0) * (band + 1))

    _, (pivots, chosen, bands) = together.short_scan(
        slot, _integrate_out(products, first), (starts, candidates, targets, gumbels)
    )
    pivots = jax.tree.map(lambda head, rest: jnp.concatenate([head[None], rest]), first, pivots)
    weights = _draw_weights(jnp.append(normals[0, 0], normals[:, 1]), pivots, target)
    left = target - jnp.sum((pivots.column == columns[:, None]) * weights, axis=1)
    residuals = map_rows(
        lambda *rows: matmul(left.astype(residuals.dtype), features(*rows)),
        x,
        root_precision,
        residuals,
    )
    return (weights[0], residuals), (chosen, bands, weights[1:])


def _integrate_out(products: Array, pivot: Pivot) -> Array:
    return products - jnp.outer(pivot.products, pivot.variance * pivot.products)


def _draw_weights(normals: Array, pivots: Pivot, target: Array) -> Array:
    """Each pivot's weight given the later ones, from the last to the first."""
    slopes = pivots.variance[:, None] * pivots.products
    free = matmul(slopes, target) + normals * jnp.sqrt(pivots.variance)
    return jax.scipy.linalg.solve_triangular(slopes[:, pivots.column], free, unit_diagonal=True)
