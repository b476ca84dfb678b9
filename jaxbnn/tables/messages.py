"""How warnings and errors point at a table's cells."""

import difflib
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

LISTED = 5
LONGEST_QUOTE = 60


class DataWarning(UserWarning):
    """A table was used, but not quite as it stands."""


def warn(notes: Iterable[str], stacklevel: int) -> None:
    for text in notes:
        warnings.warn(text, DataWarning, stacklevel=stacklevel + 1)


def quoted(value: Any) -> str:
    text = str(value)
    return repr(text if len(text) <= LONGEST_QUOTE else text[: LONGEST_QUOTE - 1] + "…")


def listed(items: Sequence[Any], most: int = LISTED) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def rows_of(cells: pd.Series) -> str:
    """The rows of these cells, by their labels in the table's index."""
    return f"row{'s' * (len(cells) != 1)} {listed(cells.index)}"


def first_cell(cells: pd.Series) -> str:
    """The opening of a message about faulty cells of one column."""
    others = f" (the first of {len(cells):,} such cells)" if len(cells) > 1 else ""
    value, row = quoted(cells.iloc[0]), cells.index[0]
    return f"Column {quoted(cells.name)} has {value} in row {row}{others}"


def no_such_column(name: str, present: Sequence[str]) -> str:
    by_spelling = {other.casefold(): other for other in present}
    guesses = difflib.get_close_matches(name.casefold(), by_spelling, n=1)
    hint = f" Did you mean {quoted(by_spelling[guesses[0]])}?" if guesses else ""
    if len(present) == 1 and name.casefold() in present[0].casefold():
        hint = " If a file's columns were not told apart, pass --separator."
    names = listed([quoted(other) for other in present], 20)
    return f"There is no column {quoted(name)}.{hint} The table has: {names}."
