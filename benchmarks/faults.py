"""Kill short fits and sweeps at random moments, and compare them with uninterrupted runs.

    python benchmarks/faults.py [--kills 100] [--jobs NAME...] [--seed 0]

Each job is a real command. It is killed, started again with the same words, and so on until it
ends. Then its results must equal those of a run that was left alone. The Markdown goes to standard
output, and the exit status is 1 if anything was lost or differs.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from markdown_text import markdown, section
from publishing import add_publish_option, hardware, show
from result_cache import at_least

from jaxbnn.engine.environment import describe_environment
from jaxbnn.posterior.formats import POSTERIOR_NAME, Contents
from jaxbnn.support import storage

FIT = "fit table.csv --target y"
JOBS = {
    "hybrid": FIT,
    "atoms": f"{FIT} --ignore x1 x2 --prior atoms --draws 1000",
    "mixture": f"{FIT} --prior mixture --chains 3 --draws 600",
    "nuts": f"{FIT} --prior gaussian --sampler nuts --chains 2 --warmup 60 --draws 40",
    "sweep": "sweep --functions blocks --priors atoms --n 128 512 --seeds 2 --draws 400",
}
SIGNALS = [signal.SIGKILL] * 7 + [signal.SIGTERM, signal.SIGINT, signal.SIGUSR2]
ROWS, LONG_DRAWS = 300, 4000


def table(rows: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    x = rng.random((rows, 3))
    return np.column_stack([x, np.sin(6 * x[:, 0]) + (x[:, 0] > 0.5) + rng.normal(0, 0.2, rows)])


def launch(
    words: str, out: Path, kill: tuple[int, float] | None = None
) -> tuple[int, str, float | None]:
    """The exit status, the standard error, and the time of the (signal, delay) if it was sent."""
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(out.parent / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "jaxbnn", *words.split(), "--out", out.name],
            cwd=out.parent,
            env=settings | os.environ,
            stdout=subprocess.DEVNULL,
            stderr=log,
        )
        sent = None
        try:
            process.wait(kill and kill[1])
        except subprocess.TimeoutExpired:
            sent = time.time()
            process.send_signal(kill[0])
            process.wait()
        log.seek(0)
        return process.returncode, log.read(), sent


def saved(out: Path) -> dict[str, float]:
    """The steps in each run's newest state. A finished cell of a sweep has them all."""
    steps: dict[str, float] = {}
    for path in out.rglob("*-state-*"):
        name = f"{path.parent.name} {path.name.split('-')[0]}"
        steps[name] = max(
            steps.get(name, 0), storage.read(path, "jaxbnn checkpoint", 2)[1]["steps"]
        )
    return steps | {f"{path.stem} chains": np.inf for path in out.glob("cells/*.json")}


def results(out: Path) -> Any:
    """All that a run leaves, bit for bit, but for a sweep's timings."""
    if (posterior := out / POSTERIOR_NAME).is_file():
        arrays, details = Contents.read(posterior)
        return {name: array.tobytes() for name, array in arrays.items()}, json.dumps(details)
    cells = {
        path.name: json.loads(path.read_bytes())["result"] for path in out.glob("cells/*.json")
    }
    for result in cells.values():
        del result["metrics"]["seconds"]
    return json.dumps(cells, sort_keys=True), (out / "slopes.csv").read_bytes()


def torment(words: str, folder: Path, kills: int, rng: np.random.Generator) -> dict[str, Any]:
    """Kill the command `kills` times, over as many runs as that takes."""
    folder.mkdir()
    np.savetxt(folder / "table.csv", table(ROWS), "%.5f", ",", header="x0,x1,x2,y", comments="")
    for name in ("compiled", "alone"):
        began = time.time()
        status, log, _ = launch(words, folder / name)
        if status:
            sys.exit(f"`jaxbnn {words}` failed with no kill:\n{log}")
    seconds, expected = time.time() - began, results(folder / "alone")

    count, longest_unsaved = Counter(), 0.0
    while count["kills"] < kills:
        count["runs"] += 1
        out, status = folder / f"run-{count['runs']}", None
        while status != 0:
            before, began = saved(out), time.time()
            kill = rng.choice(SIGNALS), rng.uniform(0, seconds)
            status, log, sent = launch(words, out, kill if count["kills"] < kills else None)
            after = saved(out)
            is_lost = any(after.get(name, 0) < steps for name, steps in before.items())
            # A signal that comes before Python can handle it ends the process by itself.
            is_clean = status in ((0, 128 + kill[0], -kill[0]) if sent else (0,))
            if is_lost or "damaged" in log or not is_clean:
                print(
                    f"`jaxbnn {words}` lost work, with exit status {status}:\n{log}",
                    file=sys.stderr,
                )
                count["lost"] += 1
                count["kills"] += 1
                break
            count["kills"] += status != 0
            if status != 0 and after != before:
                count["after a save"] += 1
                last = max(path.stat().st_mtime for path in out.rglob("*") if path.is_file())
                longest_unsaved = max(longest_unsaved, sent - last)
        else:
            count["different"] += results(out) != expected
    columns = "runs", "kills", "after a save", "lost", "different"
    row = {"seconds": seconds} | {name: int(count[name]) for name in columns}
    return row | {"most seconds since a save": longest_unsaved}


def saving_costs(rows: int, folder: Path, **options: Any) -> dict[str, Any]:
    import jaxbnn
    from jaxbnn.engine.checkpoint import Checkpoint

    class Timed(Checkpoint):
        def _save(self, states: Any, trace: Any) -> None:
            began = time.perf_counter()
            super()._save(states, trace)
            saves.append((began, time.perf_counter() - began, bool(trace.kept)))

    saves, values = [], table(rows)
    with warnings.catch_warnings(action="ignore", category=jaxbnn.SamplingWarning):
        jaxbnn.fit(values[:, :-1], values[:, -1], **options, checkpoint=Timed(folder))
    times, costs, has_draws = map(np.array, zip(*saves, strict=True))
    early, late = np.array_split(costs[has_draws], 2)
    return {
        "fit": ", ".join(f"{key}={value}" for key, value in ({"rows": rows} | options).items()),
        "saves": len(saves),
        "longest interval, s": float(np.diff(times).max()),
        "share of the time, %": float(100 * costs[1:].sum() / np.ptp(times)),
        "ms a save, first half of the draws": float(1000 * np.median(early)),
        "second half": float(1000 * np.median(late)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=at_least(1), default=100, help="over all jobs")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seed", type=at_least(0), default=0, help="of the moments and signals")
    parser.add_argument(
        "--folder", type=Path, help="on the file system to try (default: temporary)"
    )
    add_publish_option(parser)
    args = parser.parse_args()
    rng, rows = np.random.default_rng(args.seed), []
    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        folder = Path(name).resolve()
        for job, kills in zip(
            args.jobs, np.array_split(range(args.kills), len(args.jobs)), strict=True
        ):
            rows.append({"job": job} | torment(JOBS[job], folder / job, len(kills), rng))
            print(rows[-1], file=sys.stderr, flush=True)
        machines = [hardware(describe_environment())]
        show("faults", "kills", section("Kills", markdown(rows)), machines, args)
        costs = [
            saving_costs(ROWS, folder / "many-draws", prior="mixture", draws=LONG_DRAWS),
            saving_costs(100_000, folder / "many-rows", warmup=10, draws=20),
        ]
        show("faults", "saving", section("Cost of saving", markdown(costs)), machines, args)
    sys.exit(any(row["lost"] or row["different"] for row in rows))


if __name__ == "__main__":
    main()
