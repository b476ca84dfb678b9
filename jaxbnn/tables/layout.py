"""Where the table lies among a file's rows: below titles, and beside empty columns."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from jaxbnn.tables.messages import listed, quoted, rows_of
from jaxbnn.tables.names import unspaced
from jaxbnn.tables.text import spelling

HEADER_WITHIN = 50  # Rows.

Row = list[Any]


class Grid:
    """Rows of cells, whose header is the row that names the `wanted` columns, or else the most."""

    def __init__(self, rows: list[Row], wanted: Sequence[str]) -> None:
        rows, names = [row for row in rows if any(map(spelling, row))], set(map(unspaced, wanted))
        tops = [list(filter(None, map(spelling, row))) for row in rows[:HEADER_WITHIN]]
        scores = [_header_score(top, names) for top in tops]
        first = scores.index(max(scores)) if scores else 0
        self.named = max(scores, default=(0, 0))[0]
        self.is_complete = self.named == len(names)
        titles = [quoted(" ".join(top)) for top in tops[:first]]
        self.notes = [f"Skipped above the header: {listed(titles)}."] * bool(titles)
        self.header = list(map(spelling, rows[first])) if rows else []
        self.body = rows[first + 1 :]

    @property
    def too_long(self) -> list[int]:
        """The rows, from 1, with cells beyond the header's."""
        width = len(self.header)
        return [
            number
            for number, row in enumerate(self.body, 1)
            if len(row) > width and any(map(spelling, row[width:]))
        ]

    def table(self) -> tuple[pd.DataFrame, list[str]]:
        """The cells, with rows numbered from 1, and warnings."""
        index, width = pd.RangeIndex(1, len(self.body) + 1), len(self.header)
        rows = [row if len(row) == width else [*row, *[""] * width][:width] for row in self.body]
        cells = pd.DataFrame(rows, index, range(width), object)
        notes = list(self.notes)
        if short := [number for number, row in enumerate(self.body, 1) if len(row) < width]:
            notes.append(
                f"There are fewer cells in {rows_of(pd.Series(index=short))} than in the header. "
                "The last columns count as empty there."
            )
        # A separator at the end of each line is no column.
        kept = [i for i, name in enumerate(self.header) if name or any(map(spelling, cells[i]))]
        names = [self.header[i] or f"Unnamed: {i}" for i in kept]
        return cells[kept].set_axis(names, axis=1), notes


def _header_score(cells: list[str], names: set[str]) -> tuple[int, int]:
    """A title has fewer cells than the header, and a row of data has fewer words."""
    named = len(names & set(map(unspaced, cells)))
    return named, sum(1 for cell in cells if named or any(map(str.isalpha, cell)))
