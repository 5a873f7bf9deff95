"""From the rows of a text file or a sheet to a frame of text, without whatever surrounds the table."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import mode

import pandas as pd

from evo_core.data.header import Body, Row, filled
from evo_core.data.limits import check_size
from evo_core.data.margins import SAMPLE_ROWS, Line, find_start, note_skipped, without_footer
from evo_core.data.names import generated_name, unique_names
from evo_core.data.origin import Origin
from evo_core.data.wording import counted, listed
from evo_core.errors import UserError


def to_frame(lines: Iterable[Line], header: bool | None, header_likely: bool = True) -> pd.DataFrame:
    lines = iter(lines)
    sample = _take_sample(lines)
    widths = [len(row) for _, row in sample if filled(row)]
    width = mode(widths[len(widths) // 2 :])
    check_size(0, max(len(filled(row)) for _, row in sample))
    start, header = find_start([row for _, row in sample], width, header, header_likely)
    notes = note_skipped(sample[:start], "above")
    labels, sample = (sample[start][1], sample[start + 1 :]) if header else ([], sample[start:])
    if header and len(sample) > 2 and Body([row for _, row in sample[1:]]).is_units(sample[0][1]):
        notes.append(
            f"Skipped line {sample[0][0]}, which seems to give units: {listed(filled(sample[0][1]))}."
        )
        sample = sample[1:]

    width = len(labels) or width
    data = without_footer(chain(sample, lines), width, notes)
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
    return Origin(headerless=not header, notes=tuple(notes)).stamp(frame)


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
        count += bool(filled(line[1]))
        if count:
            sample.append(line)
        if count == SAMPLE_ROWS:
            break
    if not sample:
        raise UserError("The file is empty.")
    return sample


def _aligned(lines: Iterable[Line], width: int, labels: Row, notes: list[str]) -> Iterator[Row]:
    """Rows of exactly `width` cells."""
    short, skipped = [], []
    for number, row in lines:
        if len(row) == width and (row != labels or width == 1):
            yield row
        elif len(row) <= 1 < width and not filled(row):
            continue
        elif row and (row == labels or (len(row) < width and row[0].startswith("#"))):
            skipped.append(number)
        elif filled(row[width:]):
            raise UserError(
                f"Line {number} has {len(row)} cells, but the table has {counted(width, 'column')}. "
                "Quote cells that hold the separator, name every column, or set data.separator."
            )
        else:
            if 0 < len(row) < width and filled(labels[len(row) :] or ["unnamed"]):
                short.append(number)
            yield row[:width] + [""] * (width - len(row))
    if skipped:
        notes.append(
            f"Skipped {counted(len(skipped), 'comment or repeated header')}, from line {skipped[0]}."
        )
    if short:
        notes.append(
            f"Found too few cells in {counted(len(short), 'row')}, first on line {short[0]}; "
            "the cells at the end count as unknown."
        )
