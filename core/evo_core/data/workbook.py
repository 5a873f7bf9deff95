"""Excel and OpenDocument workbooks."""

from pathlib import Path

import pandas as pd

from evo_core.data.cells import spell
from evo_core.data.layout import to_frame
from evo_core.data.limits import check_size
from evo_core.data.numbers import SAMPLE_CELLS, find_decimal
from evo_core.data.origin import Origin
from evo_core.data.settings import ReadOptions
from evo_core.data.wording import listed
from evo_core.errors import UserError, suggest


def read_workbook(path: Path, options: ReadOptions) -> pd.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if options.sheet is not None and options.sheet not in names:
            raise UserError(
                f"There is no sheet {options.sheet!r} (data.sheet). {suggest(options.sheet, names)}"
            )
        sheets = [book.get_sheet_by_name(name) for name in names if options.sheet in (None, name)]
    except CalamineError as error:
        raise UserError(f"{path} can't be read as a workbook: {error}") from None

    sheets = [sheet for sheet in sheets if sheet.start is not None]
    if not sheets:
        raise UserError(
            f"{path} is empty." if options.sheet is None else f"Sheet {options.sheet!r} is empty."
        )
    # The first that could be a table: cover sheets and notes are much smaller than the data.
    largest = max(sheet.height * sheet.width for sheet in sheets)
    sheet = next(sheet for sheet in sheets if 4 * sheet.height * sheet.width >= largest)
    check_size(sheet.height, sheet.width)

    grid = sheet.to_python()
    sample = grid[:: max(1, sheet.height * sheet.width // SAMPLE_CELLS)]
    decimal = options.decimal or find_decimal(cell for row in sample for cell in row if isinstance(cell, str))
    rows = ([_spell(cell, decimal or ".") for cell in row] for row in grid)
    first_line = sheet.start[0] + 1 if sheet.start else 1
    frame = to_frame(enumerate((row if any(row) else [] for row in rows), first_line), options.header)
    origin = Origin.of(frame)
    notes = origin.notes
    if others := [other.name for other in sheets if other is not sheet]:
        notes = (
            f"Read sheet {sheet.name!r}, not {listed(others)}. Choose with --set data.sheet=NAME.",
            *notes,
        )
    return origin.model_copy(update={"notes": notes, "decimal": decimal}).stamp(frame)


def _spell(cell: object, decimal: str) -> str:
    """Real numbers get the decimal mark of the numbers that were typed as text."""
    if isinstance(cell, bool):
        return str(cell).upper()
    return spell(cell).replace(".", decimal) if isinstance(cell, float) else spell(cell).replace("\0", "")
