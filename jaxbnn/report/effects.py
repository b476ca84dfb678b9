"""Partial dependence: f as one column varies, averaged over training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxbnn.posterior.posterior import Posterior
from jaxbnn.tables.columns import CYCLES, Boolean, Category, Column, Date, span_of

LEVEL = 0.9
AVERAGED_ROWS = 48
GRID_POINTS = 40
MOST_LEVELS = 10
LEAST_ROWS = 5  # That must share a value for it to be shown.
MOST_BINS = 20
# Whole steps of the next shorter cycle, which then stands still.
CYCLE_STEPS = {"day": CYCLES["day"] / 24, "week": CYCLES["day"], "year": CYCLES["week"]}


@dataclass(frozen=True)
class Effect:
    column: Column
    cycle: str | None  # If the values cover one turn of a date's cycle.
    values: Any  # As the table would hold them.
    bins: Any  # The edges of a histogram of the rows' values.
    counts: NDArray
    mean: NDArray
    low: NDArray
    high: NDArray
    label: str | None = None  # Of several classes, the one whose probability changes most.

    @property
    def is_curve(self) -> bool:
        return not isinstance(self.column, Boolean | Category)


def effects(posterior: Posterior, codes: NDArray, position: int) -> Iterator[Effect]:
    """Each draw is taken about its own average, so that the band shows the shape's uncertainty."""
    column, known = (
        posterior.encoding.used[position],
        codes[~np.isnan(codes[:, position]), position],
    )
    rows = codes[np.random.default_rng(0).permutation(len(codes))[:AVERAGED_ROWS]]
    for cycle, grid in _grids(column, known):
        table = np.tile(rows, (len(grid), 1))
        table[:, position] = np.repeat(grid, len(rows))
        means = posterior.at_codes(table).pooled().means()
        curves = means.reshape(len(means), len(grid), len(rows), -1).mean(axis=2)
        shown = np.ptp(curves.mean(axis=0), axis=0).argmax()
        label = str(posterior.classes[shown]) if means.ndim > 2 else None
        curves = curves[..., shown] - curves[..., shown].mean(axis=1, keepdims=True)
        low, high = np.quantile(curves, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        bins = int(np.clip(len(known) // LEAST_ROWS, 1, min(MOST_BINS, len(grid))))
        counts, edges = np.histogram(known, np.linspace(grid[0], grid[-1], bins + 1))
        values, edges = column.restore(grid), column.restore(edges)
        yield Effect(column, cycle, values, edges, counts, curves.mean(axis=0), low, high, label)


def _grids(column: Column, codes: NDArray) -> Iterator[tuple[str | None, NDArray]]:
    """Values that many rows share, or else an even grid. A single row's value is never one."""
    distinct, counts = np.unique(codes, return_counts=True)
    shared = distinct[counts >= LEAST_ROWS]
    if len(distinct) < 2:
        return
    if isinstance(column, Boolean):
        yield None, distinct
    elif isinstance(column, Category):
        if len(shared := shared[shared < len(column.levels)]) > 1:  # Others have no name.
            yield None, shared[:MOST_LEVELS]  # The commonest.
    elif len(shared) == len(distinct) <= GRID_POINTS:
        yield None, distinct
    else:
        low, high = span_of(np.quantile(codes, [0.005, 0.995])) or span_of(codes) or (0, 1)
        grid, day = np.linspace(low, high, GRID_POINTS), CYCLES["day"]
        middle = (low + high) / 2 // day * day
        for cycle in reversed(column.cycles) if isinstance(column, Date) else ():
            # A cycle too fast for the grid would pass for a slow wave, so it gets its own.
            if (period := CYCLES[cycle]) < 4 * (high - low) / GRID_POINTS:
                grid = np.unique(middle + period * np.round((grid - middle) / period))
                yield cycle, middle + np.arange(0, period + 1, CYCLE_STEPS[cycle])
        yield None, grid
