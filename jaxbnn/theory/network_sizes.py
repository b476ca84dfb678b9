"""The network that the theorems prescribe: equation (13)."""

import math
import sys
from dataclasses import dataclass

from jaxbnn.theory import _validation

# (13) gives B only as an order; this is the constant of Tables 1-2.
_BOUND_CONSTANT = 10


@dataclass(frozen=True)
class Sizes:
    """The sizes (13), with the arguments that they were computed from.

    Attributes
    ----------
    m
        Order of the B-splines that the network approximates.
    N
        Number of B-splines.
    L, W
        Number of hidden layers, and units in each.
    S, T
        Number of nonzero parameters, and of all parameters.
    B
        Bound on the magnitude of each parameter.
    """

    n: int
    s: float
    p: float
    d: int
    as_printed: bool
    m: int
    N: int
    L: int
    W: int
    S: int
    T: int
    B: float


def sizes(n: int, s: float, p: float, d: int = 1, *, as_printed: bool = False) -> Sizes:
    """Compute the sizes (13) for n observations of a function in B^s_{p,q}([0, 1]^d).

    No size depends on q.

    Parameters
    ----------
    n
        Sample size, at least 2.
    s, p
        Smoothness and integrability, with s > d max(1/p - 1/2, 0). p may be ``math.inf``.
    d
        Input dimension.
    as_printed
        Follow Tables 1-2, which count one hidden layer too few in T and take
        B = 10 N^min(Xi, 1). By default T counts every layer and B = 10 N^Xi, the order in (13).

    Examples
    --------
    >>> network = jaxbnn.theory.sizes(1000, s=1, p=1)
    >>> network.L, network.W
    (43, 500)
    """
    n, d = _validation.sample_size(n), _validation.dimension(d)
    s, p = _validation.smoothness(s), _validation.integrability(p)
    omega = d * max(1 / p - 0.5, 0)
    if not _validation.exceeds(s, omega):
        raise ValueError(
            f"the theorems need s > d (1/p - 1/2) = {omega:g}, got s = {s:g}; "
            "raise s or p, or lower d"
        )
    try:
        return _compute(n, s, p, d, omega, as_printed)
    except OverflowError:
        raise ValueError(
            f"the sizes overflow float64 at n = {n:g}, s = {s:g}, p = {p:g}, d = {d:g}; "
            f"lower n or d, or choose a moderate s further above d (1/p - 1/2) = {omega:g}"
        ) from None


def _compute(n: int, s: float, p: float, d: int, omega: float, as_printed: bool) -> Sizes:
    # 1/nu + 1/d, written so that omega = 0, where nu is undefined, gives 1/nu = 0.
    kappa = 2 * omega / (s - omega) + 1 / d
    roughness = max(d / p - s, 0)
    xi = kappa * max(1, roughness)

    m = _spline_order(s, p)
    N = _spline_count(n, s, d)
    log_tau = -(s / d + kappa * roughness) * math.log(N) - math.log(math.log(N))
    L = _depth(d, m, log_tau)
    spline_width = 6 * d * m * (m + 2) + 2 * d
    W = N * spline_width
    S = (L - 1) * spline_width**2 * N + N
    square_layers = L - 2 if as_printed else L - 1
    T = (d + 1) * W + square_layers * W * (W + 1) + W + 1
    B = _BOUND_CONSTANT * float(N) ** (min(xi, 1) if as_printed else xi)
    if max(T, B) > _validation.LARGEST:
        raise OverflowError
    return Sizes(n=n, s=s, p=p, d=d, as_printed=as_printed, m=m, N=N, L=L, W=W, S=S, T=T, B=B)


def _spline_order(s: float, p: float) -> int:
    """The smallest m with s < min(m, m - 1 + 1/p).

    It is at least 2: with m = d = 1, (13) would give L = 3 whatever the accuracy asked.
    """
    bound = s + max(1 - 1 / p, 0)
    nearest = round(bound)
    return max(2, nearest if _validation.exceeds(nearest, bound) else nearest + 1)


def _spline_count(n: int, s: float, d: int) -> int:
    """ceil(n^(d / (2s + d))), without letting rounding push an exact power up by one."""
    root = n ** (d / (2 * s + d))
    rounding_error = 2 * sys.float_info.epsilon * root * (1 + math.log(root))
    nearest = round(root)
    count = nearest if abs(root - nearest) <= rounding_error else math.ceil(root)
    # n >= 2 puts the true root above 1, however large s is.
    return max(count, 2)


def _depth(d: int, m: int, log_tau: float) -> int:
    # In logarithms, because 3^d and (2e)^m overflow long before L does.
    log_term = math.log(2 * d) + 1 + m * math.log(2 * math.e) - math.log(m) / 2
    log_c = -(log_term + math.log1p(math.exp(-log_term)))
    factors = max(d, m)
    bits = (factors * math.log(3) - log_tau - log_c) / math.log(2)
    return 3 + 2 * math.ceil(bits + 5) * math.ceil(math.log2(factors))
