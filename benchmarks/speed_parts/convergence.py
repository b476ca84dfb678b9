"""How far the default fit's chains agree on every regression table in a folder."""

from pathlib import Path

import numpy as np
import pandas as pd
from markdown_text import figure, markdown, section
from result_cache import Values, digest

from jaxbnn import fit
from speed_parts.harness import Bench, geometric_mean, median
from speed_parts.worker import stopwatch

TRAINING_SHARE = 0.8
MOST_REPEATED_ROWS = 2000  # Longer tables take minutes, and get one seed.


def fit_file(table: str, seed: int, file: list[str]) -> Values:
    """`file` is a path and a digest of its content. The last column is the target."""
    rows = pd.read_csv(file[0])
    rows = rows.iloc[np.random.default_rng(0).permutation(len(rows))]
    count = int(TRAINING_SHARE * len(rows))
    (x, y), (new_x, new_y) = (
        (own.iloc[:, :-1], own.iloc[:, -1].to_numpy(float)) for own in (rows[:count], rows[count:])
    )
    with stopwatch() as times:
        posterior = fit(x, y, seed=seed)
    summary = posterior.summary()
    return times | {
        "R-hat": summary.rhat,
        "ESS": summary.ess,
        "mc_error": getattr(summary, "mc_error", np.nan),
        "warns": bool(summary.warnings),
        "NLL": float(-posterior.log_density(new_x, new_y).mean()),
        "RMSE": float(np.sqrt(np.mean((posterior.predict(new_x) - new_y) ** 2))),
    }


def tables(folder: Path) -> list[tuple[int, Path]]:
    """With their numbers of rows, from the shortest."""
    paths = [*folder.glob("*.csv"), *folder.glob("suite/regression/*.csv")]
    return sorted((len(pd.read_csv(path)), path.resolve()) for path in paths)


def report(bench: Bench) -> str:
    rows, quiet = [], []
    for length, path in tables(bench.args.data):
        given = {"table": path.stem, "file": [str(path), digest(path.read_bytes())]}
        seeds = bench.seeds if length <= MOST_REPEATED_ROWS else [0]
        fits = [bench.measure(fit_file, seed=seed, **given) for seed in seeds]
        quiet.append(np.mean([not own["warns"] for own in fits]))
        row = {"table": path.stem, "rows": length}
        row |= {
            key: median(fits, key) for key in ("seconds", "R-hat", "ESS", "mc_error", "RMSE", "NLL")
        }
        row["warnings"] = f"{sum(own['warns'] for own in fits)} of {len(fits)}"
        if bench.args.baseline:
            other = bench.measure(fit_file, seed=0, checkout=bench.args.baseline, **given)
            row |= {f"baseline's {key}": other[key] for key in ("seconds", "R-hat", "RMSE", "NLL")}
        rows.append(row)
    error = geometric_mean(own["mc_error"] for own in rows)
    return section(
        "Convergence",
        f"Default fits of {TRAINING_SHARE:.0%} of each table, with errors on the rest. Tables of "
        f"up to {MOST_REPEATED_ROWS} rows have medians over seeds.",
        markdown(rows),
        f"The geometric mean of `mc_error` is {figure(error)}, "
        f"and {np.mean(quiet):.0%} of a table's fits give no warning, on average.",
    )
