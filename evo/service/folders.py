"""The service's only state: ordinary run folders, each with a hidden `.service` folder inside."""

import json
import math
import os
import secrets
import threading
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from evo.config.documents import Document, parse_document
from evo.running.folder import CONFIG, MODEL, RESULT, RunFolder
from evo.running.inspection import RunStatus
from evo.running.journals import EVENTS
from evo.search.result import RunResult
from evo.service.glancing import finished_run, finished_sweep, outline
from evo.service.limits import RefusedError
from evo.service.schemas import ACTIVE, Kind, State, Submission
from evo.service.trash import Trash
from evo.service.uploads import copy_tables
from evo.storage.formats import FORMAT
from evo.storage.records import read_record, write_record
from evo.storage.store import open_store
from evo.sweep.folder import RESULTS, SWEEP, SweepFolder, is_sweep
from evo.sweep.status import SweepStatus, status
from evo_core.errors import UserError
from evo_core.types import Record

RECORD, LOG, TABLES = "ticket.json", "log.txt", "tables"
LOG_TAIL = 200_000  # bytes
CELL_MARK = ":"  # a cell's id is SWEEP:DATASET:MISSING:METHOD:REPETITION
Stamp = tuple[tuple[str, int, int], ...]
_changing = threading.Lock()


class RunRecord(Record):
    """The content of `ticket.json`: what was asked for, and how it stands. Only the service writes it."""

    format: int = FORMAT
    name: str
    kind: Kind
    created: datetime
    config: dict[str, JsonValue] | None  # as submitted; None for a run that began outside the service
    filenames: dict[str, str] = {}  # noqa: RUF012  # by source, what each upload was called
    generations: int | None = None  # given on resuming
    state: State = "waiting"
    message: str | None = None
    job: str | None = None  # the one Ray job that may drive the run
    steps: int = 0  # generations or cells that were done when that job was submitted
    crashes: int = 0  # of jobs in a row that did no step

    @property
    def submitted(self) -> Document | None:
        """The config, marked with the format of its day, so that it means what it did then."""
        return self.config and {"format": self.format, **self.config}


class ServedFolder:
    """A run, a sweep, or a cell of the `sweep` that is given. At a `glance`, a result is taken on trust."""

    def __init__(self, path: Path, sweep: "ServedFolder | None" = None, *, glance: bool = False) -> None:
        self.path, self.store, self.sweep, self.glance = path, open_store(path), sweep, glance
        self.own = path / ".service"

    @property
    def cell_name(self) -> str:
        return "/".join(self.path.parts[-4:])

    @property
    def id(self) -> str:
        return CELL_MARK.join([self.sweep.id, *self.path.parts[-4:]]) if self.sweep else self.path.name

    @cached_property
    def result(self) -> RunResult | None:
        """That of its last end, which an extension leaves in place."""
        return RunFolder(self.store).result()

    @cached_property
    def stored_config(self) -> Document:
        """Of a run, only its `outline`. Empty until it has begun."""
        if (content := self.store.read(CONFIG)) is not None:
            return outline(content)
        return parse_document(self.store.read(SWEEP) or b"{}", SWEEP)

    def cell(self, name: str) -> "ServedFolder":
        return ServedFolder(self.path / "cells" / name, self)

    def record(self) -> RunRecord | None:
        if not self.own.is_dir():
            return None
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

    def is_under_way(self) -> bool:
        return _is_under_way(str(self.path))

    def is_driven_from_outside(self) -> bool:
        """As by `evo resume`."""
        return self.store.is_locked() and not self.is_under_way()

    def progress(self) -> RunStatus | SweepStatus | None:
        if self.glance and self._at_a_glance:
            return self._at_a_glance
        if self.store.is_locked() or not self.path.is_dir():
            return _progress(self)
        return _remembered_progress(self.path, self.stamp())

    def standing(self) -> RunRecord:
        """The record, brought up to date with whatever the `evo` command has done here since."""
        if self.sweep:
            return self._cell_record(self.sweep)
        record = self.record()
        if record and record.state in ACTIVE:
            return record
        if record is None:
            return self.plain_record(state=self._state())
        if self.store.is_locked() or self._changed_at(EVENTS, RESULT, RESULTS) > self._recorded_at():
            return record.model_copy(update={"state": self._state(), "message": None, "generations": None})
        if record.state == "stopped" and record.generations is None and self._state() == "finished":
            return record.model_copy(update={"state": "finished"})  # the stop came too late
        return record

    def plain_record(self, **fields: Any) -> RunRecord:
        """For a run that has none. It is not resumed unasked."""
        kind = "sweep" if (self.path / SWEEP).is_file() and is_sweep(self.store) else "run"
        facts = {"name": self.path.name, "kind": kind, "config": None}
        return RunRecord(**facts | {"created": datetime.fromtimestamp(self._began_at(), UTC)} | fields)

    def stamp(self) -> Stamp:
        """It changes whenever a resting run's files do."""
        return _stamp(str(self.path))

    def log(self) -> str:
        """Its end, if it is long. A cell has its sweep's."""
        try:
            with ((self.sweep or self).own / LOG).open("rb") as file:
                start = file.seek(max(0, file.seek(0, os.SEEK_END) - LOG_TAIL))
                text = file.read().decode(errors="replace")
        except FileNotFoundError:
            return ""
        return "...\n" + text.partition("\n")[2] if start else text

    @cached_property
    def _at_a_glance(self) -> RunStatus | SweepStatus | None:
        if self.store.is_locked():
            return None
        if self.result and (self.path / MODEL).is_file():
            checkpoints = self.store.child("checkpoints").names()
            return _with_finite_scores(finished_run(self.store, self.stored_config, self.result, checkpoints))
        return finished_sweep(self.store) if self._changed_at(RESULTS) >= self._changed_at(SWEEP) else None

    def _state(self) -> State:
        found = self.progress()
        return "stopped" if found is None or found.state == "interrupted" else found.state

    def _cell_record(self, sweep: "ServedFolder") -> RunRecord:
        whole, cause = sweep.standing(), SweepFolder(sweep.store).failures().get(self.cell_name)
        state = "failed" if cause is not None else self._state()
        if state == "stopped" and whole.state in ACTIVE:
            state = "waiting"
        name = f"{whole.name} · {self.cell_name}"
        facts = {"created": whole.created, "filenames": whole.filenames, "config": None}
        return RunRecord(name=name, kind="run", state=state, message=cause, **facts)

    def _began_at(self) -> float:
        """Not the folder's own time, which moves when a report is written into it."""
        with suppress(OSError, ValueError, KeyError, TypeError), (self.path / EVENTS).open("rb") as file:
            return float(json.loads(file.readline())["time"])
        return self._changed_at(CONFIG, SWEEP) or self._recorded_at()

    def _recorded_at(self) -> float:
        return self._changed_at(f"{self.own.name}/{RECORD}")

    def _changed_at(self, *names: str) -> float:
        paths = (self.path / name for name in names)
        return max((path.stat().st_mtime for path in paths if path.exists()), default=0)


