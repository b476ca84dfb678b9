"""How well a posterior predicts rows: new ones, or training rows as if each were left out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxbnn.fitting.refit import can_refit, refit
from jaxbnn.posterior.posterior import Posterior
from jaxbnn.tables.training import TrainingRows

MOST_ROWS = 4000
FOLDS = 5
# Limits on the reweighting that imitates leaving a row out. The second is WAIC's usual one.
LEAST_EFFECTIVE_SHARE, LARGEST_VARIANCE = 0.2, 0.4


class Assessment(NamedTuple):
    """Each array has one entry for each assessed row."""

    y: NDArray
    mean: NDArray  # For more than two classes, each one's probability.
    rank: NDArray  # The predicted probability of a value below y: uniform if calibrated.
    log_density: NDArray
    needs_refit: NDArray

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean((self.y - self.mean) ** 2)))

    @property
    def r_squared(self) -> float:
        return 1 - self.rmse**2 / float(self.y.var()) if np.ptp(self.y) else np.nan

    @property
    def chances(self) -> NDArray:
        """(rows, classes), if y holds their codes."""
        return self.mean if self.mean.ndim > 1 else np.column_stack([1 - self.mean, self.mean])

    @property
    def confusion(self) -> NDArray:
        """Rows by their class, and then by their likeliest one."""
        each = np.eye(self.chances.shape[1], dtype=int)
        return each[self.y.astype(int)].T @ each[self.chances.argmax(axis=1)]

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / len(self.y))

    def coverage(self, level: float) -> float:
        return float(np.mean(abs(self.rank - 0.5) <= level / 2))


def judged_rows(is_sound: NDArray) -> NDArray:
    """The positions of at most `MOST_ROWS` of them."""
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(is_sound))[:MOST_ROWS])


def assess(posterior: Posterior, rows: TrainingRows, reweights: bool = False) -> Assessment:
    """Weighting the draws by 1 / likelihood imitates leaving each row out."""
    predictive, y = posterior.at_codes(rows.codes).pooled(), rows.y
    f, log_likelihood = predictive.means(), predictive.log_densities(y)
    counted = log_likelihood * (1 if rows.weights is None else rows.weights)
    weights = special.softmax(-counted if reweights else np.zeros_like(counted), axis=0)
    is_uneven = 1 / np.sum(weights**2, axis=0) < LEAST_EFFECTIVE_SHARE * len(f)
    return Assessment(
        y,
        np.einsum("dr,dr...->r...", weights, f),
        np.sum(weights * predictive.ranks(y, np.random.default_rng(0)), axis=0),
        special.logsumexp(log_likelihood, axis=0, b=weights),
        (is_uneven | (counted.var(axis=0) > LARGEST_VARIANCE)) & reweights,
    )


def assess_left_out(posterior: Posterior, chosen: NDArray, may_refit: bool) -> Assessment | None:
    """Rows that the fit leans on too much for reweighting are really left out, a fold at a time.

    None if that is needed and cannot be done.
    """
    training = posterior.training_rows()
    found, y = assess(posterior, training.take(chosen), reweights=True), training.y
    doubtful = np.random.default_rng(0).permutation(np.flatnonzero(found.needs_refit))
    if len(doubtful) and not (may_refit and can_refit(posterior) and len(y) >= FOLDS):
        return None
    folds = math.ceil(FOLDS * len(chosen) / len(y))  # A sample of a long table needs fewer.
    for fold in filter(len, np.array_split(doubtful, folds)):
        rows = chosen[fold]
        without = refit(posterior, ~np.isin(np.arange(len(y)), rows))
        for whole, part in zip(found[:-1], assess(without, training.take(rows)), strict=False):
            whole[fold] = part
    return found
