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

import pandas as pd

from evo.service import archives, limits
from evo.service.schemas import Problem
from evo.service.uploads import ARRAYS, PACKED, PICTURES
from evo_core.errors import DataWarning, UserError
from evo_core.io.settings import ReadOptions
from evo_core.io.sources import is_named, read_source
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
    if not is_named(source) and not Path(source).exists():
        raise UserError(f"There is no such upload. They last {limits.UPLOAD_HOURS} hours: upload it again.")
    try:
        yield
    except UserError as error:
        if is_named(source):
            raise
        cause = error.cause.replace(f"{source}/", "").replace(source, "the file")
        cause = cause.replace("the", "The", 1) if cause.startswith("the file") else cause
        raise UserError(cause, *error.fixes) from None


def as_problem(error: UserError) -> Problem:
    detail = error.render("command")[:2000]
    if not error.fixes:
        return Problem(detail=detail)
    return Problem(detail=detail, cause=error.cause[:2000], fixes=list(error.fixes))


def sheets_of(source: str) -> list[str]:
    """Empty for anything but a sound workbook."""
    if not source.endswith(PACKED):
        return []
    with suppress(ImportError):
        from python_calamine import CalamineError, CalamineWorkbook

        with suppress(CalamineError, OSError):
            return CalamineWorkbook.from_path(source).sheet_names
    return []


def read_table(source: str, options: ReadOptions, seed: int = 0) -> pd.DataFrame:
    with reading(source):
        return within_limit(read_source(source, options, seed))


def within_limit(frame: pd.DataFrame) -> pd.DataFrame:
    limits.check_limit("The number of cells in the table", frame.size, limits.TABLE_CELLS)
    return frame


def check_unpacks(path: Path) -> None:
    """A small workbook can unpack to more than all memory, which kills its reader. So another goes first."""
    if archives.holds_images(path, PICTURES):
        return archives.check_size(path, limits.UNPACKED_IMAGE_BYTES)
    if path.suffix in (*ARRAYS, *archives.COMPRESSED, ".zip"):
        archives.check_size(path, limits.UPLOAD_BYTES)
    if path.suffix not in (*PACKED, ".zip"):
        return None
    complaint = ""
    with _one_at_a_time, suppress(subprocess.TimeoutExpired):
        command = [sys.executable, "-P", "-m", "evo.service.tables", str(path)]
        env = {**os.environ, **ONE_THREAD_ENVIRONMENT}  # each thread's buffers count against the limit
        trial = subprocess.run(command, capture_output=True, text=True, timeout=TRIAL_SECONDS, env=env)
        if trial.returncode == 0:
            return None
        complaint = trial.stdout.strip()
    raise UserError(complaint or "The file is damaged, or unpacks to too much. Save it as CSV.")


if __name__ == "__main__":
    with suppress(ValueError, OSError):  # a lower limit is in force, or the system has none
        resource.setrlimit(resource.RLIMIT_DATA, (TRIAL_BYTES, TRIAL_BYTES))
    try:
        read_table(sys.argv[1], ReadOptions())
    except UserError as error:
        if not error.fixes:  # with one, a reading option settles it
            print(error.cause)
            sys.exit(2)
