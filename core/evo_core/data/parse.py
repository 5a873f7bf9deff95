"""New rows, read the way a model's columns were written in training.

A few rows go cell by cell, and many column by column. Both ways end in `read_texts`, so they agree.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from evo_core.data.schema import Column
from evo_core.data.values import (
    Same,
    categories_of,
    finite_values,
    missing_markers,
    read_column,
    read_texts,
    report_strays,
    usual_bounds,
)
from evo_core.errors import Fix, UserError, counted, listed
from evo_core.io.cells import Cells, Origin, cells_at, spell
from evo_core.io.frames import Records, records_frame
from evo_core.io.names import loose_name, unique_names
from evo_core.io.numbers import SAMPLE_CELLS, plain_marks
from evo_core.types import Floats

FEW_ROWS = 32
_NO_FILE = Origin()
_ADD_COLUMNS = "Add an empty column where the values are unknown."


def parse_rows(
    frame: pd.DataFrame, columns: Sequence[Column], strict: bool = True
) -> tuple[Floats, list[str]]:
    """The values of new rows, (rows, columns), and notes for the user.

    Example:
        >>> mass = Column(name="mass", kind="numeric", unit="g", decimal=",")
        >>> parse_rows(pd.DataFrame({"Mass": ["7.500 g", "0,5", "?"]}), [mass])[0].ravel().tolist()
        [7500.0, 0.5, nan]
    """
    plan = _plan(Same(tuple(columns)))
    positions, origin = plan.positions(frame), _origin(frame, columns)
    values, notes = np.empty((len(frame), len(columns))), list(origin.notes)
    dtypes = frame.dtypes.to_numpy()[positions]
    is_bare = plan.is_bare & np.array([dtype.kind in "iuf" for dtype in dtypes], bool) & (not origin.missing)
    few = frame.to_numpy(dtype=object)[:, positions] if len(frame) <= FEW_ROWS else None
    if few is None:
        values[:, is_bare] = frame.iloc[:, positions[is_bare]].to_numpy(dtype=float, na_value=np.nan)
    else:
        few[pd.isna(few)] = np.nan
        values[:, is_bare] = few[:, is_bare]
    for index in np.flatnonzero(~is_bare & ~plan.is_constant).tolist():
        column, position = columns[index], int(positions[index])
        if few is not None and (read := _read_few(few[:, index].tolist(), column, origin, notes)) is not None:
            values[:, index] = read
        else:
            cells = _cells(frame, position, column, origin)
            values[:, index], stray = read_column(cells, column, notes)
            if strict and stray.any():
                report_strays(cells, column, stray, notes)
    return plan.finished(values, notes)


def parse_records(records: Records, columns: Sequence[Column]) -> tuple[Floats, list[str]]:
    """What `parse_rows` gives for a frame of these records. A few need no frame.

    Example:
        >>> parse_records([{"Mass": "7 g"}], [Column(name="mass", kind="numeric", unit="g")])
        (array([[7.]]), [])
    """
    if (few := record_cells(records, columns)) is None:
        return parse_rows(records_frame(records), columns)
    plan, notes = _plan(Same(tuple(columns))), list[str]()
    values: list[Sequence[object]] = []
    for column, cells, is_bare, known in zip(columns, few, plan.is_bare.tolist(), plan.known, strict=True):
        if is_bare and all(map(_is_number, cells)):
            values.append(cells)
        elif None not in (codes := [known.get(cell) if type(cell) is str else None for cell in cells]):
            values.append(codes)
        elif (read := _read_few(cells, column, _NO_FILE, notes)) is not None:
            values.append(read)
        else:
            return parse_rows(records_frame(records), columns)
    return plan.finished(np.array(values, float).T.copy(), notes)


def _is_number(cell: object) -> bool:
    return isinstance(cell, float) or (type(cell) is int and abs(cell) < 2**63)


def record_cells(records: Records, columns: Sequence[Column]) -> list[tuple[object, ...]] | None:
    """Each column's cells, NaN where missing, if the records are few, flat and alike; else None."""
    if not 0 < len(records) <= FEW_ROWS or any(record.keys() != records[0].keys() for record in records):
        return None
    if any(issubclass(kind, Mapping) for record in records for kind in set(map(type, record.values()))):
        return None
    labels = list(records[0])
    wanted = [labels[position] for position in _plan(Same(tuple(columns))).named(labels).tolist()]
    return list(zip(*([_plain(record[label]) for label in wanted] for record in records), strict=True))


def _plain(cell: object) -> object:
    return math.nan if cell is None or cell is pd.NA or cell is pd.NaT else cell


