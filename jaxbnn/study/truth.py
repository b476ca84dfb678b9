"""The true functions of a sweep, built in or the user's own, standardised on [0, 1]^d."""

import hashlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module, invalidate_caches
from numbers import Integral, Real
from operator import attrgetter

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.stats import qmc

from jaxbnn import theory
from jaxbnn.study.families import EXAMPLES, built_in_function
from jaxbnn.theory.besov import cell_centres
from jaxbnn.theory.structured import MOST_INPUTS

QUADRATURE_POINTS = 2**16
CHANCE_PREFIX, CHANCE_LOGITS = "chance_", 1.5  # The log odds, over the standardised function.
MOST_GRID_INPUTS = 2  # With more, a grid would have too few values of each input.


@dataclass(frozen=True)
class Truth:
    """A function on [0, 1]^d; calling it gives values with mean 0 and variance 1.

    It takes (m,) points, or (m, d) if d > 1. ``fingerprint`` changes with the function's values.
    ``s`` and ``p`` give its Besov space, and ``structured`` the exponent that its structure allows.
    They are ``None`` where unknown. If it ``is_chance``, it gives a class's probability instead.
    """

    name: str
    function: Callable[[np.ndarray], ArrayLike]
    mean: float
    scale: float
    fingerprint: str
    d: int
    s: float | None
    p: float | None
    structured: float | None
    is_chance: bool = False

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values = (_evaluate(self.name, self.function, x) - self.mean) / self.scale
        return special.expit(CHANCE_LOGITS * values) if self.is_chance else values

    @property
    def minimax(self) -> float | None:
        return self.structured or (self.s and theory.minimax_exponent(self.s, self.d))

    @property
    def unstructured(self) -> float | None:
        """What the minimax exponent of a structured function would be without its structure."""
        return self.structured and self.s and theory.minimax_exponent(self.s, self.d)

    @property
    def linear(self) -> float | None:
        """The best exponent of linear estimators, which is stated for some s, p and d only."""
        if self.s is None or self.p is None or self.d > 1:
            return None
        try:
            return theory.linear_exponent(self.s, self.p)
        except ValueError:
            return None

    def diagonal(self, shares: np.ndarray) -> np.ndarray:
        """Points at these shares of the way from one corner of the cube to the opposite one."""
        return shares if self.d == 1 else np.tile(shares[:, None], self.d)


def load_truth(name: str) -> Truth:
    """Find a built-in function by name, or import ``module:callable``, and standardise it."""
    if function := built_in_function(name):
        return standardize(name, function)
    if function := built_in_function(name.removeprefix(CHANCE_PREFIX)):
        own = standardize(name, function)
        fingerprint = hashlib.sha256(f"{CHANCE_LOGITS} {own.fingerprint}".encode()).hexdigest()
        return replace(own, fingerprint=fingerprint, is_chance=True)
    module, _, attribute = name.partition(":")
    if not (module and attribute):
        raise ValueError(
            f"unknown function {name!r}; choose from {', '.join(theory.FUNCTIONS)}, "
            f"a random one such as {', '.join(EXAMPLES)}, or give your own as module:callable"
        )
    return standardize(name, _import_callable(module, attribute))


