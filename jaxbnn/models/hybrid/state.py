"""The hybrid posterior: its unknowns, and their density."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxbnn.core.arrays import Rows, Scalar, Theta, stored_as
from jaxbnn.core.augmentation import RowForm
from jaxbnn.core.likelihood import Likelihood, Shape
from jaxbnn.core.noise import noise_from_log
from jaxbnn.likelihoods.normal import Normal
from jaxbnn.models.hybrid import prior
from jaxbnn.models.hybrid.corners import Corners
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.levels import Effects
from jaxbnn.models.hybrid.trend import Terms


@stored_as("ports log_scales rates")
class Gates(NamedTuple):
    """The open inputs, one a port. An empty port has input -1, and its other entries are idle."""

    ports: Int[Array, " ports"]
    log_scales: Float[Array, " ports"]  # Of the port's weights in the dense part.
    rates: Float[Array, " ports"]  # How often corners choose it, relative to the other open ones.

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
        closed = prior.CLOSED_SHARE / data.inputs
        left = 1 - closed * (data.inputs - self.is_used.sum())
        return self.by_input(left * self.rates / self.total_rate, closed, data)


class Frequencies(NamedTuple):
    """The learned log probabilities of a corner's kind. Each has a flat Dirichlet prior."""

    filled: Array  # That a slot is empty, and that it is filled.
    bands: Array  # Of the weight's scale.
    faces: Array  # Of their number, from 1.
    widths: Array  # Of a face's width.


@stored_as(
    "theta gates log_output_scales corners log_noise",
    "dense_values tilts corner_values shape trend levels",
)
class Position(NamedTuple):
    """The unknowns that last from sweep to sweep, and the values on the rows that they give."""

    theta: Theta
    gates: Gates
    log_output_scales: Float[Array, "2"]  # Of f and of the tilt.
    corners: Corners
    log_noise: Scalar
    dense_values: Array
    tilts: Array  # A row's noise is the noise times exp(tilt).
    corner_values: Array
    shape: Shape = None
    trend: Terms | None = None
    levels: Effects | None = None

    @property
    def f(self) -> Rows:
        added = (own.values for own in (self.trend, self.levels) if own)
        return sum(added, self.dense_values + self.corner_values)


@dataclass(frozen=True)
class HybridDensity:
    dense: Dense
    slots: int
    learns_noise: bool
    likelihood: Likelihood = field(default_factory=Normal)
    pieces: int = 0  # Of the trend.

    @classmethod
    def of(cls, own: prior.Hybrid, learns_noise: bool) -> Self:
        assert own.most_inputs and own.width and own.corners and own.noise_variation
        largest_tilt = math.log(own.noise_variation) * learns_noise
        dense = Dense(own.most_inputs, own.depth, own.width, largest_tilt)
        return cls(dense, own.corners, learns_noise, pieces=own.pieces or 0)

    @property
    def trend_scales(self) -> tuple[float, float]:
        return prior.TREND_SCALES if self.likelihood.is_additive else prior.LINKED_TREND_SCALES

    def row_noise(self, position: Position, data: HybridData) -> Rows:
        return self.noise(position.log_noise, data) * jnp.exp(position.tilts)

    def log_likelihood(self, position: Position, rows: RowForm, data: HybridData) -> Rows:
        """Up to a constant, at a given noise. Subtracting two sums would lose a gain in float32."""
        noise = self.noise(position.log_noise, data)
        return rows.log_likelihood(position.f, noise, position.tilts)

    def with_dense(
        self, position: Position, theta: Theta, gates: Gates, data: HybridData
    ) -> Position:
        """The position with another dense part, and its values on the rows."""
        values, tilts = (
            own.astype(float) for own in self.dense.on_table(theta, data.x, gates.ports)
        )
        return position._replace(theta=theta, gates=gates, dense_values=values, tilts=tilts)

    def noise(self, log_noise: Array, data: HybridData) -> Array:
        """The noise where its tilt is 0."""
        if self.learns_noise:
            return noise_from_log(log_noise, data.noise_scale)
        return data.noise_scale

    def weight_scales(
        self, gates: Gates, log_output_scales: Array, relative: Theta | float
    ) -> Theta:
        """Each dense weight's prior standard deviation, or 0 if it is idle.

        `relative` says whether the weight lies in the spike or the slab, as a factor.
        """
        dense = self.dense
        first = jnp.append(gates.is_used * jnp.exp(gates.log_scales), prior.FIRST_BIAS)
        hidden = np.where(
            dense.is_constant, prior.HIDDEN_BIAS, math.sqrt(prior.HIDDEN_GAIN / dense.width)
        )
        last = jnp.where(
            dense.is_constant, np.c_[[prior.OUTPUT_BIAS, 0]], jnp.exp(log_output_scales)[:, None]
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
