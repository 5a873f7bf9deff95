"""Where tables come from: files, archives, standard input, scikit-learn, OpenML and generators."""

import bz2
import gzip
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np
import pandas as pd

from evo_core.errors import Fix, UserError, listed, suggest
from evo_core.io.arff import read_arff
from evo_core.io.cells import Origin
from evo_core.io.experiment import experiment
from evo_core.io.limits import check_size, copy_within_limit
from evo_core.io.openml import fetch_openml
from evo_core.io.orders import orders
from evo_core.io.readers import (
    PARQUET,
    parquet_parts,
    read_delimited,
    read_json,
    read_parquet,
)
from evo_core.io.settings import ReadOptions, user_path
from evo_core.io.workbook import read_workbook

STDIN = "-"
BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "linnerud", "wine")

_READERS = {
    ".arff": read_arff,
    **dict.fromkeys([".csv", ".tsv", ".data"], read_delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], read_json),
    **dict.fromkeys(PARQUET, read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
}
_COMPRESSIONS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# How files begin, for a stream that has no name and for a file that is no text.
_ENDINGS = {b"\x1f\x8b": ".gz", b"PAR1\x15": ".parquet", b"PK\x03\x04": ".zip", b"\xd0\xcf\x11\xe0": ".xls"}
_NO_TABLES = {
    "a PDF": (b"%PDF-",),
    "an image": (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*", b"<svg"),
    "a web page": (b"<!DOCTYPE", b"<!doctype", b"<html"),
    "an XML document": (b"<?xml",),
    "an RTF document": (b"{\\rtf",),
    "a database": (b"SQLite format",),
}


def is_named(source: str) -> bool:
    """Whether a source is a name such as `sklearn:iris`, and not a path."""
    scheme, colon, _ = source.partition(":")
    return bool(colon) and scheme in NAMED_SOURCES


def read_source(
    source: str,
    options: ReadOptions,
    seed: int = 0,
    targets: Sequence[str] = (),
    like: ReadOptions | None = None,
) -> pd.DataFrame:
    """A table's cells. Those of text files and workbooks stay text, exactly as they were spelt.

    Example:
        >>> read_source("generator:wiering:40", ReadOptions()).shape
        (40, 6)
    """
    scheme, _, name = source.partition(":")
    frame = (
        NAMED_SOURCES[scheme](name, seed, targets) if is_named(source) else _read_file(source, options, like)
    )
    origin = Origin.of(frame)
    given = {name: getattr(options, name) for name in ("day_first", "last_year", "missing")}
    if options.decimal and not origin.decimal_is_sure:
        given |= {"decimal": options.decimal, "decimal_is_sure": True}
    return origin.stamp(frame, **given, header=False if origin.headerless else options.header)


def default_targets(source: str, frame: pd.DataFrame) -> tuple[str, ...]:
    """The targets that a named source comes with."""
    return Origin.of(frame).targets if is_named(source) else ()


def _read_file(source: str, options: ReadOptions, like: ReadOptions | None) -> pd.DataFrame:
    path, shown = user_path(source), "Standard input" if source == STDIN else source
    try:
        if source != STDIN and not path.is_fifo() and path.suffix.lower() not in (".zip", *_COMPRESSIONS):
            return _read_plain(path, shown, options, like)
        with TemporaryDirectory() as folder:
            if source == STDIN or path.is_fifo():
                with nullcontext(sys.stdin.buffer) if source == STDIN else path.open("rb") as stream:
                    path = _spooled(stream, Path(folder))
            return _read_plain(_unpacked(path, shown, Path(folder)), shown, options, like)
    except FileNotFoundError:
        raise UserError(
            f"There is no file {source}. Give the path of a table, or a name such as "
            "sklearn:breast_cancer, openml:37 or generator:wiering."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        raise UserError(f"Can't read {shown}: {getattr(error, 'strerror', None) or error}.") from None
    except ImportError as error:
        raise UserError(
            f"Reading {shown} needs {error.name}: install `causal-evo` with the extra `files`."
        ) from None


def _read_plain(path: Path, shown: str, options: ReadOptions, like: ReadOptions | None) -> pd.DataFrame:
    if path.suffix.lower() in (".npz", ".npy"):
        raise UserError(f"{shown} holds arrays, not a table. Only the family `carving` reads those.")
    if path.is_dir():
        if not parquet_parts(path):
            raise UserError(
                f"{shown} is a folder, not a table: it has no Parquet parts. Only the family `crf` reads "
                "folders of images."
            )
        return read_parquet(path, options, like)
    reader = _READERS.get(path.suffix.lower(), read_delimited)
    if reader in (read_workbook, read_parquet):
        return reader(path, options, like)
    _check_text(path, shown, options.encoding)
    # A file that is valid UTF-8 plainly differs from a training file in another encoding.
    trained = [like.encoding] if like and "encoding" not in options.model_fields_set else []
    for encoding in dict.fromkeys([options.encoding, *trained]):
        with suppress(UnicodeError):
            frame = reader(path, options.model_copy(update={"encoding": encoding}), like)
            return Origin.of(frame).stamp(frame, encoding=encoding)
    raise UserError(
        f"{shown} is not {options.encoding} text.",
        Fix("name its encoding, such as that of Western Windows", "data.encoding", ("cp1252", "utf-16")),
    )


def _check_text(path: Path, shown: str, encoding: str) -> None:
    with path.open("rb") as file:
        head = file.read(512)
    for what, starts in _NO_TABLES.items():
        if head.startswith(starts):
            raise UserError(f"{shown} is {what}, not a table. Save its data as CSV or as a workbook.")
    for start, ending in _ENDINGS.items():
        if head.startswith(start):
            ending = ".zip or .xlsx" if ending == ".zip" else ending
            raise UserError(
                f"{shown} is not a table of text. If it is a {ending} file, its name must end so."
            )
    is_wide = head.startswith((b"\xff\xfe", b"\xfe\xff")) or len("a".encode(encoding)) > 1
    if not is_wide and b"\0\0" in head.split(b"\n")[0]:
        raise UserError(f"{shown} holds binary data, not a table. Save its data as CSV or as a workbook.")


def _spooled(stream: IO[bytes], folder: Path) -> Path:
    """A stream as a file, whose name ends as its first bytes suggest."""
    path = copy_within_limit(stream, folder / "stream")
    with path.open("rb") as file:
        head = file.read(8)
    starts = _ENDINGS | {b"{": ".jsonl", b"[{": ".json"}
    return path.rename(
        path.with_suffix(next((end for start, end in starts.items() if head.startswith(start)), ""))
    )


def _unpacked(path: Path, shown: str, folder: Path) -> Path:
    """The table in a compressed file or a zip archive; any other path is returned as it is."""
    if opened := _COMPRESSIONS.get(path.suffix.lower()):
        if path.stem.lower().endswith(".tar"):
            raise UserError(f"{shown} is a tar archive, not a table. Unpack it first.")
        with opened(path) as stream:
            return copy_within_limit(stream, folder / f"table{Path(path.stem).suffix}")
    if path.suffix.lower() != ".zip":
        return path
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" in archive.namelist():
            with path.open("rb") as file:
                return copy_within_limit(file, folder / "table.xlsx")
        files = [
            file
            for file in archive.infolist()
            if not (file.is_dir() or Path(file.filename).name.startswith("."))
        ]
        tables = [file for file in files if Path(file.filename).suffix.lower() in _READERS] or files
        if len(tables) != 1:
            names = listed(file.filename for file in tables) or "nothing"
            raise UserError(f"{shown} must hold one table, and holds {names}. Unpack it and name the file.")
        if tables[0].flag_bits & 1:
            raise UserError(f"{shown} needs a password. Unpack it first.")
        with archive.open(tables[0]) as stream:
            return copy_within_limit(
                stream, folder / f"table{Path(tables[0].filename).suffix}", tables[0].file_size
            )


def _load_bundled(name: str, seed: int, targets: Sequence[str]) -> pd.DataFrame:
    if name not in BUNDLED:
        raise UserError(f"scikit-learn bundles no table {name!r}. {suggest(name, BUNDLED)}")
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")(as_frame=True)
    frame = bunch.frame
    if name == "linnerud":
        return Origin(targets=tuple(bunch.target_names)).stamp(frame)
    if "target_names" in bunch:
        frame["target"] = pd.Categorical(bunch.target_names.astype(str)[frame["target"]])
    return Origin(targets=("target",)).stamp(frame)


def _generate(name: str, seed: int, targets: Sequence[str]) -> pd.DataFrame:
    generator, _, rows = name.partition(":")
    if generator not in GENERATORS:
        raise UserError(f"There is no generator {generator!r}. {suggest(generator, GENERATORS)}")
    if rows and not rows.isdecimal():
        raise UserError(f"Give a number of rows, as in generator:{generator}:1000, not {rows!r}.")
    make, usual_rows = GENERATORS[generator]
    check_size(count := int(rows or usual_rows), 0)
    return make(count, np.random.default_rng(seed))


def _wiering(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """The regression problem of Wiering (2002), Table 1."""
    x1, x2, x3 = rng.uniform(0, 0.33, (count, 3)).T
    y1 = -np.log(10 / (1 / (1 + np.exp(-x1)) + 1 / (1 + np.exp(-x2)) + x3) - 1)
    results = {"Y1": y1, "Y2": (x1**2 + x2**2) * y1, "Y3": (np.sqrt(x1) + np.sqrt(x2)) * y1}
    return Origin(targets=tuple(results)).stamp(pd.DataFrame({"X1": x1, "X2": x2, "X3": x3, **results}))


# Each with its usual rows.
GENERATORS = {"orders": (orders, 3000), "wiering": (_wiering, 300), "interventions": (experiment, 5500)}
NAMED_SOURCES: dict[str, Callable[[str, int, Sequence[str]], pd.DataFrame]] = {
    "sklearn": _load_bundled,
    "openml": fetch_openml,
    "generator": _generate,
}
