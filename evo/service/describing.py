"""What the service tells of a run: its line in the list, its details, its trials, and a sweep's cells."""

import json
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any, get_args

import pandas as pd

from evo.config.documents import Document, parse_document
from evo.config.settings import decisive_settings
from evo.running.folder import CONFIG, MODEL, RunFolder
from evo.running.inspection import RunStatus, trials_table
from evo.search.result import RunResult
from evo.service import restarting, using
from evo.service.archives import upload_behind
from evo.service.folders import TABLES, Folders, RunRecord, ServedFolder, finite
from evo.service.schemas import ACTIVE, Action, Cell, Details, FileName, Run, Score, Trials
from evo.service.uploads import SCHEME
from evo.sweep.folder import SWEEP, SweepFolder
from evo.sweep.status import SweepStatus
from evo_core.errors import UserError, counted
from evo_core.families.registry import BUILT_IN
from evo_core.io.sources import is_named

_listing = threading.Lock()  # a second visitor waits for the first's work, and does not repeat it


def describe_all(folders: Folders) -> list[Run]:
    """The newest first."""
    with _listing:
        return sorted(map(describe, folders.all()), key=lambda run: run.created, reverse=True)


def describe(folder: ServedFolder) -> Run:
    if folder.sweep or folder.is_under_way() or folder.store.is_locked():
        return _describe(folder)
    return _remembered(folder.path, folder.stamp())


@lru_cache(maxsize=8192)
def _remembered(path: Path, stamp: object) -> Run:
    """The page lists every run again and again, and most have long ended."""
    return _describe(ServedFolder(path))


def _describe(folder: ServedFolder) -> Run:
    """A damaged folder is shown as failed, and keeps no other from being listed."""
    record, progress, facts = None, None, dict[str, Any](actions=[] if folder.sweep else ["delete"])
    try:
        record = folder.record()
        record, progress = folder.standing(), folder.progress()
        document = document_of(folder, record)
        facts = _subject(folder, record, document)
        facts["actions"] = _actions(folder, record, progress, document, facts["family"])
        if isinstance(progress, RunStatus) and progress.test:
            facts["score"] = _score(RunFolder(folder.store).result(), progress.test)
    except Exception as error:  # which one depends on where the damage is
        record = (record or folder.plain_record()).model_copy(
            update={"state": "failed", "message": str(error)}
        )
    return Run(
        id=folder.id,
        progress=progress,
        message=record.message and with_filenames(record.message, folder, record),
        files=[name for name in get_args(FileName) if (folder.path / name).is_file()],
        sweep=folder.sweep and folder.sweep.id,
        **record.model_dump(include={"name", "kind", "created", "state"}),
        **facts,
    )


def document_of(folder: ServedFolder, record: RunRecord) -> Document:
    """The config as it was submitted, or else as it is stored."""
    name = SWEEP if record.kind == "sweep" else CONFIG
    return record.config or parse_document(folder.store.read(name) or b"{}", name)


def table_name(source: object, record: RunRecord) -> str:
    if not isinstance(source, str) or is_named(source):
        return str(source or "")
    stored = upload_behind(Path(source.removeprefix(SCHEME))).name
    is_upload = source.startswith(SCHEME) or PurePath(source).parent.parts[-2:] == (".service", TABLES)
    return record.filenames.get(SCHEME + stored, "an upload" if is_upload else stored)


def with_filenames(text: str, folder: ServedFolder, record: RunRecord) -> str:
    for source, name in record.filenames.items():
        text = text.replace(str((folder.sweep or folder).own / TABLES / source.removeprefix(SCHEME)), name)
    return text


def _subject(folder: ServedFolder, record: RunRecord, document: Document) -> dict[str, Any]:
    is_sweep = record.kind == "sweep"
    sections = list(document["datasets"].values()) if is_sweep else [document.get("data") or {}]
    given = [section.get("target") or [] for section in sections]
    targets = [str(name) for each in given for name in (each if isinstance(each, list) else [each])]
    if not is_sweep and not targets and (manifest := RunFolder(folder.store).manifest()):
        targets = [name for name, meaning in manifest.columns if meaning.startswith("target")]
    return {
        "table": ", ".join(dict.fromkeys(table_name(section.get("source"), record) for section in sections)),
        "target": list(dict.fromkeys(targets)),
        "family": (document.get("base") or {} if is_sweep else document).get("family", "causal"),
    }


def _score(result: RunResult | None, test: dict[str, float]) -> Score:
    headline: Any = result.details.get("headline") if result else None
    measure = headline["measure"] if headline and headline["measure"] in test else next(iter(test))
    ends = {end: headline[end] for end in ("low", "high") if headline and headline.get(end) is not None}
    return Score(measure=measure, value=test[measure], **finite(ends))


def _actions(
    folder: ServedFolder,
    record: RunRecord,
    progress: RunStatus | SweepStatus | None,
    document: Document,
    family: str,
) -> list[Action]:
    rests = record.state not in ACTIVE
    can_drive = family in BUILT_IN or record.kind == "sweep"  # a job has none of a user's own code
    can: dict[Action, object] = {"restart": document and restarting.fits_form(document)}
    if folder.sweep:
        can["retry"] = record.state == "failed" and folder.sweep.standing().state not in ACTIVE
    else:
        can |= {
            "stop": record.state in ("waiting", "running") and folder.is_under_way(),
            "resume": record.state in ("stopped", "failed") and can_drive,
            "extend": record.state == "finished" and can_drive and _can_go_on(folder, progress),
            "retry": record.state == "finished" and isinstance(progress, SweepStatus) and progress.failed,
            "rename": True,
            "delete": rests,
        }
    return [action for action, is_possible in can.items() if is_possible]


def _can_go_on(folder: ServedFolder, progress: RunStatus | SweepStatus | None) -> bool:
    if not isinstance(progress, RunStatus) or progress.stopped_by in ("exhausted", "patience"):
        return False
    return progress.generations != 1 or RunFolder(folder.store).outline()[1].method != "none"


def details(folder: ServedFolder) -> Details:
    run, stored = describe(folder), RunFolder(folder.store)
    if not isinstance(run.progress, RunStatus):
        return Details()
    result, manifest, facts = stored.result(), stored.manifest(), dict[str, Any]()
    if result and MODEL in run.files:
        facts |= {"model_generation": result.generations, "uses": using.uses_of(folder)}
        facts["held_rows"] = result.details.get("held_rows", 0)
    if result and run.progress.test is not None:
        facts["measures"] = using.measures(run.progress.family, result.test, result.baseline)
        facts["decision"] = json.loads(json.dumps(result.details.get("decision") or {}), parse_constant=str)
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
    return [
        Cell(
            id=folder.cell(cell.name).id,
            state=unfinished.get(cell.state, cell.state),
            cause=cell.cause and with_filenames(cell.cause, folder, record),
            test=finite(cell.test or {}),
            **cell.model_dump(include={"dataset", "missing", "method", "repetition"}),
        )
        for cell in SweepFolder(folder.store).cell_states()
    ]
