"""The FastAPI app: the API, the page on top of it, and one form for all errors."""

import json
import re
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, get_args

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from evo.report import assets
from evo.service import limits
from evo.service.folders import Folders
from evo.service.guard import HEALTH, Guard
from evo.service.limits import RefusedError
from evo.service.routes import router
from evo.service.schemas import Problem
from evo.service.tables import as_problem
from evo.service.uploads import Uploads
from evo.storage.store import StorageError
from evo.sweep.methods import ready_methods
from evo_core.errors import UserError, quoted
from evo_core.features.formulas import KINDS, NOT_EXPORTED
from evo_core.io.settings import Kind
from evo_core.io.sources import BUNDLED

TYPE_NAMES = {"numeric": "number or date", "categorical": "category or ID"}
PAGE_POLICY = (  # Plotly writes styles of its own
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; "
    "img-src data: blob:; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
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
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(Guard, token=token)
    app.include_router(
        router,
        prefix="/api",
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the description; the guard enforces it
        responses={"4XX": {"model": Problem, "description": "Refused, with the reason"}},
    )
    app.get(HEALTH)(health)
    app.get("/", include_in_schema=False)(page)
    app.get("/plots/{digest}/{name}", include_in_schema=False)(plot_asset)
    app.mount("/page", StaticFiles(packages=[("evo.service", "page")]))
    for kind in (UserError, RequestValidationError, ValidationError, StorageError, OSError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    app.add_exception_handler(Exception, _apologise)
    return app


async def health() -> dict[str, str]:
    """The one route that needs no token."""
    return {"status": "ok"}


def page() -> Response:
    html = Template((files("evo.service") / "page/index.html").read_text(encoding="utf-8")).substitute(
        samples="".join(f'<option value="sklearn:{name}">{name}</option>' for name in BUNDLED),
        types="".join(
            f'<option value="{kind}">{TYPE_NAMES.get(kind, kind)}</option>' for kind in get_args(Kind)
        ),
        exported="; ".join(kind for kind in KINDS if kind not in NOT_EXPORTED),
        methods=" ".join(ready_methods()),
        megabytes=limits.UPLOAD_BYTES // limits.MB,
        images=f"{limits.IMAGES:,}",
        deleted_days=limits.DELETED_DAYS,
        most_compared=limits.COMPARED_RUNS,
        plots=f"plots/{_assets_digest()}",
    )
    return HTMLResponse(html, headers={"Content-Security-Policy": PAGE_POLICY})


def plot_asset(digest: str, name: str) -> Response:
    """The address changes with the content, so a browser may keep these megabytes."""
    if name not in assets():
        raise RefusedError(404, f"There is no {name!r}.")
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(assets()[name], media_type=kind, headers={"Cache-Control": "private, max-age=31536000"})


@cache
def _assets_digest() -> str:
    return sha256("".join(assets().values()).encode()).hexdigest()[:12]


def _in_plain_words(problem: Any) -> str:
    name = ".".join(
        part for part in problem["loc"] if isinstance(part, str) and part not in ("body", "query", "path")
    )
    if problem["type"] == "json_invalid":
        return "The request is not valid JSON."
    if problem["type"] == "missing":
        return f"The request lacks {f'`{name}`' if name else 'its body'}."
    reason = re.sub(
        r"^Value error, |^\w+ (?=should)", lambda found: "" if "," in found[0] else "it ", problem["msg"]
    )
    return (
        f"{f'`{name}`' if name else 'The body'} cannot be {quoted(problem['input'])}: {reason.rstrip('.')}."
    )


async def _apologise(request: Request, error: Exception) -> Response:
    """The server logs the traceback after this."""
    detail = f"The service failed at this ({type(error).__name__}). Its terminal has the details."
    return JSONResponse({"detail": detail}, 500)


async def _refuse(request: Request, error: Exception) -> Response:
    status = 422
    if isinstance(error, RefusedError):
        status = error.status
    elif isinstance(error, StorageError | OSError):
        status = 507
    elif isinstance(error, RequestValidationError | ValidationError):
        error = UserError(" ".join(map(_in_plain_words, error.errors()[:5])))
    body = as_problem(UserError(error)).model_dump(exclude_unset=True)
    # Escaped to ASCII, since the message may quote text that UTF-8 cannot hold.
    return Response(json.dumps(body), status, media_type="application/json")
