"""New rows, read the way a model's columns were understood."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from evo_core.data.categories import index_categories
from evo_core.data.cells import Cells, cells_at
from evo_core.data.columns import finite_values, stray_error
from evo_core.data.dates import read_dates
from evo_core.data.names import loose_name, unique_names
from evo_core.data.numbers import Reading, read_numbers
from evo_core.data.origin import Origin
from evo_core.data.schema import Column
from evo_core.data.settings import missing_in
from evo_core.data.wording import counted, listed
from evo_core.errors import UserError
from evo_core.types import Floats


def parse_rows(frame: pd.DataFrame, columns: Sequence[Column]) -> tuple[Floats, list[str]]:
    """Values of shape (rows, columns), a row per input row, and notes for the user."""
    values = np.empty((len(frame), len(columns)))
    notes = list(Origin.of(frame).notes)
    for index, (column, _, cells) in enumerate(locate(frame, columns)):
        if column.kind == "numeric":
            values[:, index], infinities = finite_values(column.name, read_numeric(cells, column))
            notes += infinities
            continue
        values[:, index], unseen = index_categories(cells, column.categories)
        if unseen.any():
            new = listed(sorted(cells.texts.iloc[np.unique(cells.codes[unseen])]))
            rows = counted(int(unseen.sum()), "row")
            notes.append(f"Column {column.name!r} has a new category in {rows}, counted as unknown: {new}.")
    return values, notes


def read_numeric(cells: Cells, column: Column) -> Reading:
    reading = (
        read_dates(cells, column.date_format) if column.date_format else read_numbers(cells, column.unit)
    )
    if reading.stray.any():
        raise stray_error(cells, reading)
    return reading


def locate(
    frame: pd.DataFrame,
    columns: Sequence[Column],
    fix: str = "Add an empty column where the values are unknown.",
) -> Iterator[tuple[Column, int, Cells]]:
    """Each column with its position in the frame and its cells. `fix` is the advice if some are absent."""
    origin = Origin.of(frame)
    positions = _by_position(frame.shape[1], columns) if origin.headerless else _by_name(frame, columns, fix)
    for column, position in zip(columns, positions, strict=True):
        yield (
            column,
            position,
            cells_at(
                frame, position, column.name, origin, column.missing + missing_in(origin.missing, column.name)
            ),
        )


def _by_name(frame: pd.DataFrame, columns: Sequence[Column], fix: str) -> list[int]:
    names, _ = unique_names(frame.columns)
    found = {name: position for position, name in enumerate(names)}
    wanted = {column.name for column in columns}
    spare = {name: loose_name(name) for name in names if name not in wanted}
    absent = [column.name for column in columns if column.name not in found]
    for name in absent:
        loose = loose_name(name)
        alike = [other for other, other_loose in spare.items() if other_loose == loose]
        if len(alike) == 1:
            found[name] = found[alike[0]]
            del spare[alike[0]]
    if absent := [name for name in absent if name not in found]:
        others = f" Its other columns are {listed(spare, 8)}." if spare else ""
        if len(absent) == len(columns):
            fix = "If the file has no header, use --set data.header=false."
        raise UserError(
            f"The table lacks {counted(len(absent), 'column')}: {listed(absent, 20)}.{others} {fix}"
        )
    return [found[column.name] for column in columns]


def _by_position(width: int, columns: Sequence[Column]) -> list[int]:
    places = [dict(column.headerless_positions) for column in columns]
    if all(width in place for place in places):
        return [place[width] for place in places]
    widths = " or ".join(str(each) for each in places[0] if all(each in place for place in places))
    raise UserError(
        f"The file has no header and {counted(width, 'column')}, but {widths or 'named ones'} are needed, in "
        "the order of the training table. Add a header or, if it has one, use --set data.header=true."
    )
