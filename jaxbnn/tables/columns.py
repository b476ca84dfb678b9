"""The kinds of column.

Each reads a column's cells as *codes*, one number a row with NaN for a gap, and expands codes
into the network's inputs. Columns are frozen dataclasses of plain JSON values.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables import clock, dates, numbers
from jaxbnn.tables.messages import first_cell, listed, quoted, rows_of
from jaxbnn.tables.names import Lookup, digest, folded
from jaxbnn.tables.style import Style
from jaxbnn.tables.text import TRUTH_VALUES, as_text, is_filled

CYCLES = {"day": dates.DAY, "week": 7 * dates.DAY, "year": 365.2425 * dates.DAY}
STAND_INS = 24  # Quantiles of a column.
FAR = 0.5  # Beyond the training rows' span, in its widths.


@dataclass(frozen=True)
class Column(ABC):
    name: str
    # The codes that an unknown cell may stand for. Without any, `expand` gives it one value.
    stand_ins: Sequence[float] = field(default=(), kw_only=True)

    kind: ClassVar[str]

    def __post_init__(self) -> None:
        object.__setattr__(self, "stand_ins", tuple(self.stand_ins))  # JSON gives a list.

    @abstractmethod
    def read(self, cells: pd.Series, style: Style) -> NDArray:
        """(rows,) codes."""

    @abstractmethod
    def expand(self, codes: NDArray) -> NDArray:
        """(rows, width) finite inputs, from an array of NumPy's or of JAX's."""

    def surprises(self, cells: pd.Series, codes: NDArray) -> list[str]:
        """Warnings about cells of a sort that the training rows did not have."""
        return []

    def restore(self, codes: NDArray) -> Any:
        """Cells that read as these codes."""
        return codes

    def without_rare_values(self) -> Self:
        """The column with no more of the training cells than its inputs need."""
        return self

    @property
    def width(self) -> int:
        return self.expand(np.empty(0)).shape[1]

    def _in_place(self, with_stand_ins: str, without: str) -> str:
        if self.stand_ins:
            return f"{with_stand_ins}, which widens the intervals."
        return f"{without}. Intervals leave out that uncertainty until you fit again."


@dataclass(frozen=True)
class Unused(Column):
    """A column that is left out, such as an identifier."""

    reason: str

    kind = "unused"

    def read(self, cells: pd.Series, style: Style) -> NDArray:
        return np.full(len(cells), np.nan)

    def expand(self, codes: NDArray) -> NDArray:
        return np.empty((len(codes), 0))


@dataclass(frozen=True)
class Quantity(Column):
    """If the training rows had gaps, they take the value `fill` and a second input marks them."""

    fill: float = 0.0
    marks_gaps: bool = False
    span: Sequence[float] | None = None  # Round numbers about the training values, if they vary.

    @abstractmethod
    def parse(self, cells: pd.Series, style: Style) -> tuple[NDArray, Self]:
        """The codes, and the column with the way in which these cells were written."""

    def read(self, cells: pd.Series, style: Style) -> NDArray:
        return self.parse(cells, style)[0]

    def fitted(self, codes: NDArray) -> Self:
        """The column for these training codes."""
        known = codes[~np.isnan(codes)]
        if not len(known):
            return self
        median = float(np.quantile(known, 0.5, method="lower"))
        marks_gaps = len(known) < len(codes)
        stand_ins = [] if marks_gaps else _round_quantiles(known)
        return replace(
            self, fill=median, marks_gaps=marks_gaps, span=span_of(known), stand_ins=stand_ins
        )

    def expand(self, codes: NDArray) -> NDArray:
        xp = codes.__array_namespace__()
        gaps = xp.isnan(codes)
        features = self._features(xp.where(gaps, self.fill, codes))
        return xp.column_stack(features + [gaps] * self.marks_gaps)

    def surprises(self, cells: pd.Series, codes: NDArray) -> list[str]:
        notes = []
        if not self.marks_gaps and np.isnan(codes).any():
            notes.append(
                f"Column {quoted(self.name)} has no value in {rows_of(cells[np.isnan(codes)])}, so "
                f"{self._in_place('it is averaged over the training values', 'its median is used')}"
            )
        if (is_far := self._is_far(codes)).any():
            notes.append(
                f"{first_cell(cells[is_far])}, far outside the training rows, which lie within "
                f"{self._shown_span()}. Predictions there rest on the prior alone."
            )
        return notes

    def _features(self, values: NDArray) -> list[NDArray]:
        return [values]

    def _is_far(self, codes: NDArray) -> NDArray[np.bool_]:
        low, high = self.span or (-math.inf, math.inf)
        return (codes < low - FAR * (high - low)) | (codes > high + FAR * (high - low))

    def _shown_span(self) -> str:
        low, high = self.restore(np.array(self.span))
        return f"{low:.12g} to {high:.12g}" if isinstance(low, float) else f"{low} to {high}"


@dataclass(frozen=True)
class Number(Quantity):
    """The last three fields are the `Notation` of the training cells, if those were text."""

    decimal: str | None = None
    is_grouped: bool = False
    unit: str | None = None

    kind = "number"

    def parse(self, cells: pd.Series, style: Style) -> tuple[NDArray, Self]:
        known = numbers.Notation(self.decimal, self.is_grouped)
        values, found = numbers.to_numbers(
            cells, style.dialect.decimal, partial(style.notation, known)
        )
        if marks := numbers.marked_values(style.dialect.missing, found):
            values = np.where(np.isin(values, marks), np.nan, values)
        if self.unit is not None and not self._is_same_unit(values, found):
            wrote = f"were in {quoted(self.unit)}" if self.unit else "had no unit"
            raise ValueError(
                f"{first_cell(cells[~np.isnan(values)])}, but the training rows {wrote}. Write "
                "its numbers as they were written there."
            )
        return values, replace(self, **(found or numbers.Notation(unit=""))._asdict())

    def _is_same_unit(self, values: NDArray, found: numbers.Notation | None) -> bool:
        if np.isnan(values).all():
            return True
        if found is None:  # A number that is no text stands for itself, so 20% is 0.2.
            return self.unit != "%" or not self._is_far(values).any()
        if not found.unit:
            return self.unit != "%"
        if self.unit:
            return found.unit.casefold() == self.unit.casefold()
        if found.unit == "%":  # The bare training numbers may have been shares or percentages.
            return bool(self._is_far(100 * values).any() and not self._is_far(values).any())
        return numbers.is_currency(found.unit)


@dataclass(frozen=True)
class Boolean(Quantity):
    kind = "boolean"

    def parse(self, cells: pd.Series, style: Style) -> tuple[NDArray, Self]:
        text = as_text(cells)
        codes = text.str.lower().map(TRUTH_VALUES | {"1": 1.0, "0": 0.0}).to_numpy(float)
        if (unread := is_filled(text).to_numpy() & np.isnan(codes)).any():
            raise ValueError(
                f"{first_cell(text[unread])}, but held true or false in the training rows. "
                "Write true, false, yes, no, 1 or 0."
            )
        return codes, self

    def restore(self, codes: NDArray) -> Any:
        return pd.array(codes.round(), "boolean")


@dataclass(frozen=True)
class Duration(Quantity):
    """Seconds, which for a time of day count from midnight."""

    kind = "duration"

    def parse(self, cells: pd.Series, style: Style) -> tuple[NDArray, Self]:
        return clock.to_seconds(cells), self

    def restore(self, codes: NDArray) -> Any:
        return pd.to_timedelta(codes, unit="s")


@dataclass(frozen=True)
class Date(Quantity):
    """Time itself, and a sine and a cosine for each of `cycles`. The rest is its `Calendar`."""

    cycles: Sequence[str] = ()
    order: str | None = None
    is_dotted: bool = False
    first_year: int | None = None

    kind = "date"

    def parse(self, cells: pd.Series, style: Style) -> tuple[NDArray, Self]:
        known = dates.Calendar(self.order, self.is_dotted, self.first_year)
        seconds, found = dates.to_seconds(
            cells, style.dialect.dates, known, lambda: style.date_orders
        )
        return seconds, replace(self, **found._asdict())

    def fitted(self, codes: NDArray) -> Self:
        """With the cycles that the dates go round twice, in steps fine enough to tell a trend."""
        seconds = np.unique(codes[~np.isnan(codes)])
        step = np.median(np.diff(seconds)) if len(seconds) > 1 else math.inf
        cycles = [
            name
            for name, period in CYCLES.items()
            if step < period / 3 and np.ptp(seconds) >= 2 * period
        ]
        return replace(super().fitted(codes), cycles=cycles)

    def restore(self, codes: NDArray) -> Any:
        return dates.from_seconds(codes)

    def _features(self, values: NDArray) -> list[NDArray]:
        angles = [math.tau * (values / CYCLES[cycle] % 1) for cycle in self.cycles]
        xp = values.__array_namespace__()
        return [values, *(wave(angle) for angle in angles for wave in (xp.sin, xp.cos))]

    def _shown_span(self) -> str:
        return " to ".join(np.datetime_as_string(self.restore(np.array(self.span)), "D"))


@dataclass(frozen=True)
class Category(Column):
    """An indicator for each group, or one for two groups. Gaps are the level ''.

    Levels run from the commonest down. Each is its own group, except that the last group takes
    all that remain. A model may then give levels `effects` as well, by the same rule.
    """

    levels: Sequence[str]
    shares: Sequence[float]  # Of the training rows, in each group.
    unlisted: int = 0  # Levels of the last group that are left out of `levels` and `digests`.
    effects: int = 0
    digests: Sequence[str] = ()  # Of further levels, which have effects but may not be named.

    kind = "category"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "digests", tuple(self.digests))

    @property
    def count(self) -> int:
        return len(self.levels) + len(self.digests) + self.unlisted

    @property
    def is_pooled(self) -> bool:
        return self.count > len(self.shares)

    @property
    def told_apart(self) -> int:
        return max(len(self.shares) - self.is_pooled, self.effects - 1)

    def read(self, cells: pd.Series, style: Style) -> NDArray:
        text, known = as_text(cells), digest if self.digests else str
        lookup = Lookup(
            [*map(known, self.levels), *self.digests],
            (lambda own: own.partition(":")[2]) if self.digests else folded,
        )
        return text.map({own: lookup.find(known(own)) for own in text.unique()}).to_numpy(float)

    def expand(self, codes: NDArray) -> NDArray:
        xp, groups = codes.__array_namespace__(), np.arange(len(self.shares))
        indicators = xp.minimum(codes, groups[-1])[:, None] == groups
        # An unseen level is one more rare level, or failing those an average one.
        unseen = groups == groups[-1] if self.is_pooled else np.asarray(self.shares)
        inputs = xp.where(xp.isnan(codes)[:, None], unseen, indicators).astype(float)
        return inputs[:, 1:] if len(groups) == 2 else inputs

    def surprises(self, cells: pd.Series, codes: NDArray) -> list[str]:
        unseen = as_text(cells[np.isnan(codes)])
        if unseen.empty:
            return []
        levels = [quoted(level) if level else "no value" for level in unseen.unique()]
        seen = "rare or unseen" if self.unlisted else "unseen"
        treated = self._in_place("treated as a new category", "treated as an average category")
        if self.is_pooled:
            treated = f"treated as a {'new' if self.effects > self.count else 'rare'} category."
        return [
            f"Column {quoted(self.name)} has {listed(levels)} in {rows_of(unseen)}, {seen} in "
            f"the training rows and {treated}"
        ]

    def restore(self, codes: NDArray) -> Any:
        return pd.Categorical.from_codes(codes.astype(int), self.levels)

    def without_rare_values(self) -> Self:
        kept = self.levels[: len(self.shares) - self.is_pooled]
        digests = [*map(digest, self.levels[len(kept) : self.told_apart]), *self.digests]
        unlisted = self.count - len(kept) - len(digests)
        return replace(self, levels=kept, digests=digests, unlisted=unlisted)


def _round_quantiles(values: NDArray) -> list[float]:
    """Evenly spaced, and rounded so as to give away no value that few rows share."""
    shares = (np.arange(STAND_INS) + 0.5) / STAND_INS
    found = np.quantile(values, shares, method="inverted_cdf")
    distinct, counts = np.unique(values, return_counts=True)
    # Each is rounded by about its distance from the median, which suits skewed values too.
    distances = abs(found / 2 - found[STAND_INS // 2] / 2)
    if not distances.any():
        return found[:1].tolist()
    least = np.median(distances[distances > 0])
    steps = np.maximum(10 ** np.floor(np.log10(np.maximum(distances, least))), np.finfo(float).tiny)
    is_common = counts[np.searchsorted(distinct, found)] * STAND_INS >= max(len(values), 100)
    return np.where(
        is_common | (len(distinct) <= 2), found, steps * np.round(found / steps)
    ).tolist()


def span_of(values: NDArray) -> list[float] | None:
    """Round bounds on the values, so that the least and the greatest are not given away."""
    low, high = float(values.min()), float(values.max())
    if not 0 < (quarter := high / 4 - low / 4) < math.inf:
        return None
    step = 10.0 ** math.floor(math.log10(quarter)) or quarter
    return [step * math.floor(low / step), step * math.ceil(high / step)]


BY_KIND: dict[str, type[Column]] = {
    column.kind: column for column in (Unused, Number, Boolean, Duration, Date, Category)
}