def _progress(folder: ServedFolder) -> RunStatus | SweepStatus | None:
    return _with_finite_scores(status(folder.path) if folder.has_begun() else None)


def _with_finite_scores(found: RunStatus | SweepStatus | None) -> RunStatus | SweepStatus | None:
    if isinstance(found, RunStatus) and found.test:
        return found.model_copy(update={"test": finite(found.test)})
    return found


@lru_cache(maxsize=4096)
def _remembered_progress(path: Path, stamp: object) -> RunStatus | SweepStatus | None:
    return _progress(ServedFolder(path))


def finite(measures: dict[str, float]) -> dict[str, float]:
    """JSON has no NaN and no infinity."""
    return {name: value for name, value in measures.items() if value is not None and math.isfinite(value)}


# These two run for every folder several times a second, so they do without `pathlib` and pydantic.
def _stamp(path: str) -> Stamp:
    stamp = []
    for folder in (path, f"{path}/.service"):
        with suppress(FileNotFoundError), os.scandir(folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):  # a draft that was renamed meanwhile
                    stamp.append((entry.name, entry.inode(), entry.stat().st_mtime_ns))
    return tuple(sorted(stamp))


def _is_under_way(path: str) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError), open(f"{path}/.service/{RECORD}", "rb") as file:  # noqa: PTH123
        return json.load(file)["state"] in ACTIVE
    return False


class Folders:
    def __init__(self, root: Path) -> None:
        self.root, self.trash = root, Trash(root)

    def all(self) -> list[ServedFolder]:
        """At a glance."""
        return [folder for name in self._names() if (folder := self._named(name, glance=True))]

    def under_way(self) -> list[ServedFolder]:
        return [
            ServedFolder(self.root / name) for name in self._names() if _is_under_way(f"{self.root}/{name}")
        ]

    def find(self, run_id: str) -> ServedFolder:
        """By comparing names, so that an id is never taken for a path."""
        names, (owner, *parts) = self._names(), run_id.rsplit(CELL_MARK, 4)
        if run_id in names and (folder := self._named(run_id)):
            return folder
        if owner in names and (sweep := self._named(owner)) and is_sweep(sweep.store):
            with suppress(UserError):
                if (name := "/".join(parts)) in SweepFolder(sweep.store).config().cell_names():
                    return sweep.cell(name)
        raise RefusedError(404, f"There is no run {run_id!r}.")

    def create(self, submission: Submission, kind: Kind, tables: set[Path]) -> ServedFolder:
        now = datetime.now(UTC)
        folder = ServedFolder(self.root / f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}")
        copy_tables(tables, folder.own / TABLES)
        name, given = submission.name.strip() or folder.id, submission.model_dump(exclude={"name"})
        folder.change(None, RunRecord(name=name, kind=kind, created=now, **given))
        return folder

    def _names(self) -> list[str]:
        with suppress(FileNotFoundError), os.scandir(self.root) as entries:
            return [entry.name for entry in entries if entry.name[0] != "." and entry.name.isprintable()]
        return []

    def _named(self, name: str, *, glance: bool = False) -> ServedFolder | None:
        if not os.access(path := self.root / name, os.R_OK | os.X_OK):
            return None
        folder = ServedFolder(path, glance=glance)
        return folder if folder.has_begun() or (folder.own / RECORD).is_file() else None
