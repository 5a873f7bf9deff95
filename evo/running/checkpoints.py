"""A search's state after each generation, and the out-of-fold predictions that it refers to.

A checkpoint is two lines of JSON: the format with the SHA-256 of the second line, and then the state.
"""

import hashlib
import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from evo.search.racing import Lineup
from evo.search.scoring import DIVERGED
from evo.search.shelf import Shelf
from evo.search.state import Cached, State
from evo.search.strategy import Strategy
from evo.search.trials import Candidate, Trial
from evo.storage.formats import FORMAT, NewerFormatError, check_format
from evo.storage.store import Store
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.types import Record

TRIALS = ("finalists", "front", "kept")


class Checkpoint(Record):
    """A `State` as JSON values, which can be read without the family."""

    generation: int
    strategy: Any
    pending: list[tuple[list[tuple[str, tuple[int, ...]]], list[str]]] = []  # noqa: RUF012
    finalists: list[list[Any]]  # each as `Trial.dump` gives it: its text, its fitness, and so on
    front: list[list[Any]]
    kept: list[list[Any]] = []  # noqa: RUF012
    cache: dict[str, Cached]
    evaluations: int
    inherited: int = 0
    unrecorded: int = 0
    improved_at: int
    active_at: int
    failed: tuple[str, ...]
    is_cut: bool = False
    memory: Any = None

    def restore(self, strategy: Strategy[Any]) -> State:
        """Return the state."""
        space, fields = strategy.space, dict(self)
        try:
            fields |= {name: tuple(Trial.load(trial, space) for trial in fields[name]) for name in TRIALS}
            fields["strategy"] = strategy.load(self.strategy)
            fields["pending"] = tuple(
                Lineup(
                    tuple(Candidate(space.load(text), text, of) for text, of in candidates), frozenset(exempt)
                )
                for candidates, exempt in self.pending
            )
        except ValueError as error:
            raise UserError(
                "The run's genomes do not fit today's genome class. Restore that, or start a new run from "
                f"this one. {error}"
            ) from None
        return State(**fields)


def _dumped(state: State, strategy: Strategy[Any]) -> bytes:
    fields = vars(state) | {name: [trial.dump() for trial in getattr(state, name)] for name in TRIALS}
    fields["strategy"] = strategy.dump(state.strategy)
    fields["pending"] = [
        ([(candidate.text, candidate.parents) for candidate in candidates], sorted(exempt))
        for candidates, exempt in state.pending
    ]
    return json.dumps(fields, separators=(",", ":")).encode()


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It held the genetic algorithm's population, and of each genome only its text and its fitness."""
    for name in ("population", "finalists", "front"):
        stored[name] = [Trial(None, text, fitness).dump() for text, fitness in stored[name]]
    stored["strategy"] = {"members": stored.pop("population"), "front": stored["front"]}
    stored["cache"] = {
        key: Cached(fitness, failure=DIVERGED if fitness == float("inf") else None)
        for key, fitness in stored["cache"].items()
    }
    return stored | {"unrecorded": stored["evaluations"], "active_at": stored["generation"]}


class _Header(BaseModel):
    format: int
    sha256: str = ""


def _parse(content: bytes, where: str) -> Checkpoint:
    first, _, body = content.partition(b"\n")
    header = _Header.model_validate_json(first)
    version = check_format(header.format, where)
    if hashlib.sha256(body.strip()).hexdigest() != header.sha256:
        raise UserError(f"{where} does not match its checksum.")
    stored = json.loads(body)
    return Checkpoint.model_validate(_from_format_1(stored) if version == 1 else stored)


class Checkpoints:
    """A run's newest checkpoints."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, state: State, strategy: Strategy[Any], keep: int) -> None:
        """Store a state, and remove the checkpoints that are no longer needed."""
        body = _dumped(state, strategy)
        header = json.dumps({"format": FORMAT, "sha256": hashlib.sha256(body).hexdigest()}).encode()
        self._store.write(f"{state.generation:08d}.jsonl", b"%s\n%s\n" % (header, body))
        for generation, name in self._by_generation():
            # A higher number is one that this run fell back from. An extension goes back to before a cut.
            if generation > state.generation or (generation <= state.generation - keep and not state.is_cut):
                self._store.remove(name)

    def newest(self, warn: Callable[[str], None], *, uncut: bool = False) -> Checkpoint | None:
        """Return the newest checkpoint that is whole, or None."""
        for _, name in reversed(listed := self._by_generation()):
            where = f"{self._store}/{name}"
            if (content := self._store.read(name)) is None and self._by_generation() != listed:
                return self.newest(warn, uncut=uncut)  # a running driver has moved on
            try:
                if not ((checkpoint := _parse(content or b"", where)).is_cut and uncut):
                    return checkpoint
            except NewerFormatError:
                raise
            except (ValueError, KeyError):
                warn(f"The checkpoint {where} is damaged. Going back to the one before it.")
        return None

    def exist(self) -> bool:
        """Return whether there is any, whole or not."""
        return bool(self._by_generation())

    def _by_generation(self) -> list[tuple[int, str]]:
        names = self._store.names()
        return sorted((int(name[:-6]), name) for name in names if re.fullmatch(r"\d+\.jsonl", name))


class StoredShelf(Shelf):
    """Each kept trial's predictions as a file, written once."""

    def __init__(self, store: Store, *, writable: bool) -> None:
        self._store, self._writable = store, writable

    def get(self, key: str) -> Bundle | None:
        content = self._store.read(f"{key}.npz")
        with suppress(Exception):  # which one depends on where the damage is
            stored = Bundle.from_bytes(content or b"")
            if stored.meta["format"] == FORMAT:
                return Bundle(stored.meta["predictions"], stored.arrays)
        return None

    def put(self, key: str, bundle: Bundle) -> None:
        if self._writable:
            meta = {"format": FORMAT, "predictions": bundle.meta}
            self._store.write(f"{key}.npz", Bundle(meta, bundle.arrays).to_bytes())

    def prune(self, keys: Collection[str]) -> None:
        for name in self._store.names() if keys and self._writable else ():
            if name.removesuffix(".npz") not in keys:
                self._store.remove(name)
