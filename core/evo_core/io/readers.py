"""Delimited text, JSON and Parquet.

Each reader takes a path, the user's options, and the options of the training file, if there was one.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from evo_core.errors import UserError, quoted
from evo_core.io.cells import Origin
from evo_core.io.frames import records_frame
from evo_core.io.layout import SAMPLE_ROWS, Line, to_frame
from evo_core.io.limits import MAX_CELL_CHARACTERS, MAX_ROWS, check_size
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
        return records_frame(records)
    except json.JSONDecodeError as error:
        raise UserError(f"Line {line + error.lineno} is not a row of JSON: {error.msg}.") from None
    except RecursionError:
        raise UserError(f"Line {line + 1} is nested too deeply to be a row of a table.") from None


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
