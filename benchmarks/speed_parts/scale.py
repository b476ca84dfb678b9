"""Time and memory against the number of rows. Fits take minutes, so they are not repeated."""

from itertools import product

import numpy as np
from markdown_text import markdown, section
from result_cache import Values

from jaxbnn import fit
from jaxbnn.samplers import Alternating
from jaxbnn.study.protocol import NOISE, simulate
from speed_parts.harness import Bench
from speed_parts.worker import peak_gigabytes, stopwatch

SIZES, INPUTS, TEST_ROWS = (10**4, 10**5, 10**6), 10, 10**4
JUMP_SIZES, JUMP_SEEDS = (32768, 131072, 524288, 1048576), 2
BRIEF_SWEEPS = 40


def friedman(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Inputs, targets and true values of Friedman's first function, with a noise of 1."""
    rng = np.random.default_rng([rows, seed])
    x = rng.random((rows, INPUTS))
    f = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    return x, f + rng.normal(size=rows), f


def _error(estimate: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((estimate - truth) ** 2)))


def fit_friedman(rows: int, is_brief: bool) -> Values:
    (x, y, _), (new_x, _, truth) = friedman(rows, 0), friedman(TEST_ROWS, 1)
    brief = {"warmup": BRIEF_SWEEPS, "draws": BRIEF_SWEEPS, "sampler": Alternating(most_rounds=1)}
    with stopwatch() as times:
        posterior = fit(x, y, **brief if is_brief else {})
    low, high = posterior.interval(new_x)
    return times | {
        "GB": peak_gigabytes(),
        "rhat": posterior.summary().rhat,
        "error": _error(posterior.predict(new_x), truth),
        "coverage": float(np.mean((low <= truth) & (truth <= high))),
    }


def boost_friedman(rows: int) -> Values:
    """With as many rounds as help on held-out rows. Its default of 100 underfits."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    (x, y, _), (new_x, _, truth) = friedman(rows, 0), friedman(TEST_ROWS, 1)
    model = HistGradientBoostingRegressor(max_iter=3000, early_stopping=True, random_state=0)
    with stopwatch() as times:
        model.fit(x, y)
    return times | {"error": _error(model.predict(new_x), truth)}


def fit_jumps(function: str, n: int, seed: int) -> Values:
    data = simulate(function, n, seed)
    with stopwatch() as times:
        posterior = fit(data.x, data.y, prior="atoms", noise=NOISE, seed=seed)
    error = _error(posterior.predict(data.x), data.f0)
    return times | {"GB": peak_gigabytes(), "rhat": posterior.summary().rhat, "error": error}


def report(bench: Bench) -> str:
    shown = "seconds", "compiling", "GB", "rhat", "error"
    tables, jumps = [], []
    for rows in SIZES:
        peer = bench.measure(boost_friedman, rows=rows)
        boosting = {f"boosting's {key}": peer[key] for key in ("seconds", "error")}
        for is_brief in [True] * (rows < SIZES[-1]) + [False]:
            ours = bench.measure(fit_friedman, rows=rows, is_brief=is_brief)
            row = {"rows": rows, "fit": "brief" if is_brief else "default"}
            tables.append(row | {key: ours[key] for key in (*shown, "coverage")} | boosting)
    for function, n, seed in product(("blocks", "heavisine"), JUMP_SIZES, range(JUMP_SEEDS)):
        cell = {"function": function, "n": n, "seed": seed}
        result = bench.measure(fit_jumps, **cell)
        jumps.append(cell | {key: result[key] for key in shown})
    return section(
        "Scale",
        f"Friedman's first function in {INPUTS} inputs. A brief fit has {BRIEF_SWEEPS} sweeps of "
        "warm-up and as many draws. GB is the process's peak. The error and the coverage of 90% "
        "bands are for the true f at new rows.",
        markdown(tables),
        "The atoms prior:",
        markdown(jumps),
    )
