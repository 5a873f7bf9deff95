"""The report of one run, at whatever stage it is."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from evo.config.settings import RunConfig
from evo.report import outcome
from evo.report.lineage import lineage
from evo.report.operation import faults, loss_against_time, throughput
from evo.report.page import Page, Score
from evo.report.privacy import (
    config_listing,
    file_name,
    folder_name,
    strings_in,
    without_cells,
    without_examples,
    without_paths,
)
from evo.report.search import progress
from evo.report.trials import failures, gene_plots, genes_of, losses, pareto
from evo.running.folder import CONFIG, RunFolder
from evo.running.manifest import Manifest
from evo.search.result import Found, HistoryRow
from evo.search.trials import Trial
from evo.storage.store import Store
from evo_core.bundle import Bundle
from evo_core.errors import DataWarning, UserError, counted
from evo_core.families.interface import Findings, Space
from evo_core.families.registry import OBJECTIVE, find_family
from evo_core.plots import Facts, Plot, Table, Topic
from evo_core.space.interface import with_defaults


class _Run:
    """A run's folder as it stood at its newest checkpoint."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.notices = folder, list[str]()
        self.family, _ = folder.outline()
        self.is_running = folder.store.is_locked()
        self.manifest = folder.manifest()
        self.checkpoint = checkpoint = folder.checkpoints.newest(self.notices.append)
        self.result = result = folder.result()  # of the last end, past which an extension may have gone
        self.reached = checkpoint.generation if checkpoint else result.generations if result else 0
        self.evaluations = checkpoint.evaluations if checkpoint else result.evaluations if result else 0
        if result and result.generations > self.reached:  # the newest checkpoint is lost
            self.reached, self.evaluations = result.generations, result.evaluations
        self.is_finished = result is not None and result.generations == self.reached
        self.events = folder.journals.events()
        self.trials = list(
            folder.journals.trials(self.evaluations + (checkpoint.inherited if checkpoint else 0))
        )
        rows = {row.generation: dict(row) for row in folder.journals.history(self.reached)}
        self.history = pd.DataFrame(rows.values(), list(rows), list(HistoryRow.model_fields), dtype=float)

    @cached_property
    def search(self) -> Bundle | None:
        """The data that the family searched on. A function has none."""
        if not self.manifest or self.family == OBJECTIVE:
            return None
        return self.folder.data("search.npz", self.manifest)

    @cached_property
    def space(self) -> Space[Any] | None:
        """None also where the family or its data is not at hand, which costs only the genomes' sizes."""
        with suppress(UserError):
            return with_defaults(find_family(self.family).space(self.search)) if self.search else None
        return None

    def best(self) -> Found | None:
        if self.result and self.is_finished:
            return self.result.best
        return next(map(self._found, self.checkpoint.finalists), None) if self.checkpoint else None

    def front(self) -> list[Plot]:
        stored = self.checkpoint.front if self.checkpoint else []
        front = (
            self.result.pareto_front if self.result and self.is_finished else list(map(self._found, stored))
        )
        if not front or not (self.is_finished or self.space or front[0].scores):
            return []
        return pareto(front, (self.space and self.space.second_objective) or "size", self.trials)

    def trial_plots(self) -> list[Plot]:
        timed = loss_against_time(self.history, self.events)
        return [*losses(self.trials), *timed, *gene_plots(self.trials)]

    def own_topics(self) -> Sequence[Topic]:
        """The family's sections."""
        if not (self.manifest and self.search):
            return ()
        family, best = find_family(self.family), self.result.best if self.result else self.best()
        space = self.space or with_defaults(family.space(self.search))
        genome = space.load(json.dumps(best.genome)) if best else None
        findings = Findings(self.search, genome, self.folder.journals.traits(self.reached))
        if self.result:
            if fault := self.folder.model_fault():  # rather than train it again
                raise UserError(f"{fault} Resuming the run makes it anew.")
            test = self.folder.data("test.npz", self.manifest)
            with warnings.catch_warnings(action="ignore", category=DataWarning):  # a notice says it
                findings = replace(findings, model=self.folder.model(), test=test)
        return family.plots(findings)

    def _found(self, stored: list[Any]) -> Found:
        text, fitness, *_ = stored
        scores = Trial(None, *stored).scores if len(stored) > 2 else ()
        found = Found(genome=json.loads(text), fitness=fitness, scores=scores, size=0, description={})
        if not self.space:
            return found
        genome = self.space.load(text)
        return found.model_copy(
            update={"size": self.space.size(genome), "description": self.space.describe(genome)}
        )


def trial_plots(store: Store) -> list[Plot]:
    """Return the plots of a run's trials so far. The family need not be registered.

    Returns:
        The loss over the search and against time, which genes mattered, the genes against the loss, and any
        Pareto front. A run of format 1 kept no trials, and has its loss by generation instead.
    """
    run = _Run(RunFolder(store))
    return [*([] if run.trials else progress(run.history, [])[:1]), *run.trial_plots(), *run.front()[:1]]


