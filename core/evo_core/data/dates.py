"""Dates and times, read as days since 1970 in UTC."""

import numpy as np
import pandas as pd

from evo_core.data.cells import Cells, matches
from evo_core.data.numbers import Reading
from evo_core.errors import UserError
from evo_core.types import Floats

ISO = "%Y-%m-%d"
_MICROSECONDS_A_DAY = 86_400_000_000
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_TIME = "(?:[ T][0-9]{1,2}:[0-9]{2}.*)?"
# The shape of a cell, and the formats that it may be in.
_SHAPES = {
    "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}|(?:19|20)[0-9]{2}-(?:0[1-9]|1[0-2])": (ISO,),
    "[0-9]{4}[/.][0-9]{1,2}[/.][0-9]{1,2}": ("%Y/%m/%d", "%Y.%m.%d"),
    "[0-9]{1,2}[/.-][0-9]{1,2}[/.-][0-9]{4}": ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
    r"[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}|[0-9]{2}\.[0-9]{2}\.[0-9]{2}": ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y"),
    "[0-9]{1,2}[ -][A-Za-z]{3,9}[ -][0-9]{2,4}": ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    "[A-Za-z]{3,9} [0-9]{1,2},? [0-9]{4}": ("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
}
DATE = f"(?:{'|'.join(_SHAPES)}){_TIME}"


def read_dates(cells: Cells, usual_format: str | None = None) -> Reading:
    """`usual_format` is how the column was written in training, which settles 01/02/2024."""
    if cells.series.dtype.kind == "M":
        return Reading(_to_days(cells.series), np.zeros(len(cells.series), dtype=bool), date_format=ISO)
    texts, days, main_format, most = cells.texts, np.full(len(cells.texts), np.nan), None, 0
    for shape, formats in _SHAPES.items():
        shaped = matches(texts, f"(?:{shape}){_TIME}") & ~cells.marked
        if shaped.any():
            readings = {form: _parse(texts.where(shaped), form) for form in formats}
            form = _choose_format(cells, readings, usual_format)
            days[shaped] = readings[form][shaped]
            if shaped.sum() > most:
                main_format, most = form, shaped.sum()
    stray = np.isnan(days) & ~cells.marked
    return Reading(days[cells.codes], stray[cells.codes], date_format=main_format or usual_format)


def to_timestamps(days: Floats, whole_days: bool) -> pd.DatetimeIndex:
    seconds = np.round(days) * 86_400 if whole_days else np.round(days * 86_400)
    return pd.DatetimeIndex(seconds.astype(np.int64).astype("datetime64[s]"))


def _to_days(stamps: pd.Series) -> Floats:
    naive = pd.to_datetime(stamps, utc=True).dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
    return np.where(np.isnat(naive), np.nan, naive.astype(np.int64) / _MICROSECONDS_A_DAY)


def _parse(texts: pd.Series, form: str) -> Floats:
    days = np.full(len(texts), np.nan)
    for full_form in ["ISO8601"] if form == ISO else [form + clock for clock in _CLOCKS]:
        left = np.isnan(days) & texts.notna().to_numpy()
        days[left] = _to_days(pd.to_datetime(texts[left], format=full_form, errors="coerce", utc=True))
    return days


def _choose_format(cells: Cells, readings: dict[str, Floats], usual_format: str | None) -> str:
    day_first = cells.origin.day_first
    ruled_out = () if day_first is None else ("%m/", "%m-") if day_first else ("%d/", "%d-%m")
    read = {
        form: np.isfinite(days).sum() for form, days in readings.items() if not form.startswith(ruled_out)
    }
    best = [form for form, count in read.items() if count == max(read.values())]
    if usual_format in best:
        return usual_format
    for rival in best[1:]:
        if (differ := np.abs(readings[best[0]] - readings[rival]) > 0).any():
            raise UserError(
                f"{cells.point_at(differ[cells.codes])}, where the day or the month may come first. "
                "Use --set data.day_first=true or --set data.day_first=false."
            )
    return best[0]
