"""Raw strings to days since 1970, as `evo_core.io.dates` reads them.

ONNX's regular expressions capture nothing. So each digit is read bit by bit: does one of 1, 3, 5, 7 and 9
stand in that place, does one of 2, 3, 6 and 7, and so on.
"""

from collections.abc import Sequence

import numpy as np

from evo.export.categories import escaped, trimmed
from evo_core.data.schema import Column
from evo_core.data.values import usual_day_first
from evo_core.io.cells import MARKERS
from evo_core.io.dates import POSIX_LAST_YEAR
from evo_core.io.numbers import MICROSECONDS_A_DAY
from evo_core.learners.tensors import first_of_march
from evo_core.onnx_graph import Tensor, concatenate

_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_SHORT = [name[:3] for name in _MONTHS]
_NAME = f"(?i:{'|'.join(sorted({name[:size] for name in _MONTHS for size in (3, 4, 9)}))})"
_WEEKDAY, _DAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?", r"\d\d?(?:st|nd|rd|th)?"
_MINUTES = r":[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?"
_TIME = (
    rf"(?:(?:T|,? +)(?:(?:[01]?\d|2[0-3]){_MINUTES}|(?:0?\d|1[0-2]){_MINUTES} ?[AaPp][Mm])"
    r" ?(?:Z|UTC|GMT)?(?:[+-]\d\d:?(?:\d\d)?)?)?"
)
_NAMED = [*(rf"{_DAY}{s}{_NAME}\.?{s}" for s in " /-"), rf"{_NAME}\.? {_DAY},? "]
# By what their numbers are, in order: Y and y are a year of four and two digits, and ? a day or a month.
_SHAPES = {
    "Ymd": [rf"\d{{4}}{s}\d\d?{s}\d\d?" for s in ("-", "/", r"\.")],
    "??Y": [rf"\d\d?{s}\d\d?{s}\d{{4}}" for s in "-/"],
    "??y": [r"\d\d?/\d\d?/\d\d"],
    "dmY": [r"\d\d?\.\d\d?\.\d{4}"],
    "dmy": [r"\d\d\.\d\d\.\d\d"],
    "Ym": [r"(?:19|20)\d\d-(?:0[1-9]|1[0-2])"],
    "dY": [*(rf"{start}\d{{4}}" for start in _NAMED), rf"\d\d(?i:{'|'.join(_SHORT)})\d{{4}}"],
    "dy": [rf"{start}\d\d" for start in _NAMED],
    "Y": [rf"{_NAME}[ -](?:19|20)\d\d"],
}


def days(cells: Tensor, column: Column, refusal: str) -> Tensor:
    """Days since 1970. Text that is no date stops the run, for it must not pass as a missing value."""
    cells, last_year = cells.unsqueeze(), column.last_year or POSIX_LAST_YEAR
    numbers = [_number(cells, r"\D*" + r"\d+\D+" * skipped, 4) for skipped in range(3)]
    named = _choice(cells, "(?:.*[^A-Za-z])?(?i:{}).*", _SHORT, start=1)
    year, month, day = named * 0, named, named * 0 + 1  # there is no year 0, so other shapes are refused
    for order, shapes in _SHAPES.items():
        is_such = _is(cells, trimmed([f"{_WEEKDAY}(?:{'|'.join(shapes)}){_TIME}"]))
        parts = dict(zip(order, numbers, strict=False))
        if "?" in order:
            parts["d"], parts["m"] = _day_and_month(numbers[0], numbers[1], usual_day_first(column))
        year = year.where(is_such, parts["Y"] if "Y" in order else last_year - (last_year - parts["y"]) % 100)
        month, day = month.where(is_such, parts.get("m", month)), day.where(is_such, parts.get("d", day))

    whole, is_missing = _days_since_1970(year, month, day), _is(cells, _markers(column))
    is_real = whole < _days_since_1970(year, month + 1, day * 0 + 1)
    for condition in (year > 0, month > 0, month < 13, day > 0):
        is_real = is_real.op("And", condition)
    # ONNX has no assertion. An index out of range fails, and the runtime's message quotes the node's name.
    fault = cells.graph.integers(is_real.op("Or", is_missing).op("Not"))
    zeros = cells.graph.constant([0.0]).op("Gather", fault, _name=refusal)
    microseconds = whole * MICROSECONDS_A_DAY + _microseconds(cells)
    return (microseconds / MICROSECONDS_A_DAY + zeros).where(is_missing, np.nan)


def _days_since_1970(years: Tensor, months: Tensor, days: Tensor) -> Tensor:
    """A year that starts in March has its leap day last, and months of 153 days in every five."""
    years, months = years.where(months < 3, years - 1), (months + 9) % 12
    return first_of_march(years) + (153 * months + 2) // 5 + days - 1


def _markers(column: Column) -> str:
    """With what pandas makes of a missing date when it is asked for strings."""
    return trimmed(map(escaped, sorted({*MARKERS, *column.missing, "NaT", "None"})))


def _day_and_month(first: Tensor, second: Tensor, day_first: bool | None) -> tuple[Tensor, Tensor]:
    """If training showed no order, a date that may be read either way gets the month 0."""
    if day_first is not None:
        return (first, second) if day_first else (second, first)
    day, month = first.op("Max", second), first.op("Min", second)
    return day, month.where((day < 13).op("And", month < day), 0)


def _microseconds(cells: Tensor) -> Tensor:
    """Since midnight in UTC."""
    hours = _number(cells, "[^:]*[T ]", 2, after=":.*")
    hours = hours.where(_is(cells, ".*:.*[AaPp][Mm].*"), hours % 12)
    hours = hours.where(_is(cells, ".*:.*[Pp][Mm].*"), hours + 12)
    zone = 60 * _digits(cells, ".*:.*[+-]", 2) + _digits(cells, r".*:.*[+-]\d\d:?", 2)
    minutes = 60 * hours + _digits(cells, "[^:]*:", 2) - zone.where(_is(cells, ".*:.*-.*"), -zone)
    seconds = 60 * minutes + _digits(cells, r"[^:]*:\d\d:", 2)
    return 1e6 * seconds + _digits(cells, r"[^:]*:\d\d:\d\d[.,]", 6)


def _number(cells: Tensor, before: str, most: int, after: str = r"(?:\D.*)?") -> Tensor:
    """The whole number of up to `most` digits between two patterns; 0 if there is none."""
    return _decimal(cells, [rf"{before}\d*(?:{{}})" + r"\d" * place + after for place in range(most)])


def _digits(cells: Tensor, before: str, count: int) -> Tensor:
    """The `count` digits after a pattern, of which those that are lacking are 0."""
    return _decimal(cells, [before + r"\d" * skipped + "(?:{}).*" for skipped in reversed(range(count))])


def _decimal(cells: Tensor, places: Sequence[str]) -> Tensor:
    first, *others = (_choice(cells, place, "0123456789") * 10**power for power, place in enumerate(places))
    total: Tensor = sum(others, first)
    return total


def _choice(cells: Tensor, pattern: str, choices: Sequence[str], start: int = 0) -> Tensor:
    """The number of the choice that stands at the pattern's `{}`; 0 if none does."""
    bits = [1, 2, 4, 8]
    having = ("|".join(each for at, each in enumerate(choices, start) if at & bit) for bit in bits)
    return concatenate([cells.matches(f"(?s){pattern.format(each)}") for each in having]).astype(float) @ bits


def _is(cells: Tensor, pattern: str) -> Tensor:
    return cells.matches(f"(?s){pattern}").reshape(-1)
