"""`trials.csv`: a row for each trial, and nothing that depends on time. A damaged row is passed over."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from evo.search.state import cache_key, key_of
from evo.search.trials import History, Trial
from evo.storage.migrations.tables import upgrade_genes
from evo.storage.store import Store

TRIALS = "trials.csv"
# A column for each gene follows these, then those that only some trials have. The last has the genome.
TRIAL_FACTS = ("trial", "generation", "budget", "fitness", "scores", "parents", "failure")
CONSTRAINT, LOGGED = "constraint:", "log:"
CONTINUES, FILES, REPEAT = "trial:continues", "trial:files", "trial:repeat"


def gene_column(name: str) -> str:
    """Return the name of a gene's column, which is the gene's unless that is taken."""
    return f"genome.{name}" if name in (*TRIAL_FACTS, "genome") or re.fullmatch(r"score_\d+", name) else name


class TrialsFile:
    """Only the holder of the folder's lock writes, having called `rewind`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._genes: Sequence[str] = ()
        self._extras: dict[str, None] = {}  # the further columns, in the order of their first use
        self._numbers: dict[str, int] = {}  # of the trials that left files, by key

    def read(self, last: float = math.inf) -> Iterator[Trial]:
        """Yield the trials up to a number. Each one's genome is a dictionary, so this needs no family."""
        lines = (self._store.read(TRIALS) or b"").rpartition(b"\n")[0].splitlines()
        csv.field_size_limit(max(csv.field_size_limit(), *map(len, lines), 0))
        header: list[str] = []
        histories: dict[int, History] = {}  # of whatever goes on from each trial
        rows = {}
        for line in lines:
            with suppress(ValueError, csv.Error):
                [cells] = csv.reader([line.decode()])
                if cells[:1] == ["trial"]:
                    header = cells
                elif cells and int(cells[0]) <= last:
                    rows[int(cells[0])] = cells
        for cells in rows.values():
            with suppress(ValueError, TypeError):
                trial = _parsed(cells, header, histories)
                if trial.has_files:
                    histories[trial.number] = (*trial.history, (trial.text, trial.budget))
                yield trial

    def rewind(self, genes: Sequence[str], last: float = math.inf, then: Sequence[Trial] = ()) -> None:
        """Write the file anew, up to a trial's number, and then with further trials."""
        self._genes, self._numbers = genes, {}
        trials = [*self.read(last), *then]
        extras = [self._extras_of(trial) for trial in trials]
        self._extras = dict.fromkeys(name for each in extras for name in each)
        header = [*TRIAL_FACTS, *map(gene_column, genes), *self._extras, "genome"]
        self._store.write(TRIALS, _lines([header, *map(self._row, trials, extras)]))

    def append(self, trials: Sequence[Trial]) -> None:
        """Add rows, and any columns that they are the first to need."""
        extras = [self._extras_of(trial) for trial in trials]
        if any(name not in self._extras for each in extras for name in each):
            self.rewind(self._genes, then=trials)
        elif trials:
            self._store.append(TRIALS, _lines(map(self._row, trials, extras)))

    def _extras_of(self, trial: Trial) -> dict[str, object]:
        if trial.has_files:
            self._numbers[key_of(trial)] = trial.number
        source = trial.history and self._numbers.get(cache_key(*trial.history[-1], trial.history[:-1]), -1)
        marks = {FILES: int(trial.has_files), CONTINUES: source, REPEAT: trial.repeat}
        return (
            {LOGGED + name: _logged_cell(value) for name, value in trial.logged.items()}
            | {CONSTRAINT + name: value for name, value in trial.constraints.items()}
            | {name: mark for name, mark in marks.items() if mark}
        )

    def _row(self, trial: Trial, extras: dict[str, object]) -> list[object]:
        genes, facts = json.loads(trial.text), [trial.number, trial.generation, trial.budget, trial.fitness]
        lists = [" ".join(map(repr, numbers)) for numbers in (trial.scores, trial.parents)]
        cells = (_gene_cell(genes.get(name)) for name in self._genes)
        return [*facts, *lists, trial.failure, *cells, *map(extras.get, self._extras), trial.text]


def _parsed(cells: Sequence[str], header: Sequence[str], histories: dict[int, History]) -> Trial:
    number, generation, budget, fitness, scores, parents, failure, *_, text = cells
    text = upgrade_genes(text)
    named = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
    if not isinstance(genome := json.loads(text), dict):
        raise TypeError("A genome is an object.")

    def under(prefix: str) -> Iterator[tuple[str, str]]:
        return ((name.removeprefix(prefix), cell) for name, cell in named.items() if name.startswith(prefix))

    # If its source's row is lost, it must still not pass for a trial that started from nothing.
    history = histories.get(int(named[CONTINUES]), ((text, 0.0),)) if CONTINUES in named else ()
    return Trial(
        genome=genome,
        text=text,
        fitness=float(fitness),
        budget=float(budget),
        number=int(number),
        generation=int(generation),
        parents=tuple(map(int, parents.split())),
        scores=tuple(map(float, scores.split())),
        failure=failure or None,
        constraints={name: float(cell) for name, cell in under(CONSTRAINT)},
        logged={name: _logged_value(cell) for name, cell in under(LOGGED)},
        history=history,
        repeat=int(named.get(REPEAT, 0)),
        has_files=FILES in named,
    )


def _gene_cell(gene: object) -> object:
    if isinstance(gene, dict | list):
        return json.dumps(gene, separators=(",", ":"))
    if isinstance(gene, str):  # on one line, and no formula to a spreadsheet
        return re.sub(r"^(?=[=+\-@])", "'", " ".join(gene.split()))
    return gene


def _logged_cell(value: object) -> str:
    """As JSON, apart from text that can be taken neither for that nor for a formula."""
    is_plain = isinstance(value, str) and value[:1].isalnum() and value.isprintable()
    return str(value) if is_plain and _logged_value(str(value)) == value else json.dumps(value)


def _logged_value(cell: str) -> Any:
    try:
        return json.loads(cell)
    except ValueError:
        return cell


def _lines(rows: Iterable[Sequence[object]]) -> bytes:
    csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(rows)
    return buffer.getvalue().encode(errors="replace")
