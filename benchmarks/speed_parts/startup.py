"""What is compiled again, and how long the command line takes to answer."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from markdown_text import markdown, section, spread
from result_cache import Values

from jaxbnn import fit
from speed_parts.harness import Bench
from speed_parts.scale import friedman
from speed_parts.worker import stopwatch

ROWS = 500
INPUTS = {"hybrid": 10, "atoms": 1, "mixture": 10, "spike_slab": 1}
MINIMAL_ROWS = 1000, 1010
MINIMAL = """import numpy, jaxbnn
table = numpy.load("table.npy")
jaxbnn.fit(table[:, :-1], table[:, -1], warmup=4, draws=4)"""


def refit(prior: str) -> Values:
    x, y, _ = friedman(ROWS, 0)
    runs = []
    for seed in range(3):
        with stopwatch() as times:
            fit(x[:, : INPUTS[prior]], y, prior=prior, seed=seed)
        runs.append(times)
    first, *later = runs
    return {
        "first fit": first["seconds"],
        "of which compiling": first["compiling"],
        "later seeds": float(np.mean([run["seconds"] for run in later])),
        "their compilations": sum(run["compilations"] for run in later),
    }


def time_commands(repeat: int) -> Values:
    x, y, _ = friedman(ROWS, 0)
    with tempfile.TemporaryDirectory() as folder:
        header = ",".join([*(f"x{column}" for column in range(x.shape[1])), "y"])
        table = np.column_stack([x, y])
        np.savetxt(Path(folder, "table.csv"), table, "%.5f", ",", header=header, comments="")
        settings = {"XDG_CACHE_HOME": str(Path(folder, "cache"))}

        def seconds(arguments: str) -> float:
            began = time.perf_counter()
            command = [sys.executable, "-m", "jaxbnn", *arguments.split()]
            subprocess.run(command, cwd=folder, env=os.environ | settings, check=True)
            return time.perf_counter() - began

        return {
            "`jaxbnn --help`": seconds("--help"),
            "`jaxbnn theory`": seconds("theory --n 1000 --s 1 --p 2"),
            "`jaxbnn fit`, empty cache": seconds("fit table.csv --target y --out first"),
            "`jaxbnn fit`, again": seconds("fit table.csv --target y --out second --seed 1"),
        }


def time_processes(repeat: int) -> Values:
    """Two minimal fits, each in a new process, which share a cache that starts empty."""
    with tempfile.TemporaryDirectory() as folder:
        times = {}
        for name, rows in zip(("empty cache", "next process"), MINIMAL_ROWS, strict=True):
            np.save(Path(folder, "table"), np.column_stack(friedman(rows, repeat)[:2]))
            began, variables = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": folder}
            subprocess.run([sys.executable, "-c", MINIMAL], cwd=folder, env=variables, check=True)
            times[name] = time.perf_counter() - began
    return times


def minimal_fits(bench: Bench) -> list[Values]:
    ours, others = [], []
    for repeat in bench.seeds:  # In turn, so that each ratio is taken under the same load.
        ours.append(bench.measure(time_processes, repeat=repeat))
        if baseline := bench.args.baseline:
            others.append(bench.measure(time_processes, repeat=repeat, checkout=baseline))
    rows = []
    for key in ours[0]:
        rows.append({"process": key, "seconds": spread(own[key] for own in ours)})
        if others:
            rows[-1]["baseline's"] = spread(own[key] for own in others)
            ratios = (own[key] / other[key] for own, other in zip(ours, others, strict=True))
            rows[-1]["ratio"] = spread(ratios)
    return rows


def report(bench: Bench) -> str:
    commands = [bench.measure(time_commands, repeat=repeat) for repeat in bench.seeds]
    return section(
        "Start-up",
        "A Python program that fits {} rows with 4 sweeps of warm-up and 4 draws, and then the "
        "same with {} rows:".format(*MINIMAL_ROWS),
        markdown(minimal_fits(bench)),
        f"Seconds for fits of {ROWS} rows in one process:",
        markdown([{"prior": prior} | bench.measure(refit, prior=prior) for prior in INPUTS]),
        markdown(
            [
                {"command": key, "seconds": spread(run[key] for run in commands)}
                for key in commands[0]
            ]
        ),
    )