class _Plan:
    """What is the same each time that rows are read for some columns."""

    def __init__(self, key: Same) -> None:
        self.columns = columns = key.columns
        self.is_constant = np.array([column.constant for column in columns], bool)
        self.constants = [only_value(column) for column in columns if column.constant]
        self.flags = [at for at, column in enumerate(columns) if column.range and len(set(column.range)) == 1]
        self.is_bare = np.array([_is_bare(column) for column in columns], bool)
        self.low, self.high = np.array([usual_bounds(column) for column in columns]).reshape(-1, 2).T
        self.known = [categories_of(Same((column,))).exact for column in columns]
        self._last: tuple[Sequence[object], np.ndarray] | None = None

    def positions(self, frame: pd.DataFrame) -> np.ndarray:
        if frame.attrs.get("evo", {}).get("headerless"):
            return np.array(_by_position(frame.shape[1], self.columns), np.intp)
        return self.named(
            frame.columns.to_numpy(dtype=object).tolist(), "evo" in frame.attrs and Origin.of(frame).untyped
        )

    def named(self, labels: Sequence[object], untyped: bool = False) -> np.ndarray:
        if (last := self._last) is None or last[0] != labels:
            positions = _by_name(labels, self.columns, _ADD_COLUMNS, untyped)
            self._last = last = labels, np.array(positions, np.intp)
        return last[1]

    def finished(self, values: Floats, notes: list[str]) -> tuple[Floats, list[str]]:
        # Training showed only whether a flag has a value, so which one must not matter.
        for index in self.flags:
            values[~np.isnan(values[:, index]), index] = only_value(self.columns[index])
        values[:, self.is_constant] = self.constants
        infinities: list[str] = []
        for index in np.flatnonzero(np.isinf(values).any(axis=0)).tolist():
            values[:, index] = finite_values(self.columns[index].name, values[:, index], infinities)
        return values, infinities + notes + self.cautions(values)

    def cautions(self, values: Floats) -> list[str]:
        far = (values < self.low) | (values > self.high)
        if not far.any():
            return []
        found = np.flatnonzero(far.any(axis=0))
        column, row = self.columns[found[0]], int(far[:, found[0]].argmax())
        numbers = (values[row, found[0]], *(column.range or ()))
        shown = [str(np.datetime64(int(n), "D")) if column.is_date else f"{n:.6g}" for n in numbers]
        return [
            f"Values far outside the training range, in {counted(int(far.any(axis=1).sum()), 'row')} of "
            f"{listed(self.columns[index].name for index in found)}, may get poor predictions. Row {row + 1} "
            f"of {column.name!r} holds {shown[0]}, and training went from {shown[1]} to {shown[2]}."
        ]


_plan = lru_cache(maxsize=8)(_Plan)


def _is_bare(column: Column) -> bool:
    """Whether a typed number needs no second look."""
    return column.kind == "numeric" and not (
        column.is_date or column.clock or column.missing or column.unit == "%"
    )


def only_value(column: Column) -> float:
    """What stands for every cell of a column that had at most one value in training."""
    return column.range[0] if column.range else 0 if column.categories else math.nan


def _origin(frame: pd.DataFrame, columns: Sequence[Column]) -> Origin:
    """A file plainly has another decimal mark than in training only if the model's own columns show it."""
    origin = Origin.of(frame)
    if origin.decimal is None or origin.decimal_is_sure:
        return origin
    numeric = tuple(column for column in columns if column.decimal)
    if not numeric or any(column.decimal == origin.decimal for column in numeric):
        return origin
    sample = frame.iloc[:: max(1, frame.size // SAMPLE_CELLS), _Plan(Same(numeric)).positions(frame)]
    marks, _ = plain_marks(map(str, sample.to_numpy(dtype=object).ravel()))
    return origin.model_copy(update={"decimal_is_sure": marks == {origin.decimal}})


def _read_few(
    cells: Sequence[object], column: Column, origin: Origin, notes: list[str]
) -> list[float] | None:
    """None leaves the column to `read_column`, which has the words for what is wrong."""
    cells = ["" if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells]
    texts, is_text = [spell(cell).strip() for cell in cells], all(isinstance(cell, str) for cell in cells)
    if column.kind == "numeric" and not is_text and not column.is_date:
        return None
    remarks: list[str] = []
    values = read_texts(texts, column, origin, is_text, remarks)
    if None in values:
        return None
    notes += remarks
    return values  # type: ignore[return-value]


def locate(
    frame: pd.DataFrame, columns: Sequence[Column], fix: str = _ADD_COLUMNS
) -> Iterator[tuple[Column, int, Cells]]:
    """Each column with its position in a frame, and its cells."""
    origin = _origin(frame, columns)
    if origin.headerless:
        positions = _by_position(frame.shape[1], columns)
    else:
        positions = _by_name(list(frame.columns), columns, fix, origin.untyped)
    for column, position in zip(columns, positions, strict=True):
        yield column, position, _cells(frame, position, column, origin)


def _cells(frame: pd.DataFrame, position: int, column: Column, origin: Origin) -> Cells:
    return cells_at(frame, position, column.name, origin, missing_markers(column, origin))


def _by_name(labels: Sequence[object], columns: Sequence[Column], fix: str, untyped: bool) -> list[int]:
    names, _ = unique_names(labels)
    found = {name: position for position, name in enumerate(names)}
    wanted = {column.name for column in columns}
    spare = {name: loose_name(name) for name in names if name not in wanted}
    for name in [column.name for column in columns if column.name not in found]:
        loose = loose_name(name)
        alike = [other for other, other_loose in spare.items() if other_loose == loose]
        if len(alike) == 1:
            found[name] = found[alike[0]]
            del spare[alike[0]]
    if absent := [column.name for column in columns if column.name not in found]:
        others = f" Its other columns are {listed(spare, 8)}." if spare else ""
        cause = f"The table lacks {counted(len(absent), 'column')}: {listed(absent, 20)}.{others}"
        if len(absent) == len(columns) and untyped:
            raise UserError(cause, Fix("read a file that has no header", "data.header", (False,)))
        raise UserError(f"{cause} {fix}")
    return [found[column.name] for column in columns]


def _by_position(width: int, columns: Sequence[Column]) -> list[int]:
    places = [dict(column.headerless_positions) for column in columns]
    if all(width in place for place in places):
        return [place[width] for place in places]
    widths = " or ".join(str(each) for each in places[0] if all(each in place for place in places))
    raise UserError(
        f"The file has no header and {counted(width, 'column')}, but {widths or 'named ones'} are needed, in "
        "the order of the training table.",
        Fix("take its first row as a header", "data.header", (True,)),
    )
