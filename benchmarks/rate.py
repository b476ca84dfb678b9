"""How fast the error falls on the four test functions, and how it compares with other methods.

    pip install ".[benchmark]"
    python benchmarks/rate.py [--parts PART...] [--publish]

A rerun computes only what is missing. The Markdown goes to standard output, and figures to --out.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd
import rate_peers
import starts
from markdown_text import markdown, section
from publishing import show
from result_cache import ResultCache
from scipy.stats import gmean
from sweeps import add_sweep_options, cell_table, fitted_series, health, machines, run_all

from jaxbnn.study.cells import Outcome
from jaxbnn.study.figures import rate_figure
from jaxbnn.study.plan import DEFAULT
from jaxbnn.study.tables import format_number

SPARSE = replace(DEFAULT, functions=("blocks", "heavisine"), priors=("relaxed", "spike_slab"))
ADAPTIVE = replace(SPARSE, priors=("adaptive",), seeds=2)
DETAILED_SIZE = 2048
STARTS = replace(
    SPARSE, priors=("gaussian", "mixture", *SPARSE.priors), sizes=(DETAILED_SIZE,), seeds=2
)
ERRORS = ["start_error", "draw_error", "mean_error", "rhat"]
MOVES = ["flip_acceptance", "output_flip_acceptance", "mask_turnover", "connected_turnover"]


def rates(folder: Path) -> tuple[str, Outcome]:
    outcome = run_all([DEFAULT], folder)
    svg = rate_figure(fitted_series(outcome), outcome.methods, outcome.sizes)
    (folder / "rate.svg").write_text(svg, "utf-8")
    return section("Rates", "![Draw error against n](rate.svg)", _exponents(outcome)), outcome


def sparse(folder: Path) -> tuple[str, Outcome]:
    outcome = run_all([replace(SPARSE, priors=("mixture",)), SPARSE, ADAPTIVE], folder)
    detailed = cell_table(outcome).query(f"n == {DETAILED_SIZE}")
    means = detailed.groupby(["function", "prior"])[ERRORS + MOVES].mean()
    return section(
        "The paper's priors",
        _exponents(outcome, without="mixture"),
        f"Means at n = {DETAILED_SIZE}:",
        markdown(means),
    ), outcome


def start(folder: Path) -> tuple[str, Outcome]:
    outcomes = {name: starts.run_from(name, STARTS, folder) for name in ("atoms", "adam")}
    cells = pd.concat(cell_table(own).assign(start=name) for name, own in outcomes.items())
    means = cells.groupby(["function", "prior", "start"])[[*ERRORS, MOVES[-1]]].mean()
    return section("The start", markdown(means)), outcomes["adam"]


def peers(folder: Path) -> tuple[str, Outcome]:
    outcome, cache = run_all([replace(DEFAULT, priors=("atoms",))], folder), ResultCache(folder)
    cells, names = cell_table(outcome), [*rate_peers.PEERS]
    cells["atoms"] = cells["mean_error"]  # In place of the sampler's count of them.
    for name in names:
        cells[name] = [
            rate_peers.error(name, cell.truth, cell.n, cell.seed, cache)
            for cell, _ in outcome.finished
        ]
    table = cells.groupby(["function", "n"], sort=False)[["atoms", *names]].mean()
    table["ratio"] = table["atoms"] / table[names].min(axis=1)
    losses = [
        f"{row[names].idxmin()} on {function} at n = {n}, by {row['ratio'] - 1:.1%}"
        for (function, n), row in table.query("ratio > 1").iterrows()
    ]
    return section(
        "Accuracy beside peers",
        markdown(table),
        f"The ratios' geometric mean is {gmean(table['ratio']):.2f}. "
        f"`atoms` loses to: {'; '.join(losses) or 'no peer'}.",
    ), outcome


PARTS = {part.__name__: part for part in (rates, sparse, start, peers)}


def _exponents(outcome: Outcome, without: str = "") -> str:
    rows = []
    for series in sorted(fitted_series(outcome), key=lambda own: outcome.methods.index(own.method)):
        exponent, low, high, caveat = series.slope
        row = {"prior": series.method.prior, "function": series.truth.name}
        row["exponent"] = f"{exponent:.3f}" + f" ({low:.3f} to {high:.3f})" * (not caveat)
        for bound in "minimax", "linear":
            row[bound] = format_number(getattr(series.truth, bound), ".3f")
        rows.append(row | health(series))
    return markdown([row for row in rows if row["prior"] != without])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add_sweep_options(parser, "results/rate")
    args = parser.parse_args()
    for part in args.parts:
        text, outcome = PARTS[part](args.out)
        show("rate", part, text, machines(outcome), args)


if __name__ == "__main__":
    main()
