"""Training rows, from arrays or from a table."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn import checks
from jaxbnn.tables import names
from jaxbnn.tables.columns import Column, Unused
from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.messages import quoted, rows_of
from jaxbnn.tables.numbers import to_numbers
from jaxbnn.tables.recognition import recognise


class TrainingRows(NamedTuple):
    codes: NDArray  # (rows, used columns), as `Encoding.read` gives them.
    y: NDArray


def read_training(x: Any, y: Any) -> tuple[Encoding, TrainingRows, list[str]]:
    """The encoding that these rows call for, a copy of the rows, and warnings."""
    if isinstance(x, pd.Series):
        x = x.to_frame("x" if x.name is None else x.name)
    if not isinstance(x, pd.DataFrame):
        inputs, targets = checks.training_data(x, y)
        return Encoding.of_array(inputs.shape[1]), TrainingRows(inputs.copy(), targets.copy()), []
    if x.empty:
        raise ValueError("The table has no rows or no inputs. Give at least one of each.")
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    targets = read_targets(y, len(x))
    target = "y" if getattr(y, "name", None) is None else str(y.name)
    columns: list[Column] = []
    notes = _alignment_notes(x, y)
    for cells in names.select(x, names.column_names(x)):
        if cells.name == target and cells.equals(y):
            columns.append(Unused(target, "is the target"))
            notes.append(f"Column {quoted(target)} is the target, so it is not used as an input.")
        else:
            column, more = recognise(cells)
            columns.append(column)
            notes += more
    encoding = Encoding(tuple(columns), target=target)
    if not encoding.used:
        raise ValueError(f"No column is left to predict from. {' '.join(notes[:5])}")
    return encoding, TrainingRows(encoding.read(x)[0], targets.copy()), notes


def read_targets(y: Any, rows: int) -> NDArray[np.float64]:
    """A finite vector. A Series may hold its numbers as text."""
    if isinstance(y, pd.Series):
        cells = y.rename("y" if y.name is None else y.name)
        y = to_numbers(cells)
        if np.isnan(y).any():
            raise ValueError(
                f"The target {quoted(cells.name)} has no value (NaN) in "
                f"{rows_of(cells[np.isnan(y)])}. Drop those rows or fill the values in."
            )
    return checks.target_vector(y, rows)


def _alignment_notes(x: pd.DataFrame, y: Any) -> list[str]:
    if isinstance(y, pd.Series) and not x.index.equals(y.index) and set(x.index) == set(y.index):
        return [
            "x and y have the same index in different orders, and rows are paired by position. "
            "To pair them by label, pass y.loc[x.index]."
        ]
    return []
