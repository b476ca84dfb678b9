"""Whether the default fit finds the five inputs that matter among 2,000 correlated ones.

    pip install ".[benchmark]"
    python benchmarks/selection.py [--rows 10000] [--inputs 2000] [--seeds 5]

The design is Sun, Song and Liang's: y = 5 x2 / (1 + x1²) + 5 sin(x3 x4) + 2 x5 + N(0, 1), where
x_j = (e + z_j) / √2 for standard normal e and z_j, so that any two inputs have correlation 0.5.
An input is selected if its inclusion is above 0.5. The table goes to standard output as Markdown.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from result_cache import ResultCache, Values, add_cache_options, at_least

import jaxbnn
from jaxbnn.fitting.fit import describe_fit

PROTOCOL_VERSION = 1  # Raise it when the data or the meaning of a metric change.
TRUE_INPUTS = 5
TEST_ROWS = 1000
THRESHOLD = 0.5
TARGET_SIZE, TARGET_SEEDS, TARGET_EXACT = (10_000, 2000), 5, 4


def simulate(rng: np.random.Generator, rows: int, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Inputs, and the regression function's values there."""
    x = (rng.standard_normal((rows, 1)) + rng.standard_normal((rows, inputs))) / np.sqrt(2)
    x1, x2, x3, x4, x5 = x.T[:TRUE_INPUTS]
    return x, 5 * x2 / (1 + x1**2) + 5 * np.sin(x3 * x4) + 2 * x5


def measure(rows: int, inputs: int, seed: int) -> Values:
    rng = np.random.default_rng([rows, inputs, seed])
    x, f0 = simulate(rng, rows, inputs)
    y = f0 + rng.standard_normal(rows)
    fresh_x, fresh_f0 = simulate(rng, TEST_ROWS, inputs)
    order = rng.permutation(inputs)  # No fit may profit from the true inputs' coming first.
    with warnings.catch_warnings(action="ignore", category=jaxbnn.SamplingWarning):
        started = time.perf_counter()
        posterior = jaxbnn.fit(x[:, order], y, seed=seed, progress=False)
        seconds = time.perf_counter() - started
    inclusion = posterior.inclusion()[np.argsort(order)]
    true, others = np.split(inclusion, [TRUE_INPUTS])
    return {
        "true selected": int(np.sum(true > THRESHOLD)),
        "others selected": int(np.sum(others > THRESHOLD)),
        "lowest true": float(true.min()),
        "highest other": float(others.max()),
        "error": float(np.sqrt(np.mean((posterior.predict(fresh_x[:, order]) - fresh_f0) ** 2))),
        "rhat": float(posterior.summary().rhat),
        "seconds": seconds,
        "warnings": list(posterior.summary().warnings),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=at_least(2), default=TARGET_SIZE[0])
    parser.add_argument("--inputs", type=at_least(TRUE_INPUTS + 1), default=TARGET_SIZE[1])
    parser.add_argument("--seeds", type=at_least(1), default=TARGET_SEEDS, help="data sets")
    add_cache_options(parser, "results/selection")
    args = parser.parse_args()

    cache, size = ResultCache(args.out, args.fresh), (args.rows, args.inputs)
    identity = {"protocol": PROTOCOL_VERSION, "settings": describe_fit(*size)}
    table = pd.DataFrame(
        cache.load_or_compute(
            f"n{args.rows}-d{args.inputs}-seed{seed}", identity, partial(measure, *size, seed)
        )
        for seed in range(args.seeds)
    ).drop(columns="warnings")
    exact = np.sum((table["true selected"] == TRUE_INPUTS) & (table["others selected"] == 0))
    print(f"## Selection with {args.rows:,} rows and {args.inputs:,} inputs\n")
    print(table.rename_axis("seed").to_markdown(floatfmt=".4g"))
    print(f"\nExactly the five true inputs were selected in {exact} of {args.seeds} data sets.")
    if (size, args.seeds) == (TARGET_SIZE, TARGET_SEEDS):
        print(f"The target of {TARGET_EXACT} is {'met' if exact >= TARGET_EXACT else 'missed'}.")


if __name__ == "__main__":
    main()
