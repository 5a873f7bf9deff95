"""What a run's own page shows: its details, its trials, and a sweep's cells."""

import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from evo.config.settings import decisive_settings
from evo.running.findings import trials_table
from evo.running.folder import MODEL, RunFolder
from evo.running.inspection import RunStatus
from evo.search.result import RunResult
from evo.service import scores, using
from evo.service.describing import describe, with_filenames
from evo.service.folders import ServedFolder, finite
from evo.service.schemas import ACTIVE, Cell, Details, Member, Run, Score, Trials
from evo.sweep.folder import SweepFolder
from evo_core.errors import UserError, counted
from evo_core.families.registry import BUILT_IN


def details(folder: ServedFolder) -> Details:
    run, stored = describe(folder), RunFolder(folder.store)
    if not isinstance(run.progress, RunStatus):
        return Details()
    result, manifest, facts = folder.result, stored.manifest(), dict[str, Any]()
    if result and MODEL in run.files:
        facts |= _of_model(result, run.family) | using.offers_of(folder)
    with suppress(UserError):  # its family is not registered here
        config = stored.config()
        rules = {f"search.{key}": value for key, value in config.search.model_dump(mode="json").items()}
        facts["settings"] = decisive_settings(config) | rules
    return Details(
        ending=_ending(run, run.progress),
        columns=manifest.columns if manifest else [],
        notes=[*run.progress.warnings, *(manifest.notes if manifest else [])],
        **facts,
    )


def _of_model(result: RunResult, family: str) -> dict[str, Any]:
    facts = {
        "model_generation": result.generations,
        "measures": scores.measures(family, result.test, result.baseline),
    }
    if in_use := result.in_use:
        facts |= {"model_generation": in_use.generation, "model_choice": in_use.reason}
    if family not in BUILT_IN:  # its details may hold anything under any name
        return facts
    found = json.loads(json.dumps(result.details), parse_constant=lambda _: None)
    members = [
        Member(
            weight=each["weight"],
            architecture=each["architecture"],
        )
        for each in found.get("ensemble") or []
        if "architecture" in each
    ]
    return (
        facts
        | {"members": members}
        | {key: found[key] for key in ("decision", "held_rows", "features") if found.get(key)}
    )


def _ending(run: Run, progress: RunStatus) -> str | None:
    done = counted(progress.generation, "generation")
    if run.state != "finished":
        return {"stopped": f"It was stopped after {done}.", "failed": f"It failed after {done}."}.get(
            run.state
        )
    return {
        "generations": f"It ended as planned, after {done}.",
        "evaluations": f"It ended as planned, after {counted(progress.evaluations, 'trial')}.",
        "time_budget": f"It ended when its time budget was spent, after {done}.",
        "patience": f"It ended after {done}, since the last of them had found nothing better.",
        "exhausted": f"It ended after {done}, with no new genome left to try.",
        "callback": f"A callback ended it after {done}.",
    }.get(str(progress.stopped_by))


def trials(folder: ServedFolder, sort: str, descending: bool, offset: int, limit: int) -> Trials:
    table = _trials(folder.path, folder.stamp()) if folder.has_begun() else trials_table([])
    if sort not in table.columns:
        raise UserError(f"The trials have no column {sort!r}.")
    # Scores at different budgets do not compare, so the fullest budget comes first.
    keys, ascending = (
        (["budget", sort], [descending, not descending]) if sort == "fitness" else ([sort], [not descending])
    )
    ordered = table.sort_values(keys, ascending=ascending, kind="stable", key=_sortable)
    rows = ordered.iloc[offset : offset + limit].to_json(orient="values", double_precision=15)
    return Trials(total=len(table), columns=list(table.columns), rows=json.loads(rows))


@lru_cache(maxsize=4)
def _trials(path: Path, stamp: object) -> pd.DataFrame:
    table = trials_table(RunFolder(ServedFolder(path).store).trials(lambda loss: None))
    table["parents"] = [", ".join(map(str, parents)) for parents in table["parents"]]
    return table.replace(float("inf"), float("nan"))


def _sortable(cells: pd.Series) -> pd.Series:
    """A gene may hold numbers in one trial and text in another."""
    return cells.map(str, na_action="ignore") if cells.dtype == object else cells


def cells(folder: ServedFolder) -> list[Cell]:
    record = folder.standing()
    if record.kind != "sweep" or not folder.has_begun():
        return []
    unfinished = (
        {"started": "running", "pending": "waiting"} if record.state in ACTIVE else {"started": "stopped"}
    )
    sweep = SweepFolder(folder.store)
    family, measure = describe(folder).family, sweep.config().compared

    def score(name: str) -> Score | None:
        result = folder.cell(name).result
        return None if result is None else scores.run_score(family, result, measure)

    return [
        Cell(
            id=folder.cell(cell.name).id,
            state=unfinished.get(cell.state, cell.state),
            cause=cell.cause and with_filenames(cell.cause, folder, record),
            test=finite(cell.test or {}),
            score=score(cell.name) if cell.test else None,
            **cell.model_dump(include={"dataset", "missing", "method", "repetition"}),
        )
        for cell in sweep.cell_states()
    ]
