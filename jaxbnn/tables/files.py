"""The cells of a CSV, TSV or Parquet file, read by DuckDB.

DuckDB's own choice of header and comment lines can pass over rows without a word, so it returns
every row, and the header is the one that names the columns we came for.
"""

import glob
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb
import pandas as pd

from jaxbnn.tables.messages import listed, quoted, rows_of
from jaxbnn.tables.names import folded

PARQUET_SUFFIXES = (".parquet", ".pq")
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".numbers", ".json", ".gz", ".zip")
# For when DuckDB's choice gives no such header: decimal commas and titles can mislead it.
SECOND_CHOICES = (";", "\t", ",", "|")
HEADER_WITHIN = 50  # Rows.
# DuckDB can drop all that follows an unclosed quote, so we check that this line comes back.
LAST_LINE = "\x02"
UNPAIRED_QUOTE = 'its rows do not split into cells. Look for a stray or unclosed " in it.'
# With no null string, an empty cell is '' and only a cell that a short row lacks is NULL.
_EVERY_ROW = (
    "header = false, comment = '', all_varchar = true, null_padding = true, "
    "nullstr = chr(1), quote = '\"', escape = '\"', parallel = false, sample_size = -1"
)


class Cells(NamedTuple):
    table: pd.DataFrame  # Its rows are numbered from 1, without the blank ones.
    separator: str | None
    notes: list[str]


def read_cells(
    path: Path, wanted: Sequence[str], separator: str | None = None, encoding: str = "utf-8"
) -> Cells:
    """The table in which `wanted` names columns, or else the likeliest table."""
    if path.is_dir() or not path.exists():
        raise ValueError(f"There is no file {path}. Give a CSV, TSV or Parquet file.")
    if path.suffix.lower() in OTHER_FORMATS:
        raise ValueError(f"{path} is not a plain CSV, TSV or Parquet file. Save it as one.")
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false")  # It writes to standard output.
            if path.suffix.lower() in PARQUET_SUFFIXES:
                cells = _parquet(database, path)
            else:
                cells = _delimited(database, _text(path, encoding), wanted, separator)
    except duckdb.Error as error:
        raise ValueError(f"{path} could not be read: {_cause(error)}") from None
    if cells.table.empty:
        raise ValueError(f"{path} has no rows of data below a header.")
    cells.table.index = pd.RangeIndex(1, len(cells.table) + 1)
    return cells


def _parquet(database: duckdb.DuckDBPyConnection, path: Path) -> Cells:
    query = "FROM read_parquet(?, hive_partitioning = false)"
    table = database.execute(query, [glob.escape(str(path.resolve()))]).df()
    return Cells(table.drop(columns=table.filter(regex=r"^__index_level_\d+__$").columns), None, [])


def _text(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding)
    except LookupError:
        raise ValueError(f"Unknown --encoding {encoding!r}. Try cp1252 or utf-16.") from None
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text. Name its encoding: for files from Excel on Windows "
            "that is usually --encoding cp1252 or --encoding utf-16."
        ) from None


def _delimited(
    database: duckdb.DuckDBPyConnection, text: str, wanted: Sequence[str], separator: str | None
) -> Cells:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        copy.write_text(f"{text}\n{LAST_LINE}\n", "utf-8", newline="\n")
        query = f"SELECT Delimiter FROM sniff_csv(?, {_EVERY_ROW})"
        first = separator or database.execute(query, [str(copy)]).fetchall()[0][0]
        best = _Grid(_rows(database, copy, first), first, wanted)
        for other in SECOND_CHOICES:
            if best.is_sound or separator or other == first or other not in text:
                continue
            try:
                grid = _Grid(_rows(database, copy, other), other, wanted)
                best = max(best, grid, key=lambda grid: grid.merit)
            except duckdb.Error:  # Quotes need not pair up under a wrong separator.
                if len(best.header) == 1 and other in best.header[0]:
                    raise
    return best.cells()


def _rows(database: duckdb.DuckDBPyConnection, path: Path, separator: str) -> pd.DataFrame:
    query = f"FROM read_csv(?, delim = ?, {_EVERY_ROW})"
    rows = database.execute(query, [str(path), separator]).df()
    if rows.iloc[-1:, 0].tolist() != [LAST_LINE]:
        raise duckdb.Error(UNPAIRED_QUOTE)
    return rows[:-1]


class _Grid:
    """A file's rows under one separator."""

    def __init__(self, rows: pd.DataFrame, separator: str, wanted: Sequence[str]) -> None:
        is_blank = [not any(map(_is_filled, row)) for row in rows.to_numpy(object)]
        rows = rows[~pd.Series(is_blank, dtype=bool)]
        names = set(map(folded, wanted))
        tops = [list(filter(_is_filled, row)) for row in rows[:HEADER_WITHIN].to_numpy(object)]
        scores = [_header_score(top, names) for top in tops]
        first = scores.index(max(scores)) if scores else 0
        self.separator, self.named = separator, max(scores, default=(0, 0))[0]
        self.titles = [quoted(separator.join(top)) for top in tops[:first]]
        self.header = rows.iloc[first].dropna().str.strip().tolist() if scores else []
        self.body = rows[first + 1 :].set_axis(range(1, len(rows) - first))
        beyond = self.body.iloc[:, len(self.header) :].to_numpy(object)
        self.too_long = self.body.index[[any(map(_is_filled, row)) for row in beyond]]
        self.is_sound = self.named == len(names) and self.too_long.empty
        self.merit = self.named, self.too_long.empty, len(self.header)

    def cells(self) -> Cells:
        if len(self.too_long):
            raise ValueError(
                f"There are more cells in {rows_of(self.too_long.to_series())} than the "
                f"{len(self.header)} in the header, when split at {quoted(self.separator)}. Quote "
                "the cells that hold that character, or name the separator with --separator."
            )
        table, notes = self.body.iloc[:, : len(self.header)], []
        if self.titles:
            notes.append(f"Skipped above the header: {listed(self.titles)}.")
        if (short := table.isna().any(axis=1)).any():
            notes.append(
                f"There are fewer cells in {rows_of(table[short])} than in the header. The last "
                "columns count as empty there."
            )
        table = table.fillna("")
        # A separator at the end of each line is no column.
        kept = [i for i, name in enumerate(self.header) if name or table.iloc[:, i].any()]
        names = [self.header[i] or f"Unnamed: {i}" for i in kept]
        return Cells(table.iloc[:, kept].set_axis(names, axis=1), self.separator, notes)


def _is_filled(cell: object) -> bool:
    return isinstance(cell, str) and bool(cell.strip())


def _header_score(cells: list[str], names: set[str]) -> tuple[int, int]:
    """A title has fewer cells than the header, and a row of data has fewer words."""
    named = len(names & set(map(folded, cells)))
    return named, sum(1 for cell in cells if named or any(map(str.isalpha, cell)))


def _cause(error: duckdb.Error) -> str:
    if "sniffing" in str(error):
        return UNPAIRED_QUOTE
    lines = [line for line in str(error).splitlines() if line and "Original Line" not in line]
    return re.sub(r"^[\w ]*Error: ", "", ". ".join(lines[:2]))
