"""Simulation-based calibration of the default fit, with its warm-up, tuning and stopping rule.

    python benchmarks/calibration.py [--fits 400] [--publish]

Each data set is drawn from the prior. If the fit is right, the truth is one more posterior draw,
so its rank among the draws is uniform (Talts et al., 2018). A fit scales its prior by the targets'
spread, which no simulation can know beforehand, so here that spread is taken to be 1.

--cases and --fits choose what to fit. The output covers every result in --out.
"""

import argparse
import warnings
from functools import partial
from importlib import import_module
from itertools import count, takewhile
from typing import Any
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from markdown_text import markdown
from publishing import add_publish_option, hardware, show
from result_cache import ResultCache, Values, add_cache_options, at_least
from scipy import special

import jaxbnn
from jaxbnn.engine.environment import describe_environment
from jaxbnn.fitting.fit import default_settings, describe_fit
from jaxbnn.likelihoods import Classes, Count, Robust
from jaxbnn.models.hybrid.simulation import simulate
from jaxbnn.models.registry import model_of
from jaxbnn.posterior.predictive import Predictive

CASES = {
    "hybrid": (jaxbnn.priors.Hybrid(), 3, Robust()),
    "atoms": (jaxbnn.priors.Atoms(), 1, Robust()),
    "hybrid, classes": (jaxbnn.priors.Hybrid(), 3, Classes()),
    "atoms, classes": (jaxbnn.priors.Atoms(), 1, Classes()),
    "hybrid, count": (jaxbnn.priors.Hybrid(), 3, Count(1)),
    "atoms, count": (jaxbnn.priors.Atoms(), 1, Count(1)),
}
ROWS, WATCHED = 48, 8  # Training rows, and new ones at which f is ranked.
BINS = 10
LARGEST_COUNT = 1000


def ranks(case: str, seed: int, **options: Any) -> Values:
    """The share of one fit's draws that lie below the truth, for each quantity."""
    (prior, inputs, likelihood), rng = CASES[case], np.random.default_rng([seed, ROWS])
    likelihood, y = options.pop("likelihood", likelihood), np.zeros(1)
    settings = default_settings(ROWS, inputs, prior=prior, likelihood=likelihood)
    # Leaving out data sets by their targets alone changes no posterior.
    while np.ptp(y) == 0 or (likelihood.is_discrete and y.max() > LARGEST_COUNT):
        x = rng.normal(size=(ROWS + WATCHED, inputs))
        truth = model_of(settings).beyond_rows(rng, _simulated(rng, settings, x[:ROWS]), x[:ROWS])
        f, noise = (own[0, 0] for own in truth.evaluate(x))
        shape = rng.normal(size=(likelihood.shape_size, 1))
        if likelihood.is_additive:
            y = likelihood.simulate(rng, f[:ROWS], noise[:ROWS], shape)
        else:
            y = likelihood.predictive(f[:ROWS].astype(float), noise, shape).sample(rng=rng)
    with (
        warnings.catch_warnings(action="ignore"),
        patch.object(import_module("jaxbnn.fitting.problem"), "spread", lambda *_: 1),
    ):
        options |= {"prior": prior, "likelihood": likelihood, "standardize": False, "seed": seed}
        found = jaxbnn.fit(x[:ROWS], y, **options).at_codes(x).pooled()

    def quantities(own: Predictive) -> dict[str, np.ndarray]:
        at_rows = own._replace(f=own.f[:, :ROWS], noise=own.noise[:, :ROWS])
        return {
            "f at training rows": own.f[:, :WATCHED],
            "f at new rows": own.f[:, ROWS:],
            **({"noise": own.noise[:, :WATCHED]} if likelihood.is_additive else {}),
            "log-likelihood": at_rows.log_densities(y).sum(axis=-1, keepdims=True),
        }

    truth = quantities(Predictive(likelihood, f[None], noise[None], shape[..., None]))
    return {
        name: (((draws < truth[name]).sum(axis=0) + rng.uniform()) / (len(draws) + 1)).tolist()
        for name, draws in quantities(found).items()
    }


def _simulated(rng: np.random.Generator, settings: Any, x: np.ndarray) -> Any:
    if settings.prior.name == "hybrid" and not settings.likelihood.is_additive:
        return simulate(rng, model_of(settings).density(settings), x, 1)
    return settings.prior.simulate(rng, x)


def departures(results: list[Values]) -> pd.DataFrame:
    """Each rank's normal score has mean 0 and mean square 1. Errors count fits, not rows."""
    rows = {}
    for name in results[0]:
        shares = np.array([own[name] for own in results])
        scores, root = special.ndtri(shares), np.sqrt(len(shares))
        mean, square = scores.mean(axis=1), np.mean(scores**2, axis=1)
        rows[name] = {
            "in the 90% band": np.mean(abs(shares - 0.5) < 0.45),
            "bias": mean.mean(),
            "bias / its error": mean.mean() / mean.std() * root,
            "mean square": square.mean(),
            "excess / its error": (square.mean() - 1) / square.std() * root,
        }
    return pd.DataFrame(rows).T.rename_axis("rank of")


def draw(results: dict[str, list[Values]], path: Any) -> None:
    figure, axes = plt.subplots(
        len(results), 4, figsize=(9, 2 * len(results)), sharey=True, squeeze=False
    )
    for row, (case, own) in zip(axes, results.items(), strict=True):
        for axis, name in zip(row, own[0], strict=False):
            shares = [share for fit in own for share in fit[name]]
            axis.hist(shares, BINS, range=(0, 1), density=True)
            axis.axhline(1, color="black", linewidth=0.8)
            axis.set_title(f"{case}: {name}", fontsize=9)
    figure.tight_layout()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fits", type=at_least(2), default=400, help="for each model")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    add_cache_options(parser, "results/calibration")
    add_publish_option(parser)
    args = parser.parse_args()
    cache, results, text = ResultCache(args.out, args.fresh), {}, []
    for case, (prior, inputs, likelihood) in CASES.items():
        identity = {"settings": describe_fit(ROWS, inputs, prior=prior, likelihood=likelihood)}
        for seed in range(args.fits if case in args.cases else 0):
            cache.load_or_compute(f"{case}-{seed}", identity, partial(ranks, case, seed))
        kept = list(takewhile(bool, (cache.load(f"{case}-{seed}", identity) for seed in count())))
        if len(kept) > 1:
            results[case] = kept
            text += [f"`{case}`, {len(kept)} fits:", markdown(departures(kept))]
    draw(results, args.out / "calibration.svg")
    text.append("![Histograms of the ranks](calibration.svg)")
    show("calibration", "ranks", "\n\n".join(text), [hardware(describe_environment())], args)


if __name__ == "__main__":
    main()
