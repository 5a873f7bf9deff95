"""The page of one run, at whatever stage it is."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from evo.config import RunConfig
from evo.report.drawing.markup import number
from evo.report.operation import faults, throughput
from evo.report.page import Page, Score
from evo.report.privacy import config_listing, file_name, folder_name, without_paths
from evo.report.search import genes, pareto, progress
from evo.result import Found, HistoryRow, RunResult
from evo.storage.checkpoints import Checkpoint
from evo.storage.manifest import Manifest
from evo.storage.run_folder import CONFIG, RunFolder
from evo_core.errors import UserError
from evo_core.families.interface import Findings, Model, Space
from evo_core.families.registry import find_family
from evo_core.families.searching import with_defaults
from evo_core.plots import Plot, Table, Topic


def run_page(folder: RunFolder) -> Page:
    config, notices = folder.config(), list[str]()
    is_running = folder.store.is_locked()
    manifest, checkpoint, result = (
        folder.manifest(),
        folder.checkpoints.newest(notices.append),
        folder.result(),
    )
    if result and checkpoint and result.generations != checkpoint.generation:
        result = None  # of an earlier end: the run has been extended since
    reached = result.generations if result else checkpoint.generation if checkpoint else 0
    history, events = _history(folder, reached), folder.journals.events()

    own: Sequence[Topic] = ()
    leaders, objective = [result.best, *result.pareto_front] if result else [], "size"
    try:
        if manifest:
            family, search = find_family(config.family), folder.data("search.npz", manifest)
            space = with_defaults(family.space(search))
            leaders, objective = leaders or _leaders(checkpoint, space), space.second_objective or objective
            best = space.load(json.dumps(leaders[0].genome)) if leaders else None
            findings = Findings(search, best, folder.journals.traits(reached))
            if result:
                findings = replace(
                    findings, model=_final_model(folder), test=folder.data("test.npz", manifest)
                )
            own = getattr(family, "pictures", family.plots)(findings)
    except UserError as error:
        notices.append(f"Some plots are left out. {error}")

    topics = [
        *own,
        Topic("Search", [*progress(history), *map(genes, leaders[:1])]),
        Topic("Pareto front", pareto(leaders[1:], objective)),
        Topic("Throughput and faults", [*throughput(history, events), *faults(events)]),
        Topic("Columns", _columns(manifest) if manifest else []),
        Topic("Config", [config_listing(CONFIG, config)]),
    ]
    if not result:
        notices.append(_why_no_score(reached, bool(leaders), is_running))
    elif not result.test:
        notices.append("No rows were held out, so there is no test score.")
    trained = result.evaluations if result else checkpoint.evaluations if checkpoint else 0
    return Page(
        kind="run",
        name=folder_name(folder.store),
        state="running" if is_running else "finished" if result else "interrupted",
        facts=[*_facts(config, reached, trained), *(_details(result) if result else ())],
        notices=[without_paths(notice, [folder.store]) for notice in notices],
        topics=topics,
        scores=_scores(result) if result else (),
    )


def _history(folder: RunFolder, last: int) -> pd.DataFrame:
    """A row for each generation up to `last`, with the generation as the index too."""
    rows = {row.generation: dict(row) for row in folder.journals.history(last)}
    return pd.DataFrame(rows.values(), list(rows), list(HistoryRow.model_fields), dtype=float)


def _leaders(checkpoint: Checkpoint | None, space: Space[Any]) -> list[Found]:
    """The best genome so far, and then the Pareto front."""
    leaders = []
    for text, fitness, *_ in [*checkpoint.finalists[:1], *checkpoint.front] if checkpoint else []:
        genome = space.load(text)
        size, description = space.size(genome), space.describe(genome)
        leaders.append(Found(genome=json.loads(text), fitness=fitness, size=size, description=description))
    return leaders


def _final_model(folder: RunFolder) -> Model:
    if fault := folder.model_fault():  # rather than train it again
        raise UserError(f"{fault} The command “evo resume” makes it anew.")
    return folder.model()


def _why_no_score(reached: int, has_best: bool, is_running: bool) -> str:
    if not reached:
        stage = "No generation is complete yet."
    else:
        stage = "This is the search so far." if has_best else "No genome has a finite fitness so far."
    advice = "" if is_running else " The command “evo resume” continues it."
    return f"{stage} The test rows are scored once, when the run ends.{advice}"


def _facts(config: RunConfig, reached: int, trained: int) -> Iterator[tuple[str, str]]:
    search = config.search
    yield "data", file_name(config.data.source or "given from Python")
    if targets := getattr(config.data, "target", ()):
        yield "target", ", ".join(targets)
    yield "model", f"{config.family}, {config.preset} preset"
    yield "seed", str(config.seed)
    if search.method == "none":
        yield "search", "none"
    else:
        yield "search", f"{search.method}, population {search.population:,}"
        yield (
            "generations",
            f"{reached:,} of {search.generations:,}" if search.generations else f"{reached:,}",
        )
    yield "genomes trained", f"{trained:,}"


def _rivals(result: RunResult) -> dict[str, Any]:
    """The sections of a result that hold the same measures as `test`."""
    sections = {"baseline": result.baseline, **result.details}.items()
    return {name: each for name, each in sections if isinstance(each, dict) and set(each) == set(result.test)}


def _scores(result: RunResult) -> list[Score]:
    rivals = [
        (name, each) for name, each in _rivals(result).items() if name == "baseline" or each != result.test
    ]
    return [
        Score(measure, value, {name: section[measure] for name, section in rivals})
        for measure, value in result.test.items()
    ]


def _details(result: RunResult) -> Iterator[tuple[str, str]]:
    for name, value in result.details.items():
        if isinstance(value, dict) and name not in _rivals(result):
            yield name.replace("_", " "), ", ".join(f"{key}: {number(each)}" for key, each in value.items())
        elif isinstance(value, int | float | str):
            yield name.replace("_", " "), number(value)


def _columns(manifest: Manifest) -> list[Plot]:
    alike = defaultdict(list)
    for name, reading in manifest.columns:
        alike[reading].append(name)
    tables = [
        Table("How they were read", ["read as", "columns"], list(alike.items())),
        Table("Notes on the data", [], [[note] for note in manifest.notes]),
    ]
    return [table for table in tables if table.rows]
