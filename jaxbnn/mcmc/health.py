"""Whether a chain diverged, overheated or lost the fit it started with."""

import math
from typing import TypeVar

import numpy as np
from jax import Array
from numpy.typing import NDArray

HOTTEST = 1.5  # Mean kinetic temperature; a sound chain reads 1.
MONITORED_ROWS, FEWEST_WATCHED_ROWS = 1024, 32
DIVERGED = "diverged to non-finite values"

Error = TypeVar("Error", Array, float)


def tolerated_error(expected_error: Error, rows: int) -> Error:
    """The largest mean squared residual of a chain that still fits.

    Draws fit worse than an optimum does, by up to the noise variance when rows are few.
    """
    return expected_error * (1.5 + 8 / math.sqrt(min(rows, MONITORED_ROWS)))


def is_burst(before: Array, after: Array, rows: int) -> Array:
    """Whether one move raised the misfit by far more than chance can.

    The misfit is the larger of the mean squared residual and the noise variance. Between draws it
    changes by a share of about 2/√m on m rows, unless they are too few to pin a noise down.
    """
    monitored = min(rows, MONITORED_ROWS)
    allowed = 1 + 2 * (10 + 5 * math.sqrt(monitored)) / monitored
    return (after > allowed * before) & (monitored >= FEWEST_WATCHED_ROWS)


def tolerated_temperature(momenta: Error) -> Error:
    """The largest mean of this many squared momenta in a sound chain.

    A mean of few is often above HOTTEST by chance, so a chi-squared tail bound takes over.
    """
    chance = 1 + 6 / momenta**0.5 + 18 / momenta
    return chance + (chance < HOTTEST) * (HOTTEST - chance)  # A maximum, traced or not.


def chain_fault(
    squared_error: NDArray,
    temperature: NDArray | None,
    expected_error: float,
    rows: int,
    weights: int,
) -> str | None:
    """What went wrong over one chain's draws, in words, or None."""
    if not np.isfinite(squared_error).all():
        return DIVERGED
    if temperature is not None:
        mean = temperature.mean(dtype=float)
        if not math.isfinite(mean):
            return DIVERGED
        if mean > tolerated_temperature(weights * len(temperature)):
            return f"overheated (kinetic temperature {mean:.3g} instead of 1)"
    error = squared_error.mean(dtype=float)
    if error > tolerated_error(expected_error, rows):
        ratio = math.sqrt(error / expected_error)
        return f"lost the fit it started with (residuals {ratio:.3g} times as large)"
    return None
