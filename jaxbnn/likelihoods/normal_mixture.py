"""The part of SciPy's random variables that posteriors use, for arrays of normal mixtures."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxbnn.likelihoods.normal import NormalVariable

NEGLIGIBLE = 7  # Standard deviations, beyond which the floor changes no moment.


class NormalMixture(NamedTuple):
    """Arrays are (components, ...). Values below any `floor` are raised to it."""

    weights: NDArray
    means: NDArray
    widths: NDArray
    floor: float | None

    @property
    def components(self) -> NormalVariable:
        return NormalVariable(self.means, self.widths)

    def support(self) -> tuple[float, float]:
        return -math.inf if self.floor is None else self.floor, math.inf

    def mean(self) -> NDArray:
        return self._mixed(self._moments()[0])

    def variance(self) -> NDArray:
        means, variances = self._moments()
        return self._mixed(variances + (means - self._mixed(means)) ** 2)

    def cdf(self, y: NDArray) -> NDArray:
        return self._mixed(self.components.cdf(y)) * (y >= self.support()[0])

    def logpdf(self, y: NDArray) -> NDArray:
        """At the floor, the log of its probability."""
        logs, floor = self.components.logpdf(y), self.support()[0]
        if np.any(y == floor):
            logs = np.where(y == floor, special.log_ndtr((y - self.means) / self.widths), logs)
        return np.where(y < floor, -np.inf, special.logsumexp(logs, axis=0, b=self.weights))

    def sample(self, *, rng: np.random.Generator) -> NDArray:
        uniforms = rng.uniform(size=self.means.shape[1:])
        chosen = np.sum(self.weights.cumsum(axis=0)[:-1] < uniforms, axis=0, keepdims=True)
        own = (np.take_along_axis(part, chosen, axis=0)[0] for part in self.components)
        return np.maximum(rng.normal(*own), self.support()[0])

    def _mixed(self, values: NDArray) -> NDArray:
        return np.sum(self.weights * values, axis=0)

    def _moments(self) -> tuple[NDArray, NDArray]:
        """Each component's mean and variance."""
        means, variances = self.means.copy(), self.widths**2
        is_near = means - NEGLIGIBLE * self.widths < self.support()[0]
        widths = self.widths[is_near]
        heights = (means[is_near] - self.support()[0]) / widths
        above, density = special.ndtr(heights), np.exp(-0.5 * heights**2) / math.sqrt(math.tau)
        first = np.maximum(heights * above + density, 0)
        means[is_near] = self.support()[0] + widths * first
        variances[is_near] *= np.maximum(heights * first + above - first**2, 0)
        return means, variances
