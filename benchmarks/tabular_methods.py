"""The tabular benchmark's methods. A timed fit is a process of its own, and pays for compiling.

    python benchmarks/tabular_methods.py METHOD SPLIT.npz RESULT.json

Libraries are imported late: this file also runs in bde's environment, which has no jaxbnn.
A method takes the training rows and returns a function that scores test rows.
"""

import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

LEVEL = 0.9
ROWS_AT_ONCE = 256


class Scores(NamedTuple):
    """A value for each test row."""

    mean: np.ndarray
    log_density: np.ndarray
    is_covered: np.ndarray


Scorer = Callable[[np.ndarray, np.ndarray], Scores]


def fit_jaxbnn(x: np.ndarray, y: np.ndarray) -> Scorer:
    import jaxbnn

    return scorer_of(jaxbnn.fit(x, y))


def scorer_of(posterior: Any) -> Scorer:
    def score(x: np.ndarray, y: np.ndarray) -> Scores:
        low, high = posterior.interval(x, LEVEL, of="y")
        return Scores(posterior.predict(x), posterior.log_density(x, y), (low <= y) & (y <= high))

    return score


def fit_boosting(x: np.ndarray, y: np.ndarray) -> Scorer:
    """HistGradientBoosting, with its rounds and leaf size chosen by 5-fold cross-validation.

    Its defaults underfit, and its manual advises smaller leaves for small tables. It has no
    predictive distribution, so it gets a normal one with the cross-validated error as its spread.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import KFold

    def fit(rows: np.ndarray | slice, leaf: int, rounds: int) -> HistGradientBoostingRegressor:
        return HistGradientBoostingRegressor(
            max_iter=rounds, min_samples_leaf=leaf, early_stopping=False, random_state=0
        ).fit(x[rows], y[rows])

    candidates = []
    for leaf in (5, 20):
        squares = np.zeros(1000)
        for train, held_out in KFold(5, shuffle=True, random_state=0).split(x):
            stages = fit(train, leaf, len(squares)).staged_predict(x[held_out])
            squares += [np.sum((stage - y[held_out]) ** 2) for stage in stages]
        candidates.append((np.sqrt(squares.min() / len(y)), leaf, int(squares.argmin()) + 1))
    error, leaf, rounds = min(candidates)
    model = fit(slice(None), leaf, rounds)
    return lambda x, y: score_mixture(model.predict(x)[None], error, y)


def fitted_bartz(x: np.ndarray, y: np.ndarray, **options: int) -> tuple:
    """bartz's defaults: 200 trees, and 4 chains of 1000 draws after 1000 of burn-in.

    The noise gets the prior of bartz's `gbart`, with 90% of its mass below a linear fit's error.
    `Bart`'s own is centred on y's spread, and inflates the noise of small, precise tables.
    """
    from bartz import Bart

    design = np.column_stack([x, np.ones(len(x))])
    linear_error = np.std(y - design @ np.linalg.lstsq(design, y)[0], ddof=design.shape[1])
    model = Bart(
        x.T.astype(np.float32),
        y.astype(np.float32),
        sigma_scale=float(linear_error * np.sqrt(stats.chi2.ppf(0.1, df=3) / 3)),
        sigma_init=float(linear_error),
        printevery=None,
        **options,
    )
    return model, np.asarray(model.get_error_sdev())[:, None]  # This waits for the chains.


def fit_bartz(x: np.ndarray, y: np.ndarray) -> Scorer:
    use_every_core()
    model, noise = fitted_bartz(x, y)

    def score(x: np.ndarray, y: np.ndarray) -> Scores:
        means = model.predict(x.T.astype(np.float32), kind="mean_samples")
        return score_mixture(np.asarray(means), noise, y)

    return score


def fit_bde(x: np.ndarray, y: np.ndarray) -> Scorer:
    """The regression example in bde's README, on standardised data as its user guide asks.

    The optimiser gets the longer run of the example in bde's paper. The class's own defaults,
    two networks of 4 by 4 units and 10 draws, are far weaker.
    """
    use_every_core()
    import jax
    from bde import BdeRegressor
    from sklearn.preprocessing import StandardScaler

    scaler, centre, spread = StandardScaler().fit(x), y.mean(), y.std()
    model = BdeRegressor(
        hidden_layers=[16, 16],
        n_members=8,
        epochs=1000,
        patience=20,
        warmup_steps=5000,
        n_samples=2000,
        n_thinning=2,
    ).fit(scaler.transform(x), (y - centre) / spread)
    jax.block_until_ready(model.positions_eT_)

    def score(x: np.ndarray, y: np.ndarray) -> Scores:
        heads = np.asarray(model.predict(scaler.transform(x), raw=True)).reshape(-1, len(x), 2)
        scales = np.logaddexp(0, heads[..., 1]) + 1e-6  # As in bde's likelihood.
        return score_mixture(centre + spread * heads[..., 0], spread * scales, y)

    return score


def score_mixture(means: np.ndarray, scales: np.ndarray | float, y: np.ndarray) -> Scores:
    """Score an equal mixture of normals, given as (draws, rows)."""
    components = stats.norm(means.astype(float), scales)
    log_density = special.logsumexp(components.logpdf(y), axis=0) - np.log(len(means))
    is_covered = abs(components.cdf(y).mean(axis=0) - 0.5) <= LEVEL / 2
    return Scores(means.mean(axis=0, dtype=float), log_density, is_covered)


def use_every_core() -> None:
    """JAX peers run their chains in parallel only if given several devices."""
    import jax

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    jax.config.update("jax_num_cpu_devices", min(cores or 1, 8))


class Method(NamedTuple):
    fit: Callable[[np.ndarray, np.ndarray], Scorer]
    package: str
    preloaded: str  # Imported before the clock starts. It must leave JAX's devices open.
    default_splits: int = 20


METHODS = {
    "jaxbnn": Method(fit_jaxbnn, "jaxbnn", "jaxbnn.fitting.fit"),
    "boosting": Method(fit_boosting, "scikit-learn", "sklearn.ensemble"),
    "bartz": Method(fit_bartz, "bartz", "jax", default_splits=3),
    "bde": Method(fit_bde, "sklearn-contrib-bde", "jax", default_splits=3),
}


def measure(name: str, train: np.ndarray, test: np.ndarray) -> dict:
    method = METHODS[name]
    import_module(method.preloaded)
    started = time.perf_counter()
    with warnings.catch_warnings(record=True) as warned:
        score = method.fit(train[:, :-1], train[:, -1])
    seconds = time.perf_counter() - started
    return score_rows(score, test) | {
        "seconds": seconds,
        "version": f"{method.package} {version(method.package)}",
        "warnings": [str(warning.message) for warning in warned],
    }


def score_rows(score: Scorer, test: np.ndarray) -> dict[str, float]:
    blocks = np.split(test, range(ROWS_AT_ONCE, len(test), ROWS_AT_ONCE))
    parts = [score(block[:, :-1], block[:, -1]) for block in blocks]
    scores = Scores(*map(np.concatenate, zip(*parts, strict=True)))
    if not all(np.isfinite(part).all() for part in scores):
        raise FloatingPointError("A score is not finite. A mean over splits would hide that.")
    return {
        "rmse": float(np.sqrt(np.mean((scores.mean - test[:, -1]) ** 2))),
        "nll": float(-scores.log_density.mean()),
        "coverage": float(scores.is_covered.mean()),
    }


def main(name: str, split_file: str, result_file: str) -> None:
    with np.load(split_file) as split:
        Path(result_file).write_text(json.dumps(measure(name, split["train"], split["test"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