def standardize(name: str, function: Callable[[np.ndarray], ArrayLike]) -> Truth:
    """Check ``function`` and find its mean and variance by quadrature."""
    d = getattr(function, "d", 1)
    if not (isinstance(d, Integral) and 1 <= int(d) <= MOST_INPUTS):
        raise ValueError(
            f"attribute d of function {name!r} must be a whole number from 1 to {MOST_INPUTS}, "
            f"got {d!r}"
        )
    grid = _quadrature_points(d := int(d))
    values = _evaluate(name, function, grid)
    with np.errstate(over="ignore", invalid="ignore"):
        mean, scale = float(values.mean()), float(values.std())
    if not np.isfinite(scale):
        raise ValueError(f"the variance of function {name!r} overflows; scale the function down")
    # Relative to the mean, because rounding leaves a constant with a tiny spread.
    if scale <= 1e-12 * abs(mean):
        raise ValueError(f"function {name!r} is constant on [0, 1], so it cannot be standardised")

    sample = slice(len(grid) // 3, None, 7)
    if np.abs(_evaluate(name, function, grid[sample]) - values[sample]).max() > 1e-4 * scale:
        raise ValueError(
            f"function {name!r} gave different values at the same input; each value must depend "
            "on its own input alone, and the sweep adds the noise"
        )

    # Rounded, so that machines whose sine differs in the last bit agree; adding 0 removes -0.
    digest = hashlib.sha256((np.round(values / scale, 6) + 0.0).astype("<f8").tobytes())
    digest.update(f"{scale:.6g}".encode())
    stated = *_space(name, function), _stated_exponent(name, function)
    return Truth(name, function, mean, scale, digest.hexdigest(), d, *stated)


def _quadrature_points(d: int) -> np.ndarray:
    if d <= MOST_GRID_INPUTS:
        return cell_centres(round(QUADRATURE_POINTS ** (1 / d)), d)
    # Unscrambled, so that every version of SciPy agrees, and shifted off the cube's faces.
    return qmc.Sobol(d, scramble=False).random(QUADRATURE_POINTS) + 0.5 / QUADRATURE_POINTS


def _import_callable(module_name: str, attribute: str) -> Callable[[np.ndarray], ArrayLike]:
    # Unlike `python -m`, scripts and installed commands do not look in the current folder.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    invalidate_caches()
    try:
        module = import_module(module_name)
    except (Exception, SystemExit) as error:
        raise ValueError(
            f"cannot import {module_name!r} ({type(error).__name__}: {error}); "
            "for a function f in shapes.py in the current folder, write shapes:f"
        ) from error
    try:
        function = attrgetter(attribute)(module)
    except AttributeError:
        raise ValueError(f"{module!r} has no attribute {attribute!r}") from None
    if not callable(function):
        raise ValueError(
            f"{module_name}:{attribute} must be callable, got {type(function).__name__}"
        )
    return function


def _evaluate(name: str, function: Callable[[np.ndarray], ArrayLike], x: np.ndarray) -> np.ndarray:
    try:
        # The copy protects the data from a function that works in place.
        with np.errstate(all="ignore"):
            values = np.asarray(function(np.array(x, dtype=float)))
    except Exception as error:
        raise ValueError(
            f"function {name!r} failed on an array of inputs ({type(error).__name__}: {error}); "
            "if it takes one number at a time, wrap it in numpy.vectorize"
        ) from error
    if values.shape != np.shape(x)[:1]:
        raise ValueError(
            f"function {name!r} must return one value per input: "
            f"expected shape {np.shape(x)[:1]}, got {values.shape}"
        )
    if values.dtype.kind not in "biuf":
        raise ValueError(f"function {name!r} must return real numbers, got {values.dtype}")
    if not (finite := np.isfinite(values)).all():
        raise ValueError(
            f"function {name!r} must be finite on [0, 1], "
            f"got {values[~finite][0]} at x = {np.asarray(x)[~finite][0].round(6)}"
        )
    return values.astype(float)


def _space(name: str, function: object) -> tuple[float | None, float | None]:
    s, p = getattr(function, "s", None), getattr(function, "p", None)
    if s is None or p is None:
        return None, None
    if not (isinstance(s, Real) and isinstance(p, Real) and 0 < float(s) < np.inf and float(p) > 0):
        raise ValueError(
            f"attributes s and p of function {name!r} must be positive numbers with s finite, "
            f"got s = {s!r} and p = {p!r}; for a smoothness along each input, set the attribute "
            "minimax to jaxbnn.theory.structured_exponent(s)"
        )
    return float(s), float(p)


def _stated_exponent(name: str, function: object) -> float | None:
    if (exponent := getattr(function, "minimax", None)) is None:
        return None
    if not (isinstance(exponent, Real) and 0 < float(exponent) <= 0.5):
        raise ValueError(
            f"attribute minimax of function {name!r} must be a number above 0 and at most 0.5, "
            f"such as jaxbnn.theory.structured_exponent([0.5, 2]), got {exponent!r}"
        )
    return float(exponent)
