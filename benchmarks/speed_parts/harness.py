"""Run measurements in fresh processes, keep their results, and write them as Markdown."""

import argparse
import inspect
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from result_cache import ResultCache, Values, digest

BENCHMARKS = Path(__file__).parent.parent


class FailedMeasurement(Exception):
    """A measurement's process ended with an error."""


class Bench:
    """The command's options, and the results kept for its devices and versions."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.seeds = args, range(args.repeats)
        self._cache = ResultCache(args.out, args.fresh)
        # Asking here would hold an accelerator's memory for as long as the benchmark runs.
        self.environment = _run(describe_environment, {})["text"]

    def measure(
        self,
        function: Callable[..., Values],
        /,  # Measurements have an argument named `function` too.
        *,
        python: str = sys.executable,
        checkout: Path | None = None,
        is_peer: bool = False,
        **arguments: Any,
    ) -> Values:
        """`function(**arguments)`, or {"unfinished_after": seconds} if a peer runs out of time."""
        labels = {key: value for key, value in arguments.items() if np.isscalar(value)}
        name = "-".join(map(str, [function.__name__, *labels.values()]))
        limit = self.args.peer_seconds if is_peer else None
        identity = {
            "environment": self.environment,
            "code": digest(inspect.getsource(function).encode()),
            "arguments": digest(json.dumps(arguments, default=np.ndarray.tolist).encode()),
            "checkout": checkout and str(checkout.resolve()),
            "limit": limit,
        }
        return self._cache.load_or_compute(
            name, identity, lambda: _run(function, arguments, python, checkout, limit)
        )


def _run(
    function: Callable[..., Values],
    arguments: Values,
    python: str = sys.executable,
    checkout: Path | None = None,
    limit: int | None = None,
) -> Values:
    paths = [str(path.resolve()) for path in (BENCHMARKS, checkout or BENCHMARKS.parent)]
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "arguments.pickle"), Path(folder, "result.json")
        given.write_bytes(pickle.dumps(arguments))
        # -P keeps the current folder's jaxbnn from hiding the checkout's.
        command = [python, "-P", "-m", "speed_parts.worker", function.__module__, function.__name__]
        try:
            process = subprocess.run(
                [*command, given, result],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
                capture_output=True,
                text=True,
                timeout=limit,
            )
        except subprocess.TimeoutExpired as expired:
            return {"unfinished_after": float(expired.timeout)}
        if process.returncode:
            raise FailedMeasurement(f"exit status {process.returncode}\n{process.stderr[-2000:]}")
        return json.loads(result.read_text())


def describe_environment() -> Values:
    import jax

    devices = jax.local_devices()
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "blackjax", "numpyro"))
    return {"text": f"{len(devices)} x {devices[0].device_kind}, {versions}."}


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def spread(values: Iterable[float]) -> str:
    """The median, and the range if there are several values."""
    low, median, high = map(figure, np.quantile(values := list(values), [0, 0.5, 1]))
    return median + f" ({low} to {high})" * (len(values) > 1)


def median(results: Iterable[Values], key: str) -> float:
    return float(np.median([result[key] for result in results]))


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def markdown(rows: list[Values]) -> str:
    shown = [
        {
            key: figure(value) if isinstance(value, float) else str(value)
            for key, value in row.items()
        }
        for row in rows
    ]
    return pd.DataFrame(shown).fillna("").to_markdown(index=False, disable_numparse=True)


def section(title: str, *paragraphs: str) -> str:
    return "\n\n".join([f"## {title}", *filter(None, paragraphs)])
