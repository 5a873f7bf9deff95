"""The files of a run that grow by a line at a time. They can be read while a driver writes them.

A torn or damaged line is passed over.
"""

import csv
import io
import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from evo.search.loop import Generation
from evo.search.result import HistoryRow
from evo.search.trials import Trial
from evo.storage.store import StorageError, Store

HISTORY, TRAITS, TRIALS, EVENTS = "history.csv", "traits.jsonl", "trials.csv", "events.jsonl"
HISTORY_HEADER = ",".join(HistoryRow.model_fields).encode()
# In trials.csv, a column for each gene follows these. The last, `genome`, holds all genes exactly.
TRIAL_FACTS = ("trial", "generation", "budget", "fitness", "scores", "parents", "failure")


def gene_column(name: str) -> str:
    """Return the name of a gene's column, which is the gene's unless that is taken."""
    return f"genome.{name}" if name in (*TRIAL_FACTS, "genome") or re.fullmatch(r"score_\d+", name) else name


class Journals:
    """A folder's journals."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._is_open = False  # only the holder of the folder's lock opens them
        self._genes: Sequence[str] = ()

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
        if trials:
            self._store.append(TRIALS, _csv_lines(_trial_row(trial, self._genes) for trial in trials))

    def log(self, kind: str, **facts: object) -> None:
        """Add an event. What depends on time or machine goes here and nowhere else. It never stops a run."""
        with suppress(StorageError):
            if self._is_open:
                event = {"time": round(time.time(), 3), "kind": kind, **facts}
                self._store.append(EVENTS, _json_line(event), durable=False)

    def rewind(self, generation: int, trials: int, genes: Sequence[str]) -> None:
        """Cut off what a driver wrote after its last checkpoint, so that no row is doubled."""
        self._genes = genes
        header = _csv_lines([[*TRIAL_FACTS, *map(gene_column, genes), "genome"]]).strip()
        for name, first, last in ((HISTORY, HISTORY_HEADER, generation), (TRIALS, header, trials)):
            self._store.write(
                name, b"".join(line + b"\n" for line in [first, *self._rows(name, last).values()])
            )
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
            TRIALS: len(trials) - sum(trial.number in trials for trial in self.trials(trials.stop - 1)),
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
        rows = self._rows(TRIALS, last).values()
        csv.field_size_limit(max(csv.field_size_limit(), *map(len, rows), 0))
        for line in rows:
            with suppress(ValueError, csv.Error):
                [cells] = csv.reader([line.decode()])
                number, generation, budget, fitness, scores, parents, failure, *_, text = cells
                yield Trial(
                    genome=json.loads(text),
                    text=text,
                    fitness=float(fitness),
                    budget=float(budget),
                    number=int(number),
                    generation=int(generation),
                    parents=tuple(map(int, parents.split())),
                    scores=tuple(map(float, scores.split())),
                    failure=failure or None,
                )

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


def _trial_row(trial: Trial, names: Sequence[str]) -> list[object]:
    genes, facts = json.loads(trial.text), [trial.number, trial.generation, trial.budget, trial.fitness]
    lists = [" ".join(map(repr, numbers)) for numbers in (trial.scores, trial.parents)]
    return [*facts, *lists, trial.failure, *(_cell(genes.get(name)) for name in names), trial.text]


def _cell(gene: object) -> object:
    if isinstance(gene, dict | list):
        return json.dumps(gene, separators=(",", ":"))
    if isinstance(gene, str):  # on one line, and no formula to a spreadsheet
        return re.sub(r"^(?=[=+\-@])", "'", " ".join(gene.split()))
    return gene


def _csv_lines(rows: Iterable[Sequence[object]]) -> bytes:
    csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(rows)
    return buffer.getvalue().encode(errors="replace")


def _json_line(record: object) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"
