"""Posterior draws, and what people ask of them."""

import math
import os
from collections.abc import Iterator
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special, stats

from jaxbnn import checks, storage
from jaxbnn.atoms.draws import AtomDraws
from jaxbnn.diagnostics import Summary
from jaxbnn.draws import Draws, WeightDraws
from jaxbnn.network import Network
from jaxbnn.scaling import Scaling

FORMAT, FORMAT_VERSION = "jaxbnn posterior", 1
VALUES_AT_ONCE = 2**22  # Draws times rows held while reducing over draws.


class Posterior:
    """Draws of f and of the noise, made by `jaxbnn.fit` or `jaxbnn.load`.

    Methods take and return values in the units of the training data.

    Attributes
    ----------
    noise
        (chains, draws) standard deviations of the noise.
    settings
        The fit's options, with defaults filled in.
    """

    def __init__(
        self,
        draws: Draws,
        start: Draws,
        noise: NDArray,
        scaling: Scaling,
        summary: Summary,
        settings: dict[str, Any],
    ) -> None:
        self._draws, self._start, self._scaling, self._summary = draws, start, scaling, summary
        self.noise = noise
        self.settings = settings

    @property
    def network(self) -> Network:
        """The architecture. It acts on standardised data unless `standardize=False`."""
        return self._draws.network

    @property
    def theta(self) -> NDArray:
        """(chains, draws, T) parameters of `network`."""
        return self._draws.theta

    def sample(self, x: ArrayLike) -> NDArray:
        """(chains, draws, rows) values of f."""
        return self._evaluate(self._draws, self._inputs(x))

    def sample_start(self, x: ArrayLike) -> NDArray:
        """(chains, rows) values of f at the point where each chain started."""
        return self._evaluate(self._start, self._inputs(x))[:, 0]

    def predict(self, x: ArrayLike) -> NDArray:
        """(rows,) posterior mean of f."""
        return np.concatenate([values.mean(axis=0) for _, values in self._chunks(self._inputs(x))])

    def interval(
        self, x: ArrayLike, level: float = 0.9, of: Literal["f", "y"] = "f"
    ) -> tuple[NDArray, NDArray]:
        """(low, high) of the central credible interval for f, or for a new observation y."""
        tail = (1 - checks.number_between("level", level, 0, 1)) / 2
        adds_noise = checks.look_up("interval target", of, {"f": False, "y": True})
        noise = self.noise.reshape(-1, 1)
        bounds = [
            [_mixture_quantile(values, noise, share) for share in (tail, 1 - tail)]
            if adds_noise
            else np.quantile(values, [tail, 1 - tail], axis=0)
            for _, values in self._chunks(self._inputs(x))
        ]
        low, high = np.concatenate(bounds, axis=1)
        return low, high

    def log_density(self, x: ArrayLike, y: ArrayLike) -> NDArray:
        """(rows,) log posterior predictive density of `y` at `x`."""
        inputs = self._inputs(x)
        targets = checks.target_vector(y, len(inputs))
        noise = self.noise.reshape(-1, 1)
        totals = [
            special.logsumexp(stats.norm.logpdf(targets[rows], values, noise), axis=0)
            for rows, values in self._chunks(inputs)
        ]
        return np.concatenate(totals) - math.log(noise.size)

    def summary(self) -> Summary:
        """Diagnostics, with warnings in plain words."""
        return self._summary

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file at exactly `path`, for `jaxbnn.load`."""
        parts = {"draws": self._draws, "start": self._start, "scaling": self._scaling}
        arrays = {
            f"{name}.{field.name}": value
            for name, part in parts.items()
            for field in fields(part)  # type: ignore[arg-type]
            if isinstance(value := getattr(part, field.name), np.ndarray)
        }
        arrays["noise"] = self.noise
        details = {
            "network": asdict(self.network),
            "summary": asdict(self._summary),
            "settings": self.settings,
        }
        storage.write(Path(path), FORMAT, FORMAT_VERSION, arrays, details)

    def __repr__(self) -> str:
        chains, draws = self.noise.shape
        prior, sampler = (self.settings[part]["name"] for part in ("prior", "sampler"))
        return f"<Posterior: {prior} prior, {sampler}, {chains} chains of {draws} draws>"

    def _inputs(self, x: ArrayLike) -> NDArray:
        return checks.input_matrix(x, len(self._scaling.x_centre))

    def _evaluate(self, draws: Draws, inputs: NDArray) -> NDArray:
        return self._scaling.restore(draws.evaluate(self._scaling.inputs(inputs)))

    def _chunks(self, inputs: NDArray) -> Iterator[tuple[slice, NDArray]]:
        """(rows, their values in all draws), a few rows at a time; one empty chunk for none."""
        length = max(256, VALUES_AT_ONCE // self.noise.size // 256 * 256)
        for first in range(0, max(len(inputs), 1), length):
            rows = slice(first, first + length)
            yield rows, np.concatenate(self._evaluate(self._draws, inputs[rows]))


def load(path: str | os.PathLike[str]) -> Posterior:
    """Read a posterior that `Posterior.save` wrote."""
    arrays, details = storage.read(Path(path), FORMAT, FORMAT_VERSION)

    def group(prefix: str) -> dict[str, NDArray]:
        return {
            name.removeprefix(prefix): array
            for name, array in arrays.items()
            if name.startswith(prefix)
        }

    def draws(prefix: str) -> Draws:
        network = Network(**details["network"])
        if "theta" in group(prefix):
            return WeightDraws(network, **group(prefix))
        return AtomDraws(network.inputs, **group(prefix))

    try:
        summary = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in details["summary"].items()
        }
        return Posterior(
            draws("draws."),
            draws("start."),
            arrays["noise"],
            Scaling(**group("scaling.")),
            Summary(**summary),  # type: ignore[arg-type]
            details["settings"],
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: a part is missing ({error}).") from None


def _mixture_quantile(means: NDArray, scales: NDArray, share: float) -> NDArray:
    """The quantile of each column's equal mixture of normals."""
    # The components' own quantiles bracket the mixture's.
    candidates = means + scales * special.ndtri(share)
    low, high = candidates.min(axis=0), candidates.max(axis=0)
    for _ in range(24):
        middle = (low + high) / 2
        is_below = special.ndtr((middle - means) / scales).mean(axis=0) < share
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return (low + high) / 2
