"""Spreadsheets, whose cells come with their types."""

import io
from collections.abc import Sequence

from python_calamine import (
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from jaxbnn.support import checks
from jaxbnn.tables.layout import Grid, Row
from jaxbnn.tables.messages import listed, quoted


def read_workbook(content: bytes, wanted: Sequence[str], sheet: str | None) -> Grid:
    """The named sheet, or else the visible one with the `wanted` columns."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = [own for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet]
    names = [own.name for own in sheets if own.visible == SheetVisibleEnum.Visible]
    if sheet is not None:
        names = [
            checks.look_up("sheet", sheet, {own.name.strip().lower(): own.name for own in sheets})
        ]
    grids = {name: Grid(_rows(book, name), wanted) for name in names}
    complete = [quoted(name) for name, grid in grids.items() if grid.is_complete and grid.body]
    if len(complete) > 1:
        raise ValueError(
            f"The sheets {listed(complete)} all have the columns. Name one with --sheet."
        )
    return max(grids.values(), key=lambda own: (own.named, len(own.body)), default=Grid([], wanted))


def _rows(book: CalamineWorkbook, name: str) -> list[Row]:
    """A cell that is merged downwards holds its value for each of those rows."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # In OpenDocument files.
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), None
    rows, (first_row, first_column) = sheet.to_python(), sheet.start or (0, 0)
    for (top, left), (bottom, _) in merged or ():
        column, top = left - first_column, top - first_row
        if 0 <= top < len(rows) and 0 <= column < len(rows[top]):
            for row in rows[top : bottom - first_row + 1]:
                if any(cell != "" for cell in row):
                    row[column] = rows[top][column]
    return rows
