"""Fit one cell and compare its posterior with the truth."""

import time
import warnings

import numpy as np

import jaxbnn
from jaxbnn.engine.checkpoint import Checkpoint
from jaxbnn.posterior.posterior import Posterior
from jaxbnn.study.cells import Cell, Result
from jaxbnn.study.protocol import BAND_LEVEL, Dataset, simulate
from jaxbnn.theory.besov import cell_centres

CHUNK_INPUTS = 1024
BAND_POINTS = 512
DISTANCES = 200


def measure(
    cell: Cell, environment: dict[str, str], checkpoint: Checkpoint | None = None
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

    metrics, distances = score(posterior, data)
    if not np.isfinite(metrics["draw_error"]):
        raise jaxbnn.SamplingError("the draws are not finite at every input")
    metrics.update(rhat=float(summary.rhat), ess=float(summary.ess), seconds=seconds)
    if cell.method.kind == "point":
        metrics["coverage"] = np.nan  # It has no bands.

    band = _mean_and_band(posterior.sample(cell.truth.diagonal(cell_centres(BAND_POINTS))))
    return Result(
        metrics=metrics,
        statistics={name: float(value) for name, value in summary.statistics.items()},
        warnings=list(summary.warnings),
        band=dict(zip(("mean", "low", "high"), np.round(band, 5).tolist(), strict=True)),
        environment=environment,
        distances=np.quantile(distances, cell_centres(DISTANCES)).round(7).tolist(),
    )


def score(posterior: Posterior, data: Dataset) -> tuple[dict[str, float], np.ndarray]:
    """The protocol's errors and coverage, and each draw's error, a chunk of inputs at a time."""
    draw_squares, mean_squares, start_squares, covered = np.zeros(()), 0.0, 0.0, 0.0
    for x, f0 in zip(_chunks(data.x), _chunks(data.f0), strict=True):
        draws = posterior.sample(x)
        mean, low, high = _mean_and_band(draws)
        draw_squares = draw_squares + np.sum((draws - f0) ** 2, axis=-1)
        mean_squares += np.sum((mean - f0) ** 2)
        start_squares += np.mean((posterior.sample_start(x) - f0) ** 2, axis=0).sum()
        covered += np.count_nonzero((low <= f0) & (f0 <= high))
    fresh_mean = posterior.predict(data.fresh_x)

    n = len(data.x)
    metrics = {
        "draw_error": float(np.sqrt(draw_squares.mean() / n)),
        "mean_error": float(np.sqrt(mean_squares / n)),
        "population_error": float(np.sqrt(np.mean((fresh_mean - data.fresh_f0) ** 2))),
        "start_error": float(np.sqrt(start_squares / n)),
        "coverage": float(covered / n),
    }
    return metrics, np.sqrt(draw_squares / n).ravel()


def _mean_and_band(draws: np.ndarray) -> np.ndarray:
    pooled = np.asarray(draws, dtype=float).reshape(-1, draws.shape[-1])
    tail = (1 - BAND_LEVEL) / 2
    return np.vstack([pooled.mean(axis=0), np.quantile(pooled, [tail, 1 - tail], axis=0)])


def _chunks(values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, range(CHUNK_INPUTS, len(values), CHUNK_INPUTS))
