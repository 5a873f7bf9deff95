"""Reading users' tables inside the service. As a program, it tries whether a file can be read safely."""

import os
import resource
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pandas as pd

from evo.service import limits
from evo.service.uploads import ARRAYS, PACKED
from evo_core.data.settings import ReadOptions
from evo_core.data.sources import is_named, read_source
from evo_core.errors import DataWarning, UserError
from evo_core.threads import ONE_THREAD_ENVIRONMENT

TRIAL_SECONDS, TRIAL_BYTES = 120, 4_000 * limits.MB
_one_at_a_time = threading.Lock()  # bounds the memory; catching warnings is not thread-safe either


@contextmanager
def table_work() -> Iterator[list[str]]:
    """Gives a list that holds the notes on the data once the block ends."""
    notes: list[str] = []
    with _one_at_a_time, warnings.catch_warnings(record=True, action="always") as caught:
        yield notes
    notes += [str(warning.message) for warning in caught if warning.category is DataWarning]


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Keeps an upload's path out of the messages."""
    if not is_named(source) and not Path(source).is_file():
        raise UserError(f"There is no such upload. They last {limits.UPLOAD_HOURS} hours: upload it again.")
    try:
        yield
    except UserError as error:
        cause = error.cause if is_named(source) else error.cause.replace(source, "The file")
        raise UserError(cause, *error.fixes) from None


def read_table(source: str, options: ReadOptions, seed: int = 0) -> pd.DataFrame:
    with reading(source):
        return within_limit(read_source(source, options, seed))


def within_limit(frame: pd.DataFrame) -> pd.DataFrame:
    limits.check_limit("The number of cells in the table", frame.size, limits.TABLE_CELLS)
    return frame


def check_unpacks(path: Path) -> None:
    """A small workbook can unpack to more than all memory, which kills its reader. So another goes first."""
    if path.suffix in ARRAYS:
        _check_arrays(path)
    if path.suffix not in PACKED:
        return
    complaint = ""
    with _one_at_a_time, suppress(subprocess.TimeoutExpired):
        command = [sys.executable, "-P", "-m", "evo.service.tables", str(path)]
        env = {**os.environ, **ONE_THREAD_ENVIRONMENT}  # each thread's buffers count against the limit
        trial = subprocess.run(command, capture_output=True, text=True, timeout=TRIAL_SECONDS, env=env)
        if trial.returncode == 0:
            return
        complaint = trial.stdout.strip()
    raise UserError(complaint or "The file is damaged, or unpacks to too much. Save it as CSV.")


def _check_arrays(path: Path) -> None:
    """An archive states its sizes, and `zipfile` reads no further."""
    with suppress(BadZipFile), ZipFile(path) as archive:  # anything else is as large as it looks
        size = sum(member.file_size for member in archive.infolist())
        limits.check_limit("The number of bytes that the arrays unpack to", size, limits.UPLOAD_BYTES)


if __name__ == "__main__":
    with suppress(ValueError, OSError):  # a lower limit is in force, or the system has none
        resource.setrlimit(resource.RLIMIT_DATA, (TRIAL_BYTES, TRIAL_BYTES))
    try:
        read_table(sys.argv[1], ReadOptions())
    except UserError as error:
        print(error)
        sys.exit(2)
