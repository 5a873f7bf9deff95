"""Weka's ARFF files. SciPy's reader has no string attributes, sparse rows or non-ASCII labels."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from evo_core.data.limits import MAX_ROWS, check_size
from evo_core.data.names import unique_names
from evo_core.data.origin import Origin
from evo_core.data.settings import ReadOptions
from evo_core.errors import UserError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_VALUE = re.compile(rf"\s*({_QUOTED}|[^,]*?)\s*,")
_SPARSE_VALUE = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}]*)")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=\S)%)*")


def read_arff(path: Path, options: ReadOptions) -> pd.DataFrame:
    with path.open(encoding=options.encoding) as file:
        stripped = enumerate((_strip(line) for line in file), 1)
        lines = ((number, line) for number, line in stripped if line)
        labels, levels = _read_attributes(lines)
        zeros = [declared[0] if declared else "0" for declared in levels]
        rows = []
        for number, line in lines:
            rows.append(_read_row(number, line, zeros))
            if len(rows) % (MAX_ROWS // 1000) == 1:
                check_size(len(rows), len(labels))
    names, notes = unique_names(labels)
    frame = pd.DataFrame(rows, columns=names, dtype=str)
    nominal = {name: "category" for name, declared in zip(names, levels, strict=True) if declared}
    return Origin(decimal=".", notes=tuple(notes)).stamp(frame.astype(nominal))


def _strip(line: str) -> str:
    line = line.removeprefix("\ufeff")
    if "%" in line and (kept := _BEFORE_COMMENT.match(line)):
        line = kept[0]
    return line.strip()


def _read_attributes(lines: Iterator[tuple[int, str]]) -> tuple[list[str], list[list[str]]]:
    """Each attribute's name, and its levels if it is nominal."""
    labels: list[str] = []
    levels: list[list[str]] = []
    for number, line in lines:
        if line.lower() == "@data" and labels:
            return labels, levels
        if attribute := _ATTRIBUTE.fullmatch(line):
            if attribute[2].lower().startswith("relational"):
                raise UserError(
                    f"Line {number} declares a relational attribute; only flat tables can be read."
                )
            labels.append(_unquote(attribute[1]))
            levels.append(_values(attribute[2].strip("{}")) if attribute[2].startswith("{") else [])
        elif not line.lower().startswith("@relation"):
            raise UserError(f"Line {number} is not ARFF: @relation, @attribute or @data was expected.")
    raise UserError("The ARFF file has no @data section.")


def _read_row(number: int, line: str, zeros: list[str]) -> list[str]:
    if line.startswith("{"):
        given = {int(position): _unquote(value.strip()) for position, value in _SPARSE_VALUE.findall(line)}
        row = [given.pop(position, zero) for position, zero in enumerate(zeros)] + list(given.values())
    else:
        row = _values(line)
    if len(row) != len(zeros):
        raise UserError(f"Line {number} has {len(row)} values, but {len(zeros)} attributes are declared.")
    return row


def _values(text: str) -> list[str]:
    if "'" not in text and '"' not in text:
        return list(map(str.strip, text.split("," if "," in text else "\t")))
    return list(map(_unquote, _VALUE.findall(text + ",")))


def _unquote(text: str) -> str:
    if len(text) < 2 or text[0] not in "'\"" or text[-1] != text[0]:
        return text
    return re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), text[1:-1])
