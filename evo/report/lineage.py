"""The winner's lineage: the trials that it was bred from, and what changed on the way."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from evo.report.search import GENERATION, LOSS
from evo.report.trials import by_budget, short_genes
from evo.search.result import Found
from evo.search.trials import Trial, rank
from evo_core.plots import Cell, Chart, Plot, Series, Table

MOST_ANCESTORS, MOST_STEPS, MOST_CHANGES = 60, 12, 6


def lineage(best: Found | None, trials: Sequence[Trial]) -> list[Plot]:
    """Return a chart of the winner's ancestors and a table of its main line, if it was bred."""
    winner = min((t for t in trials if best and json.loads(t.text) == best.genome), key=rank, default=None)
    by_number = {trial.number: trial for trial in trials if trial.is_finite}
    if winner is None or not _parents(winner, by_number):
        return []
    return [_ancestors(winner, by_number), _main_line(winner, by_number)]


def _parents(trial: Trial, by_number: Mapping[int, Trial]) -> list[Trial]:
    return [by_number[number] for number in trial.parents if number in by_number]


def _ancestors(winner: Trial, by_number: Mapping[int, Trial]) -> Chart:
    family, links = [winner], list[tuple[Trial, Trial]]()
    for child in family:  # it grows, the nearest first
        for parent in _parents(child, by_number):
            if parent not in family and len(family) <= MOST_ANCESTORS:
                family.append(parent)
            links += [(parent, child)] * (parent in family)
    x = [value for link in links for value in (*(trial.generation for trial in link), np.nan)]
    y = [value for link in links for value in (*(trial.fitness for trial in link), np.nan)]
    groups = {"the winner": [winner], **by_budget(family[1:], "ancestors")}
    dots = [
        Series(
            name,
            [trial.generation for trial in some],
            [trial.fitness for trial in some],
            "dots",
            notes=[f"trial {trial.number}" for trial in some],
        )
        for name, some in groups.items()
    ]
    caption = "A line joins a trial to each that it was bred from."
    caption += f" These are the nearest {MOST_ANCESTORS} ancestors." * (len(family) > MOST_ANCESTORS)
    return Chart(
        "The winner's lineage", GENERATION, LOSS, [*dots, Series("", x, y, "guide")], caption=caption
    )


def _main_line(winner: Trial, by_number: Mapping[int, Trial]) -> Table:
    line = [winner]
    while len(line) <= MOST_STEPS and (parents := _parents(line[0], by_number)):
        line.insert(0, min(parents, key=lambda parent: len(_changes(parent, line[0]))))
    changes = [[], *(_changes(*pair) for pair in pairwise(line))]
    rows: list[list[Cell]] = []
    for trial, changed in zip(line, changes, strict=True):
        more = [f"and {len(changed) - MOST_CHANGES} more"] * (len(changed) > MOST_CHANGES)
        parents_text = ", ".join(map(str, trial.parents))
        rows.append(
            [trial.number, trial.generation, parents_text, trial.fitness, changed[:MOST_CHANGES] + more]
        )
    caption = "Each trial against the one above it, which is the parent that it is most like."
    header = ["trial", "generation", "parents", "loss", "what changed"]
    return Table("How the winner came about", header, rows, caption=caption)


def _changes(parent: Trial, child: Trial) -> list[str]:
    before = short_genes(parent.genes)
    return [
        f"{name}: {before.get(name, 'none')} → {text}"
        for name, text in short_genes(child.genes).items()
        if before.get(name) != text
    ]
