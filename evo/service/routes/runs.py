"""Starting runs, following them and changing them."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from pydantic import JsonValue

from evo.report import content_security_policy, plot_json, render_report, trial_plots
from evo.service import archives, comparing, control, describing, inspecting, limits, restarting
from evo.service.describing import describe
from evo.service.limits import RefusedError
from evo.service.routes.common import AllFolders, AllUploads, FileDownload, Folder, saved_as
from evo.service.schemas import (
    Cell,
    Comparison,
    Deleted,
    Details,
    Extension,
    FileName,
    Renaming,
    Run,
    Submission,
    Trials,
)
from evo.service.uploads import SCHEME

router = APIRouter()


@router.get("/runs")
def list_runs(folders: AllFolders) -> list[Run]:
    """All runs and sweeps, the newest first."""
    return describing.describe_all(folders)


@router.post("/runs", status_code=201)
def start_run(submission: Submission, folders: AllFolders, uploads: AllUploads) -> Run:
    """Start a run or a sweep. Each `source` is an upload's, `sklearn:NAME` or `generator:NAME`."""
    return describe(control.submit(submission, folders, uploads))


@router.get("/runs/{run_id}")
def get_run(folder: Folder) -> Run:
    """How a run stands. Ask again to follow it."""
    return describe(folder)


@router.patch("/runs/{run_id}")
def rename_run(folder: Folder, renaming: Renaming) -> Run:
    """Rename a run. Its id stays."""
    control.rename(folder, renaming.name)
    return describe(folder)


@router.delete("/runs/{run_id}", status_code=204)
def delete_run(folder: Folder, folders: AllFolders) -> None:
    """Delete a run that is not under way, with all its files. It can be restored for a week."""
    control.delete(folder, describe(folder).name, folders)


@router.get("/deleted")
def list_deleted(folders: AllFolders) -> list[Deleted]:
    """The deleted runs that can still be restored, the latest first."""
    return folders.trash.all()


@router.post("/deleted/{deleted_id}/restore")
def restore_run(deleted_id: str, folders: AllFolders) -> Run:
    """Bring a deleted run back as it was."""
    return describe(folders.find(folders.trash.restore(deleted_id)))


@router.delete("/deleted/{deleted_id}", status_code=204)
def erase_run(deleted_id: str, folders: AllFolders) -> None:
    """Erase a deleted run now, for good."""
    folders.trash.erase(deleted_id)


@router.post("/runs/{run_id}/stop")
def stop_run(folder: Folder) -> Run:
    """Stop a run. It keeps its checkpoints, and stays stopped until it is resumed."""
    control.stop(folder)
    return describe(folder)


@router.post("/runs/{run_id}/resume")
def resume_run(folder: Folder, folders: AllFolders, extension: Extension | None = None) -> Run:
    """Continue a stopped or failed run, extend a finished one, or retry a sweep's failed cells."""
    control.resume(folder, extension.generations if extension else None, folders)
    return describe(folder)


@router.post("/runs/{run_id}/submission")
def copy_submission(folder: Folder, uploads: AllUploads) -> Submission:
    """What would start this run again. Its tables become uploads once more."""
    record = folder.standing()
    if not (document := describing.document_of(folder, record)):
        raise RefusedError(409, "The run has not begun.")
    return restarting.submission_like(folder, record, document, uploads)


@router.get("/runs/{run_id}/details")
def get_details(folder: Folder) -> Details:
    """Why a run ended, its measures and settings, and what its model can do."""
    return inspecting.details(folder)


@router.get("/runs/{run_id}/trials")
def get_trials(
    folder: Folder,
    sort: str = "fitness",
    descending: bool = False,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Trials:
    """A run's trials so far. Sorted by `fitness`, those of the fullest budget come first."""
    return inspecting.trials(folder, sort, descending, offset, limit)


@router.get("/runs/{run_id}/cells")
def get_cells(folder: Folder) -> list[Cell]:
    """A sweep's cells. Each one's id works in the routes that read a run or use its model."""
    return inspecting.cells(folder)


@router.get("/runs/{run_id}/plots", include_in_schema=False)
def get_plots(folder: Folder) -> list[JsonValue]:
    if not folder.has_begun() or describe(folder).kind == "sweep":
        return []
    return [plot_json(plot) for plot in trial_plots(folder.store)]


@router.get("/comparison")
def compare_runs(run: Annotated[list[str], Query()], folders: AllFolders) -> Comparison:
    """Runs side by side, with a caution where their test rows or their measures differ."""
    limits.check_limit("The number of runs to compare", len(run), limits.COMPARED_RUNS)
    return comparing.compare([folders.find(run_id) for run_id in run])


@router.get("/runs/{run_id}/log", response_class=PlainTextResponse)
def get_log(folder: Folder) -> str:
    """The last 200 kB of what the run's drivers printed."""
    return folder.log()


@router.get("/runs/{run_id}/report", response_class=HTMLResponse)
def get_report(folder: Folder, download: bool = False) -> Response:
    """The page that `evo report` writes, for the run as it stands."""
    if not folder.has_begun():
        raise RefusedError(409, "There is nothing to report yet: the run has not begun.")
    record = folder.standing()
    filenames = {
        source.removeprefix(SCHEME).replace(archives.IMAGES, archives.FOLDER): name
        for source, name in record.filenames.items()
    }
    policy = f"sandbox allow-scripts allow-downloads; {content_security_policy()}; frame-ancestors 'none'"
    naming = saved_as(folder, "report.html", how="attachment" if download else "inline")
    page = render_report(folder.store, record.name, filenames=filenames)
    return HTMLResponse(page, headers={"Content-Security-Policy": policy, **naming})


@router.get("/runs/{run_id}/files/{name}", response_class=FileDownload)
def get_file(folder: Folder, name: FileName, named: bool = False) -> Response:
    """One of the run's `files`. With `named`, it is saved under the run's and the table's names."""
    if (content := folder.store.read(name)) is None:
        raise RefusedError(404, f"The run has no {name}.")
    plain = {"Content-Disposition": f'attachment; filename="{name}"'}
    return FileDownload(content, headers=saved_as(folder, name) if named else plain)
