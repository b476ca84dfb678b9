"""The suite's ratios, ranks and targets."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from markdown_text import figure, markdown, section
from result_cache import Values, digest
from speed_parts.harness import Bench

from suite_parts.methods import CLASSES, COUNT, METHODS, OURS, REFERENCE, REGRESSION
from suite_parts.scores import TASKS, score_split

SPLITS = 3
# No default may be chosen on these.
HELD_ASIDE = {"caravan", "churn", "credit_g", "spambase", "cmc", "segment"}
HELD_ASIDE |= {"bikeshare", "quine_absence", "solar_flares"}
METRICS = {REGRESSION: "RMSE", CLASSES: "NLL", COUNT: "NLL"}
MOST_RATIOS = {REGRESSION: (0.92, 1.05), CLASSES: (0.97, 1.10)}  # The median and the worst.
LEAST_SHARES = {REGRESSION: ("CRPS", 0.8), COUNT: ("NLL", 0.75)}  # Of the tables, won.


def files(folder: Path) -> dict[str, Path]:
    return {
        path.stem: path.resolve()
        for task in TASKS
        for path in sorted(folder.glob(f"suite/{task}/*.csv"))
    }


def measure(bench: Bench, tables: dict[str, Path], splits: int) -> pd.DataFrame:
    """Split by split, so that a run that is cut short has covered every table."""
    rows = []
    for split, (table, path), method in product(range(splits), tables.items(), METHODS):
        if path.parent.name in METHODS[method].folders:
            case = {"table": table, "method": method, "split": split}
            scores = bench.measure(score_split, **case, file=[str(path), digest(path.read_bytes())])
            rows.append(case | {"task": TASKS[path.parent.name]} | scores)
    return pd.DataFrame(rows)


def text(results: pd.DataFrame) -> str:
    parts = [
        f"Means over splits, of which there are {results['split'].nunique()}. A method's column is "
        "our score over its own, so **we lose where it exceeds 1**. A rank of 1 is the best."
    ]
    is_held = results["table"].isin(HELD_ASIDE)
    for title, own in ("Open tables", results[~is_held]), ("Tables held aside", results[is_held]):
        if len(own):
            rows = [_row(table, fits) for table, fits in own.groupby("table", sort=False)]
            parts += [f"### {title}", markdown(rows), markdown(targets(own))]
    return section("A suite beside default peers", *parts)


def targets(results: pd.DataFrame) -> list[Values]:
    rows = []

    def add(target: str, found: str, is_met: bool) -> None:
        rows.append({"target": target, "measured": found, "met": "yes" if is_met else "no"})

    for task, fits in results.groupby("task", sort=False):
        if task in MOST_RATIOS:
            means = fits.pivot_table(METRICS[task], "table", "method")
            ratios, name = means[OURS] / means[REFERENCE], f"{METRICS[task]} over {REFERENCE}'s"
            for kind, most in zip(("median", "max"), MOST_RATIOS[task], strict=True):
                found = ratios.agg(kind)
                add(f"{task}: {kind} of {name} at most {most}", figure(found), found <= most)
        if task in LEAST_SHARES:
            metric, least = LEAST_SHARES[task]
            wins = fits.pivot_table(metric, "table", "method").idxmin(axis=1) == OURS
            target = f"{task}: the best {metric} on {least:.0%} of the tables"
            add(target, f"{wins.sum()} of {len(wins)}", wins.mean() >= least)
    return rows


def _row(table: str, fits: pd.DataFrame) -> Values:
    task, means = fits["task"].iloc[0], fits.groupby("method").mean(numeric_only=True)
    scores = means[METRICS[task]]
    row = {"table": table, "task": task, "score": f"{METRICS[task]} {figure(scores[OURS])}"}
    row |= {own: float(scores[OURS] / scores.get(own, np.nan)) for own in METHODS if own != OURS}
    return row | {
        "rank": f"{scores.rank()[OURS]:g} of {len(scores)}",
        "rank in CRPS": f"{means['CRPS'].rank()[OURS]:g}" if task == REGRESSION else "",
        f"seconds, ours / {REFERENCE}'s": " / ".join(
            map(figure, means["seconds"][[OURS, REFERENCE]])
        ),
    }
