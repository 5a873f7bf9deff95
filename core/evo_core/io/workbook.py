"""Excel and OpenDocument workbooks."""

import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile, is_zipfile

import pandas as pd

from evo_core.errors import Fix, UserError, listed, suggest
from evo_core.io.cells import Origin, spell
from evo_core.io.layout import to_frame
from evo_core.io.limits import check_size
from evo_core.io.numbers import SAMPLE_CELLS, plain_marks
from evo_core.io.settings import ReadOptions

_OFFICE, _TABLE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table"))


def read_workbook(path: Path, options: ReadOptions, like: ReadOptions | None) -> pd.DataFrame:
    """One sheet, with each cell as a CSV file of it would have it."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        found = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in found]
        if options.sheet is not None and options.sheet not in names:
            cause = f"There is no sheet {options.sheet!r} (data.sheet). {suggest(options.sheet, names)}"
            raise UserError(cause)
        wanted = options.sheet or (like.sheet if like and like.sheet in names else None)
        shown = [sheet.name for sheet in found if sheet.visible == SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(name) for name in ([wanted] if wanted else shown)]
    except CalamineError as error:
        raise UserError(f"{path} can't be read as a workbook: {error}") from None

    if not (sheets := [sheet for sheet in sheets if sheet.start is not None]):
        hidden = tuple(name for name in names if name not in shown and name != wanted)
        fixes = [Fix("read a hidden sheet", "data.sheet", hidden)] if hidden else []
        raise UserError(f"Sheet {wanted!r} is empty." if wanted else f"{path} is empty.", *fixes)
    # The first that could be a table: cover sheets and notes are much smaller than the data.
    largest = max(sheet.height * sheet.width for sheet in sheets)
    sheet = next(sheet for sheet in sheets if 4 * sheet.height * sheet.width >= largest)
    check_size(sheet.height, sheet.width)

    grid, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    sample = grid[:: max(1, sheet.height * sheet.width // SAMPLE_CELLS)]
    marks, _ = plain_marks(cell for row in sample for cell in row if isinstance(cell, str))
    decimal = options.decimal or (marks.pop() if len(marks) == 1 else like.decimal if like else None)
    mark = decimal or "."
    for row, column in _percent_cells(path, sheet.name):
        cells = grid[row - top] if 0 <= row - top < len(grid) else []
        if 0 <= column - left < len(cells) and type(value := cells[column - left]) in (int, float):
            cells[column - left] = f"{Decimal(f'{value:.15g}').scaleb(2):f}%".replace(".", mark)
    rows = ([_spell(cell, mark) for cell in row] for row in grid)
    header = (like.header or None) if like and options.header is None else options.header
    frame = to_frame(enumerate((row if any(row) else [] for row in rows), top + 1), header)
    origin = Origin.of(frame)
    notes = origin.notes
    if others := [other.name for other in sheets if other is not sheet]:
        notes = (f"Read sheet {sheet.name!r}, not {listed(others)}. Choose with `data.sheet`.", *notes)
    if like:
        decimal = mark  # its real numbers were spelt so just now
    return origin.stamp(
        frame, notes=notes, decimal=decimal, decimal_is_sure=True, workbook=True, sheet=options.sheet
    )


def _spell(cell: object, decimal: str) -> str:
    """Real numbers get the decimal mark of the numbers that were typed as text."""
    if isinstance(cell, bool):
        return str(cell).upper()
    return spell(cell).replace(".", decimal) if isinstance(cell, float) else spell(cell).replace("\0", "")


def _percent_cells(path: Path, sheet: str) -> Iterator[tuple[int, int]]:
    """The row and column of each cell that holds 0.8 and shows 80%. Calamine does not tell."""
    if not is_zipfile(path):
        return
    with ZipFile(path) as archive:
        members = archive.namelist()
        if "content.xml" in members:
            yield from _percent_cells_of_ods(archive, sheet)
        if "xl/styles.xml" not in members or not re.search(
            rb'%|numFmtId="(9|10)"', archive.read("xl/styles.xml")
        ):
            return
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of features that it drops
        cells = load_workbook(file, read_only=True, data_only=True)[sheet]
        cells.reset_dimensions()
        for cell in (cell for row in cells.iter_rows() for cell in row if cell.value is not None):
            if "%" in cell.number_format and "%" in re.sub(r'"[^"]*"|[\\_].', "", cell.number_format):
                yield cell.row - 1, cell.column - 1


def _percent_cells_of_ods(archive: ZipFile, sheet: str) -> Iterator[tuple[int, int]]:
    name, top = None, 0
    for event, element in iterparse(archive.open("content.xml"), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            name = element.get(f"{_TABLE}name")
        elif event == "end" and element.tag == f"{_TABLE}table-row" and name == sheet:
            height, left = int(element.get(f"{_TABLE}number-rows-repeated", 1)), 0
            for cell in element:
                width = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if cell.get(f"{_OFFICE}value-type") == "percentage":
                    yield from (
                        (top + down, left + along) for down in range(height) for along in range(width)
                    )
                left += width
            top += height
            element.clear()
