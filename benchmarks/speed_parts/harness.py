"""Run measurements in fresh processes, and keep their results."""

import argparse
import inspect
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from result_cache import ResultCache, Values, digest

BENCHMARKS = Path(__file__).parent.parent


class FailedMeasurement(Exception):
    """A measurement's process ended with an error."""


class Bench:
    """The command's options, and the results kept for its devices and versions."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self._cache = ResultCache(args.out, args.fresh)
        self.environment = hardware_elsewhere()

    @property
    def seeds(self) -> range:
        return range(self.args.repeats)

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
    paths += filter(None, [os.environ.get("PYTHONPATH")])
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


@cache
def hardware_elsewhere() -> str:
    """Asking in this process would hold an accelerator's memory for as long as it runs."""
    return _run(describe_hardware, {})["text"]


def describe_hardware() -> Values:
    from publishing import hardware

    from jaxbnn.engine.environment import describe_environment

    return {"text": hardware(describe_environment())}


def median(results: Iterable[Values], key: str) -> float:
    return float(np.median([result[key] for result in results]))


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))
