"""CSV, TSV and their relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from evo_core.data.layout import to_frame
from evo_core.data.limits import MAX_ROWS, check_size
from evo_core.data.margins import SAMPLE_ROWS, Line
from evo_core.data.numbers import SAMPLE_CELLS, find_decimal
from evo_core.data.origin import Origin
from evo_core.data.settings import ReadOptions
from evo_core.errors import UserError

_SEPARATORS = "\t;|,"  # the comma loses a tie, as it may be a decimal mark


def read_delimited(path: Path, options: ReadOptions) -> pd.DataFrame:
    with path.open(encoding=options.encoding) as file:
        head = list(islice(file, SAMPLE_ROWS)) or [""]
        head[0] = head[0].removeprefix("\ufeff")
        if "\0" in head[0]:
            raise UnicodeError("not text")
        separator = options.separator
        if declared := re.fullmatch(r'"?sep=(.)"? *\n', head[0]):  # Excel's hint
            head[0], separator = "\n", separator or declared[1]
        separator = separator or _find_separator(head)
        _refuse_if_huge(path, head, separator)
        lines = _split(chain(head, file), separator)
        frame = to_frame(lines, options.header, header_likely=path.suffix.lower() != ".data")
    sample = frame.iloc[:: max(1, frame.size // SAMPLE_CELLS)].to_numpy(dtype=object).ravel()
    decimal = options.decimal or find_decimal(sample, separator)
    return Origin.of(frame).model_copy(update={"decimal": decimal}).stamp(frame)


def _split(lines: Iterable[str], separator: str, strict: bool = True) -> Iterator[Line]:
    if separator == " ":
        lines = (line.replace("\t", " ") for line in lines)
    trimmed = (line.replace("\0", "").rstrip(" \n\x1a") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for row in reader:
            yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"The row on line {number} can't be read ({error}). Look for a stray quote mark: "
            'a quoted cell ends with ", and a quote inside it is written "".'
        ) from None


def _find_separator(head: list[str]) -> str:
    """The one that gives most rows the same number of cells."""

    def agreement(separator: str) -> float:
        widths: list[int] = []
        with suppress(UserError):
            widths.extend(len(row) for _, row in _split(head, separator, strict=False) if row)
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values()) / len(widths) if counts else 0

    best = max(_SEPARATORS, key=agreement)
    # Some UCI files align their numbers with spaces, and then have one tab.
    is_aligned = all(re.match(r" *(?:[-+.\d?]+ +){4}", line) for line in head[:10])
    if (agreement(best) < 0.5 or is_aligned) and agreement(" ") > 0.9:
        return " "
    return best if agreement(best) else ","


def _refuse_if_huge(path: Path, head: list[str], separator: str) -> None:
    """Counting lines takes a moment, where reading them would take minutes."""
    if path.stat().st_size > MAX_ROWS:
        with path.open("rb") as file:
            lines = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
        check_size(lines - 1, min(line.count(separator) for line in head[len(head) // 2 :]) + 1)
