"""Sampled sums of ramps: their values, and the ReLU networks that they are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from jaxbnn.core.network import Network


@dataclass(frozen=True)
class AtomDraws:
    """f(x) = constant + the sum over atoms of weight · ramp(x).

    Every array has leading axes (chains, draws). Empty slots have weight 0.
    """

    columns: int
    constant: NDArray
    weights: NDArray  # (..., slots)
    inputs: NDArray  # (..., slots, terms)
    slopes: NDArray  # (..., slots, terms)
    low: NDArray  # (..., slots)
    high: NDArray  # (..., slots)

    @classmethod
    def packed(cls, columns: int, constant: Any, weights: Any, ramps: Any) -> Self:
        """Keep only as many slots as the largest draw fills."""
        is_empty = np.asarray(weights) == 0
        order = np.argsort(is_empty, axis=-1, kind="stable")
        order = order[..., : max(1, (~is_empty).sum(axis=-1).max())]
        chain, draw = np.indices(order.shape[:2])[..., None]
        arrays = [np.asarray(array)[chain, draw, order] for array in (weights, *ramps)]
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

    def evaluate(self, x: NDArray) -> NDArray:
        """The (chains, draws, rows) outputs at inputs in the network's units."""
        outputs = np.empty((*self.constant.shape, len(x)))
        order = np.argsort(x[:, 0])
        ascending = x[order, 0]  # Interpolation is several times faster in order.
        for draw in np.ndindex(self.constant.shape):
            if self.columns == 1:
                outputs[draw][order] = np.interp(ascending, *self._knots[draw])
            else:
                outputs[draw] = self._sum_ramps(draw, x)
        return outputs

    @cached_property
    def _knots(self) -> dict[tuple[int, ...], tuple[NDArray, NDArray]]:
        """With one input, each draw is linear between the ends of its ramps."""
        ends = np.sort(np.concatenate([self.low, self.high], axis=-1))
        return {
            draw: (ends[draw], self._sum_ramps(draw, ends[draw][:, None]))
            for draw in np.ndindex(self.constant.shape)
        }

    def _sum_ramps(self, draw: tuple[int, ...], x: NDArray) -> NDArray:
        used: tuple[Any, ...] = (*draw, np.flatnonzero(self.weights[draw]))
        along = np.einsum("str,st->rs", x.T[self.inputs[used]], self.slopes[used])
        ramps = np.clip((along - self.low[used]) / (self.high[used] - self.low[used]), 0, 1)
        return self.constant[draw] + np.einsum("rs,s->r", ramps, self.weights[used])
