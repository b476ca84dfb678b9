"""The dense part: a ReLU network whose two outputs add to f and tilt the noise."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxbnn.core.arrays import Rows, Theta
from jaxbnn.core.network import layer_product
from jaxbnn.core.rows import map_rows
from jaxbnn.core.together import rows_at_once


@dataclass(frozen=True)
class Dense:
    """The last unit of each layer, the input layer too, is a constant 1 that carries the biases.

    The other inputs are *ports*, each of which reads one column of x, or none. `theta` holds each
    layer's (outputs, inputs) matrix in turn, and is float32.
    """

    ports: int
    depth: int
    width: int
    largest_tilt: float  # Of the log noise, either way.

    @property
    def shapes(self) -> list[tuple[int, int]]:
        units = [self.ports + 1, *[self.width] * self.depth, 2]
        return [(fan_out, fan_in) for fan_in, fan_out in pairwise(units)]

    @property
    def size(self) -> int:
        return sum(fan_out * fan_in for fan_out, fan_in in self.shapes)

    def unflatten(self, theta: Theta) -> list[Array]:
        parts = jax.lax.split(theta, [fan_out * fan_in for fan_out, fan_in in self.shapes])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def flatten(self, layers: list[Array]) -> Array:
        return jnp.concatenate([layer.ravel() for layer in layers])

    def packed(self, matrices: list[Array]) -> Any:
        """One matrix a layer. An accelerator gets them padded and stacked, for fewer operations."""
        if not rows_at_once():
            return matrices
        most = np.max([own.shape for own in matrices], axis=0)
        return jnp.stack([jnp.pad(own, [(0, k) for k in most - own.shape]) for own in matrices])

    def unpacked(self, layers: Any) -> list[Array]:
        return [layers[at][:fan_out, :fan_in] for at, (fan_out, fan_in) in enumerate(self.shapes)]

    def read(
        self, x: Float[Array, "columns rows"], ports: Int[Array, " ports"]
    ) -> Float[Array, "ports+1 rows"]:
        """The input layer. An empty port is -1, and reads some column through zero weights."""
        return jnp.pad(x[ports], ((0, 1), (0, 0)), constant_values=1)

    def activations(self, layers: list[Array], inputs: Array) -> list[Array]:
        """What each layer receives, as (units, rows)."""
        activations = [inputs]
        for layer in layers[:-1]:
            hidden = jax.nn.relu(layer_product(layer, activations[-1]))
            activations.append(jnp.where(self.is_constant[:, None], 1, hidden))
        return activations

    def outputs(self, layers: list[Array], last_activations: Array) -> tuple[Rows, Rows]:
        """The part of f, and the log of the factor on the noise."""
        value, tilt = layer_product(layers[-1], last_activations)
        return value, self.largest_tilt * jnp.tanh(tilt / (self.largest_tilt or 1))

    def apply(self, theta: Theta, inputs: Array) -> tuple[Rows, Rows]:
        layers = self.unflatten(theta)
        return self.outputs(layers, self.activations(layers, inputs)[-1])

    def on_table(self, theta: Theta, x: Array, ports: Array) -> tuple[Rows, Rows]:
        """`apply` at all (columns, rows) training inputs."""
        return map_rows(lambda block: self.apply(theta, self.read(block, ports)), x)

    @property
    def is_constant(self) -> np.ndarray:
        return np.arange(self.width) == self.width - 1
