"""What every request passes first: the token, and the limit on its size. No route can forget them.

A program sends the token as a bearer token. A browser trades it once for a cookie.
"""

import hmac
import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import get_args
from urllib.parse import parse_qs

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evo.service import limits
from evo.service.schemas import Use

HEALTH = "/api/health"
TABLE_ROUTES = ("/uploads", "/heading", "/reasons", *(f"/{use}" for use in get_args(Use)))
# Another site, or another port of this host, cannot add a header without a consent that we never give.
PAGE_HEADER = "evo-page"
INERT = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": f"{INERT}; form-action 'self'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        self._session = hmac.new(token.encode(), b"session", "sha256").hexdigest()
        # All ports of a host share their cookies, so two services need two names.
        self._cookie = "evo-" + hmac.new(token.encode(), b"cookie", "sha256").hexdigest()[:8]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        most = limits.UPLOAD_BYTES if scope["path"].endswith(TABLE_ROUTES) else limits.JSON_BYTES
        receive = _limited(receive, most)
        try:
            answer = await self._intercept(Request(scope, receive), most)
        except HTTPException as error:
            answer = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
        return await (answer or self._app)(scope, receive, send_with_headers)

    async def _intercept(self, request: Request, most: int) -> Response | None:
        path = request.scope["path"]
        if path == "/" and request.method == "POST":
            form = parse_qs((await request.body()).decode(errors="replace"))
            return self._sign_in(request, form.get("token", [""])[0].strip())
        if path == "/" and "token" in request.query_params:
            return self._sign_in(request, request.query_params["token"])
        if path != HEALTH and not self._is_known(request):
            is_opened = request.method == "GET" and "text/html" in request.headers.get("accept", "")
            if path == "/" or is_opened:
                return _sign_in_page(request, "")
            detail = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        if (length := request.headers.get("content-length", "")).isdecimal() and int(length) > most:
            raise _too_large(most)
        return None

    def _is_known(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return _same(token.strip(), self._token)
        is_ours = request.method in ("GET", "HEAD") or PAGE_HEADER in request.headers
        return is_ours and _same(request.cookies.get(self._cookie, ""), self._session)

    def _sign_in(self, request: Request, token: str) -> Response:
        if not _same(token, self._token):
            return _sign_in_page(request, "That is not the token.")
        response = RedirectResponse("./", 303)
        is_secure = request.scope["scheme"] == "https"
        response.set_cookie(self._cookie, self._session, httponly=True, samesite="strict", secure=is_secure)
        return response


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _sign_in_page(request: Request, complaint: str) -> Response:
    """It stands in for any address, and goes on to that once the browser is known."""
    root = "../" * (request.scope["path"].count("/") - 1) or "./"  # a proxy may serve us under a prefix
    template = Template((files("evo.service") / "page/sign-in.html").read_text(encoding="utf-8"))
    page = template.substitute(complaint=complaint, root=root)
    [script] = re.findall("<script>(.*)</script>", page, re.DOTALL)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"{_HEADERS['Content-Security-Policy']}; script-src 'sha256-{digest}'; connect-src 'self'"
    return HTMLResponse(page, 401, {"WWW-Authenticate": "Bearer", "Content-Security-Policy": policy})


def _limited(receive: Receive, most: int) -> Receive:
    """For a body that did not declare its length."""
    count = 0

    async def counting() -> Message:
        nonlocal count
        message = await receive()
        count += len(message.get("body", b""))
        if count > most:
            raise _too_large(most)
        return message

    return counting


def _too_large(most: int) -> HTTPException:
    return HTTPException(413, f"The request is larger than the service's limit of {most / limits.MB:g} MB.")
