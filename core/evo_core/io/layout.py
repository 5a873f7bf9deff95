"""From the rows of a text file or a sheet to a frame of text, without the titles and remarks around it."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, pairwise, product
from statistics import mode

import numpy as np
import pandas as pd

from evo_core.errors import Fix, UserError, counted
from evo_core.io.cells import MARKERS, Origin
from evo_core.io.dates import split_date
from evo_core.io.limits import check_size
from evo_core.io.names import generated_name, unique_names
from evo_core.io.numbers import NUMBER, split_number

Row = list[str]
Line = tuple[int, Row]  # a row with its line number in the file; no cell holds a NUL

SAMPLE_ROWS = 200
_MARGIN = 30  # the most rows that a title or a footer takes

# Narrower than what a column can hold, since names such as `2nd` or `PM10` must not pass for numbers.
_QUANTITY = re.compile(
    r"[-+\u2212($€£¥₹<>≤≥ ]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?( ?[-%)$€£]| [a-z]{1,3}| [A-Z]{3})?|-?inf"
    r"|[A-Z]{3} ?-?\d+[.,][\d.,]+|\d+[.,]\d+[kKMB]|(-?\d+ days?,? )?\d+:\d\d[\d:.]*( ?[APap][Mm])?"
)
_SUMMARY = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|average|mean)\b.{0,20}")
_UNIT = re.compile(
    r"\(.*\)|\[.*\]|\w{1,4}/\w{1,4}|[%$€£]|°[CF]|[kcmµ]?[gmlLsVW][23²³]?|lbs?|h|min|mmHg|bpm|kWh|EUR|USD|GBP"
    r"|(?i:(year|yr|month|day|hour|unit)s?)"
)
_NO_UNIT = {"-", "--", "\u2013", "\u2014"}


def to_frame(lines: Iterable[Line], header: bool | None, header_likely: bool = True) -> pd.DataFrame:
    """The table among some rows, with every cell as it was spelt."""
    lines = iter(lines)
    sample = _take_sample(lines)
    widths = [len(row) for _, row in sample if _filled(row)]
    width = mode(widths[len(widths) // 2 :])
    check_size(0, max(len(_filled(row)) for _, row in sample))
    start, header = _find_start([row for _, row in sample], width, header, header_likely)
    notes = _note_skipped(sample[:start], "above")
    labels, sample = (sample[start][1], sample[start + 1 :]) if header else ([], sample[start:])
    units: Row = []
    if header and len(sample) > 1 and _Body([row for _, row in sample[1:]]).is_units(sample[0][1]):
        notes.append(f"Skipped line {sample[0][0]}, which seems to give units.")
        units, sample = sample[0][1], sample[1:]

    width = len(labels) or width
    data = _without_footer(chain(sample, lines), width, notes)
    data = _without_headings(data, width, labels, units, _Body([row for _, row in sample]), notes)
    frame = _collect(_aligned(data, width, labels, notes), width)
    check_size(*frame.shape)

    if header:
        used = [at for at, label in enumerate(labels) if label.strip() or frame[at].str.strip().ne("").any()]
        names, renamings = unique_names(labels[at] for at in used)
        frame, notes = frame[used], notes + renamings
    else:
        names = [generated_name(position) for position in range(width)]
        notes.append(f"The file has no header, so its columns are called c1 to {names[-1]}.")
    frame.columns = pd.Index(names)
    return Origin(headerless=not header, untyped=True, notes=tuple(notes)).stamp(frame)


def _collect(rows: Iterator[Row], width: int) -> pd.DataFrame:
    """Cells wait joined by NUL, column by column: millions of loose strings are slow and large."""
    columns: list[list[str]] = [[] for _ in range(width)]
    while chunk := list(islice(rows, SAMPLE_ROWS)):
        for parts, cells in zip(columns, zip(*chunk, strict=True), strict=True):
            parts.append("\0".join(cells))
    return pd.DataFrame({position: _unpack(parts) for position, parts in enumerate(columns)}, copy=False)


def _unpack(parts: list[str]) -> pd.Series:
    pieces = [pd.Series([], dtype=str)]
    while parts:
        pieces.append(pd.Series("\0".join(parts[:50]).split("\0"), dtype=str))
        del parts[:50]
    return pd.concat(pieces, ignore_index=True)


def _take_sample(lines: Iterator[Line]) -> list[Line]:
    """The first rows, from one that holds something up to another that does, or to the end."""
    sample: list[Line] = []
    count = 0
    for line in lines:
        count += bool(_filled(line[1]))
        if count:
            sample.append(line)
        if count == SAMPLE_ROWS:
            break
    if not sample:
        raise UserError("The file is empty.")
    return sample


def _without_headings(
    lines: Iterable[Line], width: int, labels: Row, units: Row, body: "_Body", notes: list[str]
) -> Iterator[Line]:
    """Without what opens a further section: a title, and the header and its units once more."""
    held: list[Line] = []  # sparse rows, until the next full one shows what they are
    skipped: list[int] = []

    def released(before_header: bool) -> Iterator[Line]:
        after_gap = False
        for number, row in held:
            texts = _filled(row)
            is_lone = len(texts) == 1 < width and row[0].strip() == texts[0] and texts[0] not in MARKERS
            is_new = is_lone and not _is_quantity(texts[0]) and (after_gap or len(row) == 1 < width - 1)
            is_title = is_new and (body.misfits(row) or (after_gap and len(row) == 1))
            if texts and (is_title or (before_header and (after_gap or not body.fits(row)))):
                skipped.append(number)
            elif texts or not before_header:
                yield number, row
            after_gap = not texts or (after_gap and skipped[-1:] == [number])
        held.clear()

    for line in lines if width > 1 else ():
        row = line[1]
        if row and row in (labels, units):
            yield from released(True)
            skipped.append(line[0])
        elif len(row) - row.count("") < min(3, width):
            held.append(line)
            if len(held) > 1000:
                yield from released(False)
        else:
            if held:
                yield from released(False)
            yield line
    yield from released(False) if width > 1 else lines
    if skipped:
        notes.append(f"Skipped {counted(len(skipped), 'title or repeated header')}, from line {skipped[0]}.")


def _aligned(lines: Iterable[Line], width: int, labels: Row, notes: list[str]) -> Iterator[Row]:
    """Rows of exactly `width` cells."""
    short, skipped = [], []
    for number, row in lines:
        if len(row) == width:
            yield row
        elif len(row) <= 1 < width and not _filled(row):
            continue
        elif 0 < len(row) < width and row[0].startswith("#"):
            skipped.append(number)
        elif _filled(row[width:]):
            raise UserError(
                f"Line {number} has {len(row)} cells, but the table has {counted(width, 'column')}. "
                "Quote cells that hold the separator, and name every column.",
                Fix("name another separator", "data.separator", ("comma", "semicolon", "tab")),
            )
        else:
            if 0 < len(row) < width and _filled(labels[len(row) :] or ["unnamed"]):
                short.append(number)
            yield row[:width] + [""] * (width - len(row))
    if skipped:
        notes.append(f"Skipped {counted(len(skipped), 'comment')}, from line {skipped[0]}.")
    if short:
        notes.append(
            f"Found too few cells in {counted(len(short), 'row')}, first on line {short[0]}; "
            "the cells at the end count as missing."
        )


def _find_start(rows: list[Row], width: int, header: bool | None, likely: bool) -> tuple[int, bool]:
    """The index of the table's first row, and whether that is a header."""
    most = min(width, max(len(_filled(row)) for row in rows))
    start = next((at for at, row in enumerate(rows[:_MARGIN]) if not _is_title(row, most)), 0)
    if most <= 3:
        start = _after_metadata(rows, start, most)
    if header is not False:
        start = _after_notes(rows, start, width)
    body = _Body(rows[start + 1 :])
    if header is None and rows[start] == [generated_name(at) for at in range(width)]:
        header = True
    if header is None:
        header = body.has_header(rows[start], likely)
    while not header and start and len(above := rows[start - 1]) == width and not body.misfits(above):
        if not _filled(above) or " " in _filled(above)[0]:
            break
        start -= 1  # not a title after all, but a row with many missing values
    return start, header


