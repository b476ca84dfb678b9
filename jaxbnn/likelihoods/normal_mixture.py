"""The part of SciPy's random variables that posteriors use, for arrays of normal mixtures."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxbnn.likelihoods.normal import NormalVariable

NEGLIGIBLE = 7  # Standard deviations, beyond which a limit changes no moment.


class NormalMixture(NamedTuple):
    """Arrays are (components, ...). Values beyond a limit are moved to it."""

    weights: NDArray
    means: NDArray
    widths: NDArray
    floor: float
    ceiling: float

    @property
    def components(self) -> NormalVariable:
        return NormalVariable(self.means, self.widths)

    def support(self) -> tuple[float, float]:
        return self.floor, self.ceiling

    def mean(self) -> NDArray:
        return np.clip(self._mixed(self._moments()[0]), *self.support())

    def variance(self) -> NDArray:
        means, variances = self._moments()
        return self._mixed(variances + (means - self._mixed(means)) ** 2)

    def cdf(self, y: NDArray) -> NDArray:
        return np.where(
            y < self.ceiling, self._mixed(self.components.cdf(y)) * (y >= self.floor), 1
        )

    def logpdf(self, y: NDArray) -> NDArray:
        """At a limit, the log of its probability."""
        logs, sides = self.components.logpdf(y), 1.0 * (y == self.floor) - (y == self.ceiling)
        if np.any(sides):
            logs = np.where(sides, special.log_ndtr(sides * (y - self.means) / self.widths), logs)
        is_beyond = (y < self.floor) | (y > self.ceiling)
        return np.where(is_beyond, -np.inf, special.logsumexp(logs, axis=0, b=self.weights))

    def sample(self, *, rng: np.random.Generator) -> NDArray:
        uniforms = rng.uniform(size=self.means.shape[1:])
        chosen = np.sum(self.weights.cumsum(axis=0)[:-1] < uniforms, axis=0, keepdims=True)
        own = (np.take_along_axis(part, chosen, axis=0)[0] for part in self.components)
        return np.clip(rng.normal(*own), *self.support())

    def _mixed(self, values: NDArray) -> NDArray:
        return np.sum(self.weights * values, axis=0)

    def _moments(self) -> tuple[NDArray, NDArray]:
        """Each component's mean and variance."""
        means, variances = self.means.copy(), self.widths**2
        is_near = means - NEGLIGIBLE * self.widths < self.floor
        first, second = _excess(means[is_near] - self.floor, self.widths[is_near])
        means[is_near], variances[is_near] = self.floor + first, second - first**2
        if self.ceiling < math.inf:
            is_near = self.means + NEGLIGIBLE * self.widths > self.ceiling
            first, second = _excess(self.means[is_near] - self.ceiling, self.widths[is_near])
            variances[is_near] -= second + first * (first + 2 * (self.ceiling - means[is_near]))
            means[is_near] -= first
        return means, np.maximum(variances, 0)


def _excess(means: NDArray, widths: NDArray) -> tuple[NDArray, NDArray]:
    """The first two moments of a normal's positive part."""
    heights = means / widths
    above, density = special.ndtr(heights), np.exp(-0.5 * heights**2) / math.sqrt(math.tau)
    first = np.maximum(heights * above + density, 0)
    return widths * first, widths**2 * (heights * first + above)
