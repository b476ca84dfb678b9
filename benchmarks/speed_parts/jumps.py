"""Time to bartz's error on the four test functions, compilation included."""

from functools import partial
from itertools import product

import numpy as np
import rate_peers
from markdown_text import markdown, section
from result_cache import Values

from jaxbnn.fitting.fit import fit
from jaxbnn.samplers import ReversibleJump
from jaxbnn.study.plan import DEFAULT
from jaxbnn.study.protocol import NOISE, simulate
from speed_parts.answers import comparison
from speed_parts.harness import Bench
from speed_parts.worker import stopwatch

SIZES = 2048, 32768
STEPS = 1000, None  # None is the default fit.


def fit_atoms(function: str, n: int, seed: int, steps: int | None) -> Values:
    data, options = simulate(function, n, 0), {}
    if steps:
        sampler = ReversibleJump(thin=16, most_rounds=1)
        options = {
            "sampler": sampler,
            "warmup": steps * 3 // 4,
            "draws": steps // 4 // sampler.thin,
        }
    with stopwatch() as times:
        estimate = fit(data.x, data.y, noise=NOISE, seed=seed, **options).predict(data.x)
    return times | {"error": float(np.sqrt(np.mean((estimate - data.f0) ** 2)))}


def fit_bartz(function: str, n: int) -> Values:
    import bartz  # noqa: F401  Before the clock starts.

    data = simulate(function, n, 0)
    with stopwatch() as times:
        estimate = rate_peers.bart(data)
    return times | {"error": float(np.sqrt(np.mean((estimate - data.f0) ** 2)))}


def report(bench: Bench) -> str:
    rows = []
    for n, function in product(SIZES, DEFAULT.functions):
        ours = partial(bench.measure, fit_atoms, function=function, n=n)
        curves = [[ours(seed=seed, steps=steps) for steps in STEPS] for seed in bench.seeds]
        peer = bench.measure(fit_bartz, function=function, n=n, is_peer=True)
        rows.append({"function": function, "n": n} | comparison(curves, peer, "error"))
    return section(
        "Time to bartz's error",
        f"The error of the posterior mean, and our fit of {STEPS[0]} steps or else the default.",
        markdown(rows),
    )
