"""What the start contributes: each prior on the same network and budget, from both starts.

    python benchmarks/starts.py [--functions NAME...] [--priors NAME...] [--n 2048] [--seeds 3]

Fits are saved as sweep cells, so a rerun computes only what is missing. The table goes to
standard output as Markdown.
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import pandas as pd

from jaxbnn.environment import describe_environment
from jaxbnn.fitting import describe_fit
from jaxbnn.samplers import CoinSGHMC
from jaxbnn.study.cells import Cell, Method
from jaxbnn.study.measure import measure
from jaxbnn.study.plan import DEFAULT
from jaxbnn.study.protocol import NOISE
from jaxbnn.study.store import CellStore
from jaxbnn.study.truth import load_truth

COLUMNS = ["start_error", "draw_error", "mean_error", "rhat", "connected_turnover"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--functions", nargs="+", default=["blocks", "heavisine"])
    parser.add_argument(
        "--priors", nargs="+", default=["gaussian", "mixture", "relaxed", "spike_slab"]
    )
    parser.add_argument("--n", type=int, default=2048)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("results/sweep"))
    args = parser.parse_args()
    environment, store = describe_environment(), CellStore(args.out)

    rows = []
    for function, prior, start, seed in product(
        args.functions, args.priors, ("atoms", "adam"), range(args.seeds)
    ):
        options = {"prior": prior, "sampler": CoinSGHMC(start=start), "noise": NOISE}
        options |= {"chains": DEFAULT.chains, "draws": DEFAULT.draws}
        settings = describe_fit(args.n, 1, **options)
        cell = Cell(load_truth(function), Method(prior, "auto"), args.n, seed, options, settings)
        if (result := store.load(cell)) is None:
            print(f"{cell}, {start} start", file=sys.stderr)
            store.save(cell, result := measure(cell, environment))
        labels = {"function": function, "prior": prior, "start": start}
        rows.append(labels | result.metrics | result.statistics)
    table = pd.DataFrame(rows).reindex(columns=[*labels, *COLUMNS])
    table = table.groupby(list(labels), sort=False).mean()
    shown = table.map(lambda value: "" if pd.isna(value) else f"{value:.3g}").reset_index()
    print(shown.to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    main()
