"""Whether the device gives right answers, and the same ones after a kill."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import faults
import numpy as np
from result_cache import Values

import jaxbnn

REPOSITORY = Path(__file__).parents[2]
RESUMED = {"hybrid": faults.FIT, "atoms": f"{faults.FIT} --ignore x1 x2 --draws 1000"}


def known_answers(log: Path, workers: int, seconds: float) -> Values:
    """The tests that are marked so. Any that outlast `seconds` count as unfinished."""
    options = ["-m", "known_answer", "--vectorised", "-v", "-n", str(workers), "--durations=0"]
    with log.open("w") as file:
        tests = subprocess.Popen(
            [sys.executable, "-m", "pytest", *options],
            cwd=REPOSITORY,
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            tests.wait(seconds)
        except subprocess.TimeoutExpired:
            os.killpg(tests.pid, signal.SIGINT)  # pytest then explains the failures so far.
            with suppress(subprocess.TimeoutExpired):
                tests.wait(15)
            with suppress(ProcessLookupError):
                os.killpg(tests.pid, signal.SIGKILL)
            tests.wait()
    text = log.read_text()
    if not (collected := re.search(r"\[(\d+) items?\]", text)):
        raise RuntimeError(f'pytest did not run. Install ".[test]", and see {log}.')
    passed, failed = (
        re.findall(rf"%\] {word} (\S+)", text) for word in ("PASSED", "(?:FAILED|ERROR)")
    )
    return {
        "passed": len(passed),
        "failed": failed,
        "unfinished": int(collected[1]) - len(passed) - len(failed),
    }


def kill_and_resume(model: str) -> Values:
    """Every launch compiles afresh, as it would on another node."""
    with tempfile.TemporaryDirectory() as name:
        folder, words = Path(name), RESUMED[model]
        header = {"header": "x0,x1,x2,y", "comments": ""}
        np.savetxt(folder / "table.csv", faults.table(1000), "%.5f", ",", **header)
        alone, killed = (_launch(words, folder / own) for own in ("alone", "resumed"))
        while killed.poll() is None and not any(
            (folder / "resumed").rglob("chains-state-*[02468].*")
        ):
            time.sleep(0.02)
        killed.kill()
        was_killed = killed.wait() == -signal.SIGKILL
        steps = faults.saved(folder / "resumed")["checkpoint chains"]
        shutil.copytree(folder / "resumed", folder / "moved")
        resumed = _launch(words, folder / "resumed")
        moved = _launch(words, folder / "moved", JAX_PLATFORMS="cpu")
        for process in (alone, resumed, moved):
            if process.wait():
                raise RuntimeError(f"`jaxbnn {words}` failed. Its messages are above.")
        noises = [jaxbnn.load(folder / own).noise for own in ("alone", "moved")]
        is_same = faults.results(folder / "alone") == faults.results(folder / "resumed")
    return {
        "model": model,
        "killed at step": int(steps) if was_killed else "it ended first",
        "same bits": "yes" if is_same else "NO",
        "noise": float(noises[0].mean()),
        "noise, continued on the CPU": float(noises[1].mean()),
    }


def _launch(words: str, out: Path, **variables: str) -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, "-m", "jaxbnn", *words.split(), "--out", out.name],
        cwd=out.parent,
        env=os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"} | variables,
        stdout=subprocess.DEVNULL,
    )
