"""One block of slots in the Gibbs pass over corners.

One matrix product gives the inner products of all of a block's candidates. Each slot then chooses
its candidate and its scale with its own weight integrated out, and those of the constant and the
block's earlier slots too. That is a Cholesky factorisation that picks its pivots as it goes, and
the factor then draws all these weights together.

Everything is a change from the present fit: a filled slot's other candidates are columns only as
their differences from the present one. So float32 loses no digits to what they have in common.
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
from jaxbnn.core.rows import inner_products, map_rows, sum_rows
from jaxbnn.models.hybrid import corners
from jaxbnn.models.hybrid.moves import tether
from jaxbnn.models.hybrid.moves.candidates import CANDIDATES, Candidates
from jaxbnn.models.hybrid.prior import CONSTANT_SCALE, WEIGHT_SCALES

OPTIONS = 1 + CANDIDATES * len(WEIGHT_SCALES)  # Of a slot. The first empties it.
NORMALS = 4  # A slot: a tether and a draw, for its own weight and for the constant.


class Products(NamedTuple):
    """Of the columns: the candidates, then the constant. Earlier pivots are integrated out."""

    gram: Float[Array, "columns columns"]
    pulls: Float[Array, " columns"]  # With the residual.

    def without(self, pivot: "Pivot") -> "Products":
        slopes = pivot.variance * pivot.products
        return Products(
            self.gram - jnp.outer(pivot.products, slopes), self.pulls - pivot.pull * slopes
        )


class Pivot(NamedTuple):
    """A chosen feature."""

    products: Float[Array, " columns"]
    pull: Scalar  # On the change in its weight, the prior's included.
    variance: Scalar  # Of that change, given the later ones. 0 for an empty slot.


def step(
    constant: Scalar,
    gains: Rows,
    residuals: Rows,
    placed: corners.Placed,
    candidates: Candidates,
    gumbels: Float[Array, "slots options"],
    normals: Float[Array, "slots normals"],
    root_precision: Rows,
    log_bands: Float[Array, " bands"],
    x: Float[Array, "inputs rows"],
) -> tuple[tuple[Scalar, Rows], tuple[Array, Array, Array]]:
    """The new constant and `gains`, then each slot's candidate, band and weight.

    `gains` are what f has gained since it left these `residuals`. Both are over the noise.
    """
    slots, is_present = len(normals), candidates.present_weights != 0
    rows = x, root_precision, residuals - gains
    tethers, draws = jnp.vstack([normals[:, :2], normals[0, 2:]]).T

    def features(x: Array, root_precision: Array, residuals: Array) -> Array:
        values = _as_changes(corners.values(placed, x), is_present).reshape(-1, len(residuals))
        return jnp.vstack([values * root_precision, root_precision, residuals])

    def gram(is_counted: Array, x: Array, *rows: Array) -> Array:
        return inner_products(features(x, *(is_counted * part for part in rows)))

    products = _tethered(sum_rows(gram, *rows), is_present, tethers)
    variance = 1 / (products.gram[-1, -1] + CONSTANT_SCALE**-2)
    first = Pivot(products.gram[-1], products.pulls[-1] - constant / CONSTANT_SCALE**2, variance)
    _, (pivots, chosen, bands, *coefficients) = together.short_scan(
        lambda products, item: _choose(products, log_bands, *item),
        products.without(first),
        (CANDIDATES * np.arange(slots), candidates, gumbels),
    )
    pivots = jax.tree.map(lambda head, rest: jnp.concatenate([head[None], rest]), first, pivots)
    directions, swaps = (
        jnp.roll(_by_column(own, last), 1, axis=0)
        for own, last in zip(coefficients, (1, 0), strict=True)
    )
    changes = _draw_changes(draws, pivots, directions, swaps)
    added = jnp.append(jnp.sum(swaps + changes[:, None] * directions, axis=0), 0)
    gains += map_rows(lambda *own: matmul(added, features(*own)), *rows)
    weights = (bands > 0) * (candidates.present_weights.sum(axis=1) + changes[1:])
    return (constant + changes[0], gains), (chosen, bands, weights)


def scores(
    products: Products, start: Array, weights: Float[Array, " candidates"]
) -> tuple[Array, Array, Array]:
    """A slot's log-likelihood under each option, over the present one.

    Also the pull and the variance of its weight's change, by (candidate, scale).
    """
    own = jax.lax.dynamic_slice(products.gram, (start, start), (CANDIDATES, CANDIDATES))
    pulls = jax.lax.dynamic_slice_in_dim(products.pulls, start, CANDIDATES)
    is_present, weight = weights != 0, weights.sum()
    parts = jnp.stack([jnp.diagonal(own), jnp.sum(own * is_present, axis=1), pulls])
    norm, _, pull = jnp.sum(parts * is_present, axis=1)
    # These are of each candidate's difference from the present corner.
    squares, overlaps, pulls = (parts * ~is_present)[..., None]
    priors = WEIGHT_SCALES**-2
    variances = 1 / (jnp.maximum(norm + 2 * overlaps + squares, 0) + priors)
    left = pull + pulls - weight * (squares + overlaps + priors)
    swapped = weight * (2 * pulls - weight * (squares + priors))
    filled = 0.5 * (swapped + left * (left * variances) + jnp.log(variances * priors))
    return jnp.append(-weight * (pull + 0.5 * weight * norm), filled), left, variances


def _choose(
    products: Products, log_bands: Array, start: Array, own: Candidates, gumbels: Array
) -> tuple[Products, Any]:
    evidence, pulls, variances = scores(products, start, own.present_weights)
    priors = jnp.append(own.log_empty, own.log_weights[:, None] + log_bands)
    option = jnp.argmax(priors + evidence + gumbels)
    chosen, band = jnp.divmod(jnp.maximum(option - 1, 0), len(WEIGHT_SCALES))
    is_filled, is_present = option > 0, own.present_weights != 0
    is_chosen = np.arange(CANDIDATES) == chosen
    # Over the slot's columns: the chosen feature, and what f gains at an unchanged weight.
    direction = 1.0 * (is_chosen | is_present)
    swap = own.present_weights.sum() * (is_filled * direction - is_present)
    rows = jax.lax.dynamic_slice_in_dim(products.gram, start, CANDIDATES)
    row, moved = (jnp.sum(part[:, None] * rows, axis=0) for part in (direction, swap))
    pull, variance = (part.at[chosen, band].get(mode="clip") for part in (pulls, variances))
    pivot = Pivot(row, pull, is_filled * variance)
    products = products._replace(pulls=products.pulls - moved).without(pivot)
    return products, (pivot, chosen, is_filled * (band + 1), direction, swap)


def _as_changes(values: Float[Array, "slots candidates rows"], is_present: Array) -> Array:
    """The present candidate is the first or the last."""
    is_present = is_present[..., None]
    present = is_present[:, :1] * values[:, :1] + is_present[:, -1:] * values[:, -1:]
    return values - ~is_present * present


def _tethered(gram: Array, is_present: Array, normals: Array) -> Products:
    """One more row for each slot and the constant, in which all of its candidates are equal."""
    ones = _as_changes(jnp.ones((*is_present.shape, 1)), is_present)[..., 0]
    rows = jnp.sqrt(tether.precision(gram[-2, -2])) * _by_column(ones, 1)
    added = jnp.sum(rows[:, :, None] * rows[:, None], axis=0)
    return Products(gram[:-1, :-1] + added, gram[-1, :-1] + jnp.sum(rows.T * normals, axis=1))


def _by_column(own: Float[Array, "slots candidates"], constant: int) -> Array:
    """(slots + 1, columns): each slot's values in its own columns, and then the constant's."""
    owners = np.arange(own.size + 1) // CANDIDATES
    return (owners == np.arange(len(own) + 1)[:, None]) * jnp.append(own, constant)


def _draw_changes(normals: Array, pivots: Pivot, directions: Array, swaps: Array) -> Array:
    """Each pivot's given the later ones, from the last to the first."""
    slopes = pivots.variance[:, None] * pivots.products
    with_later, swapped = (
        jnp.triu(jnp.sum(slopes[:, None] * own, axis=-1), 1) for own in (directions, swaps)
    )
    free = pivots.variance * pivots.pull - swapped.sum(axis=1) + normals * jnp.sqrt(pivots.variance)
    return jax.scipy.linalg.solve_triangular(with_later, free, unit_diagonal=True)
