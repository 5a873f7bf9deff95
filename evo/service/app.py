"""The FastAPI app: the API, the page on top of it, and one form for all errors."""

import json
from dataclasses import asdict
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from string import Template

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from evo.service import limits
from evo.service.folders import Folders
from evo.service.guard import HEALTH, Guard
from evo.service.limits import RefusedError
from evo.service.routes import router
from evo.service.schemas import Dataset
from evo.service.uploads import Uploads
from evo.storage.store import StorageError
from evo_core.data.sources import BUNDLED
from evo_core.errors import UserError

PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
)


def create_app(runs: Path, token: str) -> FastAPI:
    app = FastAPI(
        title="evo",
        version=version("causal-evo"),
        description=f"Run searches on a shared Ray cluster.\n\n{limits.in_words()}",
        openapi_url="/api/openapi.json",
        docs_url=None,  # both load their code from another site
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.folders, app.state.uploads = Folders(runs), Uploads(runs / ".uploads")
    app.add_middleware(Guard, token=token)
    app.include_router(
        router,
        prefix="/api",
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the description; the guard enforces it
        responses={"4XX": {"model": Dataset, "description": "Refused, with the reason"}},
    )
    app.get(HEALTH)(health)
    app.get("/", include_in_schema=False)(page)
    app.mount("/page", StaticFiles(packages=[("evo.service", "page")]))
    for kind in (UserError, RequestValidationError, ValidationError, StorageError, OSError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    return app


async def health() -> dict[str, str]:
    """The one route that needs no token."""
    return {"status": "ok"}


def page() -> Response:
    html = Template((files("evo.service") / "page/index.html").read_text()).substitute(
        samples="".join(f'<option value="sklearn:{name}">{name}</option>' for name in BUNDLED),
        megabytes=limits.UPLOAD_BYTES // limits.MB,
    )
    return HTMLResponse(html, headers={"Content-Security-Policy": PAGE_POLICY})


async def _refuse(request: Request, error: Exception) -> Response:
    status, detail, fixes = 422, str(error), []
    if isinstance(error, UserError):
        detail, fixes = error.render("command"), [asdict(fix) for fix in error.fixes]
    if isinstance(error, RefusedError):
        status = error.status
    elif isinstance(error, StorageError | OSError):
        status = 507
    elif isinstance(error, RequestValidationError | ValidationError):
        detail = " ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()[:5])
    body = {"detail": detail[:2000], **({"fixes": fixes} if fixes else {})}
    # Escaped to ASCII, since the message may quote text that UTF-8 cannot hold.
    return Response(json.dumps(body), status, media_type="application/json")
