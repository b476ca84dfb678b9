"""Whether chains agree, judged on function values: weights are not identified."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy import special

LARGEST_RHAT, LEAST_ESS = 1.1, 50  # Beyond these a fit warns.
AMPLE_RHAT, AMPLE_ESS = 1.05, 100  # A run that may lengthen itself stops at these.
DIAGNOSED_ROWS = 128
LEAST_DRAWS = 8  # A chain is split in two, and each half needs an autocorrelation.


def diagnosed_rows(rows: int) -> NDArray:
    """The evenly spaced rows at which f is watched."""
    return ((np.arange(DIAGNOSED_ROWS) + 0.5) * rows / DIAGNOSED_ROWS).astype(int)


def has_mixed(values: NDArray) -> bool:
    """Whether (chains, draws, inputs) values of f leave no reason to sample on."""
    rhat, ess = rhat_and_ess(values)
    return bool(np.median(rhat) <= AMPLE_RHAT and np.median(ess) >= AMPLE_ESS)


def monte_carlo_error(values: NDArray) -> float:
    """Of the mean of f, in its standard deviations: the root mean square over the inputs.

    It comes from the spread between chains, which counts separate modes, or else from the ESS.
    """
    values = values[..., np.ptp(values, axis=(0, 1)) > 0].astype(float)
    if len(values) == 1 or not values.size:
        return float(np.sqrt(np.mean(1 / rhat_and_ess(values)[1])))
    between = values.mean(axis=1).var(axis=0, ddof=1) / len(values)
    return float(np.sqrt(np.mean(between / values.var(axis=(0, 1)))))


def rhat_and_ess(values: NDArray) -> tuple[NDArray, NDArray]:
    """R-hat and ESS at each input where f varies, or one NaN each if they cannot be judged."""
    # Where f is the same in every draw, as when it is clipped, there is nothing to mix.
    varies = np.ptp(values, axis=(0, 1)) > 0
    if values.shape[1] < LEAST_DRAWS or not varies.any():
        return np.array([math.nan]), np.array([math.nan])
    half, values = values.shape[1] // 2, values[..., varies]
    halves = np.concatenate([values[:, :half], values[:, -half:]])
    bulk, tails = map(_normal_scores, (halves, abs(halves - np.median(halves, axis=(0, 1)))))
    count = half * len(halves)
    with np.errstate(divide="ignore", invalid="ignore"):
        rhat = np.fmax(gelman_rubin(bulk), gelman_rubin(tails))
        correlation_time = np.maximum(count / effective_sample_size(bulk), 1 / math.log10(count))
    return np.where(np.isnan(rhat), np.inf, rhat), np.nan_to_num(count / correlation_time)


def _normal_scores(values: NDArray) -> NDArray:
    """Rank-normalise over chains and draws. BlackJAX's own would take two seconds to compile."""
    ranks = pd.DataFrame(np.concatenate(values)).rank().to_numpy()  # SciPy's is slow to import.
    return special.ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(values.shape)
