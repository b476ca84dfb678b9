"""Cells as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

# Only among numbers, dates and truth values: as a category, "NA" may be North America.
MISSING_MARKS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "missing", "\\n"}
    | {"?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
)
TRUTH_VALUES = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
# Not Unicode's compatibility form, which would turn 10² into 102.
TO_ASCII = str.maketrans(
    {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # Full-width forms.
    | dict.fromkeys(map(ord, "\N{MINUS SIGN}\N{EN DASH}"), ord("-"))
    | dict.fromkeys(map(ord, "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"), ord(" "))
    | {ord("\N{RIGHT SINGLE QUOTATION MARK}"): ord("'")}
)


def as_text(cells: pd.Series) -> pd.Series:
    """Each cell without surrounding space or NUL characters. An empty cell is ''."""
    values = cells.astype(object).to_numpy(na_value="")
    return pd.Series(list(map(spelling, values)), cells.index, object, cells.name)


def spelling(cell: Any) -> str:
    if isinstance(cell, float):  # One gap turns a pandas column of whole numbers into floats.
        return str(cell).removesuffix(".0")
    return str(cell).replace("\0", "").strip()


def is_filled(text: pd.Series) -> pd.Series:
    filled = [cell != "" and cell.lower() not in MISSING_MARKS for cell in text.to_numpy()]
    return pd.Series(filled, text.index, bool)


def without_marks(cells: pd.Series, marks: Sequence[str]) -> pd.Series:
    """The cells, with gaps in place of those that spell one of the marks."""
    if not marks:
        return cells
    is_mark = as_text(cells).str.lower().isin([mark.strip().lower() for mark in marks])
    return cells.mask(np.asarray(is_mark))
