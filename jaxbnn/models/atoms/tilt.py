"""How the noise varies along a single input: a series of cosines in rank, level within bins.

Term k has the standard deviation A / k, and log A is normal. A chain holds each term in units of
about its posterior spread, so that one step size suits every A and any number of rows.
"""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import NDArray

from jaxbnn.core.arrays import Scalar
from jaxbnn.models.atoms.background import round_knots

BINS, TERMS = 64, 16
LARGEST_TILT = math.log(20)
LOG_AMPLITUDE, AMPLITUDE_SPREAD = math.log(0.1), 1.5
AMPLITUDE_UNIT = 0.3  # In its prior spread.

Coordinates = Float[Array, " terms+1"]  # The amplitude's, then the terms'.


class Bins(NamedTuple):
    """An input with few distinct values leaves the last bins empty."""

    edges: Any  # Between neighbours.
    cosines: Float[Array, "bins terms"]
    rows: Any  # In each.

    @classmethod
    def of(cls, x: NDArray) -> Self:
        knots = round_knots(x, BINS - 1)
        middles = (knots[1:] + knots[:-1]) / 2  # So each of a few values has a bin to itself.
        edges = np.pad(middles, (0, BINS - 1 - len(middles)), constant_values=np.inf)
        rows = np.bincount(np.searchsorted(edges, x), minlength=BINS)
        ranks, degrees = (rows.cumsum() - rows / 2) / len(x), np.arange(1, TERMS + 1)
        cosines = np.cos(np.pi * np.outer(ranks, degrees)) * (degrees < len(knots))
        return cls(edges, cosines - rows @ cosines / len(x), rows.astype(float))

    def tilts(self, coordinates: Coordinates) -> Float[Array, " bins"]:
        scales, shrinkage = self._units(coordinates)
        series = self.cosines @ (coordinates[1:] * scales * shrinkage)
        return LARGEST_TILT * jnp.tanh(series / LARGEST_TILT)

    def log_prior(self, coordinates: Coordinates) -> Scalar:
        _, shrinkage = self._units(coordinates)
        standard = jnp.append(AMPLITUDE_UNIT * coordinates[0], coordinates[1:] * shrinkage)
        return jnp.log(shrinkage).sum() - 0.5 * standard @ standard

    def from_standard(self, standard: Coordinates) -> Coordinates:
        """Standard normal numbers give a draw from the prior."""
        first = standard / AMPLITUDE_UNIT
        return jnp.append(first[0], standard[1:] / self._units(first)[1])

    def _units(self, coordinates: Coordinates) -> tuple[Array, Array]:
        """Each term's prior spread, and the share of it that the rows would leave."""
        log_amplitude = LOG_AMPLITUDE + AMPLITUDE_SPREAD * AMPLITUDE_UNIT * coordinates[0]
        scales = jnp.exp(log_amplitude) / np.arange(1, TERMS + 1)
        return scales, jax.lax.rsqrt(1 + self.rows @ self.cosines**2 * 2 * scales**2)
