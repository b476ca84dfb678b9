"""How well a posterior predicts rows: new ones, or training rows as if each were left out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxbnn.posterior.posterior import Posterior
from jaxbnn.tables.training import TrainingRows

MOST_ROWS = 4000
LEAST_EFFECTIVE_SHARE = 0.2  # Of the draws, below which a row's reweighting is in doubt.


@dataclass(frozen=True)
class Assessment:
    """Each array has one entry for each assessed row."""

    y: NDArray
    mean: NDArray
    rank: NDArray  # The predicted probability of a value below y: uniform if calibrated.
    log_density: NDArray
    is_doubtful: NDArray

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean((self.y - self.mean) ** 2)))

    @property
    def r_squared(self) -> float:
        return 1 - self.rmse**2 / float(self.y.var()) if np.ptp(self.y) else np.nan

    def coverage(self, level: float) -> float:
        return float(np.mean(abs(self.rank - 0.5) <= level / 2))


def assess(posterior: Posterior, rows: TrainingRows, leave_out: bool) -> Assessment:
    """Assess up to `MOST_ROWS` rows. To leave a row out, draws are weighted by 1 / likelihood."""
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows.y))[:MOST_ROWS])
    targets = rows.y[chosen]
    predictive = posterior.at_codes(rows.codes[chosen]).pooled()
    f, log_likelihood = predictive.means(), predictive.log_densities(targets)
    weights = special.softmax(-log_likelihood * leave_out, axis=0)
    # Truncation at √draws times the mean weight keeps their variance finite (Ionides, 2008).
    weights = np.minimum(weights, len(f) ** -0.5)
    weights /= weights.sum(axis=0)
    return Assessment(
        targets,
        np.sum(weights * f, axis=0),
        np.sum(weights * predictive.each.cdf(targets), axis=0),
        special.logsumexp(log_likelihood, axis=0, b=weights),
        1 / np.sum(weights**2, axis=0) < LEAST_EFFECTIVE_SHARE * len(f),
    )
