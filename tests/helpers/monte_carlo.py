"""Compare draws with the truth, within their Monte Carlo error."""

from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size

STANDARD_ERRORS = 4.5  # A sound sampler fails one comparison in about 100,000.
# The stochastic-gradient kernels choose their step for at most this much excess variance.
STEP_BIAS = 0.08
WIDEST = 0.25  # A chain that barely moves has wide error bars, and must not pass for that reason.


class Moments(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray
    mean_error: np.ndarray | float = 0.0
    variance_error: np.ndarray | float = 0.0


def moments(draws):
    """The moments of (chains, draws, ...) values, with their standard errors."""
    draws = np.asarray(draws, float)
    mean, mean_error = _average(draws)
    variance, variance_error = _average((draws - mean) ** 2)
    return Moments(mean, variance, mean_error, variance_error)


def _average(draws):
    ess = np.clip(effective_sample_size(draws), 1, draws.shape[0] * draws.shape[1])
    return draws.mean(axis=(0, 1)), draws.std(axis=(0, 1)) / np.sqrt(ess)


def assert_moments_agree(found, truth, bias=0.0, mean_bias=0.0):
    """`bias` is a share of the variance, `mean_bias` of the standard deviation."""
    spread = np.sqrt(truth.variance)
    ratio = found.variance / truth.variance
    ratio_slack = STANDARD_ERRORS * np.hypot(found.variance_error, truth.variance_error)
    ratio_slack /= truth.variance
    allowed = np.minimum(ratio_slack, WIDEST) + bias
    assert np.all(abs(ratio - 1) < allowed), f"wrong variance: ratio {ratio}"
    shift = (found.mean - truth.mean) / spread
    shift_slack = STANDARD_ERRORS * np.hypot(found.mean_error, truth.mean_error) / spread
    assert np.all(abs(shift) < shift_slack + mean_bias), f"wrong mean: off by {shift} sd"
    assert np.all(ratio_slack < WIDEST), f"too few effective draws: variance ± {ratio_slack}"
    assert np.all(shift_slack < WIDEST), f"too few effective draws: mean ± {shift_slack} sd"
