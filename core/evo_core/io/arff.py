"""Weka's ARFF. SciPy's reader has no string attributes, sparse rows, weights or non-ASCII labels."""

import datetime as dt
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from evo_core.errors import UserError, quoted
from evo_core.io.cells import BLANKS, MARKERS, Origin, spell
from evo_core.io.limits import MAX_ROWS, check_size
from evo_core.io.names import unique_names
from evo_core.io.settings import ReadOptions

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_VALUE = re.compile(rf"\s*({_QUOTED}|[^,\t]*?)(?:\s*,| *\t)")
_SPACED_VALUE = re.compile(rf"{_QUOTED}|[^\s,]+")
_WEIGHT = re.compile(r"[,\s]\{ *([-+.0-9eE]+) *\}$")
_JAVA_DATE = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "M+": "%m",
    "d+": "%d",
    "H+": "%H",
    "h+": "%I",
}
_JAVA_DATE |= {
    "m+": "%M",
    "s+": "%S",
    "S+": "%f",
    "a": "%p",
    "[XZ]+": "%z",
    "z+": "%Z",
    "EEEE": "%A",
    "E+": "%a",
}
_SPARSE_VALUE = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}]*)")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=\S)%)*")


def read_arff(path: Path, options: ReadOptions, like: ReadOptions | None) -> pd.DataFrame:
    """An ARFF file, dense or sparse. Row weights become a last column."""
    with path.open(encoding=options.encoding) as file:
        stripped = enumerate((_strip(line) for line in file), 1)
        lines = ((number, line) for number, line in stripped if line)
        labels, kinds = _read_attributes(lines)
        levels = [_values(kind.strip("{}")) if kind.startswith("{") else [] for kind in kinds]
        dates = {
            at: _unquote(kind[4:].strip()) for at, kind in enumerate(kinds) if kind.lower().startswith("date")
        }
        zeros = [declared[0] if declared else "0" for declared in levels]
        rows, weights = [], []
        for number, line in lines:
            weight = _WEIGHT.search(line) if line.endswith("}") else None
            row = _read_row(number, line[: weight.start()].rstrip(", \t") if weight else line, zeros)
            for at, pattern in dates.items():
                row[at] = _iso_date(number, row[at], pattern)
            rows.append(row)
            weights.append(weight[1] if weight else "1")
            if len(rows) % (MAX_ROWS // 1000) == 1:
                check_size(len(rows), len(labels))
    names, notes = unique_names(labels)
    nominal = {name: declared for name, declared in zip(names, levels, strict=True) if declared}
    frame = pd.DataFrame(rows, columns=names, dtype=str).astype(dict.fromkeys(nominal, "category"))
    origin = Origin(
        decimal=".", decimal_is_sure=True, untyped=True, notes=tuple(notes), levels=_marker_levels(nominal)
    )
    if set(weights) <= {"1"}:
        return origin.stamp(frame)
    name = unique_names([*names, "row weight"])[0][-1]
    return origin.stamp(frame.assign(**{name: weights}), weight=name)


def _marker_levels(nominal: dict[str, list[str]]) -> tuple[tuple[str, str], ...]:
    """The declared levels that would pass for missing values, such as `N/A`, each with its column."""
    return tuple(
        (name, level) for name, levels in nominal.items() for level in levels if level in MARKERS - BLANKS
    )


def _iso_date(number: int, text: str, pattern: str) -> str:
    """`pattern` is one of Java's SimpleDateFormat, or empty for ISO 8601."""
    if not pattern or text in BLANKS:
        return text

    def translated(part: re.Match[str]) -> str:
        return next(
            (ours for java, ours in _JAVA_DATE.items() if re.fullmatch(java, part[0])), part[0].strip("'")
        )

    form = re.sub(r"'[^']*'|([A-Za-z])\1*", translated, pattern)
    try:
        stamp = dt.datetime.strptime(text, form)
    except (ValueError, re.error):
        raise UserError(
            f"Line {number} holds {quoted(text)}, which is no date of the form {quoted(pattern)}."
        ) from None
    if not re.search("%[Yy]", form):
        return stamp.time().isoformat()
    # Two digits stay two, for the whole column to settle their century.
    return stamp.strftime("%d.%m.%y %H:%M:%S%z") if "%y" in form else spell(stamp)


def _strip(line: str) -> str:
    line = line.removeprefix("\ufeff")
    if "%" in line and (kept := _BEFORE_COMMENT.match(line)):
        line = kept[0]
    return line.strip()


def _read_attributes(lines: Iterator[tuple[int, str]]) -> tuple[list[str], list[str]]:
    """Each attribute's name, and what it is declared as."""
    labels: list[str] = []
    kinds: list[str] = []
    for number, line in lines:
        if line.lower() == "@data" and labels:
            return labels, kinds
        if attribute := _ATTRIBUTE.fullmatch(line):
            if attribute[2].lower().startswith("relational"):
                raise UserError(
                    f"Line {number} declares a relational attribute; only flat tables can be read."
                )
            labels.append(_unquote(attribute[1]))
            kinds.append(attribute[2])
        elif not line.lower().startswith("@relation"):
            raise UserError(f"Line {number} is not ARFF: @relation, @attribute or @data was expected.")
    raise UserError("The ARFF file has no @data section.")


def _read_row(number: int, line: str, zeros: list[str]) -> list[str]:
    if line.startswith("{"):
        given = {int(position): _unquote(value.strip()) for position, value in _SPARSE_VALUE.findall(line)}
        row = [given.pop(position, zero) for position, zero in enumerate(zeros)] + list(given.values())
    else:
        row = _values(line)
        if len(row) != len(zeros) == len(spaced := _SPACED_VALUE.findall(line)) and "," not in line:
            row = list(map(_unquote, spaced))
    if len(row) != len(zeros):
        raise UserError(f"Line {number} has {len(row)} values, but {len(zeros)} attributes are declared.")
    return row


def _values(text: str) -> list[str]:
    if "'" not in text and '"' not in text and "\t" not in text:
        return list(map(str.strip, text.split(",")))
    return list(map(_unquote, _VALUE.findall(text + ",")))


def _unquote(text: str) -> str:
    if len(text) < 2 or text[0] not in "'\"" or text[-1] != text[0]:
        return text
    return re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), text[1:-1])
