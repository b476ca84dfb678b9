"""Training rows, from arrays or from a table."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.support import checks
from jaxbnn.tables import names, suspects
from jaxbnn.tables.columns import Number, Unused, span_of
from jaxbnn.tables.encoding import Encoding, read_targets
from jaxbnn.tables.frames import Table, native
from jaxbnn.tables.messages import quoted, rows_of
from jaxbnn.tables.recognition import Recognised, describe_quantity, recognise, unused
from jaxbnn.tables.style import Style
from jaxbnn.tables.totals import summary_rows


class TrainingRows(NamedTuple):
    codes: NDArray  # (rows, used columns), as `Encoding.read` gives them.
    y: NDArray
    is_fitted: NDArray | None = None  # For each row that was given, unless all are.


def read_training(x: Any, y: Any) -> tuple[Encoding, TrainingRows, list[str]]:
    """The encoding that these rows call for, a copy of the rows, and warnings."""
    x, y = native(x), native(y)
    if isinstance(x, pd.Series):
        x = x.to_frame("x" if x.name is None else x.name)
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    is_named = isinstance(x, pd.DataFrame | Table)
    if is_named:
        if isinstance(x, pd.DataFrame):
            x, y, is_fitted, notes = _without_summaries(x, y)
        else:  # A file's rows are numbered from 1.
            is_fitted, notes = np.bincount(x.cells.index - 1) > 0, []
        style, found = x.style, _recognise_table(x, y)
    else:
        inputs, y = checks.training_data(x, y, allows_gaps=True)
        style, found, notes, y = Style(), _describe_array(inputs), [], pd.Series(y, name="y")
        is_fitted = np.ones(len(y), bool)
    targets, target = read_targets(Number(str(y.name)), y, len(y), style)
    targets = suspects.without_rounding(targets)
    target = replace(target, span=span_of(targets))
    columns = tuple(column for column, *_ in found)
    encoding = Encoding(columns, is_named, target, tuple(style.dialect.missing))
    notes += [note for *_, own in found for note in own]
    if not encoding.used:
        raise ValueError(f"No column is left to predict from. {' '.join(notes[:5])}")
    codes = np.column_stack([own for column, own, _ in found if not isinstance(column, Unused)])
    rows = TrainingRows(codes, targets.copy(), None if is_fitted.all() else is_fitted)
    return encoding, rows, notes + suspects.gap_marks(y, targets)


def data_rows(table: Table, y: pd.Series) -> tuple[NDArray[np.bool_], list[str]]:
    """Which rows are data, and a warning about those that only sum up the others."""
    inputs = [cells for _, cells in table.cells.items() if cells.name != y.name]
    is_summary = summary_rows(inputs, y, table.style)
    note = (
        f"Column {quoted(y.name)} has a total, an average or the like of its other values in "
        f"{rows_of(y[is_summary])}. Such rows are no data, and are left out."
    )
    return ~is_summary, [note] * bool(is_summary.any())


def _without_summaries(x: pd.DataFrame, y: Any) -> tuple[Table, pd.Series, NDArray, list[str]]:
    if x.empty:
        raise ValueError("The table has no rows or no inputs. Give at least one of each.")
    if not isinstance(y, pd.Series) or len(y) != len(x):
        y = pd.Series(checks.target_vector(y, len(x)), x.index)
    y, table, notes = y.rename("y" if y.name is None else y.name), Table.of(x), []
    if not x.index.equals(y.index) and set(x.index) == set(y.index):
        notes.append(
            "x and y have the same index in different orders, and rows are paired by position. "
            "To pair them by label, pass y.loc[x.index]."
        )
    is_data, more = data_rows(table, y)
    # A label among numbers or truth values has made their column one of objects.
    kept = x if is_data.all() else x[is_data].infer_objects()
    return table._replace(cells=kept), y[is_data], is_data, notes + more


def _recognise_table(table: Table, y: pd.Series) -> list[Recognised]:
    return [
        unused(cells, "is the target")
        if cells.name == str(y.name) and cells.equals(y)
        else recognise(cells, table.style)
        for cells in table.select(names.column_names(table.cells))
    ]


def _describe_array(inputs: NDArray) -> list[Recognised]:
    """Every column stays an input, as a network that is given expects."""
    return [
        describe_quantity(Number(f"x{i}"), pd.Series(own, name=f"x{i}", copy=False), own)
        for i, own in enumerate(inputs.T)
    ]
