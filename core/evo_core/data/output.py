"""Tables on their way back to the user."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evo_core.data.categories import index_categories
from evo_core.data.cells import Cells, matches
from evo_core.data.dates import ISO, to_timestamps
from evo_core.data.numbers import NUMBER, Reading
from evo_core.data.parse import locate, read_numeric
from evo_core.data.schema import Column
from evo_core.types import Floats, Mask

_FORMULA = r"\s*[=+@-][\s\S]*"
_HARMLESS = rf"\s*(?:[=+@/-]+|-?[$€£¥₹]?(?:{NUMBER['.']}|{NUMBER[',']}) ?[%$€£¥₹]?|-[0-9.,]+ [A-Za-z°]+)\s*"


def fill_holes(frame: pd.DataFrame, columns: Sequence[Column], values: Floats) -> pd.DataFrame:
    """A copy of `frame` with the unknown cells of `columns` taken from `values` (rows, columns)."""
    filled = frame.copy()
    for (column, position, cells), guesses in zip(locate(frame, columns), values.T, strict=True):
        if len(column.categories) == 1:  # a tick or a blank: filling it would tick every row
            continue
        if column.kind == "categorical":
            indices, unseen = index_categories(cells, column.categories)
            holes = np.isnan(indices) & ~unseen & np.isfinite(guesses)
            fillings = _categories(cells, column, indices, guesses[holes])
        else:
            reading = read_numeric(cells, column)
            holes = ~np.isfinite(reading.values) & np.isfinite(guesses)
            fillings = (_dates if column.date_format else _numbers)(cells, reading, guesses[holes])
        if holes.any():
            filled.isetitem(position, _put(frame.iloc[:, position], holes, fillings).array)
    return filled


def _categories(cells: Cells, column: Column, indices: Floats, guesses: Floats) -> Sequence[object]:
    """A column of numbers or booleans gets more of the same; text gets the training table's spelling."""
    choices = np.array(column.categories, dtype=object)
    held = pd.api.types.infer_dtype(cells.series.dropna().astype(object))
    if held == "boolean" or cells.series.dtype.kind == "b":
        truths = {"true": True, "1": True, "false": False, "0": False}
        choices[:] = [truths.get(choice.lower(), choice) for choice in choices]
    elif held in ("integer", "floating") or cells.series.dtype.kind in "iuf":
        numbers = pd.to_numeric(pd.Series(choices), errors="coerce")
        choices = np.where(numbers.isna(), choices, numbers.astype(object))
    elif held != "string":
        present, rows = np.unique(np.nan_to_num(indices, nan=-1).astype(np.intp), return_index=True)
        choices[present[present >= 0]] = cells.series.to_numpy(dtype=object)[rows[present >= 0]]
    return list(choices[np.round(guesses).astype(np.intp)])


def _numbers(cells: Cells, reading: Reading, guesses: Floats) -> Sequence[object]:
    if cells.series.dtype.kind in "iuf":
        return list(guesses)
    if cells.series.dtype.kind == "m":
        return list(pd.to_timedelta(np.round(guesses * 86_400), unit="s"))
    # Six digits, but never fewer than the whole part has.
    texts = (f"{guess:.6g}" if abs(guess) < 1e5 else f"{guess:.0f}" for guess in guesses)
    before, after = (reading.unit, "") if reading.unit in "$£¥₹" else ("", f" {reading.unit}")
    return [before + text.replace(".", reading.decimal) + after.replace(" %", "%") for text in texts]


def _dates(cells: Cells, reading: Reading, guesses: Floats) -> Sequence[object]:
    whole_days = not (reading.values % 1 > 0).any()
    stamps = to_timestamps(guesses, whole_days)
    if cells.series.dtype.kind == "M":
        zone = cells.series.dt.tz
        return list(stamps.tz_localize("UTC").tz_convert(zone) if zone else stamps)
    if pd.api.types.infer_dtype(cells.series) == "date":
        return list(stamps.date)
    return list(stamps.strftime((reading.date_format or ISO) + ("" if whole_days else " %H:%M:%S")))


def _put(series: pd.Series, holes: Mask, fillings: Sequence[object]) -> pd.Series:
    """The column keeps its dtype where that can hold the fillings."""
    cells = series.to_numpy(dtype=object, copy=True)
    cells[holes] = fillings
    result, dtype = pd.Series(cells, dtype=object), series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        new = [cell for cell in dict.fromkeys(fillings) if cell not in dtype.categories]
        return result.astype(pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered))
    if dtype.kind in "iufb" and any(isinstance(cell, str) for cell in fillings):
        return result
    if dtype.kind in "iu" and (np.array(fillings) % 1 != 0).any():
        return result.astype("Float64")
    return result.astype(dtype)


def to_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "iufbM":
            safe.isetitem(position, _defuse(frame.iloc[:, position]).array)
    header = _defuse(pd.Series(list(frame.columns), dtype=object)).tolist()
    return safe.to_csv(index=False, header=header, lineterminator="\n")


def _defuse(series: pd.Series) -> pd.Series:
    texts = series.astype(object).where(series.notna(), "").astype(str)
    texts = texts.str.replace("\r\n?", "\n", regex=True)  # a bare CR is not quoted, and would start a row
    return texts.mask(matches(texts, _FORMULA) & ~matches(texts, _HARMLESS), "'" + texts)
