"""The default fit of a column with many categories, beside its merged levels and default peers.

    pip install ".[benchmark]"
    python benchmarks/many_levels.py [--levels 100 1000 5000] [--rows 4000]

y = effect(level) + sin(2 place(level)) + z + noise, where all but the noise, of 0.5, are standard
normal. The fit sees the level, its place and z. Level k has a share in proportion to 1 / √k.
The table goes to standard output as Markdown.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from markdown_text import markdown
from result_cache import ResultCache, Values, add_cache_options, at_least
from suite_parts.methods import METHODS, REGRESSION
from uncertainty_parts.bench import rms

import jaxbnn

PROTOCOL_VERSION = 1  # Raise it when the data or the meaning of a metric change.
NOISE, TEST_ROWS = 0.5, 4000
PRIORS = {"jaxbnn": "auto", "levels=0": jaxbnn.priors.Hybrid(levels=0)}


def measure(levels: int, rows: int) -> Values:
    rng = np.random.default_rng([levels, rows])
    effects, places = rng.normal(size=(2, levels))
    level = (levels * rng.uniform(size=rows + TEST_ROWS) ** 2).astype(int)
    x = pd.DataFrame({"level": [f"k{own}" for own in level], "place": places[level]})
    x["z"] = rng.normal(size=len(x))
    f = (effects[level] + np.sin(2 * x["place"]) + x["z"]).to_numpy()
    y, new, found = f + NOISE * rng.normal(size=len(f)), x[rows:], {}

    def error(mean: np.ndarray) -> float:
        return rms(mean - f[rows:])

    for name in "CatBoost", "LightGBM", "linear":
        found[name] = error(METHODS[name].fit(REGRESSION, x[:rows], y[:rows])(new, y[rows:]).mean)
    for name, prior in PRIORS.items():
        began = time.perf_counter()
        posterior = jaxbnn.fit(x[:rows], y[:rows], prior=prior)
        seconds, (low, high) = time.perf_counter() - began, posterior.interval(new)
        found |= {
            name: error(posterior.predict(new)),
            f"{name}: coverage": float(np.mean((low < f[rows:]) & (f[rows:] < high))),
            f"{name}: seconds": seconds,
        }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--levels", nargs="+", type=at_least(2), default=[100, 1000, 5000])
    parser.add_argument("--rows", type=at_least(2), default=4000)
    add_cache_options(parser, "results/many_levels")
    args = parser.parse_args()
    for kind in jaxbnn.SamplingWarning, jaxbnn.DataWarning:
        warnings.simplefilter("ignore", kind)
    cache, identity = ResultCache(args.out, args.fresh), {"protocol": PROTOCOL_VERSION}
    rows = [
        {"levels": own}
        | cache.load_or_compute(f"{own}-n{args.rows}", identity, partial(measure, own, args.rows))
        for own in args.levels
    ]
    print(markdown(rows))


if __name__ == "__main__":
    main()
