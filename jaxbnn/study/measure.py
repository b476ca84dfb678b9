"""Fit one cell and compare its posterior with the truth."""

import time
import warnings
from typing import TYPE_CHECKING

import numpy as np

import jaxbnn
from jaxbnn.study.cells import Cell, Result
from jaxbnn.study.protocol import BAND_LEVEL, Dataset, simulate
from jaxbnn.study.truth import midpoints

if TYPE_CHECKING:
    from jaxbnn.engine.checkpoint import Checkpoint
    from jaxbnn.posterior import Posterior

CHUNK_INPUTS = 1024
BAND_POINTS = 512


def measure(
    cell: Cell, environment: dict[str, str], checkpoint: "Checkpoint | None" = None
) -> Result:
    """Run one cell. Raises ``SamplingError`` if the fit leaves no usable draws."""
    data = simulate(cell.truth, cell.n, cell.seed)
    with warnings.catch_warnings():
        # The summary carries the same texts to the report.
        warnings.simplefilter("ignore", jaxbnn.SamplingWarning)
        started = time.perf_counter()
        posterior = jaxbnn.fit(
            data.x, data.y, **cell.options, seed=cell.seed, progress=False, checkpoint=checkpoint
        )
        seconds = time.perf_counter() - started
        summary = posterior.summary()

    metrics = score(posterior, data)
    if not np.isfinite(metrics["draw_error"]):
        raise jaxbnn.SamplingError("the draws are not finite at every input")
    metrics.update(rhat=float(summary.rhat), ess=float(summary.ess), seconds=seconds)

    band = _mean_and_band(posterior.sample(midpoints(BAND_POINTS)))
    return Result(
        metrics=metrics,
        statistics={name: float(value) for name, value in summary.statistics.items()},
        warnings=list(summary.warnings),
        band=dict(zip(("mean", "low", "high"), np.round(band, 5).tolist(), strict=True)),
        environment=environment,
    )


def score(posterior: "Posterior", data: Dataset) -> dict[str, float]:
    """The protocol's errors and coverage, holding the draws at one chunk of inputs at a time."""
    draw_squares = mean_squares = start_squares = covered = 0.0
    for x, f0 in zip(_chunks(data.x), _chunks(data.f0), strict=True):
        draws = posterior.sample(x)
        mean, low, high = _mean_and_band(draws)
        draw_squares += np.mean((draws - f0) ** 2, axis=(0, 1)).sum()
        mean_squares += np.sum((mean - f0) ** 2)
        start_squares += np.mean((posterior.sample_start(x) - f0) ** 2, axis=0).sum()
        covered += np.count_nonzero((low <= f0) & (f0 <= high))
    fresh_mean = np.concatenate([posterior.predict(x) for x in _chunks(data.fresh_x)])

    n = len(data.x)
    return {
        "draw_error": float(np.sqrt(draw_squares / n)),
        "mean_error": float(np.sqrt(mean_squares / n)),
        "population_error": float(np.sqrt(np.mean((fresh_mean - data.fresh_f0) ** 2))),
        "start_error": float(np.sqrt(start_squares / n)),
        "coverage": float(covered / n),
    }


def _mean_and_band(draws: np.ndarray) -> np.ndarray:
    pooled = np.asarray(draws, dtype=float).reshape(-1, draws.shape[-1])
    tail = (1 - BAND_LEVEL) / 2
    return np.vstack([pooled.mean(axis=0), np.quantile(pooled, [tail, 1 - tail], axis=0)])


def _chunks(values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, range(CHUNK_INPUTS, len(values), CHUNK_INPUTS))
