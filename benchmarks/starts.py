"""What the start contributes: each prior on the same network and budget, from both starts."""

import sys
from itertools import product
from pathlib import Path

from jaxbnn.engine.environment import describe_environment
from jaxbnn.fitting.fit import describe_fit
from jaxbnn.samplers import CoinSGHMC
from jaxbnn.study.cells import Cell, Method, Outcome
from jaxbnn.study.measure import measure
from jaxbnn.study.plan import Plan
from jaxbnn.study.protocol import NOISE
from jaxbnn.study.store import CellStore
from jaxbnn.study.truth import load_truth


def run_from(start: str, plan: Plan, folder: Path) -> Outcome:
    """The plan's fits from this start. They are kept as cells of a sweep."""
    environment, store, outcome = describe_environment(), CellStore(folder), Outcome([], [], [])
    for prior, function, n, seed in product(
        plan.priors, plan.functions, plan.sizes, range(plan.seeds)
    ):
        options = {"prior": prior, "sampler": CoinSGHMC(start=start), "noise": NOISE}
        options |= {"chains": plan.chains, "draws": plan.draws}
        settings = describe_fit(n, 1, **options)
        cell = Cell(load_truth(function), Method(prior, "auto"), n, seed, options, settings)
        if (result := store.load(cell)) is None:
            print(f"{cell}, {start} start", file=sys.stderr)
            store.save(cell, result := measure(cell, environment))
        outcome.cells.append(cell)
        outcome.finished.append((cell, result))
    return outcome
