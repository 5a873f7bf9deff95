"""Dates and times, read as days since 1970 in UTC."""

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from evo_core.errors import Fix, UserError, quoted
from evo_core.io.numbers import MICROSECONDS_A_DAY
from evo_core.types import Floats

ISO = "%Y-%m-%d"
POSIX_LAST_YEAR = 2068  # for columns that do not state their own
PRESENT = 2030  # fixed, so that a file gives the same model in any year
_EPOCH = dt.date(1970, 1, 1).toordinal()
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: month for month, name in enumerate(_NAMES.split(), 1) for size in (3, 4, 9)}

_TIME = re.compile(
    r"(?:T|,? +)([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9])(?:[.,]([0-9]+))?)?(?: ?([AaPp])[Mm])?"
    r" ?(?:Z|UTC|GMT)?(?:([+-])([0-9]{2}):?([0-9]{2})?)?$"
)
_ISO_STAMP = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"(?:[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?(?:Z|[+-][0-9]{2}:[0-9]{2})?)?"
)
_WEEKDAY = re.compile("^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? ")
_YEAR = r"(?:(?P<Y>[0-9]{4})|(?P<y>[0-9]{2}))"
# Each shape names its year, month and day, and the separator `s`.
_SHAPES = [
    re.compile(shape)
    for shape in (
        r"(?P<Y>[0-9]{4})(?P<s>[-/.])(?P<m>[0-9]{1,2})(?P=s)(?P<d>[0-9]{1,2})",
        r"(?P<d>[0-9]{1,2})(?P<s>[-/.])(?P<m>[0-9]{1,2})(?P=s)(?P<Y>[0-9]{4})",
        r"(?P<d>[0-9]{1,2})(?P<s>/)(?P<m>[0-9]{1,2})/(?P<y>[0-9]{2})",
        r"(?P<d>[0-9]{2})(?P<s>\.)(?P<m>[0-9]{2})\.(?P<y>[0-9]{2})",
        r"(?P<Y>(?:19|20)[0-9]{2})(?P<s>-)(?P<m>0[1-9]|1[0-2])",
        r"(?P<d>[0-9]{1,2})(?:st|nd|rd|th)?(?P<s>[ /-])(?P<b>[A-Za-z]{3,9})\.?(?P=s)" + _YEAR,
        r"(?P<b>[A-Za-z]{3,9})\.?(?P<s> )(?P<d>[0-9]{1,2})(?:st|nd|rd|th)?,? " + _YEAR,
        r"(?P<d>[0-9]{2})(?P<s>)(?P<b>[A-Za-z]{3})(?P<Y>[0-9]{4})",
        r"(?P<b>[A-Za-z]{3,9})(?P<s>[ -])(?P<Y>(?:19|20)[0-9]{2})",
    )
]


class Date(NamedTuple):
    """A cell taken apart. Where the day or the month may come first, it is taken to be the day."""

    year: int  # below 100 if it has two digits
    month: int
    day: int
    microseconds: int  # since midnight in UTC
    form: str  # for strftime

    @property
    def is_unordered(self) -> bool:
        """Whether its shape lets the month come first."""
        return self.form.startswith(("%d/%m", "%d-%m"))

    def days(self, day_first: bool, last_year: int) -> float | None:
        """Days since 1970, or None if there is no such date."""
        year = last_year - (last_year - self.year) % 100 if self.form.endswith("%y") else self.year
        month, day = (self.month, self.day) if day_first or not self.is_unordered else (self.day, self.month)
        try:
            whole = dt.date(year, month, day).toordinal() - _EPOCH
        except ValueError:
            return None
        return float(whole * MICROSECONDS_A_DAY + self.microseconds) / MICROSECONDS_A_DAY


