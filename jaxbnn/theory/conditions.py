"""Theorem 3's conditions (21)-(24) on a shrinkage prior."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from jaxbnn.theory.examples import (
    GaussianExample,
    K,
    MixtureExample,
    RelaxedExample,
    log_normal_mass,
    log_threshold,
    log_uniform_mass,
    n_eps_squared,
)
from jaxbnn.theory.network_sizes import Sizes

Example = GaussianExample | MixtureExample | RelaxedExample

# Rounding log(sigma1) shifts the spike's log tail mass by about 1e-16 (log a)^2. Past this
# limit the shift approaches the margin by which (22) holds.
_SMALLEST_LOG_A = -1e7


@dataclass(frozen=True)
class Condition:
    """The verdict on one condition.

    Attributes
    ----------
    number
        The paper's equation number, 21 to 24.
    numerical
        True if it was evaluated at this n. (23) and (24) are limits in n, which no single n can
        decide, so they are stated for the prior's family with the paper's hyperparameters.
    """

    number: int
    holds: bool
    numerical: bool
    reason: str


_NORMAL_TOO_LIGHT = Condition(
    23, False, False, "-log g(B) grows like n eps^2, which outgrows (log n)^2"
)
_TAIL_CONDITIONS: dict[type, tuple[Condition, Condition]] = {
    GaussianExample: (
        _NORMAL_TOO_LIGHT,
        Condition(24, True, False, "the mass beyond B is O(exp(-K0 n eps^2) / sqrt(n eps^2))"),
    ),
    MixtureExample: (
        _NORMAL_TOO_LIGHT,
        Condition(24, True, False, "the mass beyond B is O(exp(-(K0 + 1) n eps^2))"),
    ),
    RelaxedExample: (
        Condition(23, True, False, "-log g(B) is at most log(2B / pi2), which is O(log n)"),
        Condition(24, True, False, "the slab has no mass beyond B, and the spike's is negligible"),
    ),
}


def check_conditions(
    prior: Example, sizes: Sizes, *, log_a: float | None = None
) -> dict[int, Condition]:
    """Evaluate (21) and (22) for this prior and n, and state (23) and (24) for its family.

    Parameters
    ----------
    prior
        One of Examples 1-3.
    sizes
        The network that the prior is placed on.
    log_a
        Natural logarithm of the threshold a. The default is the largest that (21) allows, which
        the examples are built for. If too much mass lies outside it, no valid a can meet (22).

    Returns
    -------
    The four verdicts, keyed by equation number. Theorem 3 applies if all hold.

    Examples
    --------
    >>> from jaxbnn.theory import check_conditions, gaussian_example, sizes
    >>> network = sizes(1000, s=1, p=1)
    >>> check_conditions(gaussian_example(network), network)[22].holds
    False
    """
    if type(prior) not in _TAIL_CONDITIONS:
        raise ValueError(
            f"cannot check a {type(prior).__name__}; pass the result of gaussian_example, "
            "mixture_example or relaxed_example"
        )
    if log_a is None:
        log_a = log_threshold(sizes)
    elif not math.isfinite(log_a):
        raise ValueError(f"log_a must be finite, got {log_a}; omit it for the bound in (21)")
    if log_a < _SMALLEST_LOG_A:
        raise ValueError(
            f"float64 cannot decide (22) at log a = {log_a:.3g}, below {_SMALLEST_LOG_A:g}; "
            "lower n or d, or choose a moderate s further above d (1/p - 1/2)"
        )
    verdicts = (
        _check_threshold(sizes, log_a),
        _check_sparsity(prior, sizes, log_a),
        *_TAIL_CONDITIONS[type(prior)],
    )
    return {verdict.number: verdict for verdict in verdicts}


def _check_threshold(sizes: Sizes, log_a: float) -> Condition:
    log_bound = log_threshold(sizes)
    reason = f"log10 a = {log_a / math.log(10):.2f}, against a bound of "
    return Condition(21, bool(log_a <= log_bound), True, f"{reason}{log_bound / math.log(10):.2f}")


def _check_sparsity(prior: Example, sizes: Sizes, log_a: float) -> Condition:
    """Decide (S/T) eta <= 1 - u < S/T, where 1 - u is the prior's mass outside [-a, a].

    1 - u and S/T agree to hundreds of digits, so their difference is split into positive terms,
    1 - u - S/T = gain - loss, and those are compared in logarithms.
    """
    target = sizes.S / sizes.T
    slab_weight, log_slab_inside, log_spike_outside = _masses(prior, log_a)
    log_gain = np.logaddexp(log_spike_outside, _log_positive_part(slab_weight - target))
    log_loss = np.logaddexp(log_slab_inside, _log_positive_part(target - slab_weight))
    one_minus_eta = -math.expm1(-K * n_eps_squared(sizes) / sizes.S)
    log_allowance = math.log(target) + math.log(one_minus_eta)

    if not log_gain < log_loss:
        excess = _format_difference(log_gain, log_loss)
        return Condition(22, False, True, f"the mass outside [-a, a] exceeds S/T by {excess}")
    shortfall = _format_difference(log_loss, log_gain)
    return Condition(
        22,
        bool(log_loss <= np.logaddexp(log_gain, log_allowance)),
        True,
        f"the mass outside [-a, a] is {shortfall} below S/T; "
        f"{_format_exp(log_allowance)} is allowed",
    )


def _masses(prior: Example, log_a: float) -> tuple[float, float, float]:
    """The slab's weight, and the log of the weighted slab inside and spike outside [-a, a]."""
    if isinstance(prior, GaussianExample):
        return 1.0, log_normal_mass(log_a, prior.sigma), -math.inf
    if isinstance(prior, MixtureExample):
        log_slab = log_normal_mass(log_a, prior.sigma2)
    else:
        log_slab = log_uniform_mass(log_a, prior.B)
    with np.errstate(over="ignore"):
        log_spike = math.log(2) + special.log_ndtr(-np.exp(log_a - prior.log_sigma1))
    return (
        prior.pi2,
        _log_positive_part(prior.pi2) + log_slab,
        _log_positive_part(prior.pi1) + log_spike,
    )


def _log_positive_part(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def _format_difference(log_larger: float, log_smaller: float) -> str:
    return _format_exp(log_larger + _log_positive_part(-math.expm1(log_smaller - log_larger)))


def _format_exp(log_value: float) -> str:
    return "0" if log_value == -math.inf else f"10^{log_value / math.log(10):.2f}"
