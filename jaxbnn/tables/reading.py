"""A file as the rows for `fit`, or for a posterior."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables import names, targets
from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.files import read_cells
from jaxbnn.tables.frames import Table
from jaxbnn.tables.messages import quoted, rows_of
from jaxbnn.tables.style import Dialect
from jaxbnn.tables.targets import Target
from jaxbnn.tables.text import as_text
from jaxbnn.tables.training import TrainingRows, data_rows


def read_training_file(
    path: Path,
    target: str,
    dialect: Dialect,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    as_classes: bool | None = None,
) -> tuple[Table, pd.Series, list[str]]:
    """The x and y for `fit`, and warnings."""
    table, notes = read_cells(path, [target], dialect)
    left_out = [own.name for name in (target, *ignore) for own in table.select([name])]
    if table.select([target])[0].name in [own.name for own in table.select(list(categorical))]:
        exact = as_text(table.select([target])[0]).astype("category")
        table = table._replace(cells=table.cells.assign(**{left_out[0]: exact}))
    table, y, _, more = _observed(table, target, as_classes=as_classes)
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
    table, _, y, more = _observed(
        table.also_missing(encoding.missing), encoding.target.name, encoding.target
    )
    codes, surprises = encoding.read(table)
    return TrainingRows(codes, y), notes + more + surprises


def _observed(
    table: Table, name: str, target: Target | None = None, as_classes: bool | None = None
) -> tuple[Table, pd.Series, NDArray, list[str]]:
    """The rows that are data and have a target, its cells and values there, and warnings."""
    (y,) = table.select([name])
    is_data, notes = data_rows(table, y)
    cells, y = table.cells[is_data], y[is_data]
    target = target or targets.recognise(y, table.style, as_classes)[0]
    values = targets.parse(target, y, table.style)[0]
    if (gaps := np.isnan(values)).all():
        raise ValueError(f"The target {quoted(y.name)} has no values.")
    if gaps.any():
        notes.append(
            f"The target {quoted(y.name)} has no value in {rows_of(y[gaps])}, so "
            f"{gaps.sum():,} of {len(y):,} rows are left out."
        )
    return table._replace(cells=cells[~gaps]), y[~gaps], values[~gaps], notes
