"""Cells that the fit has not seen, and columns that mean nothing."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from markdown_text import markdown
from result_cache import Values

from uncertainty_parts.bench import Bench, coverage, random_function
from uncertainty_parts.methods import OURS

ROWS, NOISE, LEVELS = 400, 0.2, 8


def unknown_cells(fit: Callable, seed: int) -> Values:
    rng = np.random.default_rng([seed, 19])
    f, effects = random_function(rng, 2), rng.normal(size=LEVELS + ROWS)

    def table(levels: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        x = rng.uniform(size=(ROWS, 2))
        days = pd.to_timedelta(rng.integers(1500, size=ROWS), "D")
        cells = {"a": x[:, 0], "b": x[:, 1], "town": [f"town {own}" for own in levels]}
        cells |= {
            "shop": rng.choice(list("abcdefghijklmnopqrst"), ROWS),
            "day": pd.Timestamp("2020") + days,
        }
        return pd.DataFrame(cells), rng.normal(f(x) + effects[levels], NOISE)

    fitted = fit(*table(rng.integers(LEVELS, size=ROWS)))
    (x, y), (unseen, their_y) = (
        table(rng.integers(LEVELS, size=ROWS)),
        table(LEVELS + np.arange(ROWS)),
    )
    cases = {
        "whole rows": (x, y),
        "a new gap": (x.assign(a=np.nan), y),
        "an unseen category": (unseen, their_y),
    }
    found = {name: coverage(fitted.interval(x, of="y"), y) for name, (x, y) in cases.items()}
    if hasattr(fitted, "inclusion"):
        found |= dict(zip(fitted.columns, fitted.inclusion().tolist(), strict=True))
    return found


def run(bench: Bench) -> str:
    fits = bench.results(unknown_cells, seed=bench.seeds(10))
    covered = fits.groupby("method")[["whole rows", "a new gap", "an unseen category"]].mean()
    names = {
        "town": "8 categories that matter",
        "shop": "20 random categories",
        "day": "random dates",
    }
    included = fits.loc[fits["method"] == OURS, list(names)].rename(columns=names)
    return "\n\n".join(
        [
            markdown(covered),
            markdown(included.agg(["min", "mean", "max"]).T.rename_axis("inclusion of")),
        ]
    )
