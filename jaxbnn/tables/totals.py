"""Rows that sum up the others, such as totals and averages, found by their arithmetic.

Labels come in every language, or not at all. So each cell that equals a statistic of its column
counts by how rarely a row of data would do so, and these odds multiply.
"""

import math
import re
from collections import Counter
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables import numbers
from jaxbnn.tables.columns import Number
from jaxbnn.tables.style import Style
from jaxbnn.tables.text import as_text

MOST_ROWS = 8  # At either end of a table.
LEAST_ODDS = 1e4
LABEL_ODDS = 100  # The most that a label or an empty cell can give, so that arithmetic decides.
MISMATCH_ODDS = 0.2  # A row of totals may also hold a ratio, or a weighted mean.
SAMPLED_ROWS = 2000  # They show how unusual a label is.


def summary_rows(inputs: list[pd.Series], target: pd.Series, style: Style) -> NDArray[np.bool_]:
    """Which rows are subtotals, or statistics above or below the data."""
    columns = [_Column(cells, style) for cells in (target, *inputs)]
    rows = np.flatnonzero(~np.isnan(columns[0].values))
    is_summary = np.zeros(len(target), bool)
    is_summary[rows[_subtotals(columns[0].values[rows])]] = True
    for direction in (1, -1):
        is_summary[_closing_rows(columns, np.flatnonzero(~is_summary)[::direction])] = True
    return is_summary


