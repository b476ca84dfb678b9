"""Partial dependence: f as one column varies, averaged over training rows."""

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


@dataclass(frozen=True)
class Effect:
    column: Column
    values: Any  # As the table would hold them.
    observed: Any  # Some of the training rows' values.
    mean: NDArray
    low: NDArray
    high: NDArray

    @property
    def is_curve(self) -> bool:
        return not isinstance(self.column, Boolean | Category)


def effect(posterior: Posterior, x: pd.DataFrame, column: Column) -> Effect:
    """Each draw is taken about its own average, so that the band shows the shape's uncertainty."""
    codes = column.read(x[column.name])
    codes = codes[~np.isnan(codes)]
    grid = _grid(column, codes)
    rows = np.random.default_rng(0).permutation(len(x))[:AVERAGED_ROWS]
    table = x.iloc[np.tile(rows, len(grid))].reset_index(drop=True)
    table[column.name] = column.restore(np.repeat(grid, len(rows)))
    curves = posterior.sample(table).reshape(-1, len(grid), len(rows)).mean(axis=-1)
    curves -= curves.mean(axis=1, keepdims=True)
    low, high = np.quantile(curves, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    observed = np.quantile(codes, np.linspace(0, 1, 101), method="nearest")
    return Effect(
        column, column.restore(grid), column.restore(observed), curves.mean(axis=0), low, high
    )


def _grid(column: Column, codes: NDArray) -> NDArray:
    distinct = np.unique(codes)
    if isinstance(column, Category):
        return distinct[:MOST_LEVELS]  # The commonest.
    if len(distinct) <= GRID_POINTS:
        return distinct
    low, high = np.quantile(codes, [0.005, 0.995])
    grid = np.linspace(low, high, GRID_POINTS)
    for cycle in reversed(column.cycles) if isinstance(column, Date) else ():
        # A cycle too fast for the grid would show as a false slow wave, so it is held still.
        if (period := CYCLES[cycle]) < 4 * (high - low) / GRID_POINTS:
            grid = np.unique(distinct[0] + period * np.round((grid - distinct[0]) / period))
    return grid
