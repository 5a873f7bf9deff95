"""Delimited text, JSON, Parquet and ARFF.

Each reader takes a path, the user's options, and the options of the training file, if there was one.
"""

import csv
import datetime as dt
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from evo_core.errors import UserError, quoted
from evo_core.io.cells import BLANKS, MARKERS, Origin, spell
from evo_core.io.layout import SAMPLE_ROWS, Line, to_frame
from evo_core.io.limits import MAX_CELL_CHARACTERS, MAX_ROWS, check_size
from evo_core.io.names import unique_names
from evo_core.io.numbers import NAME_DECIMAL, SAMPLE_CELLS, plain_marks
from evo_core.io.settings import ReadOptions

PARQUET = (".parquet", ".pq")
_SEPARATORS = "\t;|,"  # the comma loses a tie, as it may be a decimal mark


def read_delimited(path: Path, options: ReadOptions, like: ReadOptions | None) -> pd.DataFrame:
    """CSV, TSV and their relatives."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with path.open(encoding=options.encoding) as file:
        head = list(islice(file, SAMPLE_ROWS)) or [""]
        head[0] = head[0].removeprefix("\ufeff")
        if "\0" in head[0]:
            raise UnicodeError("not text")
        separator = options.separator
        if declared := re.fullmatch(r'"?sep=(.)"? *\n', head[0]):  # Excel's hint
            head[0], separator = "\n", separator or declared[1]
        separator = separator or _find_separator(head, like.separator if like else None)
        _refuse_if_huge(path, head, separator)
        lines = _split(chain(head, file), separator)
        usual = like.header if like else None
        header = (usual or None) if options.header is None else options.header
        frame = to_frame(lines, header, header_likely=path.suffix.lower() != ".data" and usual is not False)
    decimal = options.decimal
    if decimal is None:
        marks, unclear = plain_marks(
            frame.iloc[:: max(1, frame.size // SAMPLE_CELLS)].to_numpy(dtype=object).ravel()
        )
        if (
            not (like and like.separator)
            and unclear
            and "." not in marks
            and separator == ("," if marks else ";")
        ):
            raise UserError(f"The point in {quoted(unclear)} may mark decimals or thousands.", NAME_DECIMAL)
        decimal = marks.pop() if len(marks) == 1 else None
    return Origin.of(frame).stamp(frame, decimal=decimal, separator=separator)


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


def _find_separator(head: list[str], usual: str | None) -> str:
    """The one that gives most rows the same number of cells. The usual one wins a tie."""

    def agreement(separator: str) -> float:
        widths: list[int] = []
        with suppress(UserError):
            widths.extend(len(row) for _, row in _split(head, separator, strict=False) if row)
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values()) / len(widths) if counts else 0

    best = max((usual or "").strip(" ") + _SEPARATORS, key=agreement)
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


def read_json(path: Path, options: ReadOptions, like: ReadOptions | None) -> pd.DataFrame:
    """JSON lines, or one list of objects. A nested object gives columns such as `address.city`."""
    _refuse_if_huge(path, [""], ",")
    text, records, line = path.read_text(options.encoding).removeprefix("\ufeff"), [], 0
    try:
        if text.lstrip().startswith("["):
            records = json.loads(text)
        else:
            for line, content in enumerate(text.split("\n")):  # noqa: B007
                records += [json.loads(content)] if content.strip() else []
        if not records or not all(isinstance(record, dict) for record in records):
            raise UserError("A JSON table has an object for each row: one a line, or all in one list.")
        rows = [dict(_flattened(record)) for record in records]
    except json.JSONDecodeError as error:
        raise UserError(f"Line {line + error.lineno} is not a row of JSON: {error.msg}.") from None
    except RecursionError:
        raise UserError(f"Line {line + 1} is nested too deeply to be a row of a table.") from None
    check_size(len(rows), len(set(chain.from_iterable(rows))))
    return pd.DataFrame(rows, dtype=object)


def _flattened(record: dict[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def parquet_parts(folder: Path) -> list[Path]:
    """The Parquet files in a folder and in its partitions, with part 2 before part 10."""
    parts = []
    for path in sorted(
        folder.iterdir(), key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name)
    ):
        if path.name[0] in "._":
            continue
        if path.is_file() and path.suffix.lower() in PARQUET:
            parts.append(path)
        elif path.is_dir() and not path.is_symlink() and ("=" in path.name or path.name.isdecimal()):
            parts += parquet_parts(path)
    return parts


def read_parquet(path: Path, options: ReadOptions, like: ReadOptions | None) -> pd.DataFrame:
    """A Parquet file, or a folder of parts, where a subfolder `year=2024` gives a column."""
    import pyarrow as pa
    import pyarrow.dataset as ds

    files = [str(part.absolute()) for part in (parquet_parts(path) if path.is_dir() else [path])]
    where = {"partitioning": "hive", "partition_base_dir": str(path.absolute())} if path.is_dir() else {}
    try:
        parts = ds.dataset(files, format="parquet", **where)
        schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
        if len(files) > 1:  # a part may lack a column, or have nothing but nulls in it
            parts = ds.dataset(
                files, pa.unify_schemas(schemas, promote_options="permissive"), "parquet", **where
            )
        check_size(parts.count_rows(), len(parts.schema))
        # Nullable integers, or one missing value would turn long IDs into floats.
        frame: pd.DataFrame = parts.to_table().to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    except pa.ArrowException as error:
        raise UserError(f"{path.name} can't be read as Parquet: {error}") from None
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)


# Weka's ARFF. SciPy's reader has no string attributes, sparse rows, weights or non-ASCII labels.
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
        decimal=".", decimal_is_sure=True, untyped=True, notes=tuple(notes), levels=marker_levels(nominal)
    )
    if set(weights) <= {"1"}:
        return origin.stamp(frame)
    name = unique_names([*names, "row weight"])[0][-1]
    return origin.stamp(frame.assign(**{name: weights}), weight=name)


def marker_levels(nominal: dict[str, list[str]]) -> tuple[tuple[str, str], ...]:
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