class _Column:
    def __init__(self, cells: pd.Series, style: Style) -> None:
        self.cells, self._style = cells, style

    @cached_property
    def values(self) -> NDArray:
        """Its numbers, with NaN for all else."""
        cells = self.cells
        if cells.dtype.kind not in "iuf":
            cells = cells.astype(object).where(numbers.Written(as_text(cells)).holds(bool))
        with suppress(ValueError):  # Reading it in earnest will name the fault.
            return Number("").read(cells, self._style)
        return np.full(len(cells), np.nan)

    def label_chance(self, row: int, body: NDArray) -> float | None:
        """The chance that data have a gap or a text as new as this row's. None if it is not new."""
        sample = body[:: 1 + len(body) // SAMPLED_ROWS]
        own, *others = as_text(self.cells.iloc[[row, *sample]])
        gaps = np.isnan(self.values[sample])
        if not gaps.all():
            return (gaps.sum() + 1) / (len(gaps) + 2) if np.isnan(self.values[row]) else None
        chances = []
        for seen_as in (str, _shape):  # Among dates or codes, all differ but in their shape.
            counts = Counter(map(seen_as, others))
            if seen_as(own) not in counts:
                chances.append((list(counts.values()).count(1) + 1) / (len(others) + 2))
        return min(chances, default=None)


def _closing_rows(columns: list[_Column], rows: NDArray) -> NDArray:
    """The last of these rows, if each holds statistics of all that come before the first."""
    has_target = ~np.isnan(columns[0].values[rows])
    found = rows[:0]
    for first in np.flatnonzero(has_target)[2:][-MOST_ROWS:][::-1]:
        body, block = rows[:first], rows[first:][has_target[first:]]
        target = _Statistics(columns[0].values[body])
        if 2 * len(block) > len(body) or not all(map(target.matches, columns[0].values[block])):
            continue
        statistics = [target, *(_Statistics(own.values[body]) for own in columns[1:])]
        odds = [_log_odds(columns, statistics, row, body) for row in block]
        # Weak odds must not add up over the rows, which in sorted data are all alike.
        if max(odds) > math.log(LEAST_ODDS) and odds[0] > math.log(LABEL_ODDS):
            found = block
    return found


def _log_odds(
    columns: list[_Column], statistics: list["_Statistics"], row: int, body: NDArray
) -> float:
    """For this row being a summary of the body, against its being one more row of data."""
    matches = [
        own.matches(column.values[row])
        for column, own in zip(columns, statistics, strict=True)
        if len(own.values) > 1 and not np.isnan(column.values[row])
    ]
    if 2 * sum(map(bool, matches)) < len(matches):
        return -math.inf
    chances = (column.label_chance(row, body) for column in columns[1:])
    label = min(1 / min(filter(None, chances), default=1), LABEL_ODDS)
    # The last of sorted data holds many an extreme, so those count only with a clear label.
    names = matches[0] if label > 1 / MISMATCH_ODDS else ()
    readings = [{"sum", "mean"}, *({name} for name in names)]

    def odds(own: dict[str, float], reading: set[str]) -> float:
        return max((1 / own[name] for name in reading & set(own)), default=MISMATCH_ODDS)

    return math.log(label) + max(
        sum(math.log(odds(own, reading)) for own in matches) for reading in readings
    )


class _Statistics:
    def __init__(self, values: NDArray) -> None:
        self.values = values[~np.isnan(values)]

    def matches(self, value: float) -> dict[str, float]:
        """The statistics that round to this value, each with the chance that data do as well."""
        values, unit = self.values, _last_place(np.array([value]))
        if len(values) < 2:
            return {}
        found = {}
        for name, statistic, blur in self._all:
            tolerance = unit / 2 + 1e-9 * abs(value)
            if (error := abs(value - statistic)) <= tolerance + blur:
                found[name] = _chance(values, statistic, max(tolerance, error))
                if (
                    name == "sum"
                    and len(values) > 2
                    and abs(values[-1] - values[:-1].sum()) <= error
                ):
                    found[name] = 1.0  # In a series that doubles, each row is the sum so far.
        return found

    @cached_property
    def _all(self) -> list[tuple[str, float, float]]:
        """Each statistic, and how far off it is if a sheet shows its cells rounded."""
        values, root = self.values, math.sqrt(len(self.values))
        unit = _last_place(values[:SAMPLED_ROWS])
        low, middle, high = np.quantile(values, [0, 0.5, 1])
        with np.errstate(over="ignore", invalid="ignore"):
            return [
                ("sum", values.sum(), unit * root),
                ("mean", values.mean(), unit / root),
                *(("deviation", values.std(ddof=ddof), unit / root) for ddof in (0, 1)),
                *(("count", len(values), 0), ("median", middle, 0)),
                *(("least", low, 0), ("greatest", high, 0)),
            ]


def _subtotals(values: NDArray) -> NDArray:
    """Positions that cut all the values into groups, each of which ends in its own sum."""
    unit = _last_place(values[:SAMPLED_ROWS])
    tolerance = 2.5 * unit if unit < 1 else 0.5
    with np.errstate(over="ignore", invalid="ignore"):
        before = np.append(0, np.cumsum(values))
        starts = np.where(values != 0, before[:-1] - values, np.nan)  # Each as the sum of a group.
    order = np.argsort(starts, kind="stable")
    ascending = starts[order]
    came_from, waiting = {0: 0}, [0]
    while waiting:
        start = waiting.pop()
        slack = tolerance + 1e-12 * abs(before[start])
        low, high = np.searchsorted(ascending, [before[start] - slack, before[start] + slack])
        for end in order[low:high][:MOST_ROWS].tolist():
            if end > start and end + 1 not in came_from:
                came_from[end + 1] = start
                waiting.append(end + 1)
    cuts = [max(came_from)]
    while cuts[-1]:
        cuts.append(came_from[cuts[-1]])
    ends, sizes = np.array(cuts[-2::-1], int) - 1, np.diff(cuts[::-1]) - 1
    if len(ends) < 2 or ends[-1] + MOST_ROWS < len(values) or np.median(sizes) < 2:
        return ends[:0]
    data = np.delete(values[: ends[-1]], ends[:-1])
    groups = dict(zip(values[ends], sizes, strict=True))  # A pattern that repeats counts once.
    # Any of a group's rows might have ended it by chance.
    chances = [
        size * _chance(data, total, tolerance)
        for total, size in list(groups.items())[:SAMPLED_ROWS]
    ]
    return ends if -np.log(chances).sum() > math.log(LEAST_ODDS) else ends[:0]


def _chance(values: NDArray, centre: float, tolerance: float) -> float:
    """That one more value lies this near: by their share, or by a density with heavy tails."""
    middle = np.median(values)
    scale = np.mean(abs(values - middle)) or tolerance or 1
    density = 1 / (math.pi * scale * (1 + min(abs(centre - middle) / scale, 1e9) ** 2))
    share = np.mean(abs(values - centre) <= tolerance)
    return float(np.clip(max(share, 2 * tolerance * density), 1e-30, 1))


def _last_place(values: NDArray) -> float:
    """The unit of the last digit that any of them is written with, at most 1."""
    digits = (np.format_float_positional(value, 12, fractional=False) for value in values)
    return 10.0 ** -max((len(own.partition(".")[2].rstrip("0")) for own in digits), default=0)


def _shape(text: str) -> str:
    return re.sub(r"\d+", "1", re.sub(r"[^\W\d]+", "a", text))
