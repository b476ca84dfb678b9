"""The cells of a file, in the format that its name gives."""

import bz2
import glob
import gzip
import io
import json
import lzma
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import duckdb
import pandas as pd
from python_calamine import CalamineError

from jaxbnn.tables.delimited import read_delimited
from jaxbnn.tables.frames import Table
from jaxbnn.tables.style import Dialect
from jaxbnn.tables.workbooks import read_workbook

STANDARD_INPUT = Path("-")
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
OTHER_FORMATS = (".numbers", ".json", ".jsonl", ".zip")
OPENERS: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
FORMATS = "a CSV, TSV, Excel or Parquet file"


def read_cells(path: Path, wanted: Sequence[str], dialect: Dialect) -> tuple[Table, list[str]]:
    """The table in which `wanted` names columns, or else the likeliest one, and warnings.

    Its rows are numbered from 1, without the blank ones.
    """
    suffix, name = path.suffix.lower(), "Standard input" if path == STANDARD_INPUT else path
    if path != STANDARD_INPUT and (path.is_dir() or not path.exists()):
        raise ValueError(f"There is no file {path}. Give {FORMATS}.")
    if suffix in OTHER_FORMATS:
        raise ValueError(f"{path} is not {FORMATS}. Save it as one.")
    notes: list[str] = []
    try:
        if suffix in PARQUET:
            cells = _parquet(path)
        elif suffix in WORKBOOKS:
            cells, notes = read_workbook(path.read_bytes(), wanted, dialect.sheet).table()
        else:
            text = _text(path, dialect.encoding)
            grid, separator = read_delimited(text, wanted, dialect.separator)
            (cells, notes), dialect = grid.table(), replace(dialect, separator=separator)
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {getattr(error, 'encoding', dialect.encoding)} text. Name its "
            "encoding: for CSV files from Excel on Windows that is usually --encoding cp1252."
        ) from None
    except (duckdb.Error, CalamineError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"{name} could not be read: {str(error).splitlines()[0]}") from None
    if cells.empty:
        raise ValueError(f"{name} has no rows of data below a header.")
    return Table.of(cells, dialect), notes


def _parquet(path: Path) -> pd.DataFrame:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute("SET enable_progress_bar = false")  # It writes to standard output.
        query = "FROM read_parquet(?, hive_partitioning = false)"
        table = database.execute(query, [glob.escape(str(path.resolve()))]).df()
    table = table.drop(columns=table.filter(regex=r"^__index_level_\d+__$").columns)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _text(path: Path, encoding: str | None) -> str:
    if path == STANDARD_INPUT:
        content = sys.stdin.buffer.read()
    else:
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            content = file.read()
    try:
        # JSON's rule serves any text: UTF-8, 16 or 32, as the first bytes show.
        stream = io.TextIOWrapper(io.BytesIO(content), encoding or json.detect_encoding(content))
    except LookupError:
        raise ValueError(f"Unknown --encoding {encoding!r}. Try cp1252.") from None
    return stream.read().removeprefix("\N{BYTE ORDER MARK}")
