"""A file as the rows for `fit`, or for a posterior."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables import names
from jaxbnn.tables.columns import Number
from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.files import read_cells
from jaxbnn.tables.frames import Table
from jaxbnn.tables.messages import quoted, rows_of
from jaxbnn.tables.style import Dialect
from jaxbnn.tables.text import as_text
from jaxbnn.tables.training import TrainingRows, data_rows


def read_training_file(
    path: Path,
    target: str,
    dialect: Dialect,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> tuple[Table, pd.Series, list[str]]:
    """The x and y for `fit`, and warnings."""
    table, notes = read_cells(path, [target], dialect)
    left_out = [own.name for name in (target, *ignore) for own in table.select([name])]
    table, y, _, more = _observed(table, Number(target))
    x = table.cells.drop(columns=left_out)
    if x.empty:
        raise ValueError("The table has no inputs. Give at least one column beside the target.")
    for cells in table.select(list(categorical)):
        if cells.name in x:
            x[cells.name] = as_text(cells).astype("category")
    return table._replace(cells=x), y, notes + more


def read_new_file(path: Path, encoding: Encoding, dialect: Dialect) -> tuple[Table, list[str]]:
    """The rows to predict, and warnings."""
    return read_cells(path, [column.name for column in encoding.used], dialect)


def read_test_file(
    path: Path, encoding: Encoding, dialect: Dialect
) -> tuple[TrainingRows, list[str]]:
    """The rows to judge a posterior on, and warnings."""
    wanted = [column.name for column in (*encoding.used, encoding.target)]
    table, notes = read_cells(path, wanted, dialect)
    names.select(table.cells, wanted)
    table, _, y, more = _observed(table.also_missing(encoding.missing), encoding.target)
    codes, surprises = encoding.read(table)
    return TrainingRows(codes, y), notes + more + surprises


def _observed(table: Table, target: Number) -> tuple[Table, pd.Series, NDArray, list[str]]:
    """The rows that are data and have a target, its cells and values there, and warnings."""
    (y,) = table.select([target.name])
    is_data, notes = data_rows(table, y)
    cells, y = table.cells[is_data], y[is_data]
    values = target.read(y, table.style)
    if (gaps := np.isnan(values)).all():
        raise ValueError(f"The target {quoted(y.name)} has no values.")
    if gaps.any():
        notes.append(
            f"The target {quoted(y.name)} has no value in {rows_of(y[gaps])}, so "
            f"{gaps.sum():,} of {len(y):,} rows are left out."
        )
    return table._replace(cells=cells[~gaps]), y[~gaps], values[~gaps], notes
