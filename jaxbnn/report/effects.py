"""Partial dependence: f as one column varies, averaged over training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.posterior import Posterior
from jaxbnn.tables.columns import CYCLES, Boolean, Category, Column, Date

LEVEL = 0.9
AVERAGED_ROWS = 48
GRID_POINTS = 40
MOST_LEVELS = 10
# Whole steps of the next shorter cycle, which then stands still.
CYCLE_STEPS = {"day": CYCLES["day"] / 24, "week": CYCLES["day"], "year": CYCLES["week"]}


@dataclass(frozen=True)
class Effect:
    column: Column
    cycle: str | None  # If the values cover one turn of a date's cycle.
    values: Any  # As the table would hold them.
    observed: Any  # Some of the training rows' values.
    mean: NDArray
    low: NDArray
    high: NDArray

    @property
    def is_curve(self) -> bool:
        return not isinstance(self.column, Boolean | Category)


def effects(posterior: Posterior, x: pd.DataFrame, column: Column) -> Iterator[Effect]:
    """Each draw is taken about its own average, so that the band shows the shape's uncertainty."""
    codes = column.read(x[column.name])
    codes = codes[~np.isnan(codes)]
    observed = column.restore(np.quantile(codes, np.linspace(0, 1, 101), method="nearest"))
    rows = np.random.default_rng(0).permutation(len(x))[:AVERAGED_ROWS]
    for cycle, grid in _grids(column, codes):
        table = x.iloc[np.tile(rows, len(grid))].reset_index(drop=True)
        table[column.name] = column.restore(np.repeat(grid, len(rows)))
        curves = posterior.sample(table).reshape(-1, len(grid), len(rows)).mean(axis=-1)
        curves -= curves.mean(axis=1, keepdims=True)
        low, high = np.quantile(curves, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        yield Effect(column, cycle, column.restore(grid), observed, curves.mean(axis=0), low, high)


def _grids(column: Column, codes: NDArray) -> Iterator[tuple[str | None, NDArray]]:
    distinct = np.unique(codes)
    if isinstance(column, Category):
        yield None, distinct[:MOST_LEVELS]  # The commonest.
    elif len(distinct) <= GRID_POINTS:
        yield None, distinct
    else:
        low, high = np.quantile(codes, [0.005, 0.995])
        grid, middle = np.linspace(low, high, GRID_POINTS), distinct[len(distinct) // 2]
        for cycle in reversed(column.cycles) if isinstance(column, Date) else ():
            # A cycle too fast for the grid would pass for a slow wave, so it gets its own.
            if (period := CYCLES[cycle]) < 4 * (high - low) / GRID_POINTS:
                grid = np.unique(middle + period * np.round((grid - middle) / period))
                yield cycle, middle + np.arange(0, period + 1, CYCLE_STEPS[cycle])
        yield None, grid
