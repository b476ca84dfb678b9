"""The paper's four test functions on [0, 1]."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.float64]

_BLOCK_EDGES = (0.1, 0.13, 0.15, 0.23, 0.25, 0.40, 0.44, 0.65, 0.76, 0.78, 0.81)
_BLOCK_JUMPS = (4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2)
# Each ternary digit of x gives one binary digit of the result; float64 holds 53.
_CANTOR_DIGITS = 60


@dataclass(frozen=True)
class BesovFunction:
    """A function on [0, 1]^d and the Besov space B^s_{p,q} that holds it.

    Calling it on an array gives a float64 value for each point, unstandardised. With d > 1 the
    last axis holds a point's coordinates.

    `FUNCTIONS` holds the paper's four by name: "cantor", "inverse_log" (6), "blocks" (7) and
    "heavisine" (8). `random_function` makes others.

    Attributes
    ----------
    name, s, p, q, d
        Its name, its space's smoothness, integrability and fine index, and its input dimension.

    Examples
    --------
    >>> jaxbnn.theory.FUNCTIONS["blocks"]([0.12, 0.3])
    array([4., 3.])
    """

    name: str
    s: float
    p: float
    q: float
    formula: Callable[[Values], Values] = field(repr=False)
    d: int = 1

    def __call__(self, x: ArrayLike) -> Values:
        points = np.asarray(x, dtype=np.float64)
        if self.d > 1 and points.shape[-1:] != (self.d,):
            raise ValueError(f"{self.name} takes (m, {self.d}) points, got shape {points.shape}")
        outside = ~((points >= 0) & (points <= 1))
        if outside.any():
            raise ValueError(
                f"{self.name} is defined on [0, 1], got x = {points[outside][0]}; "
                "rescale or drop the inputs outside it"
            )
        return np.asarray(self.formula(points), dtype=np.float64)


def _cantor(x: Values) -> Values:
    total = np.zeros_like(x)
    weight = np.ones_like(x)
    for _ in range(_CANTOR_DIGITS):
        digit = np.minimum(np.floor(3 * x), 2)
        x = 3 * x - digit
        weight = weight / 2
        total = total + weight * (digit > 0)
        # The function is flat on a middle third, so later digits add nothing.
        weight = weight * (digit != 1)
    return total


def _inverse_log(x: Values) -> Values:
    with np.errstate(divide="ignore"):
        return np.where(x > 0, 1 / (np.log(x) - math.log(2)), 0.0)


def _blocks(x: Values) -> Values:
    total = np.zeros_like(x)
    for edge, jump in zip(_BLOCK_EDGES, _BLOCK_JUMPS, strict=True):
        total = total + jump * np.heaviside(x - edge, 0.5)
    return total


def _heavisine(x: Values) -> Values:
    return 4 * np.sin(4 * np.pi * x) - np.sign(x - 0.3) - np.sign(0.72 - x)


FUNCTIONS: dict[str, BesovFunction] = {
    function.name: function
    for function in (
        BesovFunction("cantor", math.log(2) / math.log(3), math.inf, math.inf, _cantor),
        BesovFunction("inverse_log", 1.0, 1.0, math.inf, _inverse_log),
        BesovFunction("blocks", 1.0, 1.0, math.inf, _blocks),
        BesovFunction("heavisine", 1.0, 1.0, math.inf, _heavisine),
    )
}
