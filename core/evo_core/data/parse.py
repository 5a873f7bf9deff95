"""New rows, read the way a model's columns were written in training.

A few rows go cell by cell, and many column by column. Both ways end in `_read_texts`, so they agree.
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pandas as pd

from evo_core.data.cells import MARKERS, Cells, Origin, category_indices, cells_at, missing_codes, spell
from evo_core.data.dates import ISO, POSIX_LAST_YEAR, find_order, split_date, to_days
from evo_core.data.names import loose_name, unique_names
from evo_core.data.numbers import NAME_DECIMAL, SAMPLE_CELLS, plain_marks, read_duration, split_number
from evo_core.data.schema import Column
from evo_core.data.settings import DecimalMark, missing_in
from evo_core.errors import Fix, UserError, counted, listed, quoted
from evo_core.types import Floats, Mask

FEW_ROWS = 32
_ADD_COLUMNS = "Add an empty column where the values are unknown."
_SERIAL, _SERIAL_OF_1970 = re.compile("[0-9]{5}(?:[.,][0-9]+)?"), 25_569  # a date that lost its format
_ISO_STAMP = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,6})?(?:Z|[+-][0-9:]{5})?)?"
)


def parse_rows(
    frame: pd.DataFrame, columns: Sequence[Column], strict: bool = True
) -> tuple[Floats, list[str]]:
    """Read new rows.

    Args:
        frame: The rows. Its columns match by name.
        columns: What a model needs, from its schema.
        strict: Refuse a word among numbers; otherwise it counts as missing.

    Returns:
        The values, (rows, columns), and notes for the user.

    Example:
        >>> mass = Column(name="mass", kind="numeric", unit="g", decimal=",")
        >>> parse_rows(pd.DataFrame({"Mass": ["7.500 g", "0,5", "?"]}), [mass])[0].ravel().tolist()
        [7500.0, 0.5, nan]
    """
    plan = _plan(_Same(tuple(columns)))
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
            cells = cells_at(frame, position, column.name, origin, _missing(column, origin))
            values[:, index], stray = read_column(cells, column, notes)
            if strict and stray.any():
                _report_strays(cells, column, stray, notes)
    for index in plan.flags:  # training showed only whether there is a value, so which one must not matter
        values[~np.isnan(values[:, index]), index] = only_value(columns[index])
    values[:, plan.is_constant] = plan.constants
    infinities: list[str] = []
    for index in np.flatnonzero(np.isinf(values).any(axis=0)).tolist():
        values[:, index] = finite_values(columns[index].name, values[:, index], infinities)
    return values, infinities + notes + plan.cautions(values)


class _Same:
    """A cache key that goes by identity: hashing thousands of columns would cost more than parsing."""

    def __init__(self, columns: tuple[Column, ...]) -> None:
        self.columns = columns

    def __hash__(self) -> int:
        return hash(tuple(map(id, self.columns[:1] + self.columns[-1:])))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.columns == other.columns  # tuples try `is` first


class _Plan:
    """What is the same each time that rows are read for some columns."""

    def __init__(self, key: _Same) -> None:
        self.columns = columns = key.columns
        self.is_constant = np.array([column.constant for column in columns], bool)
        self.constants = [only_value(column) for column in columns if column.constant]
        self.flags = [at for at, column in enumerate(columns) if column.range and len(set(column.range)) == 1]
        self.is_bare = np.array([_is_bare(column) for column in columns], bool)
        self.low, self.high = np.array([_bounds(column) for column in columns]).reshape(-1, 2).T
        self._last: tuple[list[object], np.ndarray] | None = None

    def positions(self, frame: pd.DataFrame) -> np.ndarray:
        if frame.attrs.get("evo", {}).get("headerless"):
            return np.array(_by_position(frame.shape[1], self.columns), np.intp)
        labels, last = frame.columns.to_numpy(dtype=object).tolist(), self._last
        if last is None or last[0] != labels:
            self._last = last = labels, np.array(_by_name(frame, self.columns, _ADD_COLUMNS), np.intp)
        return last[1]

    def cautions(self, values: Floats) -> list[str]:
        far = (values < self.low) | (values > self.high)
        if not len(found := np.flatnonzero(far.any(axis=0))):
            return []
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
    """What stands for every cell of a column that had at most one value in training.

    Args:
        column: The column.
    """
    return column.range[0] if column.range else 0 if column.categories else math.nan


def _bounds(column: Column) -> tuple[float, float]:
    """A value is far outside if it lies further from the training range than that is wide."""
    low, high = column.range or (0, 0)
    return (low - (high - low), high + (high - low)) if low < high else (-math.inf, math.inf)


def _missing(column: Column, origin: Origin) -> tuple[str, ...]:
    return column.missing + missing_in(origin.missing, column.name)


def _origin(frame: pd.DataFrame, columns: Sequence[Column]) -> Origin:
    """A file plainly has another decimal mark than in training only if the model's own columns show it."""
    origin = Origin.of(frame)
    if origin.decimal is None or origin.decimal_is_sure:
        return origin
    numeric = tuple(column for column in columns if column.decimal)
    if not numeric or any(column.decimal == origin.decimal for column in numeric):
        return origin
    sample = frame.iloc[:: max(1, frame.size // SAMPLE_CELLS), _Plan(_Same(numeric)).positions(frame)]
    marks, _ = plain_marks(map(str, sample.to_numpy(dtype=object).ravel()))
    return origin.model_copy(update={"decimal_is_sure": marks == {origin.decimal}})


def _read_few(cells: list[object], column: Column, origin: Origin, notes: list[str]) -> list[float] | None:
    """None leaves the column to `read_column`, which has the words for what is wrong."""
    cells = ["" if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells]
    texts, is_text = [spell(cell).strip() for cell in cells], all(isinstance(cell, str) for cell in cells)
    if column.kind == "numeric" and not is_text and not column.is_date:
        return None
    remarks: list[str] = []
    values = _read_texts(texts, column, origin, is_text, remarks)
    if None in values:
        return None
    notes += remarks
    return values  # type: ignore[return-value]


def read_column(cells: Cells, column: Column, notes: list[str]) -> tuple[Floats, Mask]:
    """One column's values, (rows,), and which rows hold something that it cannot take; those are NaN.

    Args:
        cells: The new cells.
        column: How they were written in training.
        notes: Gains what the user should know.
    """
    kind, values = cells.series.dtype.kind, None
    if column.is_date:
        values = to_days(cells.series) if kind == "M" else _iso_days(cells)
    elif kind == "m" and column.kind == "numeric":
        values = cells.bare_numbers(".") if column.clock or not column.decimal else None
    elif column.kind == "numeric" and not column.clock:
        values, (low, high) = cells.bare_numbers(mark := decimal_mark(column, cells.origin)), _bounds(column)
        if values is not None and mark == "," and ((values < low) | (values > high)).any():
            values = None  # such a comma may group thousands
        if values is not None and column.unit == "%":
            notes += _doubt_percent(column, values)
    if values is not None:
        return values, np.zeros(len(values), bool)
    read = _read_texts(cells.texts.tolist(), column, cells.origin, cells.is_text, notes)
    return cells.spread(read)


def decimal_mark(column: Column, origin: Origin) -> DecimalMark:
    """The mark that settles a cell such as 7.500: the file's, if that is beyond doubt, or else training's.

    Args:
        column: The column in training.
        origin: The new file.
    """
    return (origin.decimal if origin.decimal_is_sure else column.decimal or origin.decimal) or "."


def _iso_days(cells: Cells) -> Floats | None:
    """The fast way for timestamps, of which every row may have its own."""
    texts = cells.texts.mask(cells.marked)
    if (
        len(texts) > 1000
        and re.fullmatch(_ISO_STAMP, str(texts.iloc[0]))
        and texts.dropna().str.fullmatch(_ISO_STAMP).all()
    ):
        with suppress(ValueError):
            return to_days(pd.to_datetime(texts, format="ISO8601", utc=True))[cells.codes]
    return None


def _read_texts(
    texts: list[str], column: Column, origin: Origin, is_text: bool, notes: list[str]
) -> list[float | None]:
    """A value for each text: NaN for a missing one, and None for one that the column cannot take."""
    missing = _missing(column, origin)
    if column.kind == "categorical":
        return category_indices(texts, column.categories, missing)
    markers = MARKERS.union(missing) if missing else MARKERS
    known = [text for text in texts if text not in markers]
    if column.is_date:
        read = _read_dates(known, column, origin, notes)
    elif column.clock:
        read = [read_duration(text, column.clock) for text in known]
    else:
        if not is_text:  # Python spelt its numbers
            origin = origin.model_copy(update={"decimal": ".", "decimal_is_sure": True})
        read = _read_numbers(known, column, origin, notes)
        if codes := missing_codes(missing):
            read = [math.nan if value in codes else value for value in read]
    rest = iter(read)
    return [math.nan if text in markers else next(rest) for text in texts]


def usual_day_first(column: Column) -> bool | None:
    """Whether the day came first in training; None if nothing showed it.

    Args:
        column: A column of dates.
    """
    if column.last_year:
        return column.day_first
    # Format 1 tells only by its format.
    return {"%d/": True, "%d-": True, "%m/": False, "%m-": False}.get((column.date_format or ISO)[:3])


def _read_dates(texts: list[str], column: Column, origin: Origin, notes: list[str]) -> list[float | None]:
    dates, day_first = [split_date(text) for text in texts], origin.day_first
    if day_first is None:
        usual = usual_day_first(column)
        day_first = find_order(column.name, texts, dates, usual)
        if usual is not None and day_first != usual:
            first = "day" if day_first else "month"
            notes.append(f"In column {column.name!r} the {first} comes first, unlike in training.")
    last_year = origin.last_year or column.last_year or POSIX_LAST_YEAR
    days = [date.days(day_first is not False, last_year) if date else None for date in dates]
    low, high = _bounds(column)
    serials = {
        at: day
        for at, text in enumerate(texts if None in days and math.isfinite(low) else ())
        if _SERIAL.fullmatch(text) and low <= (day := float(text.replace(",", ".")) - _SERIAL_OF_1970) <= high
    }
    if serials:
        example = quoted(texts[min(serials)])
        notes.append(
            f"In column {column.name!r}, numbers such as {example} are read as a spreadsheet's dates."
        )
    return [serials.get(at, day) for at, day in enumerate(days)]


def _read_numbers(texts: list[str], column: Column, origin: Origin, notes: list[str]) -> list[float | None]:
    mark = decimal_mark(column, origin)
    other: DecimalMark = "," if mark == "." else "."
    low, high = _bounds(column)
    # A workbook's 80% was 0.8 to format 1, and is so to a column of fractions.
    takes_fractions = not column.unit and (
        max(map(abs, column.range)) <= 1 if column.range else origin.workbook
    )
    values: list[float | None] = []
    bare, turned = [], []
    for text in texts:
        if (number := split_number(text)) is None:
            values.append({"true": 1.0, "false": 0.0}.get(text.lower()))
            continue
        unit = "%" if takes_fractions and number.unit == "%" else column.unit
        value = number.value(mark, unit)
        if value is None:
            value = number.value(other, unit)
        elif not origin.decimal_is_sure and number.point != number.comma and "," in text + mark:
            if not (column.decimal or origin.decimal) and number.comma:
                where = f"Column {column.name!r} holds {quoted(text)}"
                raise UserError(f"{where}, whose comma may mark decimals or thousands.", NAME_DECIMAL)
            if not low <= value <= high and (rival := number.value(other, unit)) and low <= rival <= high:
                value = rival
                turned.append(f"{quoted(text)} is read as {rival:g}")
        if value is not None and unit != column.unit:
            value = float(f"{value / 100:.15g}")
        if value is not None and not number.unit:
            bare.append(value)
        values.append(value)
    if turned:
        notes.append(
            f"In column {column.name!r}, {turned[0]}, as the training range suggests. See `data.decimal`."
        )
    if column.unit == "%":
        notes += _doubt_percent(column, np.array(bare))
    return values


def _doubt_percent(column: Column, bare: Floats) -> list[str]:
    sizes = np.abs(bare[np.isfinite(bare)])
    if not (len(sizes) and 0 < sizes.max() <= 1 and (sizes % 1).any()) or (column.range or (0, 100))[1] <= 2:
        return []
    return [
        f"Column {column.name!r} was trained in percent, so {sizes.max():g} is read as {sizes.max():g}%. "
        "If these are fractions, multiply them by 100."
    ]


def finite_values(name: str, values: Floats, notes: list[str]) -> Floats:
    """The values with NaN in place of infinities.

    Args:
        name: The column's name.
        values: Its values, (rows,).
        notes: Gains a note if there are any.
    """
    if not (infinite := np.isinf(values)).any():
        return values
    notes.append(f"Column {name!r} has {counted(int(infinite.sum()), 'infinite value')}, counted as missing.")
    return np.where(infinite, np.nan, values)


def stray_error(cells: Cells, column: Column, stray: Mask, *other_fixes: Fix) -> UserError:
    """The error for cells that a numeric column cannot take.

    Args:
        cells: The column's cells.
        column: What they should be.
        stray: Which rows are not, (rows,).
        *other_fixes: Ways out, beside counting them as missing.
    """
    count, word = int(stray.sum()), cells.texts.iloc[cells.codes[stray.argmax()]]
    what = "date" if column.is_date else "duration" if column.clock else "number"
    if what == "number" and (number := split_number(word)) and number.unit not in ("", column.unit):
        what = f"number in {column.unit}" if column.unit else "number without a unit"
    others = f" (one of {count:,} such cells)" if count > 1 else ""
    return UserError(
        f"{cells.point_at(stray)}, which is not a {what}{others}.",
        Fix("count it as missing", "data.missing", (word[:60],)),
        *other_fixes,
    )


def _report_strays(cells: Cells, column: Column, stray: Mask, notes: list[str]) -> None:
    if column.kind == "numeric":
        raise stray_error(cells, column, stray)
    new, rows = (
        listed(sorted(cells.texts.iloc[np.unique(cells.codes[stray])])),
        counted(int(stray.sum()), "row"),
    )
    notes.append(f"Column {column.name!r} has a new category in {rows}, counted as missing: {new}.")


def locate(
    frame: pd.DataFrame, columns: Sequence[Column], fix: str = _ADD_COLUMNS
) -> Iterator[tuple[Column, int, Cells]]:
    """Each column with its position in a frame, and its cells.

    Args:
        frame: New rows.
        columns: What to look for.
        fix: The advice if some are absent.
    """
    headerless = Origin.of(frame).headerless
    positions = _by_position(frame.shape[1], columns) if headerless else _by_name(frame, columns, fix)
    origin = _origin(frame, columns)
    for column, position in zip(columns, positions, strict=True):
        yield column, position, cells_at(frame, position, column.name, origin, _missing(column, origin))


def _by_name(frame: pd.DataFrame, columns: Sequence[Column], fix: str) -> list[int]:
    names, _ = unique_names(frame.columns)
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
        if len(absent) == len(columns) and Origin.of(frame).untyped:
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
