"""The distribution of a new observation: an equal mixture over the draws."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxbnn.core.likelihood import Likelihood

TOLERANCE = 1e-4  # Of the last step, in noise levels. Newton's error is about its square.
MOST_STEPS = 60


class Predictive(NamedTuple):
    """Arrays are (..., rows), in y's units. Methods that mix take one leading axis, of draws."""

    likelihood: Likelihood
    f: NDArray
    noise: NDArray
    shape: NDArray | None  # (parameters, ..., 1)

    def pooled(self) -> Self:
        """With (chains, draws) as one axis."""
        shape = None if self.shape is None else self.shape.reshape(len(self.shape), -1, 1)
        return self._replace(
            f=np.concatenate(self.f), noise=np.concatenate(self.noise), shape=shape
        )

    @property
    def each(self) -> Any:
        """Each draw's own distribution."""
        return self.likelihood.predictive(self.f, self.noise, self.shape)

    def means(self) -> NDArray:
        return self.f if self.likelihood.is_additive else self.each.mean()

    def sample(self, rng: np.random.Generator) -> NDArray:
        return self.each.icdf(rng.uniform(size=self.f.shape))

    def log_densities(self, y: NDArray) -> NDArray:
        return self.each.logpmf(y) if self.likelihood.is_discrete else self.each.logpdf(y)

    def quantile(self, share: float) -> NDArray:
        """A mixture's normal score is nearly linear, so Newton's method takes few steps."""
        score, candidates = special.ndtri(share), self.each.icdf(share)
        low, high = candidates.min(axis=0), candidates.max(axis=0)  # They bracket the mixture's.
        if self.likelihood.is_discrete:
            while np.any(low < high):
                middle = (low + high) // 2
                is_below = self.each.cdf(middle).mean(axis=0) < share
                low, high = (
                    np.where(is_below, np.minimum(middle + 1, high), low),
                    np.where(is_below, high, middle),
                )
            return high
        found, tolerance = candidates.mean(axis=0), TOLERANCE * self.noise.min(axis=0)
        left = np.arange(len(found))
        for _ in range(MOST_STEPS):
            point, each = (
                found[left],
                self._replace(f=self.f[:, left], noise=self.noise[:, left]).each,
            )
            reached = special.ndtri(each.cdf(point).mean(axis=0))
            low[left] = np.where(reached < score, point, low[left])
            high[left] = np.where(reached < score, high[left], point)
            with np.errstate(all="ignore"):  # Between far-apart draws there is no slope.
                slope = each.pdf(point).mean(axis=0) * np.exp(reached**2 / 2) * math.sqrt(math.tau)
                newton = point + (score - reached) / slope
            is_inside = (low[left] <= newton) & (newton <= high[left])
            found[left] = np.where(is_inside, newton, (low[left] + high[left]) / 2)
            left = left[abs(found[left] - point) > tolerance[left]]
            if not len(left):
                break
        return found


def check_targets(likelihood: Likelihood, y: NDArray) -> None:
    shape = np.zeros((likelihood.shape_size, 1)) if likelihood.shape_size else None
    typical = Predictive(likelihood, np.zeros(1), np.ones(1), shape)
    if len(bad := np.flatnonzero(~np.isfinite(typical.log_densities(y)))):
        raise ValueError(
            f"y has {y[bad[0]]:g} at position {bad[0]}, which the {likelihood.name} likelihood "
            "cannot give. Correct it, or choose another likelihood."
        )
