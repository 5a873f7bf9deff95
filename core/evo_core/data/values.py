"""One column of new cells, read as values the way that it was written in training."""

import math
import re
from functools import lru_cache

import numpy as np

from evo_core.data.schema import Column
from evo_core.errors import Fix, UserError, counted, listed, quoted
from evo_core.io.cells import MARKERS, Categories, Cells, Origin, missing_codes
from evo_core.io.dates import ISO, POSIX_LAST_YEAR, find_order, split_date
from evo_core.io.numbers import NAME_DECIMAL, read_duration, split_number
from evo_core.io.settings import DecimalMark, missing_in
from evo_core.types import Floats, Mask

_SERIAL, _SERIAL_OF_1970 = re.compile("[0-9]{5}(?:[.,][0-9]+)?"), 25_569  # a date that lost its format


class Same:
    """A cache key that goes by identity: hashing thousands of columns would cost more than parsing."""

    def __init__(self, columns: tuple[Column, ...]) -> None:
        self.columns = columns

    def __hash__(self) -> int:
        return hash(tuple(map(id, self.columns[:1] + self.columns[-1:])))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and self.columns == other.columns  # tuples try `is` first


@lru_cache(maxsize=2048)
def categories_of(key: Same) -> Categories:
    return Categories(key.columns[0].categories, hashes=key.columns[0].key)


def missing_markers(column: Column, origin: Origin) -> tuple[str, ...]:
    """The spellings of a missing cell that the user gave, in training or for this file."""
    return column.missing + missing_in(origin.missing, column.name)


def usual_bounds(column: Column) -> tuple[float, float]:
    """A value is far outside if it lies further from the training range than that is wide."""
    low, high = column.range or (0, 0)
    return (low - (high - low), high + (high - low)) if low < high else (-math.inf, math.inf)


def read_column(cells: Cells, column: Column, notes: list[str]) -> tuple[Floats, Mask]:
    """One column's values, (rows,), and which rows hold something that it cannot take; those are NaN."""
    kind, values = cells.series.dtype.kind, None
    if column.is_date:
        values = cells.bare_dates()
    elif kind == "m" and column.kind == "numeric":
        values = cells.bare_numbers(".") if column.clock or not column.decimal else None
    elif column.kind == "numeric" and not column.clock:
        mark, (low, high) = decimal_mark(column, cells.origin), usual_bounds(column)
        values = cells.bare_numbers(mark)
        if values is not None and mark == "," and ((values < low) | (values > high)).any():
            values = None  # such a comma may group thousands
        if values is not None and column.unit == "%":
            notes += _doubt_percent(column, values)
    if values is not None:
        return values, np.zeros(len(values), bool)
    read = read_texts(cells.texts.tolist(), column, cells.origin, cells.is_text, notes)
    return cells.spread(read)


def decimal_mark(column: Column, origin: Origin) -> DecimalMark:
    """The mark that settles a cell such as 7.500: the file's, if that is beyond doubt, or else training's."""
    return (origin.decimal if origin.decimal_is_sure else column.decimal or origin.decimal) or "."


def read_texts(
    texts: list[str], column: Column, origin: Origin, is_text: bool, notes: list[str]
) -> list[float | None]:
    """A value for each text: NaN for a missing one, and None for one that the column cannot take."""
    missing = missing_markers(column, origin)
    if column.kind != "numeric":
        codes = categories_of(Same((column,))).codes(texts, missing)
        is_closed = column.key and column.kind == "categorical" and not column.rare
        if is_closed and (new := {text for text, code in zip(texts, codes, strict=True) if (code or 0) < 0}):
            notes.append(
                f"Column {column.name!r} has a new category, counted as missing: {listed(sorted(new))}."
            )
        return codes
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
        if numbers := missing_codes(missing):
            read = [math.nan if value in numbers else value for value in read]
    rest = iter(read)
    return [math.nan if text in markers else next(rest) for text in texts]


def usual_day_first(column: Column) -> bool | None:
    """Whether the day came first in training; None if nothing showed it."""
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
    low, high = usual_bounds(column)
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
    low, high = usual_bounds(column)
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
    """The values with NaN in place of infinities."""
    if not (infinite := np.isinf(values)).any():
        return values
    notes.append(f"Column {name!r} has {counted(int(infinite.sum()), 'infinite value')}, counted as missing.")
    return np.where(infinite, np.nan, values)


def stray_error(cells: Cells, column: Column, stray: Mask, *other_fixes: Fix) -> UserError:
    """The error for cells that a numeric column cannot take."""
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


def report_strays(cells: Cells, column: Column, stray: Mask, notes: list[str]) -> None:
    """Refuse text among numbers, and note new categories."""
    if column.kind == "numeric":
        raise stray_error(cells, column, stray)
    new, rows = (
        listed(sorted(cells.texts.iloc[np.unique(cells.codes[stray])])),
        counted(int(stray.sum()), "row"),
    )
    notes.append(f"Column {column.name!r} has a new category in {rows}, counted as missing: {new}.")
