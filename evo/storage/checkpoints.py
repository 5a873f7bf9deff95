"""The GA's state after each generation.

A checkpoint is two lines of JSON: the format with the SHA-256 of the second line, and then the state.
"""

import hashlib
import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from evo.formats import FORMAT, NewerFormatError, check_format
from evo.search.state import Individual, Population, State
from evo.storage.store import Store
from evo_core.errors import UserError
from evo_core.types import Record

Stored = list[tuple[str, float]]  # genomes as JSON, with their fitness


class Checkpoint(Record):
    generation: int
    population: Stored
    finalists: Stored
    front: Stored
    cache: dict[str, float]
    evaluations: int
    improved_at: int
    failed: tuple[str, ...]

    @classmethod
    def of(cls, state: State) -> "Checkpoint":
        def stored(population: Population) -> Stored:
            return [(text, fitness) for _, text, fitness in population]

        groups: dict[str, Any] = {
            name: stored(getattr(state, name)) for name in ("population", "finalists", "front")
        }
        return cls.model_construct(**vars(state) | groups)

    def restore(self, genome: type[Record]) -> State:
        def revived(stored: Stored) -> Population:
            return tuple(
                Individual(genome.model_validate_json(text), text, fitness) for text, fitness in stored
            )

        groups: dict[str, Any] = {
            name: revived(getattr(self, name)) for name in ("population", "finalists", "front")
        }
        return State(**dict(self) | groups)


class _Header(BaseModel):
    format: int
    sha256: str = ""


class Checkpoints:
    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, state: State, keep: int) -> None:
        body = Checkpoint.of(state).model_dump_json().encode()
        header = json.dumps({"format": FORMAT, "sha256": hashlib.sha256(body).hexdigest()}).encode()
        self._store.write(f"{state.generation:08d}.jsonl", b"%s\n%s\n" % (header, body))
        # Any with a higher number is a damaged one that this run fell back from.
        for generation, name in self._by_generation():
            if not state.generation - keep < generation <= state.generation:
                self._store.remove(name)

    def newest(self, warn: Callable[[str], None]) -> Checkpoint | None:
        for _, name in reversed(listed := self._by_generation()):
            where = f"{self._store}/{name}"
            if (content := self._store.read(name)) is None and self._by_generation() != listed:
                return self.newest(warn)  # a running driver has moved on
            try:
                return _parse(content or b"", where)
            except NewerFormatError:
                raise
            except ValueError:
                warn(f"The checkpoint {where} is damaged. Going back to the one before it.")
        return None

    def exist(self) -> bool:
        return bool(self._by_generation())

    def _by_generation(self) -> list[tuple[int, str]]:
        names = self._store.names()
        return sorted((int(name[:-6]), name) for name in names if re.fullmatch(r"\d+\.jsonl", name))


def _parse(content: bytes, where: str) -> Checkpoint:
    first, _, body = content.partition(b"\n")
    header = _Header.model_validate_json(first)
    check_format(header.format, where)
    if hashlib.sha256(body.strip()).hexdigest() != header.sha256:
        raise UserError(f"{where} does not match its checksum.")
    return Checkpoint.model_validate_json(body)
