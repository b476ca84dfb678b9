"""Predictive intervals and sums on public tables."""

from collections.abc import Callable
from functools import partial, update_wrapper
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from markdown_text import markdown
from result_cache import Values

from uncertainty_parts.bench import Bench, rms
from uncertainty_parts.methods import OURS

LEVELS = 0.5, 0.9, 0.99
MOST_TRAINING, MOST_TEST, FOLDS = 4000, 1000, 4


def held_out(paths: dict[str, Path], fit: Callable, table: str) -> Values:
    """Up to `MOST_TEST` rows, each predicted by a fit to other folds."""
    cells = pd.read_csv(paths[table])
    cells = cells[cells.iloc[:, -1].notna()].sample(frac=1, random_state=0)
    x, y, parts = cells.iloc[:, :-1], cells.iloc[:, -1].to_numpy(float), []
    for fold in np.array_split(np.arange(len(y)), FOLDS):
        if fold[0] >= MOST_TEST // 2:
            break
        kept, fold = (
            np.delete(np.arange(len(y)), fold[:MOST_TEST])[:MOST_TRAINING],
            fold[:MOST_TEST],
        )
        fitted, new = fit(x.iloc[kept], y[kept]), x.iloc[fold]
        bands = [bound for level in LEVELS for bound in fitted.interval(new, level, of="y")]
        parts.append([y[fold], fitted.predict(new), *bands])
    return {"rows": np.hstack(parts).tolist(), "is_positive": bool(y.min() >= 0)}


def scores(rows: list, is_positive: bool) -> Values:
    y, mean, *bounds = np.array(rows)
    thirds, found = np.array_split(np.argsort(mean), 3), {"rows": len(y), "RMSE": rms(y - mean)}
    for level, low, high in zip(LEVELS, bounds[::2], bounds[1::2], strict=True):
        # An interval that ends at a limit holds the whole tie there, and so more than its level.
        is_tied = (y == low) | (y == high)
        is_inside = (low <= y) & (y <= high)

        def departure(rows: np.ndarray) -> float:
            nearest = np.clip(level, (is_inside & ~is_tied)[rows].mean(), is_inside[rows].mean())  # noqa: B023
            return (nearest - level) / np.sqrt(level * (1 - level) / len(rows))  # noqa: B023

        found[f"{level:.0%}"] = is_inside.mean()
        found[f"z {level}"] = [departure(own) for own in (np.arange(len(y)), *thirds)]
    return found | {
        "negative bounds": np.mean(np.array(bounds[::2]) < 0) if is_positive else np.nan,
        "sum / true sum": mean.sum() / y.sum(),
        "bias / its error": np.mean(mean - y) / np.std(mean - y) * np.sqrt(len(y)),
    }


def run(bench: Bench) -> str:
    folder = bench.args.data
    paths = {
        own.stem: own
        for own in sorted([*folder.glob("*.csv"), *folder.glob("suite/regression/*.csv")])
    }
    measure = update_wrapper(partial(held_out, paths), held_out)
    fits = bench.results(measure, table=bench.args.tables or paths)
    found = pd.DataFrame(
        map(scores, fits["rows"], fits["is_positive"]),
        pd.MultiIndex.from_frame(fits[["method", "table"]]),
    )
    departures = np.array(
        found.filter(like="z ").to_numpy().tolist()
    )  # (fits, levels, all and thirds)
    found["worst departure"] = abs(departures[..., 0]).max(axis=1)
    found["worst in a third"] = abs(departures[..., 1:]).max(axis=(1, 2))
    ours = found[found.index.get_level_values("method") == OURS].droplevel("method")
    found["RMSE / ours"] = found["RMSE"] / ours["RMSE"].reindex(fits["table"]).to_numpy()
    by_method = found.groupby("method")
    summary = by_method[["50%", "90%", "99%", "negative bounds"]].mean()
    summary["tables within 3 errors"] = (found["worst departure"] < 3).groupby("method").sum()
    summary["also in each third"] = (
        (found[["worst departure", "worst in a third"]].max(axis=1) < 3).groupby("method").sum()
    )
    summary["median RMSE / ours"] = by_method["RMSE / ours"].median()
    figure, axes = plt.subplots(1, len(LEVELS), figsize=(9, 2.4), sharey=True, layout="constrained")
    for axis, level in zip(axes, LEVELS, strict=True):
        axis.plot(found[f"{level:.0%}"], fits["method"], "o", alpha=0.4)
        axis.axvline(level, color="black", linewidth=0.8)
        axis.set_xlabel(f"inside the {level:.0%} interval")
    figure.savefig(bench.args.out / "coverage.png", dpi=90)
    shown = [
        "rows",
        "50%",
        "90%",
        "99%",
        "worst departure",
        "worst in a third",
        "negative bounds",
        "sum / true sum",
        "bias / its error",
    ]
    return "\n\n".join(
        [
            markdown(summary),
            "![Coverage, with a dot for each table](coverage.png)",
            markdown(ours[shown]),
        ]
    )
