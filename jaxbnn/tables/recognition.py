"""What a training column holds, and so how to encode it."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables import dates, numbers
from jaxbnn.tables.columns import CYCLES, Boolean, Category, Column, Date, Duration, Number, Unused
from jaxbnn.tables.messages import first_cell, listed, quoted, rows_of
from jaxbnn.tables.names import folded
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
AS_CATEGORIES = (
    "If the column holds categories, convert it with astype('category'), or on the command "
    "line name it after --categorical."
)

Recognised = tuple[Column, list[str]]  # With warnings.


def recognise(cells: pd.Series) -> Recognised:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _category(as_text(cells))
    if (kind := scalar_kind(cells)) is not None:
        return _scalar(cells, kind)
    text = as_text(cells)
    filled = text[text != ""]
    distinct = filled.nunique()
    if distinct > FEW_VALUES and distinct > IDENTIFYING_SHARE * len(filled):
        return _unused(cells, "looks like an identifier, since its rows hardly ever share a text")
    text, notes = _merge_spellings(text)
    if _is_mostly(numbers.resembles_number(filled), filled):
        notes.append(
            f"Column {quoted(cells.name)} is read as categories, although it has values such as "
            f"{quoted(filled.iloc[0])}. If they are numbers, remove the units."
        )
    column, more = _category(text)
    return column, notes + more


def scalar_kind(cells: pd.Series) -> type[Number] | None:
    """The kind of a column with one quantity in it, or None for other text."""
    by_dtype = {"b": Boolean, "i": Number, "u": Number, "f": Number, "M": Date, "m": Duration}
    if cells.dtype.kind in by_dtype:
        return by_dtype[cells.dtype.kind]
    if any(numbers.plain_numbers(cells, mark) is not None for mark in numbers.PATTERNS):
        return Number
    _check_simple(cells)
    text = as_text(cells)
    filled = text[is_filled(text)]
    if filled.empty:
        return Number if text.nunique() <= 1 else None
    if filled.str.lower().isin(TRUTH_VALUES).all() and not text.str.lower().eq("none").any():
        return Boolean
    is_number = numbers.is_number(filled)
    if is_number.all():
        return Number
    if _is_mostly(dates.is_date(filled), filled):
        return Date
    are_labels = not is_number.any() and filled.nunique() <= FEW_VALUES  # As in 1st, 2nd, 3rd.
    are_identifiers = filled.is_unique and _words(cells) & IDENTIFIER_WORDS
    if _is_mostly(numbers.resembles_number(filled), filled) and not (are_labels or are_identifiers):
        raise ValueError(
            f"{first_cell(filled[~is_number])}, which is not a number, in what looks like a column "
            f"of numbers. Write plain numbers, and leave unknown ones empty. {AS_CATEGORIES}"
        )
    return None


def _scalar(cells: pd.Series, kind: type[Number]) -> Recognised:
    column = kind(str(cells.name))
    codes = column.read(cells)
    gaps = np.isnan(codes)
    known = codes[~gaps]
    if gaps.all():
        return _unused(cells, "is empty")
    if not gaps.any() and np.ptp(known) == 0:
        return _unused(cells, "is constant")
    notes = []
    if kind is Number and _are_serial(known):
        words, counts_rows = _words(cells), np.ptp(known) == len(known) - 1
        if words & IDENTIFIER_WORDS or (counts_rows and (words & COUNTER_WORDS or not words)):
            return _unused(
                cells, "looks like an identifier or a row number", "To use it, rename it."
            )
        # Years and doses count up too, and to lose one would be far worse than to keep a counter.
        if counts_rows and known.min() in (0, 1):
            notes.append(
                f"Column {quoted(cells.name)} counts the rows, and is used as an input. If it is "
                "only a row number, drop it, or on the command line name it after --ignore."
            )
    if gaps.any():
        notes.append(
            f"Column {quoted(cells.name)} has no value in {rows_of(cells[gaps])}. Those rows are "
            "kept, with the column's median and an extra input that marks the gap."
        )
    median = float(np.quantile(known, 0.5, method="lower"))
    column = replace(column, fill=median, marks_gaps=bool(gaps.any()))
    if isinstance(column, Date):
        column = replace(column, cycles=_cycles(known), order=dates.proven_order(cells))
    return column, notes


def _cycles(seconds: NDArray) -> list[str]:
    """The cycles that the dates go round twice, at steps fine enough to tell from a trend."""
    step = np.median(np.diff(np.unique(seconds))) if np.ptp(seconds) else 0
    return [
        name
        for name, period in CYCLES.items()
        if np.ptp(seconds) >= 2 * period and step < period / 3
    ]


def _category(text: pd.Series) -> Recognised:
    counts = text.value_counts()
    if len(counts) == 1:
        return _unused(text, "is constant" if text.iloc[0] else "is empty")
    # Ties go by name, so that neither the order of the rows nor letter case matters.
    levels = sorted(counts.index, key=lambda level: (-counts[level], folded(level), level))
    sizes, notes = counts[levels].tolist(), []
    if len(levels) > MOST_GROUPS:
        sizes[MOST_GROUPS - 1 :] = [sum(sizes[MOST_GROUPS - 1 :])]
        notes.append(
            f"Column {quoted(text.name)} has {len(levels):,} categories. The commonest "
            f"{MOST_GROUPS - 1} are told apart; the others, in {sizes[-1]:,} rows, count as one."
        )
    if "" in counts:
        notes.append(
            f"Column {quoted(text.name)} has no value in {rows_of(text[text == ''])}. Those rows "
            "are kept, as a category of their own."
        )
    return Category(str(text.name), levels, [size / len(text) for size in sizes]), notes


def _merge_spellings(text: pd.Series) -> tuple[pd.Series, list[str]]:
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


def _unused(cells: pd.Series, reason: str, advice: str = "") -> Recognised:
    note = f"Column {quoted(cells.name)} {reason}, so it is not used. {advice}"
    return Unused(str(cells.name), reason), [note.strip()]


def _check_simple(cells: pd.Series) -> None:
    compound = (list, tuple, set, dict, np.ndarray, bytes, complex)
    if (odd := np.array([isinstance(cell, compound) for cell in cells], bool)).any():
        raise ValueError(
            f"{first_cell(cells[odd])}, which is not a real number, a text or a date. "
            "Split the column into such, or leave it out."
        )


def _is_mostly(holds: pd.Series, text: pd.Series) -> bool:
    """Whether it holds for half the cells, or for over half the distinct texts."""
    return bool(holds.mean() >= 0.5 or holds[~text.duplicated().to_numpy()].mean() > 0.5)


def _are_serial(values: NDArray) -> bool:
    is_whole = len(values) > FEW_VALUES and (values % 1 == 0).all()
    return bool(is_whole and len(np.unique(values)) == len(values))


def _words(cells: pd.Series) -> set[str]:
    """The words of a name such as 'order_id' or 'OrderID'. '#' has none."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(cells.name))
    return set(re.findall(r"[^\W_]+", spaced.lower()))
