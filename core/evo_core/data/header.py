"""Telling titles, headers and footers from data, by looking at the rows near them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from evo_core.data.cells import MARKERS
from evo_core.data.dates import DATE
from evo_core.errors import UserError

Row = list[str]

_QUANTITY = re.compile(
    rf"[-+−($€£¥₹ ]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?( ?[-%)$€£]| [a-z]{{1,3}})?|-?inf|{DATE}"
)
_SUMMARY = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|average|mean)\b.{0,20}")
_UNIT = re.compile(
    r"\(.*\)|\[.*\]|\w{1,4}/\w{1,4}|[%$€£]|°[CF]|[kcmµ]?[gmlLsVW][23²³]?|lbs?|h|min|mmHg|bpm|kWh|EUR|USD|GBP"
    r"|(?i:(year|yr|month|day|hour|unit)s?)"
)


def filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def _is_quantity(text: str) -> bool:
    return bool(_QUANTITY.fullmatch(text))


class Body:
    """A sample of data rows, to compare another row with."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows

    @cached_property
    def _seen(self) -> dict[int, Counter[str]]:
        seen: dict[int, Counter[str]] = {}
        for row in self.rows:
            for position, text in _known(row):
                seen.setdefault(position, Counter())[text] += 1
        return seen

    @cached_property
    def _numeric(self) -> set[int]:
        return {
            position
            for position, seen in self._seen.items()
            if 2 * sum(count for text, count in seen.items() if _is_quantity(text)) > seen.total()
        }

    def misfits(self, row: Row) -> list[str]:
        """Words in columns of numbers."""
        return [text for at, text in _known(row) if at in self._numeric and not _is_quantity(text)]

    def repeats(self, row: Row) -> list[str]:
        """Words that their column holds in other rows too."""
        return [text for at, text in _known(row) if text in self._seen.get(at, ()) and not _is_quantity(text)]

    def has_header(self, row: Row, likely: bool) -> bool:
        """Whether `row`, just above, names the columns. `likely` decides where nothing else does."""
        texts = [text for _, text in _known(row)]
        numbers = [text for text in texts if _is_quantity(text)]
        misfits, repeats = self.misfits(row), self.repeats(row)
        if not numbers:
            looks_like_data = 2 * len(repeats) >= len(texts) or 2 * len(set(texts)) <= len(texts)
            return bool(misfits) or (likely and not looks_like_data)
        if len(misfits) >= len(numbers) and not repeats:
            return True
        if likely and not repeats and _are_numbered_names(numbers, bool(misfits)):
            return True
        if misfits and not repeats:
            raise UserError(
                f"The first row mixes numbers with words such as {misfits[0]!r}, so it may be a header or "
                "data. Use --set data.header=true or --set data.header=false."
            )
        return False

    def is_units(self, row: Row) -> bool:
        """Whether `row`, just under the header, gives units such as `kg` or `(years)`."""
        texts = filled(row)
        if not texts or self.repeats(row) or any(map(_is_quantity, texts)):
            return False
        return any(map(_UNIT.fullmatch, self.misfits(row)))

    def is_footer(self, row: Row, width: int, after_gap: bool) -> bool:
        """Whether `row`, at the end, is a total or a remark."""
        texts = filled(row)
        if width == 1 or texts[0] in MARKERS or _is_quantity(texts[0]) or texts[0] in self.repeats(row):
            return False
        if _SUMMARY.fullmatch(texts[0]) and all(map(_is_quantity, texts[1:])):
            return True
        out_of_place = after_gap or len(row) < width or (" " in texts[0] and texts[0] in self.misfits(row))
        if len(texts) == 1:
            return out_of_place or ": " in texts[0]
        return len(texts) == 2 < width and out_of_place and (after_gap or texts[0].endswith(":"))


def _known(row: Row) -> list[tuple[int, str]]:
    return [(position, text) for position, cell in enumerate(row) if (text := cell.strip()) not in MARKERS]


def _are_numbered_names(numbers: list[str], beside_names: bool) -> bool:
    """Columns called 0, 1, 2, or by years or wavelengths."""
    try:
        values = [float(number) for number in numbers]
    except ValueError:
        return beside_names and all(re.fullmatch(DATE, number) for number in numbers)
    steps = {after - before for before, after in pairwise(values)}
    if beside_names:
        return all(step > 0 for step in steps) or all(step < 0 for step in steps)
    is_run = steps == {1} and all(map(str.isdecimal, numbers))
    return is_run and ((values[0] == 0 and len(values) > 2) or 1900 <= values[0] <= 2100)
