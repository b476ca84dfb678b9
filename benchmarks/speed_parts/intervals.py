"""Time and memory of predictive intervals for very many rows."""

import numpy as np
from markdown_text import markdown, section
from result_cache import Values

from jaxbnn import fit
from speed_parts.harness import Bench
from speed_parts.scale import friedman
from speed_parts.worker import peak_gigabytes, stopwatch

PREDICTED_ROWS, PREDICTOR_ROWS = 10**6, 1000


def predict_friedman(rows: int) -> Values:
    posterior = fit(*friedman(PREDICTOR_ROWS, 0)[:2])
    x, y, _ = friedman(rows, 1)
    before = peak_gigabytes()
    with stopwatch() as times:
        low, high = posterior.interval(x, of="y")
    return {
        "rows": rows,
        "seconds": times["seconds"],
        "GB before": before,
        "GB after": peak_gigabytes(),
        "GB of all values": 8 * posterior.noise.size * rows / 1e9,
        "coverage": float(np.mean((low <= y) & (y <= high))),
    }


def report(bench: Bench) -> str:
    return section(
        "Intervals for a million rows",
        f"90% predictive intervals from a default fit of {PREDICTOR_ROWS} rows:",
        markdown([bench.measure(predict_friedman, rows=PREDICTED_ROWS)]),
    )
