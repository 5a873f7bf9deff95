"""What the service tells of a run: its line in the list."""

import threading
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any, get_args

from evo.config.documents import Document
from evo.running.folder import RunFolder
from evo.running.inspection import RunStatus
from evo.running.manifest import Manifest
from evo.service import restarting, scores
from evo.service.archives import upload_behind
from evo.service.folders import TABLES, Folders, RunRecord, ServedFolder, Stamp
from evo.service.schemas import ACTIVE, Action, FileName, Run
from evo.service.uploads import SCHEME
from evo.sweep.status import SweepStatus
from evo_core.families.registry import BUILT_IN
from evo_core.io.sources import is_named

_listing = threading.Lock()  # a second visitor waits for the first's work, and does not repeat it


def describe_all(folders: Folders) -> list[Run]:
    """The newest first."""
    with _listing:
        return sorted(map(describe, folders.all()), key=lambda run: run.created, reverse=True)


def describe(folder: ServedFolder) -> Run:
    if folder.sweep or folder.is_under_way() or folder.store.is_locked():
        return _describe(folder, folder.stamp())
    return _remembered(folder.path, folder.stamp(), folder.glance)


@lru_cache(maxsize=8192)
def _remembered(path: Path, stamp: Stamp, glance: bool) -> Run:
    """The page lists every run again and again, and most have long ended."""
    return _describe(ServedFolder(path, glance=glance), stamp)


def _describe(folder: ServedFolder, stamp: Stamp) -> Run:
    """A damaged folder is shown as failed, and keeps no other from being listed."""
    record, progress, facts = None, None, dict[str, Any](actions=[] if folder.sweep else ["delete"])
    try:
        record = folder.record()
        record, progress = folder.standing(), folder.progress()
        document = document_of(folder, record)
        manifest = RunFolder(folder.store).manifest()
        facts = _subject(record, document, manifest)
        facts["actions"] = _actions(folder, record, progress, document, facts["family"])
        if record.kind == "sweep":
            facts["score"] = (
                scores.sweep_score(folder, facts["family"]) if record.state == "finished" else None
            )
        elif folder.result and manifest and (score := scores.run_score(facts["family"], folder.result)):
            facts |= {"score": score, "league": scores.league(folder, manifest, score)}
    except Exception as error:  # which one depends on where the damage is
        record = (record or folder.plain_record()).model_copy(
            update={"state": "failed", "message": str(error)}
        )
    names = {name for name, *_ in stamp}
    return Run(
        id=folder.id,
        progress=progress,
        message=record.message and with_filenames(record.message, folder, record),
        files=[name for name in get_args(FileName) if name in names],
        sweep=folder.sweep and folder.sweep.id,
        **record.model_dump(include={"name", "kind", "created", "state"}),
        **facts,
    )


def document_of(folder: ServedFolder, record: RunRecord) -> Document:
    """The config as it was submitted, or else as it is stored."""
    return record.config or folder.stored_config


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


def _subject(record: RunRecord, document: Document, manifest: Manifest | None) -> dict[str, Any]:
    is_sweep = record.kind == "sweep"
    sections = list(document["datasets"].values()) if is_sweep else [document.get("data") or {}]
    given = [section.get("target") or [] for section in sections]
    targets = [str(name) for each in given for name in (each if isinstance(each, list) else [each])]
    if manifest and not targets:
        targets = [name for name, meaning in manifest.columns if meaning.startswith("target")]
    return {
        "table": ", ".join(dict.fromkeys(table_name(section.get("source"), record) for section in sections)),
        "target": list(dict.fromkeys(targets)),
        "family": (document.get("base") or {} if is_sweep else document).get("family", "causal"),
    }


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
    if folder.result and "refit" in folder.result.details:
        return False
    return progress.generations != 1 or folder.stored_config["search"].get("method") != "none"
