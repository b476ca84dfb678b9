"""Bands for f where there are no rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from markdown_text import markdown
from result_cache import Values

from uncertainty_parts.bench import Bench, coverage, interval_score, random_function, rms, shown
from uncertainty_parts.methods import PROCESS

NOISE, ROWS = 0.1, {1: 120, 3: 300}


def around_a_gap(fit: Callable, kind: str, inputs: int, seed: int) -> Values:
    rng = np.random.default_rng([seed, inputs, kind == "jumps"])
    f, start = random_function(rng, inputs, kind == "jumps"), rng.uniform(0.2, 0.5)

    def rows(count: int, length: float, low: float, hole: float, width: float) -> np.ndarray:
        x = rng.uniform(size=(count, inputs))
        first = low + length * x[:, 0]
        return np.column_stack([first + width * (first > hole), x[:, 1:]])

    x = rows(ROWS[inputs], 0.7, 0, start, 0.3)
    y = rng.normal(f(x), NOISE)
    fitted, grid = (
        fit(x, y),
        np.column_stack([np.linspace(-0.3, 1.3, 200), np.full((200, inputs - 1), 0.5)]),
    )
    found = {"shown": shown(x[:, 0], y, grid[:, 0], f(grid), *fitted.interval(grid))}
    regions = {
        "gap": (0.3, start, 1, 0),
        "beyond": (0.6, -0.3, 0, 1),
        "among": (0.7, 0, start, 0.3),
    }
    for name, region in regions.items():
        band = fitted.interval(new := rows(256, *region))
        found |= {name: coverage(band, f(new)), f"{name} score": interval_score(band, f(new))}
    return found | {"error": rms(fitted.predict(new) - f(new))}


def trend(fit: Callable, kind: str, seed: int) -> Values:
    """Ten years of months, and a forecast of three."""
    rng, years = np.random.default_rng([seed, 7]), np.arange(156) / 12
    truth, x = 300 + 1.5 * years, pd.DataFrame({"year": years})
    if kind == "seasonal":
        truth = truth + 0.02 * years**2 + 2.5 * np.sin(2 * np.pi * years + rng.uniform(0, 6))
        x = pd.DataFrame({"date": pd.date_range("2000-01-01", periods=156, freq="MS")})
    y = rng.normal(truth[:120], 0.4)
    fitted = fit(x[:120], y)
    band, mean = np.array(fitted.interval(x)), fitted.predict(x)
    return {
        "shown": shown(years[:120], y, years, truth, *band),
        "share of the rise": (mean[-12:] - mean[108:120]).mean()
        / (truth[-12:] - truth[108:120]).mean(),
        "coverage": coverage(band[:, 120:], truth[120:]),
        "interval score": interval_score(band[:, 120:], truth[120:]),
        "width, last year over first": np.diff(band[:, -12:], axis=0).mean()
        / np.diff(band[:, 120:132], axis=0).mean(),
    }


def run(bench: Bench) -> str:
    gaps = bench.results(around_a_gap, inputs=ROWS, kind=["smooth", "jumps"], seed=bench.seeds(12))
    case, compared = ["kind", "inputs", "seed"], ["gap score", "beyond score", "error"]
    theirs = gaps.loc[gaps["method"] == PROCESS, case + compared]
    paired = gaps.merge(theirs, on=case, suffixes=("", " of GP"))
    means = paired.groupby(["kind", "inputs", "method"]).mean(numeric_only=True)
    table = means[["gap", "beyond", "among"]].add_prefix("coverage: ")
    for name in compared:
        table[f"{name} / GP's"] = means[name] / means[f"{name} of GP"]
    trends = bench.results(trend, kind=["line", "seasonal"], seed=bench.seeds(6))
    return "\n\n".join(
        [
            markdown(table),
            bench.picture("gaps.png", "90% bands around a gap", gaps[gaps["inputs"] == 1], "kind"),
            markdown(trends.drop(columns=["seed", "shown"]).groupby(["kind", "method"]).mean()),
            bench.picture("trends.png", "90% bands of a forecast", trends, "kind"),
        ]
    )
