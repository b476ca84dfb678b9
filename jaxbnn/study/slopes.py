"""The exponent of a power law through the errors, with a bootstrap interval."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95
RESAMPLES = 4000
TRUSTED_SEEDS = 5


class Slope(NamedTuple):
    """Error falls like ``n ** -exponent``. NaN marks what is unknown, and ``caveat`` says why."""

    exponent: float
    low: float
    high: float
    caveat: str = ""


def fit_slope(errors: Mapping[int, Sequence[float]]) -> Slope:
    """Regress the mean log error at each size on log n, given each size's errors over seeds.

    The interval resamples seeds within each size. It measures the scatter between data sets, not
    how far the errors are from a power law.
    """
    sizes = sorted(n for n in errors if len(errors[n]))
    if len(sizes) < 2:
        return Slope(np.nan, np.nan, np.nan, "no slope: needs two sizes")
    log_errors = [np.log(np.sort(errors[n])) for n in sizes]
    centred = np.log(sizes) - np.mean(np.log(sizes))
    weights = -centred / np.sum(centred**2)
    exponent = float(weights @ [values.mean() for values in log_errors])

    seeds = min(map(len, log_errors))
    if seeds < 2:
        return Slope(exponent, np.nan, np.nan, "no interval: needs two seeds")
    # The mean of k values resampled from k has too small a variance, by (k - 1) / k, which matters
    # with so few seeds. Resampling k - 1 removes that bias.
    rng = np.random.default_rng(0)
    means = [rng.choice(values, (RESAMPLES, len(values) - 1)).mean(axis=1) for values in log_errors]
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(weights @ means, [tail, 1 - tail])
    caveat = f"interval unreliable: {seeds} seeds" if seeds < TRUSTED_SEEDS else ""
    return Slope(exponent, float(low), float(high), caveat)
