"""The map between the user's units and the network's."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

FARTHEST = 1e15  # A value that float32 can carry through a network.


@dataclass(frozen=True)
class Scaling:
    """The network sees (x - x_centre) * x_factor and predicts (y - y_centre) / y_scale."""

    x_centre: NDArray
    x_factor: NDArray
    y_centre: NDArray
    y_scale: NDArray

    stored_as = "x_centre", "x_factor", "y_centre", "y_scale"

    def arrays(self) -> dict[str, NDArray]:
        return dict(zip(self.stored_as, vars(self).values(), strict=True))

    @classmethod
    def identity(cls, inputs: int) -> Self:
        return cls(np.zeros(inputs), np.ones(inputs), np.zeros(()), np.ones(()))

    @classmethod
    def standardising(
        cls, x: NDArray, y: NDArray, noise: float | None, weights: NDArray | None = None
    ) -> Self:
        """Mean 0 and variance 1 throughout. A constant input is ignored."""
        x_spread = spread(x, weights)
        x_factor = np.divide(1, x_spread, out=np.zeros_like(x_spread), where=x_spread > 0)
        # A constant target has no scale of its own, and a tiny one keeps predictions on it.
        # One row is no evidence of constancy, so it is as uncertain as it is large.
        fallback = (1e-6 if len(y) > 1 else 1) * (abs(y[0]) or 1)
        y_scale = max(float(spread(y, weights)), noise or 0) or fallback
        x_centre, y_centre = (np.asarray(np.average(own, 0, weights)) for own in (x, y))
        return cls(x_centre, x_factor, y_centre, np.asarray(y_scale))

    def inputs(self, x: NDArray) -> NDArray:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (x - self.x_centre) * self.x_factor
        return np.clip(np.nan_to_num(scaled, copy=False), -FARTHEST, FARTHEST, out=scaled)

    def targets(self, y: NDArray) -> NDArray:
        with np.errstate(over="ignore"):
            return np.clip((y - self.y_centre) / self.y_scale, -FARTHEST, FARTHEST)

    def restore(self, outputs: NDArray) -> NDArray:
        return self.y_centre + self.y_scale * outputs.astype(np.float64)


def spread(values: NDArray, weights: NDArray | None = None) -> NDArray:
    """The standard deviation of each column: exactly 0 if constant, and safe in any units."""
    extent = np.ptp(values, axis=0)
    shares = (values - values[0]) / np.where(extent > 0, extent, 1)
    shares -= np.average(shares, 0, weights)
    return extent * np.sqrt(np.average(np.square(shares, out=shares), 0, weights))
