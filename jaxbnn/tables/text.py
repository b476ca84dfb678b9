"""Cells as text."""

from typing import Any

import pandas as pd

# Only among numbers, dates and truth values: as a category, "NA" may be North America.
MISSING_MARKS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "missing", "\\n"}
    | {"?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
)
TRUTH_VALUES = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def as_text(cells: pd.Series) -> pd.Series:
    """Each cell without surrounding space. An empty cell is ''."""
    texts = [_spelling(cell) for cell in cells.astype(object).where(cells.notna(), "")]
    return pd.Series(texts, cells.index, object, cells.name)


def is_filled(text: pd.Series) -> pd.Series:
    return (text != "") & ~text.str.lower().isin(MISSING_MARKS)


def _spelling(cell: Any) -> str:
    # One gap turns a pandas column of whole numbers into floats.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
