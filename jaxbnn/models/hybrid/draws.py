"""Sampled hybrids: their values, their noise, and the ReLU networks that they are."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import NDArray

from jaxbnn.core.draws import Draws, Outputs, check_theta_size, filled_first
from jaxbnn.core.network import Network
from jaxbnn.core.together import unfused
from jaxbnn.models.hybrid import corners
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.trend import Trend


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class HybridDraws(Draws):
    """f(x) = constant + any trend + the dense part + the sum over corners of weight · corner(x).

    Empty slots have weight 0.
    """

    columns: int = field(metadata={"static": True})
    dense: Dense = field(metadata={"static": True})
    dense_theta: NDArray
    ports: NDArray
    untilted_noise: NDArray
    constant: NDArray
    weights: NDArray  # (..., slots)
    inputs: NDArray  # (..., slots, faces)
    slopes: NDArray
    edges: NDArray
    trend: Trend | None = None
    effects: NDArray | None = None

    kind = "hybrid"
    stored_as = (
        *("dense_theta", "ports", "untilted_noise", "constant"),
        *("weights", "inputs", "slopes", "edges"),
        *("trend_slopes", "trend_rises", "trend_knots"),
    )

    @classmethod
    def of(cls, columns: int, dense: Dense, parameters: Any) -> Self:
        arrays = map(np.asarray, parameters)
        narrowed = [own.astype(np.int32 if own.dtype.kind == "i" else np.float32) for own in arrays]
        return cls._of(columns, dense, narrowed)

    @classmethod
    def _of(cls, columns: int, dense: Dense, arrays: list[Any]) -> Self:
        first = cls.stored_as.index("trend_slopes")
        trend: Any = [np.ascontiguousarray(own[:, :, :columns]) for own in arrays[first:]]
        return replace(cls(columns, dense, *arrays[:first]), trend=Trend(*trend) if trend else None)

    @classmethod
    def restored(cls, arrays: dict[str, NDArray], network: Any) -> Self:
        columns, depth, width = arrays["sizes"].tolist()
        dense = Dense(arrays["ports"].shape[-1], depth, width, float(arrays["largest_tilt"]))
        own = cls._of(columns, dense, [arrays[name] for name in cls.stored_as if name in arrays])
        return replace(own, effects=arrays.get("level_effects"))

    def arrays(self) -> dict[str, NDArray]:
        sizes = np.array([self.columns, self.dense.depth, self.dense.width])
        effects = {} if self.effects is None else {"level_effects": self.effects}
        return Draws.arrays(replace(self, effects=None)) | {
            **effects,
            "sizes": sizes,
            "largest_tilt": np.array(self.dense.largest_tilt),
        }

    def apply(self, x: Float[Array, "rows inputs"]) -> Outputs:
        draw: Any = self
        columns, placed = (
            unfused(x.T),
            corners.Placed(draw.inputs, draw.slopes, draw.edges),
        )
        values, tilts = self.dense.apply(draw.dense_theta, self.dense.read(columns, draw.ports))
        values += draw.constant + corners.total(placed, draw.weights, columns)
        if self.trend:
            values += self.trend.at(columns)
        return Outputs(values, draw.untilted_noise * jnp.exp(tilts))

    def compact(self) -> Self:
        kept = filled_first(self.weights)
        slots = {
            name: getattr(self, name)[kept] for name in ("weights", "inputs", "slopes", "edges")
        }
        return replace(self, **slots, effects=None)

    @property
    def level_effects(self) -> NDArray | None:
        return self.effects

    def uses_inputs(self) -> NDArray[np.bool_]:
        """Whether the input's gate is open, or a corner has it."""
        faces = np.where(self.slopes != 0, self.inputs, -1).reshape(*self.constant.shape, -1)
        uses = np.zeros((*self.constant.shape, self.columns + 1), bool)
        np.put_along_axis(uses, np.concatenate([self.ports, faces], axis=-1), True, axis=-1)
        return uses[..., :-1]

    def ungated(self, x: NDArray, inputs: NDArray) -> NDArray | None:
        return self.trend.effects(x, inputs) if self.trend else None

    def without_slopes(self) -> Self:
        return replace(self, trend=self.trend and self.trend._replace(slopes=0 * self.trend.slopes))

    @property
    def network(self) -> Network:
        faces = int(np.sum(self.slopes != 0, axis=(-2, -1)).max())
        if self.trend:
            faces += 2 + int(np.count_nonzero(self.trend.rises, axis=(-2, -1)).max())
        return Network(self.columns, self.dense.depth, self.dense.width - 1 + faces)

    @cached_property
    def theta(self) -> NDArray:
        network = self.network
        check_theta_size(self.constant.size, network)
        theta = np.empty((*self.constant.shape, network.size), np.float32)
        for draw in np.ndindex(self.constant.shape):
            theta[draw] = self.written(draw, network)
        return theta

    def layers(self, draw: tuple[int, ...] = ()) -> list[NDArray]:
        """The dense part's matrices in one draw."""
        ends = np.cumsum([fan_out * fan_in for fan_out, fan_in in self.dense.shapes])
        parts = np.split(self.dense_theta[draw], ends[:-1])
        return list(map(np.reshape, parts, self.dense.shapes))

    def written(self, draw: tuple[int, ...], network: Network) -> NDArray:
        """One draw as a network: the dense units, then the faces or their corners, then a line."""
        layers = [(np.zeros(shape), np.zeros(shape[0])) for shape in network.shapes]
        first, *later = self.layers(draw)
        reads = self.ports[draw][:, None] == np.arange(network.inputs)
        first = np.column_stack([first[:, :-1] @ reads, first[:, -1]])
        for (weights, biases), own in zip(layers, [first, *later], strict=True):
            own = own[:-1]  # Without the constant unit, or the output for the noise.
            weights[: len(own), : own.shape[1] - 1], biases[: len(own)] = own[:, :-1], own[:, -1]

        heights, inputs, slopes, edges = self._boxes(draw)
        slot, face = np.nonzero(slopes)
        filled, owner = np.unique(slot, return_inverse=True)
        faces, units = (self.dense.width - 1 + np.arange(len(each)) for each in (slot, filled))
        slopes = slopes[slot, face].astype(float)
        gains = np.sqrt(abs(slopes))  # Shared between two layers, the weights stay moderate.
        layers[0][0][faces, inputs[slot, face]] = -slopes / gains
        layers[0][1][faces] = slopes / gains * edges[slot, face]
        layers[1][0][units[owner], faces], layers[1][1][units] = -gains, 1
        for weights, _ in layers[2:-1]:
            weights[units, units] = 1
        layers[-1][0][0, units] = heights[filled]
        if self.trend:  # A line is its positive part less its negative part.
            line = self.dense.width - 1 + len(slot) + np.arange(2)
            layers[0][0][line] = np.outer([1, -1], self.trend.slopes[draw])
            for weights, _ in layers[1:-1]:
                weights[line, line] = 1
            layers[-1][0][0, line] = 1, -1
        layers[-1][1][0] += self.constant[draw]
        return np.concatenate([part.ravel() for layer in layers for part in layer])

    def _boxes(self, draw: tuple[int, ...]) -> list[NDArray]:
        """The corners' four arrays. Each piece of the trend's curves follows, with one face."""
        parts = [own[draw] for own in (self.weights, self.inputs, self.slopes, self.edges)]
        if not self.trend:
            return parts
        rises, knots = np.asarray(self.trend.rises[draw]), np.asarray(self.trend.knots[draw], float)
        inputs, piece = np.nonzero(rises)
        faces = inputs, 1 / np.diff(knots)[inputs, piece], knots[inputs, piece + 1]
        added = (np.pad(own[:, None], [(0, 0), (0, corners.FACES - 1)]) for own in faces)
        return list(map(np.concatenate, zip(parts, [rises[inputs, piece], *added], strict=True)))
