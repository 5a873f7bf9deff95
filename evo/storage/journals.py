"""The files of a run that grow by a line at a time."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from evo.result import HistoryRow
from evo.storage.store import StorageError, Store
from evo_core.families.interface import Survey

HISTORY, TRAITS, EVENTS = "history.csv", "traits.jsonl", "events.jsonl"
HEADER = ",".join(HistoryRow.model_fields).encode()


class Journals:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._is_open = False  # only the holder of the folder's lock opens them

    def record(self, row: HistoryRow, survey: Survey) -> None:
        self._store.append(HISTORY, ",".join(repr(value) for _, value in row).encode() + b"\n")
        self._store.append(TRAITS, _json_line({"generation": row.generation, "traits": survey.traits}))

    def log(self, kind: str, **facts: object) -> None:
        """Whatever depends on time or machine goes here, and nowhere else. It never stops a run."""
        with suppress(StorageError):
            if self._is_open:
                event = {"time": round(time.time(), 3), "kind": kind, **facts}
                self._store.append(EVENTS, _json_line(event), durable=False)

    def rewind(self, generation: int, warn: Callable[[str], None]) -> None:
        """Cut off what a driver wrote after its last checkpoint, so that no row is doubled."""
        numbered = ((line.partition(b",")[0], line) for line in self._lines(HISTORY))
        rows = {int(first): line for first, line in numbered if first.isdigit() and int(first) <= generation}
        if len(rows) < generation:
            warn(f"{self._store}/{HISTORY} has lost rows. The search goes on unaffected.")
        traits = [
            line for line in self._records(TRAITS, "generation", int) if line["generation"] <= generation
        ]
        self._store.write(HISTORY, b"".join(line + b"\n" for line in [HEADER, *rows.values()]))
        self._store.write(TRAITS, b"".join(map(_json_line, traits)))
        self.open_log()

    def open_log(self) -> None:
        self._store.write(EVENTS, b"".join(map(_json_line, self.events())))
        self._is_open = True

    def events(self) -> list[dict[str, Any]]:
        return self._records(EVENTS, "kind", str)

    def _records(self, name: str, key: str, kind: type) -> list[dict[str, Any]]:
        records = []
        for line in self._lines(name):
            with suppress(ValueError):  # torn by a crash
                if isinstance(record := json.loads(line), dict) and isinstance(record.get(key), kind):
                    records.append(record)
        return records

    def _lines(self, name: str) -> list[bytes]:
        """The complete ones."""
        return (self._store.read(name) or b"").rpartition(b"\n")[0].splitlines()


def _json_line(record: object) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"
