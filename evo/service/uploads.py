"""Uploaded tables. Each is stored under a digest of its content: the user's file name is never a path."""

import hashlib
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from evo.service import archives, limits
from evo.service.limits import RefusedError
from evo_core.errors import UserError

SCHEME = "upload:"
ARRAYS = (".npz", ".npy")
PACKED = (".parquet", ".pq", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_SUFFIXES = (*PACKED, *ARRAYS, *PICTURES, *archives.COMPRESSED, ".zip", ".arff", ".json", ".jsonl", ".ndjson")


def suffix_of(filename: str) -> str:
    """The suffix chooses the reader, and any unknown one means delimited text."""
    return next((suffix for suffix in _SUFFIXES if filename.lower().endswith(suffix)), ".csv")


def locate(source: object, folder: Path) -> str:
    """What to read for a submitted `source`: an upload in `folder`, or data that comes with evo."""
    if isinstance(source, str):
        if re.fullmatch(r"sklearn:[a-z_]+|generator:[a-z]+(:[0-9]{1,6})?", source):
            return source
        if match := re.fullmatch(rf"{SCHEME}([0-9a-f]{{32}}\.[a-z0-9]{{2,7}})", source):
            path = folder / match[1]
            return str(archives.unpacked(path) if path.suffix == archives.IMAGES else path)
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
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                held += sum(each.stat().st_size for each in (path, *path.rglob("*")))
        if held > limits.ALL_UPLOADS_BYTES:
            raise RefusedError(
                507,
                f"The service holds over {limits.ALL_UPLOADS_BYTES // limits.MB:,} MB of uploads. "
                f"Each is cleared away after {limits.UPLOAD_HOURS} hours.",
            )

    def keep(self, received: Path) -> str:
        """Returns the source by which a config names it."""
        suffix = archives.IMAGES if archives.holds_images(received, PICTURES) else received.suffix
        with received.open("rb") as file:
            name = hashlib.file_digest(file, "sha256").hexdigest()[:32] + suffix
            os.fsync(file.fileno())
        received.replace(self.folder / name)
        return SCHEME + name

    def take_back(self, tables: Path) -> None:
        """Make a run's own copies uploads again, so that a new run can name them."""
        self.make_room()
        for path in tables.glob("*.*"):
            if path.is_file():
                copy_tables({path}, self.folder)
                (self.folder / path.name).touch()


def copy_tables(paths: set[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        try:
            os.link(path, folder / path.name)
        except FileExistsError:
            pass  # a name tells the content
        except OSError:  # not every file system has hard links
            shutil.copyfile(path, folder / path.name)
