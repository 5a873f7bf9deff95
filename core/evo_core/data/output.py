"""Tables on their way back to the user."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evo_core.data.parse import locate
from evo_core.data.schema import Column
from evo_core.data.values import read_column, stray_error
from evo_core.io.cells import Cells, Origin, matches
from evo_core.io.dates import ISO, split_date, to_timestamps
from evo_core.io.numbers import NUMBER, plain_marks
from evo_core.types import Floats, Mask

SPELLINGS = "evo_spellings"  # in a frame's `attrs`: how the training table wrote False and True

SEPARATOR = "evo_separator"  # there too: the separator of the file that was filled

_FORMULA = r"\s*[=+@-][\s\S]*"
_HARMLESS = rf"\s*(?:[=+@/-]+|-?[$€£¥₹]?(?:{NUMBER['.']}|{NUMBER[',']}) ?[%$€£¥₹]?|-[0-9.,]+ [A-Za-z°]+)\s*"


def typed_labels(column: Column) -> NDArray[Any]:
    """A column's categories in the type that they were given in.

    A text file has no types, so there `0` and `1` are integers and `True` is a boolean, but `01` is text.

    Example:
        >>> typed_labels(Column(name="ill", kind="categorical", categories=("0", "1")))
        array([0, 1])
    """
    texts, given = column.categories, column.label_type
    if given in (None, "bool") and {text.lower() for text in texts} <= {"false", "true"}:
        return np.array([text.lower() == "true" for text in texts])
    for name, kind in (("int", int), ("float", float)):
        with suppress(ValueError):
            numbers = [kind(text) for text in texts]
            if given == name or (given is None and tuple(map(str, numbers)) == texts):
                return np.array(numbers)
    return np.array(texts, dtype=object)


def possible_values(column: Column, guesses: Floats) -> Floats:
    """The nearest values that a numeric column can hold: within its training range, and whole if it was."""
    values = np.clip(guesses, *column.range) if column.range else guesses
    return np.round(values) + 0.0 if column.whole else values


def fill_holes(frame: pd.DataFrame, columns: Sequence[Column], values: Floats) -> pd.DataFrame:
    """A copy of a frame with its missing values filled, each in its column's own type or spelling."""
    filled = frame.copy()
    if (separator := Origin.of(frame).separator) not in (None, " "):  # its cells keep their decimal commas
        filled.attrs[SEPARATOR] = separator
    for (column, position, cells), guesses in zip(locate(frame, columns), values.T, strict=True):
        if len(column.categories) == 1 and not column.constant:  # filling a tick box would tick every row
            continue
        if column.kind == "text" or (column.kind == "categorical" and not column.categories):
            continue
        if column.constant and not (column.range or column.categories):  # it was empty in training
            continue
        known, stray = read_column(cells, column, [])
        gaps = ~np.isfinite(known) & ~stray & np.isfinite(guesses)
        if column.kind == "numeric" and stray.any():
            raise stray_error(cells, column, stray)
        if not gaps.any():
            continue
        if column.kind == "categorical":
            fillings = _categories(cells, column, known, guesses[gaps])
        elif column.is_date:
            fillings = _dates(cells, column, known, possible_values(column, guesses[gaps]))
        else:
            fillings = _numbers(cells, column, possible_values(column, guesses[gaps]))
        whole = _put(frame.iloc[:, position], gaps, fillings).set_axis(frame.index)
        filled.isetitem(position, whole)  # type: ignore[arg-type]  # a bare array would lose the dtype object
    return filled


def _wants_text(cells: Cells) -> bool:
    """A column of the user's frame that holds nothing at all has no type yet."""
    return cells.origin.untyped or any(isinstance(cell, str) for cell in cells.series.dropna().iloc[:100])


def _holds(cells: Cells, kind: type) -> bool:
    """Whether the cells are of exactly this type."""
    return cells.series.dtype.type is kind or any(
        type(cell) is kind for cell in cells.series.dropna().iloc[:1]
    )


def _categories(cells: Cells, column: Column, indices: Floats, guesses: Floats) -> Sequence[object]:
    """A column of numbers or booleans gets more of the same; text gets the training table's spelling."""
    choices = np.array(column.categories, dtype=object)
    held = pd.api.types.infer_dtype(cells.series.dropna().astype(object))
    if held == "boolean" or cells.series.dtype.kind == "b":
        truths = {"true": True, "1": True, "false": False, "0": False}
        choices[:] = [truths.get(choice.lower(), choice) for choice in choices]
    elif held == "empty" and not _wants_text(cells) and typed_labels(column).dtype != object:
        choices = typed_labels(column).astype(object)
    elif held in ("integer", "floating") or (cells.series.dtype.kind in "iuf" and column.label_type != "str"):
        numbers = pd.to_numeric(pd.Series(choices), errors="coerce")
        choices = np.where(numbers.isna(), choices, numbers.astype(object))
    elif held != "string":
        present, rows = np.unique(np.nan_to_num(indices, nan=-1).astype(np.intp), return_index=True)
        choices[present[present >= 0]] = cells.series.to_numpy(dtype=object)[rows[present >= 0]]
    return list(choices[np.round(guesses).astype(np.intp)])


