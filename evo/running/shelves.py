"""A search's shelf as files, and the results that no checkpoint holds yet."""

import hashlib
import json
import zlib
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

from evo.search.shelf import Finished, Shelf
from evo.storage.formats import FORMAT
from evo.storage.store import Store
from evo_core.bundle import Bundle
from evo_core.tasks import Caught, WorkerTask

FINISHED = "finished.jsonl"
WORTH_A_SYNC = 0.2  # seconds; quicker work is cheaper to repeat than to force to the disk


class StoredShelf(Shelf):
    """Each bundle is a file, written once. A reader's shelf keeps new ones in memory."""

    def __init__(self, store: Store, *, writable: bool) -> None:
        super().__init__()
        self._store, self._writable = store, writable
        self._is_used = True  # as far as is known; it saves listing an empty folder in each generation

    def get(self, key: str) -> Bundle | None:
        content = self._store.read(f"{key}.npz")
        with suppress(Exception):  # which one depends on where the damage is
            stored = Bundle.from_bytes(content or b"")
            if stored.meta["format"] == FORMAT:
                return Bundle(stored.meta["meta"], stored.arrays)
        return super().get(key)

    def put(self, key: str, bundle: Bundle) -> None:
        if not self._writable:
            super().put(key, bundle)
            return
        self._is_used = True
        self._store.write(
            f"{key}.npz", Bundle({"format": FORMAT, "meta": bundle.meta}, bundle.arrays).to_bytes()
        )

    def prune(self, keys: Collection[str]) -> None:
        names = self._store.names() if self._writable and self._is_used else []
        self._is_used = bool(names)
        for name in names:
            if name.removesuffix(".npz") not in keys:
                self._store.remove(name)


class StoredFinished(Finished):
    """A line for each result, with its checksum. A result's arrays are in a file beside."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._arrays = StoredShelf(store.child("finished"), writable=True)

    def get(self, task: WorkerTask[Any]) -> tuple[object, float] | None:
        if (entry := self._entries.get(task.key)) is None:
            return None
        if "file" in entry:
            bundle = self._arrays.get(entry["file"])
            return (bundle, entry["seconds"]) if bundle else None
        if "meta" in entry:
            return Bundle(entry["meta"]), entry["seconds"]
        return Caught(entry["cause"]) if "cause" in entry else entry["value"], entry["seconds"]

    def put(self, task: WorkerTask[Any], result: object, seconds: float) -> None:
        entry: dict[str, Any] = {"key": task.key, "trial": task.trial, "seconds": seconds}
        if isinstance(result, Caught):
            entry["cause"] = result.cause
        elif result is None or (isinstance(result, list) and all(isinstance(x, float) for x in result)):
            entry["value"] = result
        elif isinstance(result, Bundle) and not result.arrays:
            entry["meta"] = result.meta
        elif isinstance(result, Bundle) and seconds >= WORTH_A_SYNC:
            entry["file"] = hashlib.blake2b(task.key.encode(), digest_size=10).hexdigest()
            self._arrays.put(entry["file"], result)
        else:
            return
        self._entries[task.key] = entry
        self._store.append(FINISHED, _line(entry), durable=seconds >= WORTH_A_SYNC)

    def settle(self, trials: Collection[str]) -> None:
        entries = self._entries.values()
        self._keep([entry for entry in entries if entry["trial"] and entry["trial"] not in trials])

    def clear(self) -> None:
        self._keep([])
        self._arrays.prune(())

    def _keep(self, entries: list[dict[str, Any]]) -> None:
        if len(entries) == len(self._entries):
            return
        self._entries = {entry["key"]: entry for entry in entries}
        self._write(entries)
        self._arrays.prune({entry.get("file", "") for entry in entries})

    def _write(self, entries: Collection[dict[str, Any]]) -> None:
        if entries:
            self._store.write(FINISHED, b"".join(map(_line, entries)))
        else:
            self._store.remove(FINISHED)

    @cached_property
    def _entries(self) -> dict[str, dict[str, Any]]:
        content, entries = self._store.read(FINISHED), {}
        for line in (content or b"").splitlines():
            with suppress(ValueError, TypeError, LookupError):
                if _line(entry := json.loads(line)[2]).strip() == line:
                    entries[entry["key"]] = entry
        if content is not None:
            self._write(entries.values())  # or a torn line would spoil the next
        return entries


def _line(entry: dict[str, Any]) -> bytes:
    body = json.dumps(entry, separators=(",", ":")).encode()
    return b"[%d,%d,%s]\n" % (FORMAT, zlib.crc32(body), body)
