"""What the parts share: the kept results, scores of intervals, and pictures of bands."""

import argparse
import inspect
import warnings
from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from result_cache import ResultCache, Values, digest

from jaxbnn.study.protocol import METHOD_VERSION
from uncertainty_parts.methods import METHODS, OURS, PROCESS

LEVEL = 0.9
PEER_SEEDS = 4  # For bartz and CatBoost.


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.cache = args, ResultCache(args.out, args.fresh)

    def seeds(self, count: int) -> range:
        first = self.args.first_seed
        return range(first, first + min(count, self.args.seeds or count))

    def results(
        self, measure: Callable[..., Values], methods: Iterable[str] = METHODS, **cases: Iterable
    ) -> pd.DataFrame:
        """A row from `measure(fit, **case)`, for each method and each combination of the cases."""
        rows, source = [], digest(inspect.getsource(inspect.unwrap(measure)).encode())
        for method, *values in product(
            [m for m in methods if m in self.args.methods], *cases.values()
        ):
            case, identity = dict(zip(cases, values, strict=True)), {"measure": source}
            if method not in (OURS, PROCESS) and case.get("seed", 0) >= PEER_SEEDS:
                continue
            if method == OURS:
                identity["settings"] = METHOD_VERSION
            name = "-".join(map(str, [measure.__name__, *values, method]))
            with warnings.catch_warnings(action="ignore"):
                found = self.cache.load_or_compute(
                    name,
                    identity,
                    lambda: measure(METHODS[method], **case),  # noqa: B023
                )
            rows.append({"method": method, **case, **found})
        return pd.DataFrame(rows)

    def picture(self, name: str, caption: str, results: pd.DataFrame, by: str) -> str:
        """From each first result's `shown`, with a row for each value of `by`."""
        first = results.groupby([by, "method"], sort=False)["shown"].first().unstack(sort=False)
        size = 2.4 * first.shape[1], 1.9 * len(first)
        figure, axes = plt.subplots(*first.shape, figsize=size, sharey="row", squeeze=False)
        for (case, method), axis in zip(product(first.index, first), axes.flat, strict=True):
            x, y, grid, truth, low, high = map(np.array, first.loc[case, method])
            axis.fill_between(grid, low, high, alpha=0.4, linewidth=0)
            axis.plot(x, y, ".", color="0.4", markersize=1.5)
            axis.plot(grid, truth, "k", linewidth=0.8)
            margin = 0.6 * (
                np.ptp(truth)
                + np.subtract(*np.quantile(y - np.interp(x, grid, truth), [0.95, 0.05]))
            )
            axis.set(ylim=(truth.min() - margin, truth.max() + margin), xticks=[], yticks=[])
            axis.set_title(f"{case}: {method}", fontsize=8)
        figure.tight_layout()
        figure.savefig(self.args.out / name, dpi=90)
        plt.close(figure)
        return f"![{caption}]({name})"


def shown(*parts: Any) -> list[list[float]]:
    """x, y, a grid, and on it the truth and a band."""
    return [np.round(np.asarray(part, float), 4).tolist() for part in parts]


def coverage(band: Any, truth: np.ndarray) -> float:
    return float(np.mean((band[0] <= truth) & (truth <= band[1])))


def interval_score(band: Any, truth: np.ndarray) -> float:
    """Gneiting and Raftery's: the width, plus a penalty on each miss. Lower is better."""
    missed = np.maximum(band[0] - truth, 0) + np.maximum(truth - band[1], 0)
    return float(np.mean(band[1] - band[0] + 2 / (1 - LEVEL) * missed))


def rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(values))))


def random_function(rng: np.random.Generator, inputs: int, has_jumps: bool = False) -> Callable:
    """Random waves with variance about 1, of a random length, perhaps with jumps along the axes."""
    frequencies = rng.normal(size=(inputs, 32)) / rng.uniform(0.12, 0.3) / np.sqrt(inputs)
    phases, sizes = rng.uniform(0, 2 * np.pi, 32), rng.normal(size=32) / 4
    jumps = 5 * has_jumps
    axes, places = rng.integers(inputs, size=jumps), rng.uniform(-0.3, 1.3, jumps)
    heights = rng.normal(size=jumps)
    return lambda x: np.cos(x @ frequencies + phases) @ sizes + (x[:, axes] > places) @ heights
