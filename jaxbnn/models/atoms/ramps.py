"""From an atom's marks, a point in the unit cube, to a ramp in input space."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

# Columns of the marks. With several inputs, three more columns follow for each tilt.
CENTRE, WIDTH, SCALE, INPUT = range(4)
MOST_TILTS = 2
WIDEST = 2.0  # In quantiles: from any centre, a ramp can span all the data.
NARROWEST_IN_GAPS = 0.03
NARROWEST_IN_FLOAT32 = 100 * float(np.finfo(np.float32).eps)
NEAR_ZERO = 1e-3  # Of the largest input: a least magnitude keeps running sums accurate near 0.


class Ramp(NamedTuple):
    """clip((z - low) / (high - low), 0, 1), where z = sum(slopes * x[inputs])."""

    inputs: Array
    slopes: Array
    low: Array
    high: Array


class Quantiles(NamedTuple):
    """Each input's distinct values, which marks refer to by rank."""

    values: Array  # (inputs, length), ascending, with the last repeated to fill the row.
    gaps: Array  # (inputs,) one less than the number of distinct values.
    rows: Array

    @classmethod
    def of(cls, x: NDArray, padding: int = 0) -> Self:
        distinct = [np.unique(column) for column in x.T]
        values = [np.pad(own, (0, len(x) + padding - len(own)), "edge") for own in distinct]
        gaps = np.array([len(own) - 1 for own in distinct])
        return cls(*jax.device_put((np.stack(values), gaps, np.float64(len(x)))))

    def at(self, inputs: Array, shares: Array) -> Array:
        """Interpolate between distinct values; outside [0, 1], continue at their mean spacing."""
        inside = jnp.clip(shares, 0, 1)
        rank = inside * self.gaps[inputs]
        below = jnp.floor(rank).astype(int)
        left = self.values[inputs, below]
        right = self.values[inputs, jnp.minimum(below + 1, self.gaps[inputs])]
        return left + (rank - below) * (right - left) + (shares - inside) * self.extent(inputs)

    def extent(self, inputs: Array) -> Array:
        return self.values[inputs, -1] - self.values[inputs, 0]

    def magnitude(self, inputs: Array) -> Array:
        return jnp.maximum(jnp.abs(self.values[inputs, 0]), jnp.abs(self.values[inputs, -1]))


def tilt_count(inputs: int) -> int:
    return min(MOST_TILTS, inputs - 1)


def mark_count(inputs: int) -> int:
    return INPUT if inputs == 1 else INPUT + 1 + 3 * tilt_count(inputs)


def log_width_span(rows: ArrayLike) -> Array:
    """The logarithm of the widest ramp over the narrowest."""
    return jnp.log(WIDEST / NARROWEST_IN_GAPS * rows)


def width_from_mark(mark: Array, rows: ArrayLike) -> Array:
    """A ramp's width in quantiles, log-uniform when the mark is uniform."""
    return WIDEST * jnp.exp((mark - 1) * log_width_span(rows))


def mark_from_width(width: Array, rows: ArrayLike) -> Array:
    return 1 + jnp.log(width / WIDEST) / log_width_span(rows)


def place(marks: Array, quantiles: Quantiles) -> Ramp:
    """The ramp of one atom: it rises along one input, tilted by up to two others."""
    columns, rows = len(quantiles.values), quantiles.rows
    inputs, slopes, offset = jnp.zeros(1, int), jnp.ones(1), jnp.zeros(())
    if columns > 1:
        main = _choose(marks[INPUT], columns)
        choice, pivot, tilt = marks[INPUT + 1 :].reshape(-1, 3).T
        others = (main + 1 + _choose(choice, columns - 1)) % columns
        # Zero for the middle half of the marks, so that ramps along an axis have positive mass.
        tilt = 4 * (tilt - jnp.clip(tilt, 0.25, 0.75))
        extents = quantiles.extent(others)
        tilt *= jnp.where(extents > 0, quantiles.extent(main) / extents, 0)
        inputs, slopes = jnp.append(main, others), jnp.append(1, tilt)
        offset = tilt @ quantiles.at(others, pivot)
    shares = marks[CENTRE] + jnp.array([-0.5, 0.5]) * width_from_mark(marks[WIDTH], rows)
    low, high = quantiles.at(inputs[0], shares) + offset
    # Spacings are those where the ramp lies, so that one far input does not blunt every ramp.
    largest = jnp.abs(slopes) * quantiles.magnitude(inputs)
    magnitude = jnp.maximum(jnp.abs(low), jnp.abs(high)) + largest[1:].sum()
    magnitude = jnp.maximum(magnitude, NEAR_ZERO * largest[0])
    narrowest = NARROWEST_IN_FLOAT32 * jnp.where(magnitude > 0, magnitude, 1)
    widening = jnp.maximum(narrowest - (high - low), 0) / 2
    return Ramp(inputs, slopes, low - widening, high + widening)


def _choose(mark: Array, choices: int) -> Array:
    return jnp.minimum((mark * choices).astype(int), choices - 1)
