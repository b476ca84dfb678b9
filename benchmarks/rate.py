"""The error of jaxbnn's posterior mean beside wavelets, smoothers and BART, on the same data.

    pip install ".[benchmark]"
    python benchmarks/rate.py [--priors atoms] [--n N...] [--seeds 5] [--out results/sweep]

Our cells are the sweep's, and the peers' errors are kept beside them, so a rerun computes only
what is missing or has changed. The tables go to standard output as Markdown.
"""

import argparse
import hashlib
import json
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import rate_peers

from jaxbnn.storage import write_atomically
from jaxbnn.study.plan import DEFAULT, Plan
from jaxbnn.study.protocol import PROTOCOL_VERSION, simulate
from jaxbnn.study.sweep import run_sweep


def peer_errors(plan: Plan, folder: Path) -> pd.DataFrame:
    """Each peer's error by function and n, averaged over seeds."""
    source = hashlib.sha256(Path(rate_peers.__file__).read_bytes()).hexdigest()[:12]
    cache = folder / f"peers-{PROTOCOL_VERSION}-{source}.json"
    known = json.loads(cache.read_text()) if cache.exists() else {}
    rows = []
    for (name, peer), n, function, seed in product(
        rate_peers.PEERS.items(), plan.sizes, plan.functions, range(plan.seeds)
    ):
        if n > peer.largest_n:
            continue
        key = f"{name}, {function}, n = {n}, seed {seed}"
        if key not in known:
            print(key, file=sys.stderr)
            data = simulate(function, n, seed)
            known[key] = float(np.sqrt(np.mean((peer.estimate(data) - data.f0) ** 2)))
            write_atomically(cache, json.dumps(known).encode())
        rows.append({"function": function, "n": n, "peer": name, "error": known[key]})
    return pd.DataFrame(rows).pivot_table("error", ["function", "n"], "peer", sort=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--priors", nargs="+", default=["atoms"])
    parser.add_argument("--n", nargs="+", type=int, default=DEFAULT.sizes)
    parser.add_argument("--seeds", type=int, default=DEFAULT.seeds)
    parser.add_argument("--out", type=Path, default=Path("results/sweep"))
    args = parser.parse_args()
    plan = replace(DEFAULT, priors=args.priors, sizes=args.n, seeds=args.seeds)

    outcome = run_sweep(plan, args.out)
    if outcome.failures:
        sys.exit(f"{len(outcome.failures)} cells failed, so the comparison would be unfair.")
    ours = pd.DataFrame(
        {"prior": cell.method.prior, "function": cell.truth.name, "n": cell.n, **result.metrics}
        for cell, result in outcome.finished
    )
    peers = peer_errors(plan, args.out)
    for prior, cells in ours.groupby("prior", sort=False):
        errors = cells.groupby(["function", "n"], sort=False)["mean_error"].mean()
        table = errors.to_frame(prior).join(peers)
        table["ratio"] = table[prior] / table[peers.columns].min(axis=1)
        shown = table.map(lambda value: "" if np.isnan(value) else f"{value:.3g}").reset_index()
        print(f"\n## {prior}\n\n{shown.to_markdown(index=False, disable_numparse=True)}\n")
        geometric_mean = np.exp(np.log(table["ratio"]).mean())
        print(
            f"Ratio to the best peer: geometric mean {geometric_mean:.3f}, "
            f"largest {table['ratio'].max():.3f}."
        )
        coverage = cells.groupby("function", sort=False)["coverage"].mean()
        print("Coverage of 90% bands:", ", ".join(f"{f} {c:.3f}" for f, c in coverage.items()))


if __name__ == "__main__":
    main()
