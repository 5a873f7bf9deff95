"""The service's only state: ordinary run folders, each with a hidden `.service` folder inside."""

import math
import os
import secrets
import threading
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

from pydantic import JsonValue

from evo import inspection
from evo.formats import FORMAT
from evo.inspection import RunStatus, SweepStatus
from evo.service.limits import RefusedError
from evo.service.schemas import ACTIVE, FileName, Kind, Run, State
from evo.service.uploads import copy_tables
from evo.storage.records import read_record, write_record
from evo.storage.run_folder import CONFIG
from evo.storage.store import open_store
from evo.sweep.folder import is_sweep
from evo_core.types import Record

RECORD, LOG, TABLES = "ticket.json", "log.txt", "tables"
LOG_TAIL = 200_000  # bytes
_changing = threading.Lock()


class RunRecord(Record):
    """The content of `ticket.json`: what was asked for, and how it stands. Only the service writes it."""

    format: int = FORMAT
    name: str
    kind: Kind
    created: datetime
    config: dict[str, JsonValue] | None  # as submitted; None for a run that began outside the service
    generations: int | None = None  # given on resuming
    state: State = "waiting"
    message: str | None = None
    job: str | None = None  # the one Ray job that may drive the run
    steps: int = 0  # generations or cells that were done when that job was submitted
    crashes: int = 0  # of jobs in a row that did no step


class ServedFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.store = path, open_store(path)
        self.own = path / ".service"

    def record(self) -> RunRecord | None:
        return read_record(open_store(self.own), RECORD, RunRecord, "Delete it, and resume the run.")

    def change(self, seen: RunRecord | None, new: RunRecord) -> bool:
        """Write `new`, unless another thread has changed the record since it was `seen`."""
        with _changing:
            if self.record() != seen:
                return False
            if new != seen:
                write_record(open_store(self.own), RECORD, new)
            return True

    def has_begun(self) -> bool:
        return (self.path / CONFIG).is_file() or is_sweep(self.store)

    def progress(self) -> RunStatus | SweepStatus | None:
        found = inspection.status(self.path) if self.has_begun() else None
        if isinstance(found, RunStatus) and found.test:  # JSON has no NaN and no infinity
            finite = {name: value for name, value in found.test.items() if math.isfinite(value)}
            return found.model_copy(update={"test": finite})
        return found

    def adopted(self) -> RunRecord:
        """A record for a run that the `evo` command made here. It is not resumed unasked."""
        found = inspection.status(self.path) if self.store.is_locked() else self._resting_progress()
        state: State = "stopped" if found is None or found.state == "interrupted" else found.state
        return self._plain_record(kind="sweep" if is_sweep(self.store) else "run", state=state)

    def describe(self) -> Run:
        """A damaged folder is shown as failed, and keeps no other from being listed."""
        record = progress = None
        try:
            record = self.record() or self.adopted()
            progress = self.progress() if record.state in ACTIVE else self._resting_progress()
        except Exception as error:  # which one depends on where the damage is
            failure = {"state": "failed", "message": str(error)}
            record = (record or self._plain_record(kind="run")).model_copy(update=failure)
        files = [name for name in get_args(FileName) if (self.path / name).is_file()]
        shown = record.model_dump(include={"name", "kind", "created", "state", "message"})
        return Run(id=self.path.name, progress=progress, files=files, **shown)

    def log(self) -> str:
        """Its end, if it is long."""
        try:
            with (self.own / LOG).open("rb") as file:
                start = file.seek(max(0, file.seek(0, os.SEEK_END) - LOG_TAIL))
                text = file.read().decode(errors="replace")
        except FileNotFoundError:
            return ""
        return "...\n" + text.partition("\n")[2] if start else text

    def _resting_progress(self) -> RunStatus | SweepStatus | None:
        stamp = sorted((entry.name, entry.stat().st_mtime_ns) for entry in _visible(self.path))
        return _remembered_progress(self.path, tuple(stamp))

    def _plain_record(self, **fields: Any) -> RunRecord:
        created = datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
        return RunRecord(name=self.path.name, created=created, config=None, **fields)


@lru_cache(maxsize=4096)
def _remembered_progress(path: Path, stamp: object) -> RunStatus | SweepStatus | None:
    """The page lists every run again and again, and most have long ended."""
    return ServedFolder(path).progress()


class Folders:
    def __init__(self, root: Path) -> None:
        self.root = root

    def all(self) -> list[ServedFolder]:
        folders = (ServedFolder(path) for path in _visible(self.root) if os.access(path, os.R_OK | os.X_OK))
        return [folder for folder in folders if _holds_run(folder)]

    def find(self, run_id: str) -> ServedFolder:
        """By comparing names, so that an id is never taken for a path."""
        for path in _visible(self.root):
            if path.name == run_id and _holds_run(folder := ServedFolder(path)):
                return folder
        raise RefusedError(404, f"There is no run {run_id!r}.")

    def create(self, name: str, kind: Kind, config: dict[str, JsonValue], tables: set[Path]) -> ServedFolder:
        now = datetime.now(UTC)
        folder = ServedFolder(self.root / f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}")
        copy_tables(tables, folder.own / TABLES)
        folder.change(None, RunRecord(name=name or folder.path.name, kind=kind, created=now, config=config))
        return folder


def _visible(folder: Path) -> list[Path]:
    return [path for path in folder.glob("[!.]*") if path.name.isprintable()]


def _holds_run(folder: ServedFolder) -> bool:
    return folder.path.is_dir() and ((folder.own / RECORD).is_file() or folder.has_begun())