def run_page(folder: RunFolder) -> Page:
    """Return what a run's report holds."""
    config, run = folder.config(), _Run(folder)
    result, best, notices, is_function = run.result, run.best(), run.notices, run.family == OBJECTIVE
    own: Sequence[Topic] = ()
    try:
        own = run.own_topics()
    except UserError as error:
        notices.append(f"Some plots are left out. {error}")
    topics = [
        Topic("Harder rows", outcome.holdouts(result) if result else []),
        *own,
        Topic("The model", [*outcome.members(result), *outcome.constructed(result)] if result else []),
        *([] if result and result.details.get("validated") is False else _search_topics(run)),
        Topic("Throughput and faults", [*throughput(run.history, run.events), *faults(run.events)]),
        Topic("Columns", _columns(run.manifest, config) if run.manifest else []),
        Topic("Config", [config_listing(CONFIG, config)]),
    ]
    if is_function:
        scores = [Score("best loss", best.fitness)] if best else []
        about_scores = "The lowest value that the objective returned at the full budget."
    else:
        scores = outcome.scores(result) if result else []
        about_scores = "On rows that no choice has seen. The baseline ignores the features."
    return Page(
        kind="run",
        name=folder_name(folder.store),
        state="running" if run.is_running else "finished" if run.is_finished else "interrupted",
        facts=[*_facts(config, run), *(outcome.details(result) if result else ())],
        notices=[without_paths(notice, [folder.store]) for notice in [*notices, *_remarks(run)]],
        topics=topics,
        scores=scores,
        about_scores=about_scores,
    )


def _search_topics(run: _Run) -> list[Topic]:
    best = run.best()
    return [
        Topic("Lineage", lineage(best, run.trials)),
        Topic("Trials", [*run.trial_plots(), *failures(run.trials)], _about_trials(run)),
        Topic("Pareto front", run.front()),
        Topic("Search", [*progress(run.history, run.trials), *([_genome(best)] if best else [])]),
    ]


def _remarks(run: _Run) -> Iterator[str]:
    """Why there is no test score, and what the model gives away."""
    is_function = run.family == OBJECTIVE
    way = "Call evo.minimize again with the same “out”" if is_function else "Resume the run"
    go_on = "" if run.is_running else f" {way} to continue it."
    if not run.result:
        stage = "This is the search so far." if run.best() else "No genome has a finite fitness so far."
        stage = stage if run.reached else "No generation is complete yet."
        stage += " The test rows are scored once, when the run ends." * (not is_function)
        yield stage + go_on
        return
    if not run.is_finished:
        scores = (
            f" The scores and the model are those of the run's end at generation {run.result.generations:,}."
        )
        yield f"An extension has reached generation {run.reached:,}.{scores * (not is_function)}{go_on}"
    if run.result.in_use:
        yield run.result.in_use.reason
    if "refit" in run.result.details:
        yield "This model is a refit on all rows. The run that it came from has the test score."
    elif not run.result.test and not is_function:
        yield "No rows were held out, so there is no test score."
    if isinstance(held := run.result.details.get("held_rows"), int) and held:
        yield (
            f"The model holds {counted(held, 'training row')}, encoded and with their targets. Share it only "
            "with those who may see the data. Those rows are not in this report."
        )


def _about_trials(run: _Run) -> str:
    if (lost := run.evaluations - sum(trial.generation > 0 for trial in run.trials)) <= 0:
        return ""
    cause = (
        "ran under a version that did not keep them"
        if run.checkpoint and run.checkpoint.unrecorded
        else "are lost"
    )
    return f"{lost:,} of {counted(run.evaluations, 'trial')} {cause}."


def _genome(best: Found) -> Facts:
    """What is too long for a line, such as a role for each column, is for the family to plot."""
    described = [
        (name.replace("_", " "), value if isinstance(value, float) else str(value))
        for name, value in best.description.items()
        if not isinstance(value, dict | list) and 0 < len(str(value)) <= 120
    ]
    genes = [(name, text) for name, text in genes_of(best) if name not in best.description]
    return Facts("The best genome", [("loss", best.fitness), *described, *genes])


def _facts(config: RunConfig, run: _Run) -> Iterator[tuple[str, str]]:
    search = config.search
    if config.family == OBJECTIVE:
        yield "objective", "a function, through evo.minimize"
    else:
        yield "data", file_name(config.data.source or "given from Python")
        if targets := getattr(config.data, "target", ()):
            yield "target", ", ".join(targets)
        columns = run.manifest.columns if run.manifest else []
        if texts := [name for name, reading in columns if reading.startswith("text")]:
            yield "read as text", ", ".join(texts)
        yield "model", f"{config.family}, {config.preset} preset"
    yield "seed", str(config.seed)
    if search.method == "none":
        yield "search", "none"
    else:
        yield "search", f"{search.method}, population {search.population:,}"
        yield (
            "generations",
            f"{run.reached:,}" + (f" of {search.generations:,}" if search.generations else ""),
        )
    yield "trials", f"{run.evaluations:,}"
    if run.result and run.is_finished and run.result.stopped_by:
        yield "stopped by", run.result.stopped_by.replace("_", " ")


def _columns(manifest: Manifest, config: RunConfig) -> list[Plot]:
    alike, known = defaultdict(list), {name for name, _ in manifest.columns} | strings_in(config)
    for name, reading in manifest.columns:
        alike[reading if reading.startswith("target") else without_examples(reading)].append(name)
    notes = [[without_cells(without_paths(note), known)] for note in manifest.notes]
    tables = [
        Table("How they were read", ["read as", "columns"], list(alike.items())),
        Table("Notes on the data", [], notes),
    ]
    return [table for table in tables if table.rows]
