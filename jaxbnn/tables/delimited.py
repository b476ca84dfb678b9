"""Text whose cells are parted by a separator."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd

from jaxbnn.tables import numbers
from jaxbnn.tables.layout import HEADER_WITHIN, Grid, Row
from jaxbnn.tables.messages import quoted, rows_of

SEPARATORS = (",", ";", "\t", "|", " ")
SAMPLED_ROWS = 4 * HEADER_WITHIN
LONGEST_CELL = 2**31 - 1


def read_delimited(text: str, wanted: Sequence[str], separator: str | None) -> tuple[Grid, str]:
    """The rows, and the separator: the one under which a header names the `wanted` columns."""
    csv.field_size_limit(LONGEST_CELL)
    separator = separator or max(SEPARATORS, key=lambda own: _merit(text, own, wanted))
    # Spaces after a closing quote are padding, which the strict reader would refuse.
    text = re.sub(rf'" +(?={re.escape(separator)}|$)', '"', text, flags=re.MULTILINE)
    rows, spread = [], []
    for row, lines in _records(text, separator, is_strict=True):
        rows.append(row)
        if len(lines) > 1:
            spread.append(lines)
    grid = Grid(rows, wanted)
    if spread:
        _check_quotes(text.split("\n"), spread, separator, grid)
    if _has_row_names(grid, text):
        grid.body = [row[1:] for row in grid.body]
        grid.notes.append("The first cell of each row has no header, and is taken for its name.")
    if too_long := grid.too_long:
        raise ValueError(
            f"There are more cells in {rows_of(pd.Series(index=too_long))} than the "
            f"{len(grid.header)} in the header, when split at {quoted(separator)}. Quote "
            "the cells that hold that character, or name the separator with --separator."
        )
    return grid, separator


def _records(text: str, separator: str, is_strict: bool) -> Iterator[tuple[Row, range]]:
    """Each row, and the lines, from 0, that it takes."""
    start, is_padded = 0, separator != " "
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=is_padded, strict=is_strict
    )
    try:
        for row in reader:
            yield row, range(start, start := reader.line_num)
    except csv.Error:
        raise ValueError(_stray_quote(start, "is not closed where a cell ends")) from None


def _merit(text: str, separator: str, wanted: Sequence[str]) -> tuple:
    rows: list[Row] = []
    with suppress(ValueError):
        rows += (row for row, _ in islice(_records(text, separator, False), SAMPLED_ROWS))
    grid = Grid(rows, wanted)
    is_even = not grid.too_long or _has_row_names(grid, text)
    # Titles and names have spaces too, so those count only if nothing else finds the columns.
    return grid.named, separator != " ", len(grid.header) > 1, is_even, len(grid.header)


def _has_row_names(grid: Grid, text: str) -> bool:
    """Whether every row begins with a name for which the header has no cell, as R writes them."""
    if not grid.body or {len(row) for row in grid.body} != {len(grid.header) + 1}:
        return False
    names = pd.Series([row[0] for row in grid.body], dtype=object)
    if not (grid.too_long and names.is_unique):
        return False
    values = pd.to_numeric(names, errors="coerce")
    count_rows = (values == np.arange(1, len(names) + 1)).all()
    # Else the surplus may come from decimal commas, or from a last column without a name.
    are_quoted = all(re.search(f'^"{re.escape(own)}"', text, re.MULTILINE) for own in names[:3])
    return bool(count_rows or are_quoted or values.isna().all())


def _check_quotes(lines: list[str], spread: list[range], separator: str, grid: Grid) -> None:
    """Refuse a cell of several lines if those are rows, which two stray quotes have joined."""
    width = len(grid.header)
    usual = [row for row in grid.body[:SAMPLED_ROWS] if len(row) == width]
    are_numbers = [_are_numbers(column).mean() > 0.5 for column in zip(*usual, strict=True)]

    def is_row(line: str) -> bool:
        cells = re.sub(r'"[^"]*"', "", line).replace('"', "").split(separator)
        if len(cells) != width or not any(are_numbers):
            return False
        filled = [cell.strip() for cell, own in zip(cells, are_numbers, strict=True) if own]
        return _are_numbers([cell for cell in filled if cell] or [""]).mean() > 0.5

    for own in spread:
        if sum(is_row(lines[number]) for number in own[:SAMPLED_ROWS]) > max(
            1, len(own[:SAMPLED_ROWS]) / 3
        ):
            fault = f"is closed only in line {own[-1] + 1}, so the rows between would be one cell"
            raise ValueError(_stray_quote(own[0], fault))


def _are_numbers(cells: Sequence[str]) -> np.ndarray:
    return numbers.Written(
        pd.Series([cell.replace("\0", "") for cell in cells], None, object)
    ).holds(bool)


def _stray_quote(line: int, fault: str) -> str:
    return (
        f'A " in line {line + 1} of the file {fault}. Remove a stray or unclosed ", or write it '
        "twice inside a quoted cell."
    )
