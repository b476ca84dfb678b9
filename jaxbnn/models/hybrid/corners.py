"""Corner atoms: functions that are 1 inside a box, and fall to 0 across each of its faces.

A corner is relu(1 - the sum over its faces of relu(slope · (edge - x[input]))), so it takes one
ReLU unit a face and one more in a second layer. With one face it is a ramp.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxbnn.core.arrays import Rows, Scalar, stored_as
from jaxbnn.core.network import matmul
from jaxbnn.core.rows import map_rows
from jaxbnn.core.together import rows_at_once, unfused
from jaxbnn.models.quantiles import NARROWEST_IN_FLOAT32, NEAR_ZERO, Quantiles

FACES = 3
SLOTS_A_BLOCK = 8


@stored_as("input centre width side")
class Faces(NamedTuple):
    """The marks of faces, in arrays of one shape."""

    input: Array
    centre: Array  # A quantile of the input.
    width: Array  # In [0, 1]: see `width_from_mark`.
    side: Array  # 1 if the box lies above the face, -1 if below, 0 if there is no face.


class Placed(NamedTuple):
    """Faces in input space, in float32. A face that is not there has slope 0."""

    input: Array
    slope: Array
    edge: Array


@stored_as("faces band weights constant")
class Corners(NamedTuple):
    """A fixed number of slots. The marks of an empty slot, or of an absent face, mean nothing."""

    faces: Faces  # (slots, FACES)
    band: Int[Array, " slots"]  # Of the weight's scale, from 1. An empty slot has 0.
    weights: Float[Array, " slots"]
    constant: Scalar

    def placed(self, quantiles: Quantiles) -> Placed:
        return place(self.faces._replace(side=self.faces.side * self.is_present), quantiles)

    def at(self, quantiles: Quantiles, x: Float[Array, "columns rows"]) -> Rows:
        return self.constant + total(self.placed(quantiles), self.weights, x)

    @property
    def is_present(self) -> Array:
        return (self.faces.side != 0) & (self.band > 0)[:, None]


def place(faces: Faces, quantiles: Quantiles) -> Placed:
    low, high = quantiles.ends(faces.input, faces.centre, faces.width)
    edge = jnp.where(faces.side > 0, high, low)
    narrowest = NARROWEST_IN_FLOAT32 * jnp.maximum(jnp.abs(edge), NEAR_ZERO)
    slope = faces.side / jnp.maximum(high - low, narrowest)
    return Placed(faces.input, slope.astype(jnp.float32), edge.astype(jnp.float32))


def values(placed: Placed, x: Float[Array, "columns rows"]) -> Float[Array, "slots choices rows"]:
    """`placed` is (slots, FACES - 1 + choices): the last face may have several choices."""
    # XLA's CPU loops are scalar, and six times as slow, if a gather or a slice is fused last.
    rows = unfused(x.at[placed.input].get(mode="promise_in_bounds"))

    def shortfall(faces: slice) -> Array:
        slope, edge = placed.slope[:, faces, None], placed.edge[:, faces, None]
        return jax.nn.relu(slope * (edge - rows[:, faces]))

    shared = sum(shortfall(slice(face, face + 1)) for face in range(FACES - 1))
    return jax.nn.relu(1 - shared - shortfall(slice(FACES - 1, None)))


def total(placed: Placed, weights: Float[Array, " slots"], x: Float[Array, "columns rows"]) -> Rows:
    """A CPU skips blocks of empty slots, so it is quickest if the filled ones come first."""

    def at(block: Array) -> Rows:
        def of(placed: Placed, weights: Array) -> Rows:
            return matmul(weights, values(placed, block)[:, 0])

        def add(sums: Rows, own: tuple[Placed, Array]) -> tuple[Rows, None]:
            return jax.lax.cond(own[1].any(), lambda: sums + of(*own), lambda: sums), None

        if rows_at_once():
            return of(placed, weights)
        size = math.gcd(len(weights), SLOTS_A_BLOCK)
        blocks = jax.tree.map(lambda own: own.reshape(-1, size, *own.shape[1:]), (placed, weights))
        return jax.lax.scan(add, jnp.zeros(block.shape[1], jnp.result_type(weights, x)), blocks)[0]

    return map_rows(at, x)
