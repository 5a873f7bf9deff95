"""Where a table starts and ends among titles, totals and remarks."""

from collections import deque
from collections.abc import Iterator

from evo_core.data.header import Body, Row, filled
from evo_core.data.wording import counted, listed

Line = tuple[int, Row]  # a row with its line number in the file; no cell holds a NUL

SAMPLE_ROWS = 200
_MARGIN = 30  # the most rows that a title or a footer takes


def find_start(rows: list[Row], width: int, header: bool | None, likely: bool) -> tuple[int, bool]:
    """The index of the table's first row, and whether that is a header."""
    most = min(width, max(len(filled(row)) for row in rows))
    start = next((at for at, row in enumerate(rows[:_MARGIN]) if not _is_title(row, most)), 0)
    if most <= 3:
        start = _after_metadata(rows, start, most)
    body = Body(rows[start + 1 :])
    if header is None:
        header = body.has_header(rows[start], likely)
    while not header and start and len(above := rows[start - 1]) == width and not body.misfits(above):
        if not filled(above) or " " in filled(above)[0]:
            break
        start -= 1  # not a title after all, but a row with many holes
    return start, header


def _after_metadata(rows: list[Row], start: int, width: int) -> int:
    """In a narrow table, `Author, Ann` is as wide as the data; a gap and then a header give it away."""
    for at in range(start + 2, min(len(rows) - 1, _MARGIN)):
        if not filled(rows[at - 1]) and len(names := filled(rows[at])) >= width and rows[at] != rows[start]:
            below = Body(rows[at + 1 :])
            return at if below.misfits(rows[at]) == names and not below.is_units(rows[at]) else start
    return start


def _is_title(row: Row, most: int) -> bool:
    texts = filled(row)
    if not texts or (texts[0].startswith("#") and len(row) < most):
        return True
    if len(texts) == most - 1 and not row[0].strip():  # a header over an index column
        return False
    return len(texts) < most and len(texts) <= max(2, (most + 1) // 2)


def note_skipped(lines: list[Line], where: str) -> list[str]:
    texts = [" ".join(filled(row)) for _, row in lines if filled(row)]
    return [f"Skipped {counted(len(texts), 'line')} {where} the table: {listed(texts, 3)}."] if texts else []


def without_footer(lines: Iterator[Line], width: int, notes: list[str]) -> Iterator[Line]:
    held: deque[Line] = deque()
    count = 0  # of held rows that are not empty
    for line in lines:
        held.append(line)
        count += any(line[1])
        while count > SAMPLE_ROWS:
            count -= any(held[0][1])
            yield held.popleft()

    tail = list(held)
    used = [at for at, (_, row) in enumerate(tail) if filled(row)]
    for _ in range(min(_MARGIN, len(used) - 1)):
        after_gap = used[-1] - used[-4:][0] >= len(used[-4:])
        if not Body([tail[at][1] for at in used[:-1]]).is_footer(tail[used[-1]][1], width, after_gap):
            break
        used.pop()
    end = used[-1] + 1 if used else 0
    rest = [row for _, row in tail[end:] if len(row) >= min(2, width) or filled(row)]
    # One last row of bare separators is a row of holes; several are a spreadsheet's padding.
    if len(rest) == 1 and not filled(rest[0]):
        end = len(tail)
    notes += note_skipped(tail[end:], "below")
    yield from tail[:end]
