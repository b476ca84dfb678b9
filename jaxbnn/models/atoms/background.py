"""The smooth part of f: polynomials in one input, drawn as straight pieces between knots.

Each piece is a ramp, so the background is a ReLU network too. The polynomials are orthonormal
over the training rows, and orthogonal to the constant.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxbnn.models.atoms.ramps import Ramp, tilt_count
from jaxbnn.models.quantiles import NARROWEST_IN_FLOAT32, NEAR_ZERO

PIECES_A_TERM = 4
ROWS_A_PIECE = 3  # At least.
WIDE_GAP = 1 / 8  # Of the range.


class Background(NamedTuple):
    """Term k is offsets[k] + the sum over pieces m of rises[m, k] · ramp m.

    Inputs with few distinct values leave the last pieces and terms zero.
    """

    pieces: Ramp
    rises: Array  # (pieces, terms)
    offsets: Array
    gram: Array  # The terms' products with each other,
    border: Array  # and with the constant and y.

    @classmethod
    def of(cls, x: NDArray, y: NDArray, terms: int) -> Self:
        """The background for rows `x`, which must have one column unless `terms` is 0."""
        count = PIECES_A_TERM * terms
        knots = round_knots(x[:, 0], count)
        used = len(knots) - 1
        values, with_y = np.zeros((count + 1, terms)), np.zeros(terms)
        low, high = np.zeros(count), np.ones(count)
        if used:
            low[:used], high[:used] = knots[:-1], knots[1:]
            mass, hats_with_y = _hat_products(knots, x[:, 0], y)
            found = _polynomials(knots, mass / len(y), min(terms, used))
            values = np.pad(found, ((0, count - used), (0, 0)), "edge")
            values = np.pad(values, ((0, 0), (0, terms - found.shape[1])))
            with_y = hats_with_y @ values[: used + 1]
        shape = count, 1 + tilt_count(x.shape[1])
        pieces = Ramp(*jax.device_put((np.zeros(shape, int), np.ones(shape), low, high)))
        gram, border = np.diag(len(y) * 1.0 * values.any(axis=0)), np.stack([0 * with_y, with_y])
        return cls(pieces, *jax.device_put((np.diff(values, axis=0), values[0], gram, border)))

    def at(self, x: NDArray) -> NDArray:
        """(rows, terms) values at one input."""
        low, high, rises, offsets = jax.device_get((*self.pieces[2:], self.rises, self.offsets))
        used, values = np.flatnonzero(rises.any(axis=1)), np.zeros((len(x), len(offsets)))
        for term in range(len(offsets) * bool(len(used))):
            steps = np.append(0, rises[used, term].cumsum())
            values[:, term] = np.interp(
                x, np.append(low[used[0]], high[used]), offsets[term] + steps
            )
        return values

    def added_to(
        self, constant: Array, weights: Array, placed: Ramp, term_weights: Array
    ) -> tuple[Array, Array, Ramp]:
        """A constant and weighted ramps, with the weighted terms as further ramps."""
        return (
            constant + self.offsets @ term_weights,
            jnp.append(self.rises @ term_weights, weights),
            jax.tree.map(lambda *parts: jnp.concatenate(parts), self.pieces, placed),
        )


def round_knots(x: NDArray, pieces: int) -> NDArray:
    """Round numbers near distinct values at about even ranks, none too close together for float32.

    Draws are saved with their knots, which must therefore be no copy of the rows.
    """
    distinct = np.unique(x)
    pieces = min(pieces, len(distinct) - 1, max(len(x) // ROWS_A_PIECE, 1))
    if not pieces:
        return distinct[:1]
    # A piece that crossed a wide gap would force the gap's slope on the rows beside it.
    is_wide = np.diff(distinct) > np.ptp(distinct) * WIDE_GAP
    places = np.append(0, np.cumsum(1 + is_wide * 2 * len(distinct) / pieces))
    even = np.interp(np.linspace(0, places[-1], pieces + 1), places, np.arange(len(places)))
    ranks = np.unique(even.round().astype(int))
    gaps = np.pad(np.diff(values := distinct[ranks]), 1, "edge")
    about = distinct[np.minimum(ranks + 2, ranks[-1])] - distinct[np.maximum(ranks - 2, 0)]
    # A knot stays nearer to its own value than to another's, or no row might pin it down.
    step = np.ldexp(0.5, np.frexp(np.minimum(np.minimum(gaps[:-1], gaps[1:]) / 2, about))[1])
    steps = values / step
    rounded = step * np.hstack([np.floor(steps[0]), steps[1:-1].round(), np.ceil(steps[-1])])
    least_magnitude = NEAR_ZERO * abs(distinct).max()
    knots = [rounded[0]]
    for knot in rounded:
        magnitude = max(abs(knot), abs(knots[-1]), least_magnitude)
        if knot - knots[-1] > NARROWEST_IN_FLOAT32 * magnitude:
            knots.append(knot)
    return np.array(knots)


def _hat_products(knots: NDArray, x: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    """Products over the rows of the knots' hat functions, with each other and with y."""
    place = np.interp(x, knots, np.arange(len(knots)))
    left = np.minimum(place.astype(int), len(knots) - 2)
    rising = place - left

    def gather(to_left: NDArray, to_right: NDArray) -> NDArray:
        return np.bincount(left, to_left, len(knots)) + np.bincount(left + 1, to_right, len(knots))

    shared = np.diag(np.bincount(left, rising * (1 - rising), len(knots) - 1), 1)
    mass = np.diag(gather((1 - rising) ** 2, rising**2)) + shared + shared.T
    return mass, gather((1 - rising) * y, rising * y)


def _polynomials(knots: NDArray, mass: NDArray, terms: int) -> NDArray:
    """Values at the knots of degrees 1 to `terms`, orthonormal under `mass`."""
    centred = knots - np.median(knots)
    values = np.ones((len(knots), 1))
    for _ in range(terms):
        new = centred * values[:, -1]
        for _ in range(2):  # One pass leaves rounding errors that would grow with the degree.
            new -= values @ (values.T @ (mass @ new))
            new /= np.sqrt(new @ mass @ new)
        values = np.column_stack([values, new])
    return values[:, 1:]
