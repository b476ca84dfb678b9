"""How a table is written: what the user has declared, and what its columns show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from jaxbnn.tables import dates, numbers
from jaxbnn.tables.numbers import Notation
from jaxbnn.tables.text import as_text, is_filled

SAMPLED_ROWS = 200  # Searched for the decimal mark.


@dataclass(frozen=True)
class Dialect:
    """What the user has declared. What is None is found from the file."""

    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Style:
    """It settles the cells that their own column leaves open. `cells` are the whole table's."""

    dialect: Dialect = Dialect()
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)

    def notation(self, known: Notation) -> Notation:
        """What the other columns prove, or else what is `known` from training, or else is usual."""
        has_semicolons = self.dialect.separator == ";"
        if len(self._marks) == 1:
            (mark,) = self._marks
            was_grouped = known.is_grouped and known.decimal == mark
            return Notation(mark, mark == "." or has_semicolons or was_grouped)
        if known.decimal:
            return known
        return Notation(None if self._marks or has_semicolons else ".")

    @cached_property
    def date_orders(self) -> dict[bool, str | None]:
        return dates.shown_orders(_texts(self.cells))

    @cached_property
    def _marks(self) -> set[str | None]:
        texts = _texts(self.cells[:SAMPLED_ROWS])
        return {numbers.Written(text[is_filled(text)]).proven_mark for text in texts} - {None}


def _texts(table: pd.DataFrame) -> Iterator[pd.Series]:
    """The cells that are text, column by column. A workbook's numbers show no notation."""
    for _, cells in table.items():
        if cells.dtype.kind == "O":
            yield as_text(cells[[isinstance(cell, str) for cell in cells]])