def _after_notes(rows: list[Row], start: int, width: int) -> int:
    """Notes may span the table's columns. The header is then the last row of names above the data."""
    body = _Body(rows[max(start + 1, min(len(rows) // 2, _MARGIN)) :])

    def is_data(row: Row) -> bool:
        return len(row) == width and body.fits(row)

    def is_names(row: Row) -> bool:
        texts = _filled(row)
        is_full = len(row) >= width and len(set(texts)) == len(texts) >= max(2, width - 1)
        return is_full and body.are_names(row) and not body.is_units(row)

    def words(row: Row) -> float:
        return sum(len(text.split()) + text.endswith(":") for text in _filled(row)) / len(_filled(row))

    top = range(start, min(len(rows), _MARGIN))
    data = next((at for at in top if all(map(is_data, rows[at : at + 3]))), None)
    last = next((at for at in reversed(range(start + 1, data or 0)) if is_names(rows[at])), None)
    if last is None or rows[last] == rows[start] or sum(map(is_data, rows[start:last])) > 1:
        return start
    if not is_names(rows[start]) or words(rows[start]) > words(rows[last]) + 0.5:
        return last
    # Two rows that both look like names: the second may be a row of data with stray words.
    is_apart = last - start > 1 and body.has_numbers and words(rows[start]) >= words(rows[last])
    return last if is_apart and not any(map(is_data, rows[start:last])) else start


def _after_metadata(rows: list[Row], start: int, width: int) -> int:
    """In a narrow table, `Author, Ann` is as wide as the data; a gap and then a header give it away."""
    for at in range(start + 2, min(len(rows) - 1, _MARGIN)):
        if not _filled(rows[at - 1]) and len(names := _filled(rows[at])) >= width and rows[at] != rows[start]:
            below = _Body(rows[at + 1 :])
            return at if below.misfits(rows[at]) == names and not below.is_units(rows[at]) else start
    return start


def _is_title(row: Row, most: int) -> bool:
    texts = _filled(row)
    if not texts or (texts[0].startswith("#") and len(row) < most):
        return True
    if len(texts) == most - 1 and not row[0].strip():  # a header over an index column
        return False
    return len(texts) < most and len(texts) <= max(2, (most + 1) // 2)


def _note_skipped(lines: list[Line], where: str) -> list[str]:
    numbers = [number for number, row in lines if _filled(row)]
    return (
        [f"Skipped {counted(len(numbers), 'line')} {where} the table, from line {numbers[0]}."]
        if numbers
        else []
    )


def _without_footer(lines: Iterator[Line], width: int, notes: list[str]) -> Iterator[Line]:
    held: deque[Line] = deque()
    count = 0  # of held rows that are not empty
    for line in lines:
        held.append(line)
        count += any(line[1])
        while count > SAMPLE_ROWS:
            count -= any(held[0][1])
            yield held.popleft()

    tail = list(held)
    used = [at for at, (_, row) in enumerate(tail) if _filled(row)]
    for _ in range(min(_MARGIN, len(used) - 1)):
        after_gap = used[-1] - used[-4:][0] >= len(used[-4:])
        if not _Body([tail[at][1] for at in used[:-1]]).is_footer(tail[used[-1]][1], width, after_gap):
            break
        used.pop()
    end = used[-1] + 1 if used else 0
    rest = [row for _, row in tail[end:] if len(row) >= min(2, width) or _filled(row)]
    # One last row of bare separators is a row of missing values; several are a spreadsheet's padding.
    if len(rest) == 1 and not _filled(rest[0]):
        end = len(tail)
    notes += _note_skipped(tail[end:], "below")
    yield from tail[:end]


def _filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def _is_quantity(text: str) -> bool:
    return len(text) < 100 and bool(_QUANTITY.fullmatch(text) or split_date(text))


class _Body:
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

    @property
    def has_numbers(self) -> bool:
        return bool(self._numeric)

    def fits(self, row: Row) -> bool:
        """Whether `row` looks like data."""
        if self._numeric:
            return not self.misfits(row) and any(at in self._numeric for at, _ in _known(row))
        return 2 * len(self.repeats(row)) >= max(1, len(_known(row)))

    def are_names(self, row: Row) -> bool:
        """Whether `row` has nothing in common with the data."""
        is_new = not self.repeats(row) and not any(_is_quantity(text) for _, text in _known(row))
        return is_new and len(self.misfits(row)) >= len(self._numeric) - (not row[0].strip())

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
                f"The first row mixes numbers with words such as {misfits[0]!r}, so it may be a header "
                "or data.",
                Fix("say whether it is a header", "data.header", (True, False)),
            )
        return False

    def is_units(self, row: Row) -> bool:
        """Whether `row`, just under the header, gives units such as `kg` or `(years)`."""
        texts = _filled(row)
        if not texts or set(self.repeats(row)) - _NO_UNIT or any(map(_is_quantity, texts)):
            return False
        misfits = self.misfits(row)
        is_dashed = (
            len(misfits) == len(self._numeric) and _NO_UNIT.intersection(texts) and not self.repeats(row)
        )
        return bool(misfits and is_dashed) or any(map(_UNIT.fullmatch, misfits))

    def _is_summed(self, row: Row) -> bool:
        """Whether a number in `row` is its column's sum or mean: `average` may as well be a category."""
        if len(self.rows) >= SAMPLE_ROWS - _MARGIN or len(_filled(row)) == 1:  # not all terms are at hand
            return True
        data = [dict(_known(each)) for each in self.rows if not _SUMMARY.fullmatch(_filled(each)[0])]
        for (at, text), mark in product(_known(row), NUMBER):
            cells = [text, *(each[at] for each in data if at in each)]
            numbers = [number.value(mark, number.unit) for cell in cells if (number := split_number(cell))]
            if split_number(text) and len(numbers) > 3 and None not in numbers:
                own, *terms = np.array(numbers, float)
                if np.isclose(own, [np.sum(terms), np.mean(terms)], rtol=0.01).any():
                    return True
        return False

    def is_footer(self, row: Row, width: int, after_gap: bool) -> bool:
        """Whether `row`, at the end, is a total or a remark."""
        texts = _filled(row)
        if width == 1 or texts[0] in MARKERS or _is_quantity(texts[0]) or texts[0] in self.repeats(row):
            return False
        if _SUMMARY.fullmatch(texts[0]) and all(map(_is_quantity, texts[1:])):
            return texts[0].lower().rstrip(":") in ("total", "totals", "grand total") or self._is_summed(row)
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
        return beside_names and all(split_date(number) for number in numbers)
    steps = {after - before for before, after in pairwise(values)}
    if beside_names:
        return all(step > 0 for step in steps) or all(step < 0 for step in steps)
    is_run = steps == {1} and all(map(str.isdecimal, numbers))
    return is_run and ((values[0] == 0 and len(values) > 2) or 1900 <= values[0] <= 2100)