def split_date(text: str) -> Date | None:
    """A cell's parts, or None if it has not the shape of a date.

    Example:
        >>> split_date("02/01/70 12:00").days(day_first=True, last_year=2025)
        1.5
    """
    if not 6 <= len(text) <= 60:
        return None
    text, microseconds = _WEEKDAY.sub("", text) if text[0].isalpha() else text, 0
    if ":" in text and (time := _TIME.search(text, 6)):
        hour, minute, second, fraction, half, sign, zone_hours, zone_minutes = time.groups("")
        if int(hour) > (12 if half else 23):
            return None
        minutes = 60 * (int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)) + int(minute)
        if sign:
            minutes -= int(sign + "1") * (60 * int(zone_hours) + int(zone_minutes or 0))
        microseconds = (60 * minutes + int(second or 0)) * 10**6 + int(fraction[:6].ljust(6, "0"))
        text = text[: time.start()]
    for shape in _SHAPES:
        if found := shape.fullmatch(text):
            break
    else:
        return None
    parts = {name: part for name, part in found.groupdict().items() if part}
    separator = parts.pop("s", "")
    month = _MONTHS.get(parts["b"].lower()) if "b" in parts else int(parts["m"])
    if month is None:
        return None
    form = "%" + f"{separator}%".join(parts)
    form = {"%Y-%m": ISO}.get(form, form.replace("%b %d ", "%b %d, " if "," in text else "%b %d "))
    return Date(int(parts.get("Y") or parts["y"]), month, int(parts.get("d", 1)), microseconds, form)


def find_order(
    name: str, texts: Sequence[str], dates: Sequence[Date | None], usual: bool | None
) -> bool | None:
    """Whether the day comes first: the order under which more cells are dates, or else the usual one."""
    unordered = [(text, date) for text, date in zip(texts, dates, strict=True) if date and date.is_unordered]
    if lead := sum((date.day > 12) - (date.month > 12) for _, date in unordered):
        return lead > 0
    for text, date in unordered if usual is None else ():
        if date.day != date.month and max(date.day, date.month) <= 12:
            raise UserError(
                f"Column {name!r} holds {quoted(text)}, where the day or the month may come first.",
                Fix("say whether the day comes first", "data.day_first", (True, False)),
            )
    return usual


def find_last_year(dates: Sequence[Date]) -> int:
    """The end of the century in which a column's two-digit years lie.

    The years form one stretch, cut at their widest gap. It lies nearest to the column's four-digit years or,
    without any, as late as it can without ending far in the future.
    """
    full = [date.year for date in dates if not date.form.endswith("%y")]
    short = np.unique([date.year % 100 for date in dates])
    gaps = np.diff(short, append=short[0] + 100)
    length, end = 100 - int(gaps.max()), int(short[gaps.argmax()])
    if len(full) == len(dates):
        end, length = max(full), min(99, max(full) - min(full))
    elif full:
        end += 100 * round((float(np.median(full)) - (end - length / 2)) / 100)
    elif length > 85:  # the widest gap of so long a stretch may be anywhere
        return PRESENT
    else:
        latest = PRESENT + (15 if length <= 40 else 5)
        end = latest - (latest - end) % 100
    return max(end + (99 - length) // 2 if length <= 40 else end, min(PRESENT, end - length + 99))


def to_days(stamps: pd.Series) -> Floats:
    """Timestamps as days since 1970 in UTC, (rows,)."""
    naive = pd.to_datetime(stamps, utc=True).dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
    return np.where(np.isnat(naive), np.nan, naive.astype(np.int64) / MICROSECONDS_A_DAY)


def iso_days(texts: pd.Series) -> Floats | None:
    """The fast way for many timestamps in ISO 8601 and missing values; None if there is anything else."""
    known = texts.dropna()
    if (
        len(known) > 1000
        and re.fullmatch(_ISO_STAMP, known.iloc[0])
        and known.str.fullmatch(_ISO_STAMP).all()
    ):
        with suppress(ValueError):
            return to_days(pd.to_datetime(texts, format="ISO8601", utc=True))
    return None


def to_timestamps(days: Floats, whole_days: bool) -> pd.DatetimeIndex:
    """The inverse of `to_days`, to the second."""
    seconds = np.round(days) * 86_400 if whole_days else np.round(days * 86_400)
    return pd.DatetimeIndex(seconds.astype(np.int64).astype("datetime64[s]"))
