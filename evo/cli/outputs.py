"""What `--out` may name, and writing there without harm to what exists."""

import errno
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from evo.storage.own_files import is_ours, owner_of
from evo.storage.store import StorageError
from evo_core.errors import UserError
from evo_core.io.settings import user_path

if TYPE_CHECKING:
    import pandas as pd

NOT_CSV = (".xlsx", ".xls", ".ods", ".parquet", ".arff", ".npz", ".onnx")


def check_csv(out: Path | None, *inputs: str | None) -> None:
    """Like `check_out`, and refuse a name that is no CSV's."""
    check_out(out, *inputs)
    if out is not None and out.suffix.lower() in NOT_CSV:
        raise UserError(f"The output is CSV, so it cannot be called {out.name}.")


def check_out(out: Path | None, *inputs: str | None) -> None:
    """Refuse, before any work, to write over one of the inputs or among the own files of any run."""
    if out is None:
        return
    if re.match(r"\w{2,}:/", out.as_posix()):
        raise UserError("Here --out takes a path on this machine, not an address.")
    for source in filter(None, inputs):
        with suppress(OSError):  # a name such as sklearn:iris, or a file that is yet to be written
            if out.is_file() and _reads(source, out):
                raise UserError(f"--out would overwrite the input, {source}. Choose another file.")
    if owner := owner_of(out):
        raise UserError(f"{out} belongs to the run in {owner}. Choose another --out.")


def _reads(source: str, file: Path) -> bool:
    if source == "-":
        return os.path.samestat(os.fstat(0), file.stat())
    path = user_path(source.removeprefix("file://"))
    if path.is_dir():  # of images, or of a table's parts
        return not is_ours(path) and file.resolve().is_relative_to(path.resolve())
    return file.samefile(path)


def new_folder(out: Path) -> Path:
    """Return `out`, unless it holds anything."""
    try:
        if out.exists() and (out.is_file() or any(out.iterdir())):
            raise UserError(f"{out} is in use. This model writes several files: give --out a new folder.")
    except OSError as error:
        raise UserError(f"Cannot use the folder {out}: {error.strerror}.") from None
    return out


def write_csv(table: "pd.DataFrame", out: Path | None) -> None:
    """Write to a file, or to stdout."""
    from evo_core.data.output import to_csv

    write_bytes(to_csv(table).encode(errors="backslashreplace"), out)


def write_bytes(content: bytes, out: Path | None) -> None:
    """Write to a file, or to stdout."""
    try:
        if out is None:
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
        elif out.is_dir():
            raise UserError(f"{out} is a folder. Give --out the name of a file.")
        elif out.exists() and not out.is_file():  # a pipe or a device
            out.write_bytes(content)
        else:
            _replace(out.resolve(), content)
    except OSError as error:
        if out is None:
            if error.errno == errno.EPIPE:
                raise  # the reader has seen enough, and Typer ends quietly
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush fails again
        raise StorageError(f"Cannot write {out or 'the output'}: {error.strerror}.") from None


def _replace(path: Path, content: bytes) -> None:
    """An earlier file stays whole until the new one is."""
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:40]}.{os.getpid()}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
