"""Error and time on clean data, beside another checkout's default fit.

As a script, this file fits one case with whichever jaxbnn is on its path.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

SIZES, SPLITS = (128, 512, 2048), 4
LARGE = 5000  # Rows, from which a table gets one split.


def fit_each(file: str) -> None:
    """The first fit compiles, and a later one only if it needs more atoms."""
    import jaxbnn

    warnings.simplefilter("ignore")
    errors, seconds = [], []
    with np.load(file) as parts:
        for x, y, new, truth in zip(*parts.values(), strict=True):
            started = time.perf_counter()
            posterior = jaxbnn.fit(x, y)
            seconds.append(time.perf_counter() - started)
            errors.append(np.sqrt(np.mean((posterior.predict(new) - truth) ** 2)))
    error = float(np.exp(np.mean(np.log(errors))))
    print(json.dumps({"error": error, "first s": seconds[0], "mean s": np.mean(seconds)}))


def in_checkout(root: Path, sets: list[tuple]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "sets.npz"), *zip(*sets, strict=True))
        environment = os.environ | {
            "PYTHONPATH": str(root),
            "JAX_ENABLE_COMPILATION_CACHE": "false",
        }
        return json.loads(
            subprocess.check_output([sys.executable, __file__, file], env=environment)
        )


def run(bench: Any) -> str:
    import pandas as pd
    from markdown_text import markdown
    from tabular import TABLES, read_table, standard_split

    from jaxbnn.study.plan import DEFAULT
    from jaxbnn.study.protocol import METHOD_VERSION, simulate
    from uncertainty_parts.bench import geometric_mean

    cases = {}
    for n in SIZES:
        own = [simulate(name, n, seed) for name in DEFAULT.functions for seed in bench.seeds(5)]
        cases["functions", f"n = {n}"] = [
            (d.x, d.y, d.fresh_x[:4096], d.fresh_f0[:4096]) for d in own
        ]
    for name in (own for own in TABLES if own in (bench.args.tables or TABLES)):
        values = read_table(bench.args.data, name)
        splits = (
            standard_split(values, own) for own in range(1 if len(values) > LARGE else SPLITS)
        )
        cases["tables", name] = [(a[:, :-1], a[:, -1], b[:, :-1], b[:, -1]) for a, b in splits]
    rows = {}
    for case, sets in cases.items():
        old, new = (
            bench.cache.load_or_compute(
                f"cost-{case[1]}", identity | {"sets": len(sets)}, partial(in_checkout, root, sets)
            )
            for root, identity in [
                (bench.args.release, {"release": str(bench.args.release)}),
                (Path(__file__).parents[2], {"settings": METHOD_VERSION}),
            ]
        )
        rows[case] = {**new, **{f"{key} / 0.1.0's": new[key] / old[key] for key in new}}
    table = pd.DataFrame(rows).T.rename_axis(["data", "case"])
    means = (
        table.filter(like="/").groupby("data").agg(geometric_mean).add_prefix("geometric mean of ")
    )
    return f"{markdown(table)}\n\n{markdown(means)}"


if __name__ == "__main__":
    fit_each(sys.argv[1])
