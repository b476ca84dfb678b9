"""The hybrid posterior: its unknowns, and the parts of its prior."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnn.core import noise as likelihood
from jaxbnn.models.hybrid.corners import Corners
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.dense import Dense

# The prior probability of m + 1 open gates over that of m. One is always open, for the corners.
ONE_MORE_GATE = 0.5

# The dense part. Each learned scale is log-uniform over its range.
PORT_SCALES = 0.002, 4.0
OUTPUT_SCALES = 0.001, 1.0
FIRST_BIAS, HIDDEN_BIAS, OUTPUT_BIAS = 1.0, 0.3, 1.0
HIDDEN_GAIN = 2.0  # A hidden weight's variance, times the width.
SLAB_PROBABILITY, SPIKE_OVER_SLAB = 0.3, 0.15
SLAB = (SLAB_PROBABILITY + (1 - SLAB_PROBABILITY) * SPIKE_OVER_SLAB**2) ** -0.5  # Variance 1.

# The corners.
WEIGHT_SCALES = np.geomspace(0.005, 2.0, 6)
CONSTANT_SCALE = 3.0
WIDTH_BANDS = 8
CLOSED_SHARE = 1e-3  # Of the faces, for a closed input, times the number of inputs.


class Gates(NamedTuple):
    """The open inputs, one a port. An empty port has input -1, and its other entries are idle."""

    ports: Array
    log_scales: Array  # Of the port's weights in the dense part.
    rates: Array  # How often corners choose the input, relative to the other open ones.

    @property
    def is_used(self) -> Array:
        return self.ports >= 0

    @property
    def total_rate(self) -> Array:
        return jnp.sum(self.rates, where=self.is_used)

    def by_input(self, values: Array, closed: Array | float, data: HybridData) -> Array:
        """Spread the ports' values over the columns. Those of padding get 0."""
        columns = jnp.arange(len(data.x))
        is_read = self.ports == columns[:, None]
        spread = jnp.where(is_read.any(axis=1), jnp.sum(is_read * values, axis=1), closed)
        return jnp.where(columns < data.inputs, spread, 0)

    def shares(self, data: HybridData) -> Array:
        """The probability that a face lies along each column."""
        closed = CLOSED_SHARE / data.inputs
        left = 1 - closed * (data.inputs - self.is_used.sum())
        return self.by_input(left * self.rates / self.total_rate, closed, data)


class Tastes(NamedTuple):
    """The learned log probabilities of a corner's kind. Each has a flat Dirichlet prior."""

    filled: Array  # That a slot is empty, and that it is filled.
    bands: Array  # Of the weight's scale.
    faces: Array  # Of their number, from 1.
    widths: Array  # Of a face's width.


class Position(NamedTuple):
    """The unknowns that last from sweep to sweep, and the values on the rows that they give."""

    theta: Array
    gates: Gates
    log_output_scales: Array
    corners: Corners
    log_noise: Array
    dense_values: Array
    tilts: Array
    corner_values: Array

    def residuals(self, data: HybridData) -> Array:
        return data.is_real * (data.y - self.dense_values - self.corner_values)


@dataclass(frozen=True)
class HybridModel:
    dense: Dense
    slots: int
    learns_noise: bool

    def noise(self, log_noise: Array, data: HybridData) -> Array:
        """The noise where its tilt is 0."""
        if self.learns_noise:
            return likelihood.noise_from_log(log_noise, data.noise_scale)
        return data.noise_scale

    def weight_scales(
        self, gates: Gates, log_output_scales: Array, relative: Array | float
    ) -> Array:
        """Each dense weight's prior standard deviation, or 0 if it is idle.

        `relative` says whether the weight lies in the spike or the slab, as a factor.
        """
        dense = self.dense
        first = jnp.append(gates.is_used * jnp.exp(gates.log_scales), FIRST_BIAS)
        hidden = np.where(dense.is_constant, HIDDEN_BIAS, math.sqrt(HIDDEN_GAIN / dense.width))
        last = jnp.where(
            dense.is_constant, np.c_[[OUTPUT_BIAS, 0]], jnp.exp(log_output_scales)[:, None]
        )
        layers = [
            ~dense.is_constant[:, None] * row for row in (first, *[hidden] * (dense.depth - 1))
        ]
        scales = dense.flatten([*layers, last * np.c_[[1, dense.largest_tilt > 0]]])
        return (scales * relative).astype(jnp.float32)

    @property
    def is_bias(self) -> np.ndarray:
        """Biases are normal. The other weights have a spike and a slab."""
        columns = [np.indices(shape)[1] == shape[1] - 1 for shape in self.dense.shapes]
        return np.concatenate([part.ravel() for part in columns])


def log_likelihood(residuals: Array, tilts: Array, noise: Array, is_real: Array) -> Array:
    """Up to terms that depend on the noise alone."""
    return -jnp.sum(is_real * (tilts + 0.5 * (residuals / noise) ** 2 * jnp.exp(-2 * tilts)))
