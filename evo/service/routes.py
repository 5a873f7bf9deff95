"""The routes under /api. Their docstrings are the OpenAPI description."""

import json
import secrets
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Annotated, Any

import anyio
import pandas as pd
from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from pydantic import JsonValue

from evo.service import control
from evo.service.admission import admit_run
from evo.service.columns import explain_columns
from evo.service.folders import Folders, ServedFolder
from evo.service.guard import INERT
from evo.service.limits import RefusedError
from evo.service.schemas import Columns, Extension, FileName, Run, Submission, Upload
from evo.service.tables import check_unpacks, reading, table_work, within_limit
from evo.service.uploads import Uploads, suffix_of
from evo.storage.model_file import model_from_bytes
from evo.storage.run_folder import MODEL, REMAKE
from evo_core.data.output import to_csv
from evo_core.data.settings import ReadOptions
from evo_core.errors import UserError
from evo_core.families.interface import Model

router = APIRouter()

_BINARY = {"schema": {"type": "string", "format": "binary"}}
TAKES_TABLE = {"requestBody": {"required": True, "content": {"application/octet-stream": _BINARY}}}


class CsvResponse(Response):
    media_type = "text/csv"


class FileDownload(Response):
    media_type = "application/octet-stream"


def _folders(request: Request) -> Any:
    return request.app.state.folders


def _uploads(request: Request) -> Any:
    return request.app.state.uploads


AllFolders = Annotated[Folders, Depends(_folders)]
AllUploads = Annotated[Uploads, Depends(_uploads)]


def _folder(run_id: str, folders: AllFolders) -> ServedFolder:
    return folders.find(run_id)


Folder = Annotated[ServedFolder, Depends(_folder)]


def _model(folder: Folder) -> Model:
    if (content := folder.store.read(MODEL)) is None:
        raise RefusedError(409, "There is no model yet. A run has one once it has finished.")
    _, model = model_from_bytes(content, MODEL, REMAKE)  # the service itself trains nothing
    if model.writes_files:  # its table would name files on this machine
        raise RefusedError(409, "The service does not predict images. Download the model for `evo predict`.")
    return model


async def _received(
    request: Request,
    uploads: AllUploads,
    filename: Annotated[str, Query(description="Only its suffix counts: it tells the format.")] = "table.csv",
) -> AsyncIterator[Path]:
    """The request's body as a file that lasts as long as the request."""
    await anyio.to_thread.run_sync(uploads.make_room)
    path = uploads.folder / f"arriving-{secrets.token_hex(8)}{suffix_of(filename)}"
    try:
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise UserError("Send the file itself as the body, as curl's --data-binary does, not a form.")
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
        if not path.stat().st_size:
            raise UserError("The file is empty.")
        await anyio.to_thread.run_sync(check_unpacks, path)
        yield path
    finally:
        path.unlink(missing_ok=True)


def _read_options(
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
) -> ReadOptions:
    return ReadOptions.model_validate(locals())


Received = Annotated[Path, Depends(_received)]
Options = Annotated[ReadOptions, Depends(_read_options)]
RunModel = Annotated[Model, Depends(_model)]


@router.get("/runs")
def list_runs(folders: AllFolders) -> list[Run]:
    """All runs and sweeps, the newest first."""
    return sorted((folder.describe() for folder in folders.all()), key=lambda run: run.created, reverse=True)


@router.post("/runs", status_code=201)
def start_run(submission: Submission, folders: AllFolders, uploads: AllUploads) -> Run:
    """Start a run or a sweep. Each `source` is an upload's, `sklearn:NAME` or `generator:NAME`."""
    return control.submit(submission, folders, uploads).describe()


@router.get("/runs/{run_id}")
def get_run(folder: Folder) -> Run:
    """How a run stands. Ask again to follow it."""
    return folder.describe()


@router.post("/runs/{run_id}/stop")
def stop_run(folder: Folder) -> Run:
    """Stop a run. It keeps its checkpoints, and stays stopped until it is resumed."""
    control.stop(folder)
    return folder.describe()


@router.post("/runs/{run_id}/resume")
def resume_run(folder: Folder, folders: AllFolders, extension: Extension | None = None) -> Run:
    """Continue a stopped or failed run, or extend a finished one."""
    control.resume(folder, extension.generations if extension else None, folders)
    return folder.describe()


@router.get("/runs/{run_id}/log", response_class=PlainTextResponse)
def get_log(folder: Folder) -> str:
    """The last 200 kB of what the run's drivers printed."""
    return folder.log()


@router.get("/runs/{run_id}/report", response_class=HTMLResponse)
def get_report(folder: Folder) -> Response:
    """The page that `evo report` writes, for the run as it stands."""
    from evo.report import render_report

    if not folder.has_begun():
        raise RefusedError(409, "There is nothing to report yet: the run has not begun.")
    page = render_report(folder.store, folder.describe().name)
    return HTMLResponse(page, headers={"Content-Security-Policy": f"sandbox; {INERT}"})


@router.get("/runs/{run_id}/files/{name}", response_class=FileDownload)
def get_file(folder: Folder, name: FileName) -> Response:
    """One of the run's `files`. `evo predict` opens any folder that holds a `model.npz`."""
    if (content := folder.store.read(name)) is None:
        raise RefusedError(404, f"The run has no {name}.")
    return FileDownload(content, headers={"Content-Disposition": f'attachment; filename="{name}"'})


@router.post("/runs/{run_id}/predictions", response_class=CsvResponse, openapi_extra=TAKES_TABLE)
def predict(model: RunModel, options: Options, table: Received) -> Response:
    """What `evo predict` gives for the table in the body. `Evo-Notes` holds a JSON list of remarks."""
    return _as_csv(model, model.predict, table, options)


@router.post("/runs/{run_id}/imputations", response_class=CsvResponse, openapi_extra=TAKES_TABLE)
def impute(model: RunModel, options: Options, table: Received) -> Response:
    """What `evo impute` gives for the table in the body. `Evo-Notes` holds a JSON list of remarks."""
    return _as_csv(model, model.impute, table, options)


@router.post("/uploads", status_code=201, openapi_extra=TAKES_TABLE)
def upload_table(table: Received, uploads: AllUploads) -> Upload:
    """Store the table or `.npz` file in the body, for configs to name."""
    return Upload(source=uploads.keep(table))


@router.post("/columns")
def understand_columns(data: dict[str, JsonValue], uploads: AllUploads, family: str = "causal") -> Columns:
    """How a run of this family would understand a table. The body is a config's `data` section."""
    return explain_columns(admit_run({"family": family, "data": data}, uploads.folder))


def _as_csv(
    model: Model, use: Callable[[pd.DataFrame], pd.DataFrame], table: Path, options: ReadOptions
) -> Response:
    with table_work() as notes, reading(str(table)):
        content = to_csv(use(within_limit(model.read(str(table), options))))
    shown = [note.replace(str(table), "the file")[:300] for note in notes[:10]]
    while len(header := json.dumps(shown)) > 3000:  # proxies refuse long headers
        shown.pop()
    return CsvResponse(content, headers={"Evo-Notes": header})
