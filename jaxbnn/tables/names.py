"""Matching names and categories, whatever their letter case, spacing and final full stop."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable

import pandas as pd

from jaxbnn.tables.messages import no_such_column, quoted


def folded(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).removesuffix(".") or text


def unspaced(name: str) -> str:
    """One spelling for floor_area, 'Floor Area', floorArea and R's floor.area."""
    return re.sub(r"(?<=\w)[ _.-]+(?=\w)", "", folded(name))


def digest(text: str) -> str:
    """By which a text is known again without being stored: exactly, and after the colon folded."""
    spellings = (own.encode(errors="surrogatepass") for own in (text, folded(text)))
    return ":".join(hashlib.blake2b(own, digest_size=8).hexdigest() for own in spellings)


class Lookup:
    """Positions of names: by exact spelling, or else by the first fold under which one has it."""

    def __init__(self, names: Iterable[str], *folds: Callable[[str], str]) -> None:
        exact = {name: position for position, name in enumerate(names)}
        self._positions: list[tuple[Callable[[str], str], dict[str, int]]] = [(str, exact)]
        for fold in folds:
            uses = Counter(map(fold, exact))
            loose = {fold(name): i for name, i in exact.items() if uses[fold(name)] == 1}
            self._positions.append((fold, loose))

    def find(self, name: str) -> int | None:
        return next((own[fold(name)] for fold, own in self._positions if fold(name) in own), None)


def column_names(table: pd.DataFrame) -> list[str]:
    return [str(name) for name in table.columns]


def select(table: pd.DataFrame, wanted: Iterable[str]) -> list[pd.Series]:
    """The columns with these names."""
    present, wanted = column_names(table), list(wanted)
    lookup, uses = Lookup(present, folded, unspaced), Counter(present)
    claims = Counter(map(lookup.find, set(wanted)))
    columns = []
    for name in wanted:
        position = lookup.find(name)
        # "t" must not stand in for a missing "T" when both are wanted.
        if position is None or (present[position] != name and claims[position] > 1):
            raise ValueError(no_such_column(name, present))
        if uses[present[position]] > 1:
            raise ValueError(f"Several columns are called {quoted(name)}. Rename all but one.")
        columns.append(table.iloc[:, position].rename(present[position]))
    return columns
