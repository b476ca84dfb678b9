"""Quantiles of a new observation, whose distribution is a mixture of one normal a draw."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

TOLERANCE = 1e-4  # Of the last step, in noise levels. Newton's error is about its square.
MOST_STEPS = 60


def mixture_quantile(means: NDArray, scales: NDArray, share: float) -> NDArray:
    """The quantile of each column's equal mixture of normals.

    A mixture's normal score is nearly linear, so Newton's method on it takes two or three steps.
    """
    score = special.ndtri(share)
    candidates = means + scales * score  # The components' own quantiles bracket the mixture's.
    low, high = candidates.min(axis=0), candidates.max(axis=0)
    found, tolerance = candidates.mean(axis=0), TOLERANCE * scales.min(axis=0)
    left = np.arange(len(found))
    for _ in range(MOST_STEPS):
        point, own_scales = found[left], scales[:, left]
        scores = (point - means[:, left]) / own_scales
        reached = special.ndtri(special.ndtr(scores).mean(axis=0))
        low[left] = np.where(reached < score, point, low[left])
        high[left] = np.where(reached < score, high[left], point)
        with np.errstate(all="ignore"):  # Between far-apart draws there is no slope.
            slope = np.mean(np.exp((reached**2 - scores**2) / 2) / own_scales, axis=0)
            newton = point + (score - reached) / slope
        is_inside = (low[left] <= newton) & (newton <= high[left])
        found[left] = np.where(is_inside, newton, (low[left] + high[left]) / 2)
        left = left[abs(found[left] - point) > tolerance[left]]
        if not len(left):
            break
    return found
