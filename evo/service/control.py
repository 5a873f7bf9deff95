"""What users do to runs. Each act only writes a record; the supervisor does the rest."""

import json
import threading

from evo.config.settings import RunConfig, amended
from evo.running.folder import RunFolder
from evo.running.inspection import RunStatus
from evo.service import limits
from evo.service.admission import admit, check_sizes, try_data
from evo.service.folders import TABLES, Folders, RunRecord, ServedFolder
from evo.service.limits import RefusedError
from evo.service.schemas import ACTIVE, Kind, Submission
from evo.service.uploads import Uploads
from evo_core.errors import UserError

_counting = threading.Lock()


def submit(submission: Submission, folders: Folders, uploads: Uploads) -> ServedFolder:
    try:
        json.dumps([submission.config, submission.filenames], allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise UserError("The config cannot be stored: it holds NaN, infinity or broken text.") from None
    config = admit(submission.config, uploads.folder)
    _check_room(folders)
    tables = try_data(config)
    kind: Kind = "run" if isinstance(config, RunConfig) else "sweep"
    with _counting:
        _check_room(folders)
        return folders.create(submission, kind, tables)


def stop(folder: ServedFolder) -> None:
    """Stopping a run that has ended changes nothing."""
    _check_ours(folder)
    while (record := folder.record()) and record.state in ACTIVE:
        if folder.change(record, record.model_copy(update={"state": "stopping", "message": None})):
            return


def resume(folder: ServedFolder, generations: int | None, folders: Folders) -> None:
    with _counting:
        _check_ours(folder)
        seen, record = folder.record(), folder.standing()
        if record.state in ACTIVE:
            raise RefusedError(409, f"The run is {record.state}. It can be resumed once it has ended.")
        if generations is not None:
            _check_extension(folder, record, generations)
        _check_room(folders)
        fresh = {"state": "waiting", "message": None, "job": None, "crashes": 0}
        fresh["generations"] = generations or record.generations
        folder.change(seen, record.model_copy(update=fresh))


def rename(folder: ServedFolder, name: str) -> None:
    if not name.strip():
        raise UserError("A run's name cannot be blank.")
    _check_no_cell(folder)
    while True:
        seen, record = folder.record(), folder.standing()
        if folder.is_driven_from_outside():  # an active record would make the supervisor take it over
            record = record.model_copy(update={"state": "stopped"})
        if folder.change(seen, record.model_copy(update={"name": name.strip()})):
            return


def delete(folder: ServedFolder, name: str, folders: Folders) -> None:
    _check_no_cell(folder)
    with _counting:
        if folder.is_under_way() or folder.store.is_locked():
            raise RefusedError(409, "The run is under way. Stop it first.")
        folders.trash.put(folder.path, name)


def _check_no_cell(folder: ServedFolder) -> None:
    if folder.sweep:
        raise RefusedError(409, "This run is a cell of a sweep, and changes only with the sweep.")


def _check_ours(folder: ServedFolder) -> None:
    _check_no_cell(folder)
    if folder.is_driven_from_outside():
        raise RefusedError(409, "This run was started outside the service, and is running. Stop it there.")


def _check_extension(folder: ServedFolder, record: RunRecord, generations: int) -> None:
    config = admit(record.submitted, folder.own / TABLES) if record.submitted else None
    if record.kind == "sweep":
        raise UserError("Only a run can be extended, not a sweep.")
    if isinstance(progress := folder.progress(), RunStatus) and generations < progress.generation:
        raise UserError(f"The run is at generation {progress.generation} already. Count from the start.")
    run = config if isinstance(config, RunConfig) else RunFolder(folder.store).config()
    check_sizes(amended(run, search={"generations": generations}), run.execution)
    limits.check_limit("population × generations", run.search.population * generations, limits.GENOMES)


def _check_room(folders: Folders) -> None:
    if (active := len(folders.under_way())) >= limits.ACTIVE_RUNS:
        raise RefusedError(429, f"{active} runs are under way, which is the limit. Stop one, or wait.")
