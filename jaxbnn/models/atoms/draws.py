"""Sampled sums of ramps: their values, and the ReLU networks that they are."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import NDArray

from jaxbnn.core.draws import SLOTS_AT_ONCE, Draws, Outputs, filled_first
from jaxbnn.core.network import Network


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AtomDraws(Draws):
    """f(x) = constant + the sum over atoms of weight · ramp(x).

    Every array has leading axes (chains, draws). Empty slots have weight 0.
    """

    columns: int = field(metadata={"static": True})
    constant: NDArray
    weights: NDArray  # (..., slots)
    inputs: NDArray  # (..., slots, terms)
    slopes: NDArray  # (..., slots, terms)
    low: NDArray  # (..., slots)
    high: NDArray  # (..., slots)

    kind = "atoms"
    stored_as = "constant", "weights", "inputs", "slopes", "low", "high"
    needs_float64 = True  # A narrow ramp divides a difference of inputs by its width.

    @classmethod
    def restored(cls, arrays: dict[str, NDArray], network: Any) -> Self:
        return cls(network.inputs, *(arrays[name] for name in cls.stored_as))

    @classmethod
    def packed(cls, columns: int, constant: Any, weights: Any, ramps: Any) -> Self:
        """Keep only as many slots as the largest draw fills."""
        kept = filled_first(np.asarray(weights), 1)
        arrays = [np.asarray(array)[kept] for array in (weights, *ramps)]
        empty = arrays[0] == 0
        arrays[-2][empty], arrays[-1][empty] = 0, 1  # Any ramp will do, if it has a width.
        return cls(columns, np.asarray(constant), *arrays)

    @property
    def network(self) -> Network:
        return Network(self.columns, depth=2, width=self.weights.shape[-1])

    @property
    def directions(self) -> NDArray:
        """(..., slots, columns): each ramp's slope along every input."""
        directions = np.zeros((*self.weights.shape, self.columns))
        np.add.at(directions, (*np.indices(self.inputs.shape)[:-1], self.inputs), self.slopes)
        return directions

    @cached_property
    def theta(self) -> NDArray:
        """Each ramp as two units, relu(1 - g·relu(g·(high - z))) with g = width^-1/2.

        The difference of two steep units in one layer would cancel badly in float32.
        """
        leading, slots = self.constant.shape, self.weights.shape[-1]
        used = self.weights != 0
        gain = used / np.sqrt(self.high - self.low)
        parts = [
            *(-gain[..., None] * self.directions, gain * self.high),
            *(-gain[..., None] * np.eye(slots), used),
            *(self.weights, self.constant),
        ]
        return np.concatenate([part.reshape(*leading, -1) for part in parts], axis=-1)

    def apply(self, x: Float[Array, "rows inputs"]) -> Outputs:
        along = x.T
        if self.columns > 1:
            along = jnp.sum(self.slopes[..., None] * along[self.inputs], axis=1)
        ramps = jnp.clip((along - self.low[:, None]) * (1 / (self.high - self.low))[:, None], 0, 1)
        return Outputs(self.constant + self.weights @ ramps)

    def compact(self) -> Self:
        slots = np.minimum(
            np.arange(-self.weights.shape[2] // SLOTS_AT_ONCE * -SLOTS_AT_ONCE),
            self.weights.shape[2] - 1,
        )
        padded = jax.tree.map(lambda part: part[:, :, slots] if part.ndim > 2 else part, self)
        return replace(padded, weights=padded.weights * (slots == np.arange(len(slots))))
