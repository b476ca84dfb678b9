"""Do fits work on a GPU, and are they worth it? Needs no data, and ends within 10 minutes.

    python benchmarks/accelerator.py [--compile-only] [--parts PART...] [--publish]

Without an accelerator the same parts run at a small size on the CPU. The part `long` takes minutes
more, and runs only if named. The exit status is 1 if a check or a part fails.
"""

import argparse
import os
import sys
import tempfile
import traceback
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from accelerator_parts import checks, offline, rounding
from accelerator_parts.contender import contender
from accelerator_parts.fits import Case, fit_bartz, fit_ours
from markdown_text import markdown, section, spread
from publishing import add_publish_option, hardware, show
from speed_parts import gradients

from jaxbnn.core.devices import has_accelerator
from jaxbnn.engine.environment import describe_environment

PARTS = "checks", "fits", "gradients", "rounding", "long", "compiled"
CASES, LONG = [Case(1000, 1), Case(1000, 10), Case(100_000, 10)], Case(10**7, 10)
SMALL_CASES, SMALL_LONG = CASES[:2], Case(10**4, 10)
HOST_CORES = 4
TEST_SECONDS = 240
REPEATS = 5


class Session(ExitStack):
    """All parts check and compile side by side. Then each is timed with the device to itself."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        self.args = args
        # Each process would otherwise take three quarters of the card's memory.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        with contender({}) as pool:
            self.machine = hardware(pool.submit(describe_environment).result())
            self.is_small = not pool.submit(has_accelerator).result()
        self.cache = {
            "JAX_COMPILATION_CACHE_DIR": self.enter_context(tempfile.TemporaryDirectory())
        }
        self.untimed: list[Future] = []
        self.has_failed = False

    def rehearsed(self, function, *arguments):
        """Begin `function(*arguments)` in a process that stays. Return that, and the future."""
        pool = self.enter_context(contender(self.cache))
        self.untimed.append(pool.submit(function, *arguments))
        return pool, self.untimed[-1]

    def checks(self):
        threads = self.enter_context(ThreadPoolExecutor())
        log, workers = self.args.out / "tests.log", max(1, len(os.sched_getaffinity(0)) // 2)
        tests = threads.submit(checks.known_answers, log, workers, self.args.test_seconds)
        resumed = [threads.submit(checks.kill_and_resume, model) for model in checks.RESUMED]
        self.untimed += [tests, *resumed]
        yield
        tests, rows = tests.result(), [own.result() for own in resumed]
        self.has_failed |= bool(tests["failed"]) or any(row["same bits"] != "yes" for row in rows)
        failed = ", ".join(f"`{name}`" for name in tests["failed"]) or "none"
        yield section(
            "Checks",
            f"Known-answer tests: {tests['passed']} passed and {tests['unfinished']} did not "
            f"finish in {self.args.test_seconds} s. Failed: {failed}.",
            markdown(rows),
        )

    def fits(self):
        cases = SMALL_CASES if self.is_small else CASES
        methods = {"jaxbnn": fit_ours, "bartz": fit_bartz}
        on_host = {} if self.is_small else self._on_host(cases)
        ready = {
            (case, name): self.rehearsed(method, case, True)
            for case in cases
            for name, method in methods.items()
            if name == "jaxbnn" or case.inputs > 1
        }
        yield
        rows = {}
        for (case, name), (pool, rehearsal) in ready.items():
            rows[case, name] = pool.submit(methods[name], case).result()
            rows[case, name]["compiling"] += rehearsal.result()["compiling"]
            print(case, name, rows[case, name], file=sys.stderr, flush=True)
            pool.shutdown()
        rows |= {(case, "jaxbnn, on the host"): own.result() for case, own in on_host.items()}
        table = [
            case._asdict() | {"method": name} | rows[case, name]
            for case, name in sorted(rows, key=lambda key: key[0])
        ]
        yield section("Default fits", "Times are in seconds.", markdown(table))

    def long(self):
        """It has no rehearsal, which would prepare all the rows once more."""
        yield
        case = SMALL_LONG if self.is_small else LONG
        with contender(self.cache) as pool:
            row = case._asdict() | pool.submit(fit_ours, case).result()
        yield section("A long table", "Times are in seconds.", markdown([row]))

    def gradients(self):
        cases = gradients.CASES[: 1 if self.is_small else None]
        pools = [self.rehearsed(gradients.time_gradients, at, 1) for at in range(len(cases))]
        yield
        rows = []
        for index, (case, (pool, _)) in enumerate(zip(cases, pools, strict=True)):
            result = pool.submit(gradients.time_gradients, index, REPEATS).result()
            pool.shutdown()
            ours, peer = (np.array(result["costs"][name]) for name in ("coin_sghmc", "BlackJAX"))
            label = f"{case.width} x {case.depth}, {case.batch_size}, {result['chains']}"
            costs = {"coin_sghmc": 1e6 * np.median(ours), "BlackJAX": 1e6 * np.median(peer)}
            row = {"width x depth, batch, chains": label} | costs
            rows.append(row | {"our speed over BlackJAX's": spread(peer / ours)})
        yield section("Cost of a gradient", "Microseconds a gradient and chain:", markdown(rows))

    def rounding(self):
        _, errors = self.rehearsed(rounding.errors)
        yield
        yield section(
            "Rounding",
            f"How far float32 moves the chances of a slot's options in the hybrid, on "
            f"{rounding.ROWS:,} rows, as a total variation distance from float64:",
            markdown(errors.result()),
        )

    def compiled(self):
        pool = self.enter_context(offline.compiler_process(self.args.out))
        yield
        yield section(
            "Compiled for an H100", markdown(list(pool.map(offline.compile_job, offline.JOBS)))
        )

    def _on_host(self, cases):
        """These take minutes, so they run meanwhile, on cores that nothing else then gets."""
        cores = sorted(os.sched_getaffinity(0))
        own = cores[: min(HOST_CORES, max(1, len(cores) // 2))]
        os.sched_setaffinity(0, cores[len(own) :] or cores)
        pool = self.enter_context(contender({"JAX_PLATFORMS": "cpu"}, own))
        return {case: pool.submit(fit_ours, case) for case in cases}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:4])
    parser.add_argument(
        "--compile-only",
        dest="parts",
        action="store_const",
        const=["compiled"],
        help="compile every model for an H100, with no device",
    )
    parser.add_argument("--test-seconds", type=int, default=TEST_SECONDS, help="for the tests")
    parser.add_argument("--out", type=Path, default=Path("results/accelerator"))
    add_publish_option(parser)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    with Session(args) as session:
        # Each part yields once when it has begun, and then its text. The host's cores go first.
        parts = {name: getattr(session, name)() for name in args.parts}
        for name in sorted(parts, key=lambda name: name != "fits"):
            next(parts[name])
        wait(session.untimed)
        for name in sorted(parts, key=lambda name: name in ("fits", "long")):
            try:
                show("accelerator", name, next(parts[name]), [session.machine], args)
            except Exception:  # Time on a card is scarce, so the other parts still run.
                traceback.print_exc()
                session.has_failed = True
    return int(session.has_failed)


if __name__ == "__main__":
    sys.exit(main())
