"""Numbers and durations as people write them: 1.234,5, (12), USD 5, 3 kg, 1.2K, <0.45, 1:30:00.

Each function looks at one cell, so that no value depends on the cells around it.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evo_core.errors import Fix
from evo_core.io.settings import Clock, DecimalMark

MICROSECONDS_A_DAY = 86_400_000_000
SAMPLE_CELLS = 100_000  # enough to find a file's decimal mark
LONGEST = 400  # characters of a cell that may hold a quantity
NAME_DECIMAL = Fix("name the decimal mark", "data.decimal", (",", "."))


def _digits(point: str, group: str) -> str:
    gap = f"[{group} '\u2019]"
    lakhs = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+|{lakhs}"
    digits = rf"(?:[0-9]+|{grouped})(?:[{point}][0-9]*)?|[{point}][0-9]+"
    return rf"[+-]?(?:(?:{digits})(?:[eE][+-]?[0-9]+)?|[iI]nf(?:inity)?|INF)"


NUMBER: dict[DecimalMark, str] = {".": _digits(".", ","), ",": _digits(",", ".")}
_WITH_POINT, _WITH_COMMA = (re.compile(pattern).fullmatch for pattern in NUMBER.values())
_FROM_POINT = str.maketrans("", "", ", '\u2019")
_FROM_COMMA = str.maketrans(",", ".", ". '\u2019")
# Full-width forms, the minus sign, the en dash, no-break spaces and infinity.
_TO_ASCII: dict[int, str | int | None] = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII |= {0x2212: "-", 0x2013: "-", 0xA0: " ", 0x202F: " ", 0x2009: " ", 0x221E: "inf"}

_SCALES = {
    "k": 3,
    "K": 3,
    "thousand": 3,
    "M": 6,
    "mn": 6,
    "Mio": 6,
    "million": 6,
    "B": 9,
    "bn": 9,
    "billion": 9,
}
_SYMBOL = r"[A-Z]{0,3}[$¢£¥฿\u20a0-\u20bf]"
# Any three capitals are a currency before 12.50. Before bare digits, as in INV 1023, only these are.
_USUAL_CODES = re.compile(
    "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|KRW|RUB"
)
_PREFIX = rf"{_SYMBOL}|{_USUAL_CODES.pattern}|[A-Z]{{3}}(?=\ )|Rs\.?|Rp|[Kk]r\.?|Fr\."
_MEASURE = (
    r"(?:°|[^\W\d_]|[x\u00d7]10\^[0-9]{1,2}/)(?:[^\W\d_]|/){0,7}(?:(?<=[\ /ck]m)[23])?"  # kg, mg/dL, m2
)
_CELL = re.compile(
    rf"""(?P<bound>[<>]=?|[≤≥~≈])?\ ?(?P<open>\()?(?P<sign>[+-])?
    (?:(?P<prefix>{_PREFIX})\ ?(?P<inner>[(+-])?)?
    (?P<digits>[.,]?[0-9](?:[0-9.,]|['\u2019\ ][0-9])*(?:[eE][+-]?[0-9]+)?|[iI]nf(?:inity)?|INF)
    (?:(?P<gap>\ ?)(?P<scale>{"|".join(_SCALES)})(?:(?<=Mio)\.)?(?![\w/]))?
    (?:\ ?(?P<suffix>{_SYMBOL}|[%‰]|{_MEASURE}))?(?P<close>\))?(?P<end>[+-])?""",
    re.VERBOSE,
)


class Number(NamedTuple):
    """A cell taken apart."""

    point: str | None  # as Python writes it, if `.` is the decimal mark; None if it cannot be
    comma: str | None  # the same if `,` is
    unit: str = ""
    scale: str = ""  # such as the K of 1.2K
    spaced: bool = False  # before the scale, which may then be a unit, as in 300 K
    bounded: bool = False  # as in <0.45 or 90+

    def value(self, decimal: DecimalMark, unit: str = "") -> float | None:
        """The number, or None if the cell is none under that mark and unit. A bound stands for its limit."""
        digits = self.point if decimal == "." else self.comma
        if digits is None or self.unit not in ("", unit):
            return None
        if self.scale in ("", unit):
            return float(digits)
        power = _SCALES[self.scale] - _SCALES.get(unit, 0)
        return float(f"{digits}e{power}") if digits[-1] != "f" and "e" not in digits.lower() else None


def split_number(text: str) -> Number | None:
    """A cell's parts, or None if it holds no number.

    Example:
        >>> split_number("USD 1,23,456.50").value(".", "USD"), split_number("1,2K").value(",")
        (123456.5, 1200.0)
    """
    found = len(text) <= LONGEST and _CELL.fullmatch(text if text.isascii() else text.translate(_TO_ASCII))
    if not found:
        return None
    bound, opened, sign, prefix, inner, digits, gap, scale, suffix, closed, end = found.groups("")
    minus = "-" if end == "-" and digits[-1] not in ".," else ""  # 12.- is a round price
    signs = opened + sign + inner + minus  # brackets and a minus at the end are accountants' negatives
    if len(signs) > 1 or (signs == "(") != bool(closed) or (prefix and suffix):
        return None
    sign = "-" if signs not in ("", "+") else ""
    point = sign + digits.translate(_FROM_POINT) if _WITH_POINT(digits) else None
    comma = sign + digits.translate(_FROM_COMMA) if _WITH_COMMA(digits) else None
    if point is None and comma is None:
        return None
    return Number(point, comma, prefix or suffix, scale, bool(gap), bool(bound) or end == "+")


def find_unit(texts: Sequence[str], numbers: Sequence[Number | None]) -> str:
    """The unit that a column's cells share, or nothing."""
    units = Counter(number.unit or number.scale * number.spaced for number in numbers if number)
    del units[""]
    if len(texts) < 2 or not units:
        return ""
    unit, count = units.most_common(1)[0]
    is_currency = re.fullmatch(_SYMBOL, unit) or _USUAL_CODES.fullmatch(unit)
    is_label = not is_currency and re.fullmatch("[A-Z]{3}", unit) and any(t.startswith(unit) for t in texts)
    if is_label and not any("." in text or "," in text for text in texts):
        return ""
    return unit if count > (0.5 if is_currency else 0.9) * len(texts) else ""


def plain_marks(sample: Iterable[str]) -> tuple[set[DecimalMark], str | None]:
    """The decimal marks that some cells show beyond doubt, and a cell such as 1.234 that shows none."""
    marks: set[DecimalMark] = set()
    unclear = None
    for text in dict.fromkeys(sample):
        if ("." in text or "," in text) and (number := split_number(text.strip())):
            if number.comma is None and "." in text:
                marks.add(".")
            elif number.point is None and "," in text:
                marks.add(",")
            elif number.point and number.comma and "." in text:
                unclear = unclear or text
    return marks, unclear


_CLOCK = re.compile(
    r"(-)?(?:([0-9]+) ?(?:days?|d),? \+?)?([0-9]{1,5}):([0-5][0-9])(?::([0-5][0-9]))?([.,][0-9]+)?"
    r"(?: ?([ap])\.?m\.?)?"
)
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_SPANS = "ms|w(?:eeks?)?|d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?"
_PART = rf"([0-9]+(?:,[0-9]{{1,2}}|\.[0-9]+)?) ?({_SPANS})"
_PARTS = re.compile(rf"-?(?:{_PART},? ?){{1,6}}")
_ISO_DURATION = re.compile(r"-?P(?:[0-9.]+[WD])*(?:T(?:[0-9.]+[HMS])+)?")


def read_duration(text: str, clock: Clock) -> float | None:
    """A duration or a time of day, in days; None if the cell is neither.

    Example:
        >>> [read_duration(text, "h:m") for text in ("6:00 PM", "1 days 12:00:00", "1h 30m", "PT6H")]
        [0.75, 1.5, 0.0625, 0.25]
    """
    if len(text) > LONGEST or text == "0":
        return 0.0 if text == "0" else None
    text = (re.sub("[PT]", "", text) if _ISO_DURATION.fullmatch(text) else text).lower()
    text = re.sub("^([0-9]{1,2})h([0-5][0-9])$", r"\1:\2:00", text) if "h" in text else text  # French
    sign = -1 if text.startswith("-") else 1
    if found := _CLOCK.fullmatch(text):
        _, days, first, second, third, fraction, half = found.groups("")
        hours = int(first) % 12 + 12 * (half == "p") if half else int(first)
        seconds: float = 60 * hours + int(second)
        if third or half or days or (clock == "h:m" and not fraction):
            seconds = 60 * seconds + int(third or 0)
        seconds += float(fraction.replace(",", ".") or 0)
        seconds = sign * int(days) * 86_400 + seconds if days else sign * seconds  # as Python prints them
    elif _PARTS.fullmatch(text):
        parts = re.findall(_PART, text)
        seconds = sign * sum(
            float(n.replace(",", ".")) * _SECONDS.get(of, _SECONDS[of[0]]) for n, of in parts
        )
    else:
        return None
    return round(seconds * 1e6) / MICROSECONDS_A_DAY if math.isfinite(seconds * 1e6) else None


def find_clock(texts: Iterable[str]) -> Clock:
    """Beside 1:02:03, a stopwatch's 59:10 holds minutes and seconds. Otherwise it holds hours and minutes."""
    times = [found for text in texts if (found := _CLOCK.fullmatch(text)) and not found[2]]
    short, long = ([found for found in times if bool(found[5]) == is_long] for is_long in (False, True))
    if any(found[6] for found in short):
        return "m:s"
    if not long or not short or any(int(found[3]) >= 60 for found in short):
        return "h:m"
    is_stopwatch = any(int(found[3]) >= 24 for found in short) or max(int(found[3]) for found in long) < 6
    return "m:s" if is_stopwatch and all(int(found[3]) for found in long) else "h:m"
