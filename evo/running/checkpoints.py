"""A search's state after each generation.

A checkpoint is two lines of JSON: the format with the SHA-256 of the second line, and then the state.
"""

import hashlib
import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from evo.search.noise import Leader
from evo.search.racing import Population
from evo.search.state import Cached, State
from evo.search.strategy import Strategy
from evo.search.trials import Candidate, Trial
from evo.storage.formats import FORMAT, NewerFormatError, check_format
from evo.storage.migrations.checkpoints import migrated
from evo.storage.store import Store
from evo_core.errors import UserError
from evo_core.types import Record

TRIALS = ("finalists", "front", "kept", "verdicts")


class Checkpoint(Record):
    """A `State` as JSON values, which can be read without the family."""

    generation: int
    strategy: Any
    pending: list[tuple[list[list[Any]], list[str]]] = []  # noqa: RUF012
    finalists: list[list[Any]]  # each as `Trial.dump` gives it: its text, its fitness, and so on
    front: list[list[Any]]
    kept: list[list[Any]] = []  # noqa: RUF012
    leaders: list[list[Any]] = []  # noqa: RUF012
    verdicts: list[list[Any]] = []  # noqa: RUF012
    queued: tuple[str, ...] = ()
    cache: dict[str, Cached]
    evaluations: int
    inherited: int = 0
    unanswered: int = 0
    unrecorded: int = 0
    improved_at: int
    active_at: int
    failed: tuple[str, ...]
    is_cut: bool = False
    memory: Any = None

    @property
    def last_trial(self) -> int:
        """The highest number that a trial has been given."""
        return self.inherited + self.evaluations + self.unanswered

    def restore(self, strategy: Strategy[Any]) -> State:
        """Return the state."""
        space, fields = strategy.space, dict(self)
        try:
            fields |= {name: tuple(Trial.load(trial, space) for trial in fields[name]) for name in TRIALS}
            fields["strategy"] = strategy.load(self.strategy)
            fields["pending"] = tuple(
                Population(tuple(_candidate(strategy, *each) for each in candidates), frozenset(exempt))
                for candidates, exempt in self.pending
            )
            fields["leaders"] = tuple(Leader(Trial.load(t, space), *sums) for t, *sums in self.leaders)
        except ValueError as error:
            raise UserError(
                "The run's genomes do not fit today's genome class. Restore that, or start a new run from "
                f"this one. {error}"
            ) from None
        return State(**fields)


def _candidate(
    strategy: Strategy[Any], text: str, parents: Any, history: Any = (), repeat: int = 0
) -> Candidate:
    return Candidate(strategy.space.load(text), text, tuple(parents), tuple(map(tuple, history)), repeat)


def _dumped(state: State, strategy: Strategy[Any]) -> bytes:
    fields = vars(state) | {name: [trial.dump() for trial in getattr(state, name)] for name in TRIALS}
    fields["strategy"] = strategy.dump(state.strategy)
    fields["pending"] = [
        ([candidate[1:] for candidate in candidates], sorted(exempt)) for candidates, exempt in state.pending
    ]
    fields["leaders"] = [(trial.dump(), *sums) for trial, *sums in state.leaders]
    return json.dumps(fields, separators=(",", ":")).encode()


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
    return Checkpoint.model_validate(migrated(stored, version))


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
