"""A file as a table of numbers, dates and text, ready for `fit` or for a posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from jaxbnn.tables import dates, names, numbers
from jaxbnn.tables.columns import Date, Number
from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.files import Cells, read_cells
from jaxbnn.tables.messages import quoted, rows_of
from jaxbnn.tables.recognition import scalar_kind
from jaxbnn.tables.text import as_text, is_filled

TOTAL_LABELS = ("total", "totals", "grand total", "sum")
SAMPLED_ROWS = 200  # Searched for the file's decimal mark and order of day and month.


@dataclass(frozen=True)
class Dialect:
    """How a file is written. What is None is found from the file."""

    separator: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    dates: str | None = None


class TrainingFile(NamedTuple):
    x: pd.DataFrame
    y: pd.Series
    dates: str | None  # The order of day and month, if it came to be known.
    notes: list[str]


def read_training_file(
    path: Path,
    target: str,
    dialect: Dialect,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> TrainingFile:
    """Inputs and target. Rows without a target and a closing total are left out, with a note."""
    cells = read_cells(path, [target], dialect.separator, dialect.encoding)
    (y,) = names.select(cells.table, [target])
    left_out = [y.name, *(column.name for column in names.select(cells.table, ignore))]
    as_categories = [column.name for column in names.select(cells.table, categorical)]
    has_target = is_filled(as_text(y)).copy()
    if not has_target.any():
        raise ValueError(f"The target {quoted(y.name)} has no values.")
    notes = list(cells.notes)
    if not has_target.all():
        notes.append(
            f"The target {quoted(y.name)} has no value in {rows_of(y[~has_target])}, so "
            f"{(~has_target).sum():,} of {len(y):,} rows are left out of the fit."
        )
    if _ends_in_total(cells.table):
        has_target.iloc[-1] = False
        notes.append(f"The total in {rows_of(y.iloc[-1:])} is left out of the fit.")
    table, y = cells.table[has_target].drop(columns=left_out), y[has_target]
    inputs = {column.name: column for column in names.select(table, table.columns)}
    kinds = {name: scalar_kind(inputs[name]) for name in inputs if name not in as_categories}
    decimal = dialect.decimal or _decimal_mark(cells)
    orders = {dates.proven_order(inputs[name]) for name in kinds if kinds[name] is Date} - {None}
    order = dialect.dates or (orders.pop() if len(orders) == 1 else None)
    for name, column in inputs.items():
        if name in as_categories:
            inputs[name] = as_text(column).astype("category")
        else:
            inputs[name] = _converted(column, kinds[name], decimal, order)
    return TrainingFile(pd.DataFrame(inputs), _converted(y, Number, decimal, None), order, notes)


def read_new_file(
    path: Path, encoding: Encoding, dialect: Dialect, with_target: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The columns that a posterior needs, all the file's cells as they stand, and notes."""
    columns = encoding.used + [Number(encoding.target)] * with_target
    wanted = [column.name for column in columns]
    cells = read_cells(path, wanted, dialect.separator, dialect.encoding)
    decimal = dialect.decimal or _decimal_mark(cells)
    table = {
        column.name: _converted(found, type(column), decimal, dialect.dates)
        for column, found in zip(columns, names.select(cells.table, wanted), strict=True)
    }
    return pd.DataFrame(table), cells.table, cells.notes


def _ends_in_total(table: pd.DataFrame) -> bool:
    """Whether the last row, and no other, is labelled as a total."""
    for position, label in enumerate(as_text(table.iloc[-1])):
        if label.lower().rstrip(":") in TOTAL_LABELS:
            return bool((as_text(table.iloc[:, position]) == label).sum() == 1)
    return False


def _converted(cells: pd.Series, kind: type | None, decimal: str, order: str | None) -> pd.Series:
    if kind is Number:
        return pd.Series(numbers.to_numbers(cells, decimal), cells.index, name=cells.name)
    if kind is Date and order is not None:
        moments = dates.from_seconds(dates.to_seconds(cells, order))
        return pd.Series(moments, cells.index, name=cells.name)
    return cells


def _decimal_mark(cells: Cells) -> str:
    """What the file's columns of numbers say about one that is ambiguous by itself."""
    marks: set[str] = set()
    for _, column in cells.table[:SAMPLED_ROWS].items():
        if column.dtype.kind == "O":
            text = as_text(column)
            marks |= numbers.proven_marks(text[is_filled(text)])
    if marks == {"."} or (marks == {","} and cells.separator == ";"):
        return marks.pop()
    if marks == {","}:
        return numbers.USUALLY_COMMA
    return numbers.UNKNOWN if marks or cells.separator == ";" else numbers.USUALLY_POINT
