"""Training rows, from arrays or from a table."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.support import checks
from jaxbnn.tables import names, targets
from jaxbnn.tables.columns import Number, Unused
from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.frames import Table, native
from jaxbnn.tables.messages import quoted, rows_of
from jaxbnn.tables.recognition import Recognised, describe_quantity, recognise, unused
from jaxbnn.tables.style import Style
from jaxbnn.tables.totals import summary_rows


class TrainingRows(NamedTuple):
    codes: NDArray  # (rows, used columns), as `Encoding.read` gives them.
    y: NDArray
    is_fitted: NDArray | None = None  # For each row that was given, unless all are.
    weights: NDArray | None = None  # Positive, unless all are 1.

    def take(self, rows: NDArray) -> "TrainingRows":
        weights = None if self.weights is None else self.weights[rows]
        return TrainingRows(self.codes[rows], self.y[rows], None, weights)


def read_training(
    x: Any, y: Any, weights: Any = None, as_classes: bool | None = None
) -> tuple[Encoding, TrainingRows, list[str]]:
    """The encoding that these rows call for, a copy of the rows, and warnings."""
    table, y, notes = _paired(native(x), native(y))
    is_named, is_file = isinstance(table, Table), isinstance(x, Table)
    style, is_fitted = table.style if is_named else Style(), np.ones(len(y), bool)
    if weights is not None:
        if isinstance(weights := native(weights), pd.Series):
            notes += _order_note(y.index, weights, "sample_weight")
        weights, more = targets.read_weights(weights, len(y), style)
        is_fitted, notes = weights > 0, notes + more
        table, y = _some(table, is_fitted), y[is_fitted]
    if is_named and not is_file:
        is_data, more = data_rows(table, y)
        is_fitted[is_fitted.copy()] = is_data
        table, y, notes = _some(table, is_data), y[is_data], notes + more
    weights = None if weights is None or np.all(weights[is_fitted] == 1) else weights[is_fitted]
    if is_file:  # Its rows are numbered from 1.
        is_fitted = np.bincount(table.cells.index - 1) > 0
    found = _recognise_table(table, y) if is_named else _describe_array(table)
    target, values, about_target = targets.read_training(y, style, as_classes)
    columns = tuple(column for column, *_ in found)
    encoding = Encoding(columns, is_named, target, tuple(style.dialect.missing))
    notes += [note for *_, own in found for note in own]
    if not encoding.used:
        raise ValueError(f"No column is left to predict from. {' '.join(notes[:5])}")
    codes = np.column_stack([own for column, own, _ in found if not isinstance(column, Unused)])
    rows = TrainingRows(codes, values.copy(), None if is_fitted.all() else is_fitted, weights)
    return encoding, rows, notes + about_target


def data_rows(table: Table, y: pd.Series) -> tuple[NDArray[np.bool_], list[str]]:
    """Which rows are data, and a warning about those that only sum up the others."""
    inputs = [cells for _, cells in table.cells.items() if cells.name != y.name]
    is_summary = summary_rows(inputs, y, table.style)
    note = (
        f"Column {quoted(y.name)} has a total, an average or the like of its other values in "
        f"{rows_of(y[is_summary])}. Such rows are no data, and are left out."
    )
    return ~is_summary, [note] * bool(is_summary.any())


def _paired(x: Any, y: Any) -> tuple[Any, pd.Series, list[str]]:
    """A table or a matrix, and a target for each row."""
    if isinstance(x, Table):
        return x, y, []
    if isinstance(x, pd.Series):
        x = x.to_frame("x" if x.name is None else x.name)
    if not isinstance(x, pd.DataFrame):
        inputs = checks.input_matrix(x, allows_gaps=True)
        y = targets.as_cells(y, pd.RangeIndex(len(inputs))).rename("y")
        if not len(y):
            raise ValueError("x and y have no rows. Give at least one observation.")
        return inputs, y, []
    if x.empty:
        raise ValueError("The table has no rows or no inputs. Give at least one of each.")
    y = targets.as_cells(y, x.index)
    return Table.of(x), y, _order_note(x.index, y, "y")


def _order_note(index: pd.Index, cells: pd.Series, name: str) -> list[str]:
    if index.equals(cells.index) or set(index) != set(cells.index):
        return []
    return [
        f"x and {name} have the same index in different orders, and rows are paired by position. "
        f"To pair them by label, pass {name}.loc[x.index]."
    ]


def _some(table: Any, is_kept: NDArray) -> Any:
    if is_kept.all():
        return table
    if isinstance(table, Table):
        # A label among numbers or truth values has made their column one of objects.
        return table._replace(cells=table.cells[is_kept].infer_objects())
    return table[is_kept]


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
