"""Counts: a negative binomial, with further zeros."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import special

from jaxbnn.core import polya_gamma
from jaxbnn.core.arrays import Rows, Scalar
from jaxbnn.core.augmentation import Odds, Trial
from jaxbnn.core.likelihood import Fit, Likelihood, Redrawn
from jaxbnn.core.variates import along_lattice, log_uniform
from jaxbnn.support.options import Positive

# The shape holds a standard normal number for each of these.
LOG_DISPERSION, DISPERSION_SPREAD = -1.0, 2.0
ZEROS_LOGIT, ZEROS_SPREAD = -4.0, 2.5
# Of the variance at a typical count, over a Poisson's. With less, the exact moves would creep.
LEAST_EXCESS = 0.01
SPACINGS = 0.5, 16  # Of a lattice, over the root of the rows.
LARGEST_RATE = 1e15  # Far from the rows, a draw's could overflow.


@dataclass(frozen=True)
class Count(Likelihood):
    """y is negative binomial with the rate `typical` · exp(f(x)), or else an extra zero.

    Its variance is rate + dispersion · rate². The dispersion and the share of extra zeros are
    learned, and are the same at every x.

    Parameters
    ----------
    typical
        By default, the power of 2 that is nearest to the targets' mean.
    extra_zeros
        Whether there may be any. The name "count" has none under weights that are not repeats.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(np.exp(y))
    >>> low, high = jaxbnn.fit(x, counts, likelihood="count").interval(x, 0.9, of="y")
    """

    typical: Positive | None = None
    extra_zeros: bool = True

    name = "count"
    shape_size = 2
    is_additive, is_discrete = False, True
    row_form, row_variates = Odds, polya_gamma.VARIATES + 1

    def suited(self, x: NDArray, y: NDArray, weights: NDArray | None = None) -> Self:
        mean = max(float(np.average(y, weights=weights)), 1 / len(y))
        return replace(self, typical=self.typical or 2.0 ** round(math.log2(mean)))

    @property
    def takes_weights(self) -> bool:  # type: ignore[override]
        return not self.extra_zeros

    def for_weights(self) -> Self:
        return replace(self, extra_zeros=False)

    def log_density(self, y: Rows, f: Rows, noise: Array, shape: Any) -> Rows:
        return self._with_zeros(y, self._log_counted(y, f, shape[0]), shape[1])

    def curvature(self, y: Rows, noise: Array, shape: Any) -> Array:
        return 1 / (1 / (y + 1) + self._dispersion(shape[0], jnp))

    def residuals(self, y: Rows, f: Rows) -> Rows:
        """On a scale where the noise is below 1."""
        return (jnp.log1p(y) - jax.nn.softplus(self._log_typical + f)) / 3

    def redraw(self, uniforms: Any, fit: Fit, trial: Trial) -> Redrawn:
        """Move both parameters with the extra zeros summed out, then pick those zeros."""
        (for_shape, for_rows), y = uniforms, fit.y
        spacings = log_uniform(for_shape[:, 2], *SPACINGS) / jnp.sqrt(fit.weights.sum() + 1)

        def moved(index: int, by_row: Any) -> Scalar:
            total = jax.vmap(lambda own: fit.weights @ by_row(own) - 0.5 * own**2)
            return along_lattice(for_shape[index, :2], fit.shape[index], total, spacings[index])

        first = moved(
            0, lambda own: self._with_zeros(y, self._log_counted(y, fit.f, own), fit.shape[1])
        )
        counted = self._log_counted(y, fit.f, first)
        second = moved(1, lambda own: self._with_zeros(y, counted, own))
        is_extra = (y == 0) & (for_rows[-1] < jax.nn.sigmoid(self._zeros_logit(second) - counted))
        size = 1 / self._dispersion(first, jnp)
        rows = Odds(y, size * ~is_extra, self._log_typical - jnp.log(size), 1.0)
        return Redrawn(fit.log_noise, jnp.stack([first, second]), 0, rows)

    def predictive(self, f: NDArray, noise: NDArray, shape: Any) -> "CountVariable":
        size, zeros = 1 / self._dispersion(shape[0], np), special.expit(self._zeros_logit(shape[1]))
        return CountVariable(self._rate(f, np), size, zeros)

    def curve(self, f: Rows, noise: Array, shape: Any) -> Rows:
        return self._rate(f, jnp) * jax.nn.sigmoid(-self._zeros_logit(shape[1]))

    def figures(self, shape: NDArray) -> dict[str, NDArray]:
        own = self.predictive(np.zeros(()), np.ones(()), shape)
        return {"dispersion": 1 / own.size, "extra_zeros": own.zeros}

    @property
    def _log_typical(self) -> float:
        return math.log(self.typical or 1)

    def _rate(self, f: Any, xp: Any) -> Any:
        limit = math.log(LARGEST_RATE)
        return xp.exp(xp.clip(self._log_typical + f, -2 * limit, limit))

    def _dispersion(self, mark: Any, xp: Any) -> Any:
        least = LEAST_EXCESS / max(self.typical or 1, 1)
        return least + xp.exp(LOG_DISPERSION + DISPERSION_SPREAD * mark)

    def _log_counted(self, y: Rows, f: Rows, mark: Scalar) -> Rows:
        """The negative binomial in Loader's form, whose terms do not cancel for large counts."""
        size, count = 1 / self._dispersion(mark, jnp), jnp.maximum(y, 1)
        trials, fewer = count + size, jnp.minimum(count, size)
        excess = jnp.where(count < size, 1, -1) * (f - jnp.log(count / (self.typical or 1)))
        excess = jnp.minimum(excess, 80)
        deviance = trials * jnp.log1p(fewer / trials * jnp.expm1(excess)) - fewer * excess
        at_best = _stirling_error(trials) - _stirling_error(count) - _stirling_error(size)
        at_best += 0.5 * jnp.log(size / trials / (math.tau * count))
        at_zero = -size * jax.nn.softplus(self._log_typical + f - jnp.log(size))
        return jnp.where(y == 0, at_zero, at_best - deviance)

    def _zeros_logit(self, mark: Any) -> Any:
        return (ZEROS_LOGIT if self.extra_zeros else -math.inf) + ZEROS_SPREAD * mark

    def _with_zeros(self, y: Rows, log_counted: Rows, mark: Scalar) -> Rows:
        logit = self._zeros_logit(mark)
        either = jnp.where(y == 0, jnp.logaddexp(logit, log_counted), log_counted)
        return either - jax.nn.softplus(logit)


