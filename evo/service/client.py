"""The service's API as `evo submit` uses it."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from evo.config.documents import Document
from evo.service import limits
from evo_core.errors import UserError
from evo_core.io.settings import user_path


class UnreachableError(UserError):
    pass


class Client:
    """Answers stay plain dictionaries, so that a newer service may add fields."""

    def __init__(self, url: str) -> None:
        if not (token := os.environ.get("EVO_TOKEN", "").strip()):
            raise UserError("Set EVO_TOKEN to the service's token.")
        self._filenames: dict[str, str] = {}  # of the uploads so far, by source
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            self._http = httpx.Client(
                base_url=f"{self.url}/api",
                headers={"Authorization": f"Bearer {token}"},
                timeout=httpx.Timeout(600, connect=10),
                trust_env=httpx.URL(self.url).host not in ("localhost", "127.0.0.1", "::1"),  # proxies
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise UserError(f"Cannot use {url!r} with this EVO_TOKEN: {error}") from None

    def runs(self) -> list[Document]:
        return list(self._call("GET", "/runs").json())

    def start(self, name: str, config: Document) -> Document:
        submission = {"name": name, "config": config, "filenames": self._filenames}
        return dict(self._call("POST", "/runs", json=submission).json())

    def get(self, run_id: str, part: str = "") -> httpx.Response:
        return self._call("GET", _path(run_id, part))

    def post(self, run_id: str, part: str, **body: object) -> httpx.Response:
        return self._call("POST", _path(run_id, part), json=body)

    def apply(self, run_id: str, part: str, table: Path, options: Document) -> httpx.Response:
        return self._send(_path(run_id, part), table, options)

    def source_for(self, source: str) -> str:
        """A file is uploaded, and a name such as `sklearn:iris` is the service's to judge."""
        if re.match(r"[a-z]{2,}:", source) and not Path(source).exists():
            return source
        uploaded = str(self._send("/uploads", Path(source), {}).json()["source"])
        self._filenames[uploaded] = os.fsencode(Path(source).name).decode(errors="replace")
        return uploaded

    def _send(self, path: str, table: Path, options: Document) -> httpx.Response:
        try:
            with user_path(table).open("rb") as file:
                if os.fstat(file.fileno()).st_size > limits.UPLOAD_BYTES:
                    raise UserError(f"{table} is over the limit of {limits.UPLOAD_BYTES // limits.MB} MB.")
                query = {**options, "filename": f"table{table.suffix}"}
                return self._call("POST", path, content=file.read(), params=query)
        except OSError as error:
            raise UserError(f"Cannot read {table}: {error.strerror}.") from None

    def _call(self, method: str, path: str, **request: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **request)
        except httpx.HTTPError as error:
            raise UnreachableError(f"Cannot reach the service at {self.url}: {error}") from None
        if response.status_code == 401:
            raise UserError(f"EVO_TOKEN is not the token of the service at {self.url}.")
        if response.is_success:
            return response
        try:
            detail = response.json()["detail"]
        except (ValueError, KeyError, TypeError):
            kind = UnreachableError if response.is_server_error else UserError
            raise kind(f"{self.url} answered {response.status_code} {response.reason_phrase}.") from None
        raise UserError(detail)


def _path(run_id: str, part: str) -> str:
    return f"/runs/{quote(run_id, safe='')}/{part}".rstrip("/")
