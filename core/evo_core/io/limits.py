"""How large and how small a table may be."""

from pathlib import Path
from typing import IO

from evo_core.errors import Fix, UserError

MIN_ROWS = 10
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 200_000_000
MAX_CELL_CHARACTERS = 10_000_000
MAX_TEXT_CHARACTERS = 10_000  # of a remark, that are read for its words
MAX_UNPACKED_BYTES = 4_000_000_000  # of an archive, or from standard input
MAX_UNITS = 10_000  # a number is one unit, and a category has one for each of its values
MAX_CODED_CELLS = 500_000_000
MAX_CLASSES = 100
MAX_CATEGORIES = 32  # per one-hot feature; rarer ones count as missing
FEW_VALUES = 10  # whole numbers with no more values than this may be classes or levels


def check_size(rows: int, columns: int) -> None:
    """Refuse a table that is too large."""
    for count, limit, what, fix in (
        (rows, MAX_ROWS, "rows", "Use a sample of the rows."),
        (columns, MAX_COLUMNS, "columns", "Save it with fewer columns."),
        (rows * columns, MAX_CELLS, "cells", "Use fewer rows or columns."),
    ):
        if count > limit:
            raise UserError(f"The table has {count:,} {what}; the limit is {limit:,}. {fix}")


def copy_within_limit(stream: IO[bytes], path: Path, stated_size: int = 0) -> Path:
    """Write a stream to a file, unless it is too large."""
    with path.open("wb") as file:
        while block := stream.read(1 << 20):
            if max(stated_size, file.tell() + len(block)) > MAX_UNPACKED_BYTES:
                raise UserError(
                    f"The table takes more than {MAX_UNPACKED_BYTES:,} bytes, which is the limit."
                )
            file.write(block)
    return path


def check_coded_size(rows: int, units: int) -> None:
    """Refuse a table that is too large once it is one-hot encoded."""
    if units > MAX_UNITS or rows * units > MAX_CODED_CELLS:
        raise UserError(
            f"With a unit for each category, the table has {rows:,} rows of {units:,} units; the limits are "
            f"{MAX_UNITS:,} units and {MAX_CODED_CELLS:,} cells.",
            Fix("leave out columns with many categories", "data.drop"),
        )
