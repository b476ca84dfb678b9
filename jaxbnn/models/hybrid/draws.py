"""Sampled hybrids: their values, their noise, and the ReLU networks that they are."""

from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.network import Network
from jaxbnn.core.row_blocks import over_row_blocks
from jaxbnn.models.hybrid import corners
from jaxbnn.models.hybrid.dense import Dense

ROWS_AT_ONCE = 128
SLOTS_AT_ONCE = 64  # Rounding lets most fits share their compiled code.
LARGEST_THETA = 2**30  # Numbers in all draws.


@dataclass(frozen=True)
class HybridDraws:
    """f(x) = the dense part + constant + the sum over corners of weight · corner(x).

    Every array after the first two has leading axes (chains, draws). Empty slots have weight 0.
    """

    sizes: NDArray  # Columns of x, and the dense part's depth and width.
    largest_tilt: NDArray
    dense_theta: NDArray
    ports: NDArray
    untilted_noise: NDArray
    constant: NDArray
    weights: NDArray  # (..., slots)
    inputs: NDArray  # (..., slots, faces)
    slopes: NDArray
    edges: NDArray

    @classmethod
    def of(cls, columns: int, dense: Dense, parameters: Any) -> Self:
        theta, ports, noise, constant, weights, inputs, slopes, edges = map(np.asarray, parameters)
        return cls(
            np.array([columns, dense.depth, dense.width]),
            np.array(dense.largest_tilt),
            theta,
            ports.astype(np.int32),
            noise,
            constant.astype(np.float32),
            weights.astype(np.float32),
            inputs.astype(np.int32),
            slopes,
            edges,
        )

    @property
    def dense(self) -> Dense:
        _, depth, width = self.sizes.tolist()
        return Dense(self.ports.shape[-1], depth, width, float(self.largest_tilt))

    def evaluate(self, x: NDArray) -> NDArray:
        """The (chains, draws, rows) outputs at inputs in the network's units."""
        return self._outputs(x)[0]

    def evaluate_with_noise(self, x: NDArray) -> tuple[NDArray, NDArray]:
        values, tilts = self._outputs(x)
        return values, self.untilted_noise[..., None] * np.exp(tilts, dtype=float)

    def uses_inputs(self) -> NDArray[np.bool_]:
        """(chains, draws, columns): whether the input's gate is open, or a corner has it."""
        faces = np.where(self.slopes != 0, self.inputs, -1).reshape(*self.constant.shape, -1)
        uses = np.zeros((*self.constant.shape, self.sizes[0] + 1), bool)
        np.put_along_axis(uses, np.concatenate([self.ports, faces], axis=-1), True, axis=-1)
        return uses[..., :-1]

    @property
    def network(self) -> Network:
        faces = int(np.sum(self.slopes != 0, axis=(-2, -1)).max())
        return Network(int(self.sizes[0]), self.dense.depth, self.dense.width - 1 + faces)

    @cached_property
    def theta(self) -> NDArray:
        network = self.network
        if self.constant.size * network.size > LARGEST_THETA:
            raise ValueError(
                f"Written out, these {self.constant.size} networks would have {network.size:,} "
                "weights each, nearly all of them zero, which is more than 4 GB. Use sample(x) "
                "for their values, or fit with fewer draws."
            )
        theta = np.empty((*self.constant.shape, network.size), np.float32)
        for draw in np.ndindex(self.constant.shape):
            theta[draw] = self.written(draw, network)
        return theta

    def written(self, draw: tuple[int, ...], network: Network) -> NDArray:
        """One draw as a network: the dense units first, then the faces, then their corners."""
        layers = [(np.zeros(shape), np.zeros(shape[0])) for shape in network.shapes]
        ends = np.cumsum([fan_out * fan_in for fan_out, fan_in in self.dense.shapes])
        parts = np.split(self.dense_theta[draw], ends[:-1])
        first, *later = map(np.reshape, parts, self.dense.shapes)
        reads = self.ports[draw][:, None] == np.arange(network.inputs)
        first = np.column_stack([first[:, :-1] @ reads, first[:, -1]])
        for (weights, biases), own in zip(layers, [first, *later], strict=True):
            own = own[:-1]  # Without the constant unit, or the output for the noise.
            weights[: len(own), : own.shape[1] - 1], biases[: len(own)] = own[:, :-1], own[:, -1]

        slot, face = np.nonzero(self.slopes[draw])
        filled, owner = np.unique(slot, return_inverse=True)
        faces, units = (self.dense.width - 1 + np.arange(len(each)) for each in (slot, filled))
        slopes = self.slopes[draw][slot, face].astype(float)
        gains = np.sqrt(abs(slopes))  # Shared between two layers, the weights stay moderate.
        layers[0][0][faces, self.inputs[draw][slot, face]] = -slopes / gains
        layers[0][1][faces] = slopes / gains * self.edges[draw][slot, face]
        layers[1][0][units[owner], faces], layers[1][1][units] = -gains, 1
        for weights, _ in layers[2:-1]:
            weights[units, units] = 1
        layers[-1][0][0, units] = self.weights[draw][filled]
        layers[-1][1][0] += self.constant[draw]
        return np.concatenate([part.ravel() for layer in layers for part in layer])

    @cached_property
    def _packed(self) -> list[tuple]:
        """Each chain's draws, with about as many slots as the fullest needs."""
        is_empty = self.weights == 0
        needed = SLOTS_AT_ONCE * (1 + (~is_empty).sum(axis=-1).max() // SLOTS_AT_ONCE)
        filled_first = np.argsort(is_empty, axis=-1, kind="stable")[..., :needed]
        kept = (*np.indices(filled_first.shape)[:2], filled_first)
        placed = corners.Placed(self.inputs[kept], self.slopes[kept], self.edges[kept])
        parts = self.dense_theta, self.ports, self.constant, self.weights[kept], placed
        return [jax.tree.map(itemgetter(chain), parts) for chain in range(len(self.constant))]

    def _outputs(self, x: NDArray) -> NDArray:
        """f and the noise's tilt, as (2, chains, draws, rows)."""
        with jax.enable_x64(False):
            both = over_row_blocks(partial(_each_draw, self.dense), self._packed, x, ROWS_AT_ONCE)
        return np.moveaxis(both, 2, 0)


@partial(jax.jit, static_argnums=0)
def _each_draw(dense: Dense, draws: tuple, x: jax.Array) -> jax.Array:
    columns = jax.lax.optimization_barrier(x.T)

    def one(draw: tuple) -> jax.Array:
        theta, ports, constant, weights, placed = draw
        values, tilts = dense.apply(theta, dense.read(columns, ports))
        values += constant + corners.total(placed, weights, columns)
        return jax.numpy.stack([values, tilts])

    return jax.lax.map(one, draws)
