"""Checks on the numbers that the theory's formulas take."""

import math
from numbers import Real

# Leaves room below float64's 1.8e308 for the constants that multiply a size.
LARGEST = 1e300


def sample_size(n: float) -> int:
    return _whole_number(n, "the sample size n", minimum=2)


def dimension(d: float) -> int:
    return _whole_number(d, "the input dimension d", minimum=1)


def smoothness(s: float) -> float:
    value = _real(s, "the smoothness s")
    if not 0 < value < math.inf:
        raise ValueError(f"the smoothness s must be positive and finite, got {s}; try s = 1")
    return value


def integrability(p: float) -> float:
    value = _real(p, "the integrability p")
    if not value > 0:
        raise ValueError(f"the integrability p must be positive or inf, got {p}; try p = 1")
    return value


def exceeds(value: float, bound: float) -> bool:
    """Whether value > bound by more than rounding, so that 1/6 does not exceed 2/3 - 1/2."""
    return value > bound and not math.isclose(value, bound, rel_tol=1e-12)


def _whole_number(number: float, label: str, minimum: int) -> int:
    value = _real(number, label)
    if not (value.is_integer() and value >= minimum):
        raise ValueError(f"{label} must be a whole number of at least {minimum}, got {number}")
    return int(number)


def _real(number: object, label: str) -> float:
    if isinstance(number, bool) or not isinstance(number, Real):
        raise ValueError(f"{label} must be a single number, got {number!r}")
    try:
        return float(number)
    except OverflowError:
        raise ValueError(f"{label} overflows float64; keep it below {LARGEST:g}") from None
