"""Effective draws of f a second under the atoms prior, beside another checkout's."""

from functools import partial

import numpy as np
from markdown_text import markdown, section, spread
from result_cache import Values
from tabular import read_table, standard_split

import jaxbnn
from jaxbnn.study.plan import DEFAULT
from jaxbnn.study.protocol import NOISE, simulate
from speed_parts.harness import Bench, median
from speed_parts.worker import stopwatch

ROWS = 8192


def sample_atoms(
    problem: str, seed: int, train: np.ndarray, test: np.ndarray, noise: float | None
) -> Values:
    with stopwatch() as times:
        posterior = jaxbnn.fit(train[:, :-1], train[:, -1], prior="atoms", noise=noise, seed=seed)
    error = np.sqrt(np.mean((posterior.predict(test[:, :-1]) - test[:, -1]) ** 2))
    summary = posterior.summary()
    return times | {"ess": summary.ess, "rhat": summary.rhat, "error": float(error)}


def report(bench: Bench) -> str:
    problems = {}
    for function in DEFAULT.functions:
        x, y, _, *fresh = simulate(function, ROWS, 0)
        problems[function] = np.column_stack([x, y]), np.column_stack(fresh), NOISE, bench.seeds
    if bench.args.data:
        problems["power"] = *standard_split(read_table(bench.args.data, "power"), 0), None, [0]
    checkouts = {"this": None} | ({"baseline": bench.args.baseline} if bench.args.baseline else {})
    rows = []
    for problem, (train, test, noise, seeds) in problems.items():
        run = partial(bench.measure, sample_atoms, problem=problem, train=train, test=test)
        results = [
            [
                run(seed=seed, noise=noise, checkout=own, is_peer=own is not None)
                for own in checkouts.values()
            ]
            for seed in seeds
        ]
        if stopped := [pair[-1] for pair in results if "unfinished_after" in pair[-1]]:
            results = [pair[:1] for pair in results]
        rates = np.array([[own["ess"] / own["running"] for own in pair] for pair in results])
        for column, name in enumerate(list(checkouts)[: rates.shape[1]]):
            runs = [pair[column] for pair in results]
            row = {"problem": problem, "code": name}
            row |= {
                key: median(runs, key) for key in ("compiling", "running", "error", "rhat", "ess")
            }
            row["ESS a second"] = spread(rates[:, column])
            rows.append(row | ({"speed-up": spread(rates[:, 0] / rates[:, 1])} if column else {}))
        if stopped:
            limit = f"stopped at {stopped[0]['unfinished_after']:g}"
            rows.append({"problem": problem, "code": "baseline", "running": limit})
    return section(
        "Atom moves",
        f"Default fits of {ROWS} rows, or of power's first split with one seed. The rate counts "
        "warm-up but not compiling. ESS means little where R-hat is above 1.1.",
        markdown(rows),
    )
