"""Uploaded tables. Each is stored under a digest of its content: the user's file name is never a path."""

import hashlib
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from evo.service import limits
from evo.service.limits import RefusedError
from evo_core.errors import UserError

SCHEME = "upload:"
ARRAYS = (".npz", ".npy")
PACKED = (".parquet", ".pq", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def suffix_of(filename: str) -> str:
    """The suffix chooses the reader, and any unknown one means delimited text."""
    return next(
        (suffix for suffix in (*PACKED, *ARRAYS, ".arff") if filename.lower().endswith(suffix)), ".csv"
    )


def locate(source: object, folder: Path) -> str:
    """What to read for a submitted `source`: an upload in `folder`, or data that comes with evo."""
    if isinstance(source, str):
        if re.fullmatch(r"sklearn:[a-z_]+|generator:[a-z]+(:[0-9]{1,6})?", source):
            return source
        if match := re.fullmatch(rf"{SCHEME}([0-9a-f]{{32}}\.[a-z]{{2,7}})", source):
            return str(folder / match[1])
    raise UserError(
        f"The source cannot be {source!r}. The service reads only a table that was uploaded to it "
        f"({SCHEME}...), sklearn:NAME, or generator:NAME with fewer than a million rows."
    )


class Uploads:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def make_room(self) -> None:
        held = 0
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > limits.UPLOAD_HOURS * 3600:
                    path.unlink()
                held += path.stat().st_size
        if held > limits.ALL_UPLOADS_BYTES:
            raise RefusedError(
                507,
                f"The service holds over {limits.ALL_UPLOADS_BYTES // limits.MB:,} MB of uploads. "
                f"Each is cleared away after {limits.UPLOAD_HOURS} hours.",
            )

    def keep(self, received: Path) -> str:
        """Returns the source by which a config names it."""
        with received.open("rb") as file:
            name = hashlib.file_digest(file, "sha256").hexdigest()[:32] + received.suffix
            os.fsync(file.fileno())
        received.replace(self.folder / name)
        return SCHEME + name


def copy_tables(paths: set[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        try:
            os.link(path, folder / path.name)
        except OSError:  # not every file system has hard links
            shutil.copyfile(path, folder / path.name)
