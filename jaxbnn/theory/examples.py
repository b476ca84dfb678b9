"""The paper's three shrinkage priors (Examples 1-3), with hyperparameters set by the sizes.

The spike's scale underflows float64 by n = 1e6, so it exists only as a logarithm.
"""

import math
import sys
from dataclasses import dataclass

from scipy import special

from jaxbnn.theory.network_sizes import Sizes
from jaxbnn.theory.rates import contraction_rate

# Theorem 3 allows any K, K0 > 4; these are the values of Tables 1-2.
K = 5
K0 = 5

# Below exp(-20), erf(x) equals its first-order term to float64's precision.
_LOG_LINEAR_RANGE = -20


@dataclass(frozen=True)
class GaussianExample:
    """Example 1: Normal(0, sigma^2)."""

    sigma: float


@dataclass(frozen=True)
class MixtureExample:
    """Example 2: pi1 Normal(0, sigma1^2) + pi2 Normal(0, sigma2^2). The logarithm is natural."""

    pi1: float
    pi2: float
    log_sigma1: float
    sigma2: float


@dataclass(frozen=True)
class RelaxedExample:
    """Example 3: pi1 Normal(0, sigma1^2) + pi2 Uniform[-B, B]. The logarithm is natural."""

    pi1: float
    pi2: float
    log_sigma1: float
    B: float


def gaussian_example(sizes: Sizes) -> GaussianExample:
    """Example 1, with sigma^2 = B^2 / (2 K0 n eps^2). It does not meet Theorem 3.

    Parameters
    ----------
    sizes
        The result of `sizes`.

    Examples
    --------
    >>> sigma = jaxbnn.theory.gaussian_example(jaxbnn.theory.sizes(1000, s=1, p=1)).sigma
    """
    return GaussianExample(sigma=sizes.B / math.sqrt(2 * K0 * n_eps_squared(sizes)))


def mixture_example(sizes: Sizes) -> MixtureExample:
    """Example 2, with pi2 = S/T and sigma2^2 = B^2 / (2 (K0 + 1) n eps^2).

    It is the prior of Tables 1-2, and does not meet Theorem 3.

    Parameters
    ----------
    sizes
        The result of `sizes`.

    Examples
    --------
    >>> example = jaxbnn.theory.mixture_example(jaxbnn.theory.sizes(1000, s=1, p=1))
    """
    pi2 = sizes.S / sizes.T
    sigma2 = sizes.B / math.sqrt(2 * (K0 + 1) * n_eps_squared(sizes))
    log_slab_mass = log_normal_mass(log_threshold(sizes), sigma2)
    return MixtureExample(1 - pi2, pi2, _log_spike_scale(sizes, pi2, log_slab_mass), sigma2)


def relaxed_example(sizes: Sizes) -> RelaxedExample:
    """Example 3, with pi2 = S/T. It meets Theorem 3, unless the sizes are ``as_printed``.

    Parameters
    ----------
    sizes
        The result of `sizes`.

    Examples
    --------
    >>> example = jaxbnn.theory.relaxed_example(jaxbnn.theory.sizes(1000, s=1, p=1))
    >>> round(example.log_sigma1, 2)
    -665.19
    """
    pi2 = sizes.S / sizes.T
    log_slab_mass = log_uniform_mass(log_threshold(sizes), sizes.B)
    return RelaxedExample(1 - pi2, pi2, _log_spike_scale(sizes, pi2, log_slab_mass), sizes.B)


def n_eps_squared(sizes: Sizes) -> float:
    return sizes.n * contraction_rate(sizes.n, sizes.s, sizes.d) ** 2


def log_threshold(sizes: Sizes) -> float:
    """Logarithm of the largest a that (21) allows. Parameters in [-a, a] count as zero."""
    return (
        math.log(contraction_rate(sizes.n, sizes.s, sizes.d))
        - math.log(72 * sizes.L)
        - (sizes.L - 1) * math.log(max(sizes.B, 1))
        - sizes.L * math.log(sizes.W + 1)
    )


def log_normal_mass(log_a: float, sigma: float) -> float:
    """Logarithm of the mass of Normal(0, sigma^2) in [-a, a]."""
    log_z = log_a - math.log(sigma)
    if log_z < _LOG_LINEAR_RANGE:
        return log_z + math.log(2 / math.pi) / 2
    # erf is exactly 1 long before the cap, which keeps exp from overflowing.
    return math.log(math.erf(math.exp(min(log_z, 10)) / math.sqrt(2)))


def log_uniform_mass(log_a: float, bound: float) -> float:
    """Logarithm of the mass of Uniform[-bound, bound] in [-a, a]."""
    return min(log_a - math.log(bound), 0)


def _log_spike_scale(sizes: Sizes, pi2: float, log_slab_mass: float) -> float:
    log_odds = math.log(pi2) - math.log1p(-pi2)
    if sizes.as_printed:
        # The paper's formula takes a normal quantile of a negative number. Its tables come out
        # if that number's second factor is clamped to the smallest normal float64.
        a_over_sigma1 = -special.ndtri_exp(log_odds + math.log(sys.float_info.min))
    else:
        # (22) needs Q(a / sigma1) < r, and Q(z) <= exp(-z^2 / 2) / 2 makes this at most r / 2.
        log_r = log_odds + log_slab_mass - math.log(2)
        a_over_sigma1 = math.sqrt(-2 * log_r)
    return log_threshold(sizes) - math.log(a_over_sigma1)
