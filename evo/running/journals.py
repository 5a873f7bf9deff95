"""The files of a run that grow by a line at a time. They can be read while a driver writes them.

A torn or damaged line is passed over.
"""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evo.running.trials_file import TRIALS, TrialsFile
from evo.search.loop import Generation
from evo.search.result import HistoryRow
from evo.search.trials import Trial
from evo.storage.store import StorageError, Store

HISTORY, TRAITS, EVENTS = "history.csv", "traits.jsonl", "events.jsonl"
HISTORY_HEADER = ",".join(HistoryRow.model_fields).encode()


class Journals:
    """A folder's journals."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._is_open = False  # only the holder of the folder's lock opens them
        self._trials = TrialsFile(store)

    def record(self, generation: Generation) -> None:
        """Add a generation to the history, the traits and the trials."""
        row = generation.row
        self._store.append(HISTORY, ",".join(repr(value) for _, value in row).encode() + b"\n")
        self._store.append(
            TRAITS, _json_line({"generation": row.generation, "traits": generation.survey.traits})
        )
        self.record_trials(generation.trials)

    def record_trials(self, trials: Sequence[Trial]) -> None:
        """Add rows to the trials."""
        self._trials.append(trials)

    def log_times(self, generation: Generation) -> None:
        """Add the event that says how long a generation and each of its trials took."""
        self.log(
            "generation",
            generation=generation.row.generation,
            seconds=round(generation.seconds, 4),
            cpu_seconds=round(generation.cpu_seconds, 4),
            first_trial=generation.trials[0].number if generation.trials else 0,
            trial_seconds=[trial.seconds and round(trial.seconds, 4) for trial in generation.trials],
        )

    def log(self, kind: str, **facts: object) -> None:
        """Add an event. What depends on time or machine goes here and nowhere else. It never stops a run."""
        with suppress(StorageError):
            if self._is_open:
                event = {"time": round(time.time(), 3), "kind": kind, **facts}
                self._store.append(EVENTS, _json_line(event), durable=False)

    def rewind(self, generation: int, trials: int, genes: Sequence[str]) -> None:
        """Cut off what a driver wrote after its last checkpoint, so that no row is doubled."""
        rows = [HISTORY_HEADER, *self._rows(HISTORY, generation).values()]
        self._store.write(HISTORY, b"".join(row + b"\n" for row in rows))
        self._trials.rewind(genes, trials)
        traits = [{"generation": number, "traits": each} for number, each in self.traits(generation).items()]
        self._store.write(TRAITS, b"".join(map(_json_line, traits)))
        self.open_log()

    def open_log(self) -> None:
        """Begin to take events."""
        self._store.write(EVENTS, b"".join(map(_json_line, self.events())))
        self._is_open = True

    def losses(self, generation: int, trials: range) -> list[str]:
        """Return a warning for each journal that lacks rows."""
        lacking = {
            HISTORY: generation - len(self.history(generation)),
            TRAITS: generation - len(self.traits(generation)),
            TRIALS: len(trials) - sum(trial.number in trials for trial in self._trials.read(trials.stop - 1)),
        }
        return [
            f"{self._store}/{name} has lost rows: {count:,} of them. The search and the model are unaffected."
            for name, count in lacking.items()
            if count > 0
        ]

    def history(self, last: int) -> list[HistoryRow]:
        """Return the history's rows."""
        rows = []
        for line in self._rows(HISTORY, last).values():
            with suppress(ValueError):
                cells = zip(HistoryRow.model_fields, line.decode().split(","), strict=True)
                rows.append(HistoryRow.model_validate(dict(cells)))
        return rows

    def traits(self, last: int) -> dict[int, Mapping[str, Sequence[int]]]:
        """Return the surveys' traits, by generation."""
        records = self._records(TRAITS, "generation", int)
        return {r["generation"]: r["traits"] for r in records if r["generation"] <= last and "traits" in r}

    def trials(self, last: int) -> Iterator[Trial]:
        """Yield the trials. Each one's genome is a dictionary, so this needs no family."""
        seconds: dict[int, float | None] = {}
        for event in self.events():
            with suppress(KeyError, TypeError):
                seconds |= dict(enumerate(event["trial_seconds"], event["first_trial"]))
        for trial in self._trials.read(last):
            yield replace(trial, seconds=seconds[trial.number]) if trial.number in seconds else trial

    def events(self) -> list[dict[str, Any]]:
        """Return the events, oldest first."""
        return self._records(EVENTS, "kind", str)

    def _rows(self, name: str, last: int) -> dict[int, bytes]:
        """The lines of a table by the number in their first cell."""
        numbered = ((line.partition(b",")[0], line) for line in self._lines(name))
        return {int(first): line for first, line in numbered if first.isdigit() and int(first) <= last}

    def _records(self, name: str, key: str, kind: type) -> list[dict[str, Any]]:
        records = []
        for line in self._lines(name):
            with suppress(ValueError):
                if isinstance(record := json.loads(line), dict) and isinstance(record.get(key), kind):
                    records.append(record)
        return records

    def _lines(self, name: str) -> list[bytes]:
        """The complete ones."""
        return (self._store.read(name) or b"").rpartition(b"\n")[0].splitlines()


def _json_line(record: object) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"
