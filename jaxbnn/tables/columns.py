"""The kinds of column.

Each reads a column's cells as *codes*, one number a row with NaN for a gap, and expands codes
into the network's inputs. Columns are frozen dataclasses of plain JSON values.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables import dates
from jaxbnn.tables.messages import first_cell, listed, quoted, rows_of
from jaxbnn.tables.names import Lookup
from jaxbnn.tables.numbers import to_numbers
from jaxbnn.tables.text import TRUTH_VALUES, as_text, is_filled

CYCLES = {"day": dates.DAY, "week": 7 * dates.DAY, "year": 365.2425 * dates.DAY}
TOO_NARROW = "Intervals for those rows leave out that uncertainty."


@dataclass(frozen=True)
class Column(ABC):
    name: str

    kind: ClassVar[str]

    @abstractmethod
    def read(self, cells: pd.Series) -> NDArray:
        """(rows,) codes."""

    @abstractmethod
    def expand(self, codes: NDArray) -> NDArray:
        """(rows, width) finite inputs."""

    @abstractmethod
    def surprise(self, cells: pd.Series, codes: NDArray) -> str | None:
        """A warning about cells of a sort that the training rows did not have."""

    def restore(self, codes: NDArray) -> Any:
        """Cells that read as these codes."""
        return codes

    @property
    def width(self) -> int:
        return self.expand(np.empty(0)).shape[1]


@dataclass(frozen=True)
class Unused(Column):
    """A column that is left out, such as an identifier."""

    reason: str

    kind = "unused"

    def read(self, cells: pd.Series) -> NDArray:
        return np.full(len(cells), np.nan)

    def expand(self, codes: NDArray) -> NDArray:
        return np.empty((len(codes), 0))

    def surprise(self, cells: pd.Series, codes: NDArray) -> None:
        return None


@dataclass(frozen=True)
class Number(Column):
    """Gaps take the value `fill`. If the training rows had any, a second input marks them."""

    fill: float = 0.0
    marks_gaps: bool = False

    kind = "number"

    def read(self, cells: pd.Series) -> NDArray:
        return to_numbers(cells)

    def expand(self, codes: NDArray) -> NDArray:
        gaps = np.isnan(codes)
        features = self._features(np.where(gaps, self.fill, codes))
        return np.column_stack(features + [gaps] * self.marks_gaps)

    def surprise(self, cells: pd.Series, codes: NDArray) -> str | None:
        if self.marks_gaps or not np.isnan(codes).any():
            return None
        return (
            f"Column {quoted(self.name)} has no value in {rows_of(cells[np.isnan(codes)])}, so "
            f"its median in the training rows was used. {TOO_NARROW}"
        )

    def _features(self, values: NDArray) -> list[NDArray]:
        return [values]


@dataclass(frozen=True)
class Boolean(Number):
    kind = "boolean"

    def read(self, cells: pd.Series) -> NDArray:
        text = as_text(cells)
        codes = text.str.lower().map(TRUTH_VALUES | {"1": 1.0, "0": 0.0}).to_numpy(float)
        if (unread := is_filled(text).to_numpy() & np.isnan(codes)).any():
            raise ValueError(
                f"{first_cell(text[unread])}, but held true or false in the training rows. "
                "Write true, false, yes, no, 1 or 0."
            )
        return codes

    def restore(self, codes: NDArray) -> Any:
        return pd.array(codes, "boolean")


@dataclass(frozen=True)
class Duration(Number):
    kind = "duration"

    def read(self, cells: pd.Series) -> NDArray:
        cells = cells.infer_objects()
        if cells.dtype.kind == "m":
            return cells.dt.total_seconds().to_numpy(float, na_value=np.nan)
        if cells.notna().any():
            raise ValueError(
                f"{first_cell(cells.dropna())}, but held durations in the training rows. "
                "Convert it with pandas.to_timedelta."
            )
        return np.full(len(cells), np.nan)

    def restore(self, codes: NDArray) -> Any:
        return pd.to_timedelta(codes, unit="s")


@dataclass(frozen=True)
class Date(Number):
    """Time itself, and a sine and a cosine for each of `cycles`."""

    cycles: Sequence[str] = ()
    order: str | None = None  # Of day and month, if the training rows were text that showed it.

    kind = "date"

    def read(self, cells: pd.Series) -> NDArray:
        return dates.to_seconds(cells, self.order)

    def restore(self, codes: NDArray) -> Any:
        return dates.from_seconds(codes)

    def _features(self, values: NDArray) -> list[NDArray]:
        angles = [math.tau * (values / CYCLES[cycle] % 1) for cycle in self.cycles]
        return [values, *(wave(angle) for angle in angles for wave in (np.sin, np.cos))]


@dataclass(frozen=True)
class Category(Column):
    """An indicator for each group, or one for two groups. Gaps are the level ''.

    Levels run from the commonest down. Each is its own group, except that the last group takes
    all that remain.
    """

    levels: Sequence[str]
    shares: Sequence[float]  # Of the training rows, in each group.

    kind = "category"

    def read(self, cells: pd.Series) -> NDArray:
        text, lookup = as_text(cells), Lookup(self.levels)
        return text.map({level: lookup.find(level) for level in text.unique()}).to_numpy(float)

    def expand(self, codes: NDArray) -> NDArray:
        groups = np.arange(len(self.shares))
        indicators = np.minimum(codes, groups[-1])[:, None] == groups
        # An unseen level is one more rare level, or failing those an average one.
        is_pooled = len(self.levels) > len(groups)
        unseen = groups == groups[-1] if is_pooled else np.asarray(self.shares)
        inputs = np.where(np.isnan(codes)[:, None], unseen, indicators).astype(float)
        return inputs[:, 1:] if len(groups) == 2 else inputs

    def surprise(self, cells: pd.Series, codes: NDArray) -> str | None:
        unseen = as_text(cells[np.isnan(codes)])
        if unseen.empty:
            return None
        levels = [quoted(level) if level else "no value" for level in unseen.unique()]
        stand_in = "a rare" if len(self.levels) > len(self.shares) else "an average"
        return (
            f"Column {quoted(self.name)} has {listed(levels)} in {rows_of(unseen)}, unseen in "
            f"the training rows and treated as {stand_in} category. {TOO_NARROW}"
        )

    def restore(self, codes: NDArray) -> Any:
        return pd.Categorical.from_codes(codes.astype(int), self.levels)


BY_KIND: dict[str, type[Column]] = {
    column.kind: column for column in (Unused, Number, Boolean, Duration, Date, Category)
}
