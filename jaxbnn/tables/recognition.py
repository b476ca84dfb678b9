"""What a training column holds, and so how to encode it."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables import clock, dates, numbers, suspects
from jaxbnn.tables.columns import (
    Boolean,
    Category,
    Column,
    Date,
    Duration,
    Number,
    Quantity,
    Unused,
)
from jaxbnn.tables.messages import first_cell, listed, quoted, rows_of
from jaxbnn.tables.names import folded
from jaxbnn.tables.style import Style
from jaxbnn.tables.text import TRUTH_VALUES, as_text, is_filled

MOST_GROUPS = 32
FEW_VALUES = 10  # With no more than this, all being different proves nothing.
IDENTIFYING_SHARE = 0.9  # Distinct texts over filled cells.
IDENTIFIER_WORDS = frozenset(["id", "uid", "uuid", "guid", "key", "unnamed"])
# These also name measurements, so the values must count the rows as well.
COUNTER_WORDS = frozenset(
    {"index", "idx", "row", "rowid", "rownum", "line", "no", "nr", "num", "number", "serial"}
    | {"record", "obs", "observation", "case", "sample", "subject", "participant", "patient"}
)
DATE_WORDS = frozenset(["date", "datum", "datetime", "day", "time", "timestamp", "at", "on"])
AS_CATEGORIES = (
    "If the column holds categories, convert it with astype('category'), or on the command "
    "line name it after --categorical."
)

SAMPLED_CELLS = 2000  # Tried as dates and times.
SERIAL_DAYS = 20000, 60000  # From 1954 to 2064, as spreadsheets count.

Recognised = tuple[Column, NDArray, list[str]]  # With the codes, and warnings.


def recognise(cells: pd.Series, style: Style) -> Recognised:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _category(as_text(cells), style)
    if (kind := _quantity_kind(cells)) is not None:
        return _quantity(cells, kind, style)
    text = as_text(cells)
    filled = text[text != ""]
    distinct = filled.nunique()
    if distinct > FEW_VALUES and distinct > IDENTIFYING_SHARE * len(filled):
        return unused(cells, "looks like an identifier, since its rows hardly ever share a text")
    text, notes = merge_spellings(text)
    if _is_mostly(numbers.resembles_number(filled), filled):
        notes.append(
            f"Column {quoted(cells.name)} is read as categories, although it has values such as "
            f"{quoted(filled.iloc[0])}. If they are numbers, remove the units."
        )
    column, codes, more = _category(text, style)
    return column, codes, notes + more


def describe_quantity(column: Quantity, cells: pd.Series, codes: NDArray) -> Recognised:
    """The column fitted to its training codes, whether or not they are of any use."""
    codes, gaps = suspects.without_rounding(codes), np.isnan(codes)
    notes = suspects.gap_marks(cells, codes) if isinstance(column, Number) else []
    if gaps.all():
        notes.append(f"Column {quoted(cells.name)} is empty, so it is not used.")
    elif gaps.any():
        notes.append(
            f"Column {quoted(cells.name)} has no value in {rows_of(cells[gaps])}. Those rows are "
            "kept, with the column's median and an extra input that marks the gap."
        )
    return column.fitted(codes), codes, notes


def unused(cells: pd.Series, reason: str, advice: str = "") -> Recognised:
    note = f"Column {quoted(cells.name)} {reason}, so it is not used. {advice}"
    return Unused(str(cells.name), reason), np.empty(0), [note.strip()]


def _quantity_kind(cells: pd.Series) -> type[Quantity] | None:
    """The kind of a column with one quantity in it, or None for other text."""
    by_dtype: dict[str, type[Quantity]] = {"b": Boolean, "M": Date, "m": Duration}
    by_dtype |= dict.fromkeys("iuf", Number)
    if cells.dtype.kind in by_dtype:
        return by_dtype[cells.dtype.kind]
    _check_simple(cells)
    text = as_text(cells)
    filled = text[is_filled(text)]
    if filled.empty:
        return Number if text.nunique() <= 1 else None
    if (written := numbers.Written(filled)).is_plain.all():
        return Number
    if filled.str.lower().isin(TRUTH_VALUES).all() and not text.str.lower().eq("none").any():
        return Boolean
    sample = filled.iloc[:: 1 + len(filled) // SAMPLED_CELLS]
    is_date, is_time = dates.Written(sample).is_date, clock.is_time(sample)
    if _is_mostly(is_date, sample) and is_date.sum() >= is_time.sum():  # 18.03.04 is both.
        return Date
    distinct = filled.nunique()
    if is_time.all() or (_is_mostly(is_time, sample) and distinct > FEW_VALUES):
        return Duration
    if filled.is_unique and _words(cells) & IDENTIFIER_WORDS:
        return None
    is_number, have_one_unit = written.holds(bool), len(set(map(str.lower, written.units))) == 1
    if is_number.all() and have_one_unit and distinct > min(FEW_VALUES, len(filled) / 2):
        return Number
    are_labels = not written.is_plain.any() and distinct <= FEW_VALUES  # As in 1st, 2nd, 3rd.
    if _is_mostly(numbers.resembles_number(filled), filled) and not are_labels:
        odd = ~written.have_usual_unit if is_number.all() else ~is_number
        raise ValueError(
            f"{first_cell(filled[odd])}, unlike the rest of what looks like a column of numbers. "
            "Write numbers in one unit, and leave unknown ones empty, or on the command line name "
            f"their mark after --missing. {AS_CATEGORIES}"
        )
    return None


def _quantity(cells: pd.Series, kind: type[Quantity], style: Style) -> Recognised:
    codes, found = kind(str(cells.name)).parse(cells, style)
    column, codes, notes = describe_quantity(found, cells, codes)
    known, words = codes[~np.isnan(codes)], _words(cells)
    if not len(known):
        return unused(cells, "is empty")
    if len(known) == len(codes) and known.min() == known.max():
        return unused(cells, "is constant")
    if kind is Number and _are_serial(known):
        counts_rows = np.ptp(known) == len(known) - 1
        if words & IDENTIFIER_WORDS or (counts_rows and (words & COUNTER_WORDS or not words)):
            return unused(
                cells, "looks like an identifier or a row number", "To use it, rename it."
            )
        # Years and doses count up too, and to lose one would be far worse than to keep a counter.
        if counts_rows and known.min() in (0, 1):
            notes.append(
                f"Column {quoted(cells.name)} counts the rows, and is used as an input. If it is "
                "only a row number, drop it, or on the command line name it after --ignore."
            )
    if kind is Number and words & DATE_WORDS and (np.digitize(known, SERIAL_DAYS) == 1).all():
        notes.append(
            f"Column {quoted(cells.name)} seems to hold dates as a spreadsheet's serial numbers. "
            "It is used as numbers, without weeks or seasons. To have those, format it as dates."
        )
    return column, codes, notes


def _category(text: pd.Series, style: Style) -> Recognised:
    counts = text.value_counts()
    if len(counts) == 1:
        return unused(text, "is constant" if text.iloc[0] else "is empty")
    # Ties go by name, so that neither the order of the rows nor letter case matters.
    levels = sorted(counts.index, key=lambda level: (-counts[level], folded(level), level))
    sizes, notes = counts[levels].tolist(), []
    if len(levels) > MOST_GROUPS:
        sizes[MOST_GROUPS - 1 :] = [sum(sizes[MOST_GROUPS - 1 :])]
    if "" in counts:
        notes.append(
            f"Column {quoted(text.name)} has no value in {rows_of(text[text == ''])}. Those rows "
            "are kept, as a category of their own."
        )
    stand_ins = list(range(len(levels))) if len(levels) == len(sizes) else []  # Else it is rare.
    shares = [size / len(text) for size in sizes]
    column = Category(str(text.name), levels, shares, stand_ins=stand_ins)
    return column, column.read(text, style), notes


def merge_spellings(text: pd.Series) -> tuple[pd.Series, list[str]]:
    """Give texts that differ only in letter case or spacing their commonest spelling."""
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    usual: dict[str, str] = {}
    spelling = {level: usual.setdefault(folded(level), level) for level in counts.index}
    merged = [
        f"{quoted(odd)} as {quoted(level)}" for odd, level in spelling.items() if odd != level
    ]
    note = (
        f"Column {quoted(text.name)}: read {listed(merged)}. To keep them apart, convert it with "
        "astype('category'), or on the command line name it after --categorical."
    )
    return text.map(spelling).astype(object), [note] if merged else []


def _check_simple(cells: pd.Series) -> None:
    compound = (list, tuple, set, dict, np.ndarray, bytes, complex)
    if any(issubclass(kind, compound) for kind in set(map(type, cells.to_numpy(object)))):
        odd = [isinstance(cell, compound) for cell in cells]
        raise ValueError(
            f"{first_cell(cells[odd])}, which is not a real number, a text or a date. "
            "Split the column into such, or leave it out."
        )


def _is_mostly(holds: NDArray, text: pd.Series) -> bool:
    """Whether it holds for half the cells, or for over half the distinct texts."""
    return bool(holds.mean() >= 0.5 or holds[~text.duplicated().to_numpy()].mean() > 0.5)


def _are_serial(values: NDArray) -> bool:
    is_whole = len(values) > FEW_VALUES and (values % 1 == 0).all()
    return bool(is_whole and len(np.unique(values)) == len(values))


def _words(cells: pd.Series) -> set[str]:
    """The words of a name such as 'order_id' or 'OrderID'. '#' has none."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(cells.name))
    return set(re.findall(r"[^\W_]+", spaced.lower()))
