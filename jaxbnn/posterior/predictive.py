"""The distribution of a new observation: an equal mixture over the draws."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxbnn.core.likelihood import Likelihood
from jaxbnn.core.scaling import Scaling
from jaxbnn.likelihoods.classes import Classes
from jaxbnn.posterior import mixture_quantiles

HALVINGS = 54  # Enough for float64.
VALUES_IN_CACHE = 2**14


class Predictive(NamedTuple):
    """Arrays are (..., rows), in y's units. Methods that mix take one leading axis, of draws.

    With more than two classes, `f` and `means` have a further, last axis.
    """

    likelihood: Likelihood
    f: NDArray
    noise: NDArray
    shape: NDArray | None  # (parameters, ..., 1)
    scaling: Scaling | None = None  # For the density of gross errors.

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

    @property
    def noise_level(self) -> NDArray:
        return self.noise * self.likelihood.typical_share(self.shape)

    def means(self) -> NDArray:
        return self._in_pieces(lambda own: own.likelihood.mean(own.f, own.noise, own.shape))

    def sample(self, rng: np.random.Generator) -> NDArray:
        return self.each.sample(rng=rng)

    def log_densities(self, y: NDArray) -> NDArray:
        return self._in_pieces(lambda own: np.logaddexp(*own._log_parts(y)))

    def _in_pieces(self, function: Callable[[Self], NDArray]) -> NDArray:
        """A few draws at a time. A mixture's many temporary arrays then stay in the cache."""
        if self.f.ndim == 1 or self.f.size <= VALUES_IN_CACHE:
            return function(self)
        step, pieces = max(1, VALUES_IN_CACHE // self.f[0].size), []
        for first in range(0, len(self.f), step):
            own = slice(first, first + step)
            shape = None if self.shape is None else self.shape[:, own]
            piece = self._replace(f=self.f[own], noise=self.noise[own], shape=shape)
            pieces.append(function(piece))
        return np.concatenate(pieces)

    def ranks(self, y: NDArray, rng: np.random.Generator) -> NDArray:
        """The chance of a lower value, plus a random share of that of y itself."""
        each = self.each
        below = each.cdf(y - 1 if self.likelihood.is_discrete else np.nextafter(y, -np.inf))
        below = np.where(y <= each.support()[0], 0, below)
        return below + rng.uniform(size=len(y)) * (each.cdf(y) - below)

    def gross_chances(self, y: NDArray) -> NDArray:
        """That each target is a gross error."""
        sound, gross = self._log_parts(y)
        return special.expit(gross - sound)

    def _log_parts(self, y: NDArray) -> tuple[NDArray, NDArray]:
        """The log density of y jointly with its being sound, and with its being a gross error."""
        scaling = self.scaling or Scaling.identity(0)
        share, gross = self.likelihood.gross(scaling.targets(y), self.shape)
        each = self.each
        low, high = each.support()
        unit = np.where((y == low) | (y == high), 1, scaling.y_scale)  # A limit has a probability.
        with np.errstate(divide="ignore", over="ignore"):
            sound = each.logpmf(y) if self.likelihood.is_discrete else each.logpdf(y)
            return sound + np.log1p(-share), gross + np.log(share / unit)

    def quantiles(self, shares: Sequence[float]) -> NDArray:
        """(shares, rows)"""
        if (normals := self.likelihood.normals(self.shape)) is None:
            return np.array([self._bisected(share) for share in shares])
        limits = self._replace(f=self.f[:, :1], noise=self.noise[:, :1]).each.support()
        return np.clip(mixture_quantiles.quantiles(shares, self.f, self.noise, normals), *limits)

    def _bisected(self, share: float) -> NDArray:
        each, is_whole = self.each, self.likelihood.is_discrete
        means = self.means()
        mean, spread = means.mean(axis=0), np.sqrt(means.var(axis=0) + each.variance().mean(axis=0))
        odds = np.sqrt(share / (1 - share))  # Cantelli's inequality brackets the quantile.
        low, high = mean - spread / odds, mean + spread * odds
        if is_whole:
            low, high = np.maximum(np.floor(low), np.min(each.support()[0])), np.ceil(high)
        for _ in range(HALVINGS):
            if np.all(low >= high):
                break
            middle = (low + high) // 2 if is_whole else (low + high) / 2
            is_below = each.cdf(middle).mean(axis=0) < share
            low = np.where(is_below, np.minimum(middle + is_whole, high), low)
            high = np.where(is_below, high, middle)
        return high


def check_targets(likelihood: Likelihood, y: NDArray) -> None:
    if likelihood.is_additive or isinstance(likelihood, Classes):  # Those are read as codes.
        return
    shape = np.zeros((likelihood.shape_size, 1)) if likelihood.shape_size else None
    typical = Predictive(likelihood, np.zeros(1), np.ones(1), shape)
    if len(bad := np.flatnonzero(~np.isfinite(typical.log_densities(y)))):
        raise ValueError(
            f"y has {y[bad[0]]:g} at position {bad[0]}, which the {likelihood.name} likelihood "
            "cannot give. Correct it, or choose another likelihood."
        )
