"""Matching names and categories, whatever their letter case, spacing and final full stop."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from jaxbnn.tables.messages import no_such_column, quoted


def folded(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).removesuffix(".") or text


class Lookup:
    """Positions of names: by exact spelling, or else by folded spelling if only one has it."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = {name: position for position, name in enumerate(names)}
        uses = Counter(map(folded, self._exact))
        self._loose = {
            folded(name): i for name, i in self._exact.items() if uses[folded(name)] == 1
        }

    def find(self, name: str) -> int | None:
        return self._exact.get(name, self._loose.get(folded(name)))


def column_names(table: pd.DataFrame) -> list[str]:
    return [str(name) for name in table.columns]


def select(table: pd.DataFrame, wanted: Iterable[str]) -> list[pd.Series]:
    """The columns with these names."""
    present, wanted = column_names(table), list(wanted)
    lookup, uses, taken = Lookup(present), Counter(present), set(wanted)
    columns = []
    for name in wanted:
        position = lookup.find(name)
        # "t" must not stand in for a missing "T" when both are wanted.
        if position is None or (present[position] != name and present[position] in taken):
            raise ValueError(no_such_column(name, present))
        if uses[present[position]] > 1:
            raise ValueError(f"Several columns are called {quoted(name)}. Rename all but one.")
        columns.append(table.iloc[:, position].rename(present[position]))
    return columns
