"""The training rows in the form that the hybrid sampler takes."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from jaxtyping import Float32
from numpy.typing import ArrayLike, NDArray

from jaxbnn.core.arrays import Rows
from jaxbnn.core.data import Data
from jaxbnn.core.rows import LONG, ROWS_AT_ONCE
from jaxbnn.mcmc.mixing import diagnosed_rows
from jaxbnn.models.hybrid.levels import Levels
from jaxbnn.models.hybrid.trend import Basis
from jaxbnn.models.quantiles import Quantiles

SCREENED = 12  # Gates open at the start, if there are more inputs than ports.
SCREENING_BINS = 8


class HybridData(NamedTuple):
    """Rows and columns are padded, so that tables of similar shape share their compiled code."""

    x: Float32[Array, "columns rows"]
    y: Rows
    weights: Rows  # How often a row counts, which for padding is never.
    inputs: Array  # How many columns are real.
    quantiles: Quantiles
    noise_scale: Array  # The noise if it is known, otherwise the scale of its prior.
    first_ports: Array
    diagnosed: Array
    is_usual: Array
    columns: Array  # The user's column that each input encodes, counted without gaps, or -1.
    basis: Basis | None
    levels: Levels | None

    @classmethod
    def of(cls, data: Data, ports: int, row_multiple: int, pieces: int = 0) -> Self:
        noise_scale, is_usual, columns, weights = data[2:6]
        x, y = np.asarray(data.x, np.float32), np.asarray(data.y, np.float64)
        is_usual = np.ones(len(y), bool) if is_usual is None else is_usual
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, np.float64)
        (rows, inputs), padding = x.shape, row_padding(len(y), row_multiple)
        opened = np.arange(inputs)
        columns = opened if columns is None else np.unique(columns, return_inverse=True)[1]
        if inputs > ports:
            screened = is_usual & (weights >= min(weights.max(), 1e-6))
            opened = _screen(x[screened], y[screened], min(SCREENED, ports))
        x = with_columns(x, ports)
        parts = (
            np.pad(x.T, ((0, 0), (0, padding))),
            np.pad(y, (0, padding)),
            np.pad(weights, (0, padding)),
            np.asarray(inputs),
            Quantiles.of(x, padding),
            np.asarray(noise_scale, np.float64),
            np.pad(opened, (0, ports - len(opened)), constant_values=-1),
            diagnosed_rows(rows),
            np.pad(is_usual, (0, padding)),
            np.pad(columns, (0, x.shape[1] - inputs), constant_values=-1),
            Basis.of(x, pieces, padding) if pieces else None,
            Levels.of(data, padding),
        )
        return cls(*jax.device_put(parts))

    @property
    def rows(self) -> Array:
        return self.quantiles.rows

    def mean(self, values: Rows) -> Array:
        return self.weights @ values / jnp.maximum(self.weights.sum(), 1e-30)


def with_columns(x: ArrayLike, ports: int) -> NDArray:
    """In float32, padded to a column for each port."""
    return np.pad(np.asarray(x, np.float32), ((0, 0), (0, max(0, ports - np.shape(x)[1]))))


def row_padding(rows: int, batch_size: int) -> int:
    """To whole batches and, for a long table, whole blocks of rows."""
    is_long = rows + -rows % batch_size > LONG
    return -rows % (math.lcm(batch_size, ROWS_AT_ONCE) if is_long else batch_size)


def _screen(x: NDArray, y: NDArray, count: int) -> NDArray:
    """Choose columns one by one, each for what the means over its bins explain of the rest of y."""
    bins = [
        (SCREENING_BINS * (scipy.stats.rankdata(column) - 1) / len(y)).astype(np.uint8)
        for column in x.T
    ]
    sizes = np.maximum([np.bincount(own, minlength=SCREENING_BINS) for own in bins], 1)
    residuals, chosen = y - y.mean(), np.zeros(0, int)
    for _ in range(count):
        means = [np.bincount(own, residuals, SCREENING_BINS) for own in bins] / sizes
        explained = np.sum(sizes * means**2, axis=1)
        explained[chosen] = -1
        chosen = np.append(chosen, best := explained.argmax())
        residuals = residuals - means[best][bins[best]]
    return chosen
