"""The default fit beside `atoms` on the four test functions, both with the noise unknown.

    pip install ".[benchmark]"
    python benchmarks/unknown_noise.py [--n N...] [--seeds 5] [--functions NAME...]

The data and the metrics are the rate protocol's. The error is that of the posterior mean, and the
coverage that of 90% bands for f. The tables go to standard output as Markdown.
"""

import argparse
import time
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from result_cache import ResultCache, Values, add_cache_options, at_least

import jaxbnn
from jaxbnn.fitting.fit import describe_fit
from jaxbnn.study.measure import score
from jaxbnn.study.plan import DEFAULT
from jaxbnn.study.protocol import PROTOCOL_VERSION, simulate

PRIORS = "auto", "atoms"
LARGEST_RATIO = 1.15
COVERAGE = 0.85, 0.97


def measure(prior: str, function: str, n: int, seed: int) -> Values:
    data = simulate(function, n, seed)
    with warnings.catch_warnings(action="ignore", category=jaxbnn.SamplingWarning):
        started = time.perf_counter()
        posterior = jaxbnn.fit(data.x, data.y, prior=prior, seed=seed, progress=False)
        seconds = time.perf_counter() - started
    summary = posterior.summary()
    return score(posterior, data)[0] | {
        "rhat": float(summary.rhat),
        "seconds": seconds,
        "warnings": list(summary.warnings),
    }


def compare(fits: pd.DataFrame) -> pd.DataFrame:
    """Both priors' means over seeds, by function and n."""
    shown = {"mean_error": "error", "coverage": "coverage", "rhat": "R-hat", "seconds": "seconds"}
    table = fits.pivot_table(list(shown), ["function", "n"], "prior", sort=False, dropna=False)
    table.columns = [f"{prior} {shown[metric]}" for metric, prior in table.columns]
    table.insert(2, "error ratio", table["auto error"] / table["atoms error"])
    return table


def verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """By function, the geometric mean over n of the error ratio, and the mean coverage."""
    by_function = table.groupby("function", sort=False)
    ratio = by_function["error ratio"].agg(lambda ratios: np.exp(np.log(ratios).mean()))
    coverage, words = by_function["auto coverage"].mean(), {True: "yes", False: "no"}
    return pd.DataFrame(
        {
            "error ratio, geometric mean": ratio,
            "largest": by_function["error ratio"].max(),
            f"mean at most {LARGEST_RATIO}": (ratio <= LARGEST_RATIO).map(words),
            "auto coverage": coverage,
            "from {} to {}".format(*COVERAGE): coverage.between(*COVERAGE).map(words),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    functions = DEFAULT.functions
    parser.add_argument("--functions", nargs="+", choices=functions, default=functions)
    parser.add_argument("--n", nargs="+", type=at_least(2), default=DEFAULT.sizes)
    parser.add_argument("--seeds", type=at_least(1), default=DEFAULT.seeds)
    add_cache_options(parser, "results/unknown_noise")
    args = parser.parse_args()

    cache, fits = ResultCache(args.out, args.fresh), []
    # Fits of one size and prior come together, because they share their compiled code.
    for n, prior, function, seed in product(args.n, PRIORS, args.functions, range(args.seeds)):
        result = cache.load_or_compute(
            f"{function}-{prior}-n{n}-seed{seed}",
            {"protocol": PROTOCOL_VERSION, "settings": describe_fit(n, 1, prior=prior)},
            partial(measure, prior, function, n, seed),
        )
        fits.append({"function": function, "n": n, "prior": prior, **result})
    table = compare(pd.DataFrame(fits))
    print(f"## Unknown noise, means of {args.seeds} seed(s)\n")
    print(table.reset_index().to_markdown(index=False, floatfmt=".3g"))
    print(f"\n## Targets\n\n{verdicts(table).to_markdown(floatfmt='.3f')}")


if __name__ == "__main__":
    main()
