"""The modulus of smoothness (2)-(3) and the Besov norm (4), computed on a grid."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate, special

from jaxbnn.theory import _validation
from jaxbnn.theory.functions import Values

CELLS = {1: 2**18, 2: 2**9}  # Along each axis of the grid, by dimension.
LENGTHS_AN_OCTAVE = {1: 4, 2: 2}
DIRECTIONS = 8  # In the plane.
ESTIMATING_ORDER = 4
ROUNDING = 1e-11  # Differences below this share of a function's size mean nothing.

Function = Callable[[Values], ArrayLike]


class Modulus(NamedTuple):
    """w(f, t) at ascending t, from one cell of the grid to the longest step that fits."""

    t: Values
    w: Values


def modulus_of_smoothness(f: Function, order: int, p: float, d: int = 1) -> Modulus:
    """The largest L^p norm of f's differences over steps no longer than t: the arrays t, w of (2).

    f is evaluated on 2^18 cells, and in the plane steps go in eight directions.

    Parameters
    ----------
    f, d
        A function on [0, 1]^d, for d = 1 or 2. It takes (m,) or (m, 2) points.
    order
        Of the differences, from 1 to 8.
    p
        Positive, or `math.inf`.

    Examples
    --------
    >>> t, w = jaxbnn.theory.modulus_of_smoothness(np.sqrt, order=1, p=2)
    """
    return _modulus(_on_grid(f, d), _validation.order(order), _validation.integrability(p))


def besov_norm(f: Function, s: float, p: float, q: float = math.inf, d: int = 1) -> float:
    """The norm of B^s_{p,q}, without steps shorter than a cell of the grid.

    It is therefore finite even outside that space, but then grows with the fineness of the grid.

    Parameters
    ----------
    f, d
        As for `modulus_of_smoothness`.
    s, p, q
        The space, with s below 8. p and q may be `math.inf`.

    Examples
    --------
    >>> norm = jaxbnn.theory.besov_norm(jaxbnn.theory.FUNCTIONS["blocks"], s=1, p=1)
    """
    s, p, values = _validation.smoothness(s), _validation.integrability(p), _on_grid(f, d)
    q = _validation.integrability(q, "q")
    t, w = _modulus(values, _validation.order(math.floor(s) + 1), p)
    ratios = w / t**s
    if q == math.inf or not ratios.any():
        return _norm(values, p, values.size) + float(ratios.max())
    powers = (ratios / ratios.max()) ** q
    # Beyond the longest step w is constant, and the integral has a closed form.
    integral = integrate.trapezoid(powers, np.log(t)) + powers[-1] / (s * q)
    return _norm(values, p, values.size) + float(ratios.max() * integral ** (1 / q))


def estimate_smoothness(f: Function, p: float, d: int = 1) -> float:
    """The largest s with f in B^s_{p,inf}, as the slope of log w on log t. 4 means 4 or more.

    On the sparse series of `random_function` it runs about 0.1 low, or 0.2 for d = 2.

    Parameters
    ----------
    f, p, d
        As for `modulus_of_smoothness`.

    Examples
    --------
    >>> f = jaxbnn.theory.random_function(s=0.5)
    >>> round(jaxbnn.theory.estimate_smoothness(f, f.p), 1)
    0.5
    """
    values = _on_grid(f, d)
    t, w = _modulus(values, ESTIMATING_ORDER, _validation.integrability(p))
    # The shortest steps feel the grid, and the longest the edges of the cube.
    is_used = (
        (t >= 2 / len(values)) & (t <= len(values) ** -0.5) & (w > ROUNDING * np.abs(values).max())
    )
    if is_used.sum() < 3:
        return float(ESTIMATING_ORDER)
    slope = np.polyfit(np.log(t[is_used]), np.log(w[is_used]), 1)[0]
    return min(float(slope), float(ESTIMATING_ORDER))


def cell_centres(cells: int, d: int = 1) -> Values:
    """The (cells,) centres of equal parts of [0, 1], or the (cells^d, d) of their products."""
    axis = (np.arange(cells) + 0.5) / cells
    return axis if d == 1 else np.stack(np.meshgrid(*[axis] * d, indexing="ij"), -1).reshape(-1, d)


def _on_grid(f: Function, d: int) -> Values:
    if _validation.dimension(d) not in CELLS:
        raise ValueError(f"smoothness is computed for d = 1 or 2 only, got d = {d}")
    points = cell_centres(CELLS[d], d)
    values = np.asarray(f(points), float)
    if values.shape != points.shape[:1] or not np.isfinite(values).all():
        raise ValueError(f"f must return one finite number for each of {points.shape} points")
    return values.reshape((CELLS[d],) * d)


def _modulus(values: Values, order: int, p: float) -> Modulus:
    steps = _steps(len(values), values.ndim, order)
    norms = [_norm(_difference(values, step, order), p, values.size) for step in steps]
    t, owners = np.unique(np.linalg.norm(steps, axis=1) / len(values), return_inverse=True)
    largest = np.zeros(len(t))
    np.maximum.at(largest, owners, norms)
    return Modulus(t, np.maximum.accumulate(largest))


def _steps(cells: int, d: int, order: int) -> np.ndarray:
    """(steps, d) whole numbers of cells. A step and its opposite give the same norm."""
    longest = (cells - 1) // order
    lengths = np.geomspace(1, longest, 1 + LENGTHS_AN_OCTAVE[d] * longest.bit_length())
    angles = np.arange(DIRECTIONS if d > 1 else 1) * np.pi / DIRECTIONS
    directions = np.column_stack([np.cos(angles), np.sin(angles)])[:, :d]
    directions /= np.abs(directions).max(axis=1, keepdims=True)  # To the cube's faces.
    return np.unique(
        np.round(lengths[:, None, None] * directions).reshape(-1, d).astype(int), axis=0
    )


def _difference(values: Values, step: np.ndarray, order: int) -> Values:
    """(3), at the points from which all of its terms lie in the cube."""
    starts, counts = np.maximum(-order * step, 0), len(values) - order * np.abs(step)
    total = np.zeros(counts)
    for term in range(order + 1):
        first = starts + term * step
        weight = (-1) ** (order - term) * special.comb(order, term)
        total += weight * values[tuple(map(slice, first, first + counts))]
    return total


def _norm(values: Values, p: float, cells: int) -> float:
    """Over the whole cube of `cells` cells, with zero wherever `values` gives none."""
    largest = float(np.abs(values).max())
    if p == math.inf or largest == 0:
        return largest
    return largest * float(np.sum(np.abs(values / largest) ** p) / cells) ** (1 / p)