def _stirling_error(n: Array) -> Array:
    """log n!, less Stirling's formula."""
    small, inverse = jnp.minimum(n, 8), 1 / jnp.maximum(n, 8)
    exact = jax.lax.lgamma(small + 1) - small * (jnp.log(small) - 1) - jnp.log(math.tau * small) / 2
    return jnp.where(n < 8, exact, inverse / 12 - inverse**3 / 360)


class CountVariable(NamedTuple):
    """The part of SciPy's random variables that posteriors use."""

    rate: NDArray
    size: NDArray  # One over the dispersion.
    zeros: NDArray  # The share of extra ones.

    def support(self) -> tuple[float, float]:
        return 0, math.inf

    def mean(self) -> NDArray:
        return (1 - self.zeros) * self.rate

    def variance(self) -> NDArray:
        return self.mean() * (1 + self.rate * (1 / self.size + self.zeros))

    def logpmf(self, y: NDArray) -> NDArray:
        count, (rate, size, zeros) = np.maximum(y, 0), self
        logs = -np.log(count + size) - special.betaln(size, count + 1) + np.log1p(-zeros)
        logs = logs - count * np.log1p(size / rate) - size * np.log1p(rate / size)
        with np.errstate(divide="ignore"):
            logs = np.where(y == 0, np.logaddexp(np.log(zeros), logs), logs)
        return np.where((y >= 0) & (y % 1 == 0), logs, -np.inf)

    def cdf(self, y: NDArray) -> NDArray:
        share = self.size / (self.size + self.rate)
        counted = special.betainc(self.size, np.floor(np.maximum(y, 0)) + 1, share)
        return (y >= 0) * (self.zeros + (1 - self.zeros) * counted)

    def sample(self, *, rng: np.random.Generator) -> NDArray:
        rates = np.minimum(rng.gamma(self.size, self.rate / self.size), 1e3 * LARGEST_RATE)
        return rng.poisson(rates) * (rng.uniform(size=rates.shape) >= self.zeros)