def _numbers(cells: Cells, column: Column, guesses: Floats) -> Sequence[object]:
    if column.clock or cells.series.dtype.kind == "m":
        seconds = np.round(guesses * 86_400).astype(int).tolist()
        if _holds(cells, dt.time):
            return list(pd.to_datetime(seconds, unit="s").time)
        if not _wants_text(cells):
            return list(pd.to_timedelta(seconds, unit="s"))
        return [
            f"{'-' * (s < 0)}{abs(s) // 3600:02}:{abs(s) // 60 % 60:02}:{abs(s) % 60:02}" for s in seconds
        ]
    if _holds(cells, Decimal):
        places = getattr(
            getattr(cells.series.dtype, "pyarrow_dtype", None), "scale", 0 if column.whole else None
        )
        return [
            Decimal(f"{guess:.6g}" if places is None else f"{guess:.{max(places, 0)}f}") for guess in guesses
        ]
    if not _wants_text(cells):
        return [int(guess) if column.whole and abs(guess) < 2**53 else guess for guess in guesses.tolist()]
    marks, _ = plain_marks(cells.texts.iloc[:1000])
    mark = marks.pop() if len(marks) == 1 else cells.origin.decimal or column.decimal or "."
    # Six digits, but never fewer than the whole part has.
    texts = (f"{guess:.6g}" if abs(guess) < 1e5 else f"{guess:.0f}" for guess in guesses)
    unit, example = column.unit, next((text for text in cells.texts.iloc[:100] if column.unit in text), "")
    if unit and (example.lstrip("-(").startswith(unit) if example else unit in "$£¥₹"):
        before, after = unit + " " * unit[-1].isalpha(), ""
    else:
        before, after = "", unit if unit in ("", "%") else f" {unit}"
    return [before + text.replace(".", mark) + after for text in texts]


def _dates(cells: Cells, column: Column, known: Floats, guesses: Floats) -> Sequence[object]:
    whole_days = not (known % 1 > 0).any()
    stamps = to_timestamps(guesses, whole_days)
    if _holds(cells, dt.date):
        return list(stamps.date)
    if cells.series.dtype.kind == "M":
        zone = cells.series.dt.tz
        return list(stamps.tz_localize("UTC").tz_convert(zone) if zone else stamps)
    if not _wants_text(cells):
        return list(stamps)
    form, rows = column.date_format or ISO, np.flatnonzero(np.isfinite(known))[:100]
    if dates := [date for text in cells.texts.iloc[cells.codes[rows]] if (date := split_date(text))]:
        form, days = dates[0].form, to_timestamps(np.floor(known[rows]), True).day  # the file's own form
        if any(
            date.is_unordered and date.month == day != date.day for date, day in zip(dates, days, strict=True)
        ):
            form = form.replace("%d/%m", "%m/%d").replace("%d-%m", "%m-%d")
    return list(stamps.strftime(form + ("" if whole_days else " %H:%M:%S")))


def _put(series: pd.Series, gaps: Mask, fillings: Sequence[object]) -> pd.Series:
    """The column keeps its dtype where that can hold the fillings."""
    cells = series.to_numpy(dtype=object, copy=True)
    cells[gaps] = np.fromiter(fillings, object)  # a filling may itself be a list
    result, dtype = pd.Series(cells, dtype=object), series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        new = [cell for cell in dict.fromkeys(fillings) if cell not in dtype.categories]
        return result.astype(pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered))
    is_number = isinstance(fillings[0], int | float) and not isinstance(fillings[0], bool)
    if series.isna().all() and (dtype.kind == "O" or (dtype.kind == "f" and not is_number)):
        return result.infer_objects()
    if dtype.kind in "iufb" and any(isinstance(cell, str) for cell in fillings):
        return result
    if dtype.kind in "iu" and (np.array(fillings) % 1 != 0).any():
        return result.astype("Float64")
    try:
        return result.astype(dtype)
    except (TypeError, ValueError, NotImplementedError):
        return result


def to_csv(frame: pd.DataFrame) -> str:
    """A frame as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "b" and (spelt := frame.attrs.get(SPELLINGS, {}).get(frame.columns[position])):
            safe.isetitem(position, np.where(frame.iloc[:, position], spelt[1], spelt[0]))
        elif dtype.kind not in "iufbM":
            safe.isetitem(position, _defuse(frame.iloc[:, position]).array)
    header = _defuse(pd.Series(list(frame.columns), dtype=object)).tolist()
    return safe.to_csv(sep=frame.attrs.get(SEPARATOR, ","), index=False, header=header, lineterminator="\n")


def _defuse(series: pd.Series) -> pd.Series:
    texts = series.astype(object).where(series.notna(), "").astype(str)
    texts = texts.str.replace("\r\n?", "\n", regex=True)  # a bare CR is not quoted, and would start a row
    return texts.mask(matches(texts, _FORMULA) & ~matches(texts, _HARMLESS), "'" + texts)
