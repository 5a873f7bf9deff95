"""Ray's Jobs API over HTTP. Ray's own client has no timeouts, and lets RAY_ADDRESS overrule its address."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import httpx

TIMEOUT = httpx.Timeout(30, connect=5)


class JobsUnavailableError(RuntimeError):
    """The cluster is starting, or gone for now."""


class Cluster(Protocol):
    token: str | None

    def url(self) -> str:
        """Of the Jobs API. Raises `JobsUnavailableError`."""

    def forget_url(self) -> None: ...


@dataclass(frozen=True)
class Job:
    status: Literal["PENDING", "RUNNING", "STOPPED", "SUCCEEDED", "FAILED"]
    exit_code: int | None = None
    message: str = ""

    @property
    def is_alive(self) -> bool:
        return self.status in ("PENDING", "RUNNING")


class Jobs:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        headers = {"Authorization": f"Bearer {cluster.token}"} if cluster.token else {}
        self._http = httpx.Client(headers=headers, timeout=TIMEOUT, trust_env=False)

    def check(self) -> None:
        if self._call("GET", "version") is None:
            raise JobsUnavailableError(f"{self._cluster.url()} answers, but it is not Ray's dashboard.")
        self.find("evo")  # this route checks the token for certain

    def submit(self, name: str, module: str, arguments: Sequence[str]) -> None:
        """Run `python -m module` on the head: with this very Python if the head has it."""
        python = f'"$(command -v {shlex.quote(sys.executable)} || echo python)"'
        command = f"exec {python} -P -m {shlex.join([module, *arguments])}"
        self._call("POST", "jobs/", {"submission_id": name, "entrypoint": command})

    def find(self, name: str) -> Job | None:
        """None if the cluster has never heard of the job, as after its restart."""
        found = self._call("GET", f"jobs/{name}")
        return found and Job(found["status"], found.get("driver_exit_code"), found.get("message") or "")

    def stop(self, name: str) -> None:
        self._call("POST", f"jobs/{name}/stop")

    def close(self) -> None:
        self._http.close()

    def _call(self, method: str, path: str, body: object = None) -> Any:
        url = self._cluster.url()
        try:
            response = self._http.request(method, f"{url}/api/{path}", json=body)
            if response.status_code in (401, 403):
                raise JobsUnavailableError(
                    f"The Ray cluster at {url} needs its token, and ours is missing or wrong. "
                    "Set RAY_AUTH_TOKEN to the token that its head was started with."
                )
            return None if response.status_code == 404 else response.raise_for_status().json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            self._cluster.forget_url()
            cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
            raise JobsUnavailableError(f"Cannot reach Ray's Jobs API at {url}: {cause}.") from error
