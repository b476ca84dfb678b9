"""Time to a good answer: test log-likelihood against seconds, compilation included."""

import math
from functools import partial
from pathlib import Path

from markdown_text import figure, markdown, section, spread
from matplotlib.figure import Figure
from result_cache import Values
from tabular import read_table, standard_split

from speed_parts.harness import Bench, median
from speed_parts.table_fits import fit_table

TABLES = "concrete", "energy", "kin8nm"
SWEEPS = 16, 40, 100, None  # None is the default fit.
STEP_SIZES = 3e-5, 1e-4, 3e-4, 1e-3
OURS = "jaxbnn"

Curve = list[Values]  # One seed's fits, from the shortest to the longest.


def measure_table(bench: Bench, table: str) -> tuple[list[Curve], dict[str, Values]]:
    """Our curves, and each peer's one fit: peers take minutes, so they are not repeated."""
    train, test = standard_split(read_table(bench.args.data, table), 0)
    fit = partial(bench.measure, fit_table, table=table, train=train, test=test)
    curves = [
        [fit(method=OURS, seed=seed, sweeps=sweeps) for sweeps in SWEEPS] for seed in bench.seeds
    ]
    fit_peer = partial(fit, is_peer=True, seed=0)
    grid = [fit_peer(method="BlackJAX SGHMC", step_size=step_size) for step_size in STEP_SIZES]
    peers = {
        "NumPyro NUTS": fit_peer(method="NumPyro NUTS"),
        "BlackJAX SGHMC": min(grid, key=lambda result: result.get("nll", math.inf)),
    }
    if bench.args.bde_python:
        peers["bde"] = fit_peer(method="bde", python=bench.args.bde_python)
    return curves, peers


def first_to_stay(curve: Curve, key: str, goal: float) -> Values | None:
    """The shortest fit from which on all are as good as `goal`, so that luck counts for less."""
    first = None
    for fit in reversed(curve):
        if not fit.get(key, math.inf) <= goal:
            break
        first = fit
    return first


def comparison(curves: list[Curve], peer: Values, key: str) -> Values:
    """A table's cells for how much sooner our curves reach a peer's `key`."""
    if key not in peer:
        limit = peer.get("unfinished_after")
        return {"its result": f"unfinished after {figure(limit)} s" if limit else "diverged"}
    reached = list(filter(None, (first_to_stay(curve, key, peer[key]) for curve in curves)))
    cells = {"its result": peer[key], "its seconds": peer["seconds"]}
    cells |= {"its compiling": peer["compiling"], "seeds that reach it": len(reached)}
    if reached:
        cells["our seconds"] = median(reached, "seconds")
        cells["our compiling"] = median(reached, "compiling")
        cells["times sooner"] = spread(peer["seconds"] / fit["seconds"] for fit in reached)
    return cells


def plot(results: dict[str, tuple[list[Curve], dict[str, Values]]], path: Path) -> None:
    page = Figure(figsize=(10, 3.2), layout="constrained")
    panels, labelled = page.subplots(1, len(results), squeeze=False)[0], {}
    for axes, (table, (curves, peers)) in zip(panels, results.items(), strict=True):
        for curve in curves:
            points = [(fit["seconds"], -fit["nll"]) for fit in curve]
            (labelled[OURS],) = axes.plot(*zip(*points, strict=True), "o-C0", ms=3, lw=1)
        for style, (name, fit) in zip(["sC1", "^C2", "DC3"], peers.items(), strict=False):
            if "nll" in fit:
                (labelled[name],) = axes.plot(fit["seconds"], -fit["nll"], style)
        axes.set(title=table, xscale="log", xlim=(3, 1000), xlabel="seconds, compiling included")
    panels[0].set_ylabel("test log-likelihood")
    page.legend(labelled.values(), labelled, loc="outside right center", frameon=False)
    page.savefig(path)


def report(bench: Bench) -> str:
    results = {table: measure_table(bench, table) for table in TABLES}
    plot(results, bench.args.out / "answers.svg")
    own_rows, peer_rows = [], []
    for table, (curves, peers) in results.items():
        defaults = [curve[-1] for curve in curves]
        keys = "nll", "rmse", "seconds", "compiling"
        own_rows.append(
            {"table": table} | {key: spread(fit[key] for fit in defaults) for key in keys}
        )
        for name, peer in peers.items():
            peer_rows.append({"table": table, "peer": name} | comparison(curves, peer, "nll"))
    lengths = ", ".join(map(str, SWEEPS[:-1]))
    return section(
        "Time to a good answer",
        "Negative test log-likelihood on the first split. jaxbnn's default fit:",
        markdown(own_rows),
        f"Beside each peer's final result, the shortest of our fits ({lengths} sweeps, or the "
        "default) from which on all are as good:",
        markdown(peer_rows),
        "![Test log-likelihood against seconds](answers.svg)",
    )
