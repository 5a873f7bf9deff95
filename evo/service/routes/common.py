"""What several routes take or give: a run's folder, a file in the body, a download."""

import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path, PurePath
from typing import Annotated, Any
from urllib.parse import quote

import anyio
from fastapi import Depends, Query, Request
from fastapi.responses import Response

from evo.service.describing import describe
from evo.service.folders import Folders, ServedFolder
from evo.service.tables import check_unpacks
from evo.service.uploads import Uploads, suffix_of
from evo_core.errors import UserError

_BINARY = {"schema": {"type": "string", "format": "binary"}}
TAKES_FILE = {"requestBody": {"required": True, "content": {"application/octet-stream": _BINARY}}}


async def _folders(request: Request) -> Any:
    return request.app.state.folders


async def _uploads(request: Request) -> Any:
    return request.app.state.uploads


AllFolders = Annotated[Folders, Depends(_folders)]
AllUploads = Annotated[Uploads, Depends(_uploads)]
Filename = Annotated[str, Query(description="Its suffix tells the format.")]


def _folder(run_id: str, folders: AllFolders) -> ServedFolder:
    return folders.find(run_id)


@asynccontextmanager
async def receiving(request: Request, uploads: Uploads, filename: str) -> AsyncIterator[Path]:
    """The request's body as a file that lasts as long as the block."""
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


async def _received(
    request: Request, uploads: AllUploads, filename: Filename = "table.csv"
) -> AsyncIterator[Path]:
    async with receiving(request, uploads, filename) as path:
        yield path


Folder = Annotated[ServedFolder, Depends(_folder)]
Received = Annotated[Path, Depends(_received)]


class FileDownload(Response):
    media_type = "application/octet-stream"


def saved_as(
    folder: ServedFolder, ending: str, table: str | None = None, how: str = "attachment"
) -> dict[str, str]:
    """The header that names a download `RUN-TABLE-ending`. The table is by default the run's own."""
    run = describe(folder)
    name, table = _words(run.name), _words(PurePath(table or run.table).stem.rpartition(":")[2])
    filename = "-".join(filter(None, [name, "" if f"-{table}-" in f"-{name}-" else table, ending]))
    plain = re.sub(r"[^\w.-]", "_", filename, flags=re.ASCII)
    return {"Content-Disposition": f"{how}; filename=\"{plain}\"; filename*=UTF-8''{quote(filename)}"}


def _words(text: str) -> str:
    """At most 100 bytes, so that two such parts fit any file system's names."""
    return "-".join(re.findall(r"\w+", text)).encode()[:100].decode(errors="ignore").strip("-")
