"""Running drivers through Ray Jobs, on a given cluster or on a private one.

Whatever imports Ray does so in a process of its own, since Ray ends a process that loses its head. And we
speak HTTP ourselves: Ray's client has no timeouts, and lets RAY_ADDRESS overrule its address.
"""

import math
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import httpx

from evo_core.errors import UserError
from evo_workers.environment import authentication, given_token, token_advice
from evo_workers.ray.private import OFFLINE, PrivateRay

TIMEOUT = httpx.Timeout(30, connect=5)
LOOKUP_TIMEOUT = 60  # seconds
RESTART_EVERY = 10  # seconds, at the most
LONGEST_REFUSAL = 60  # seconds for which a private Ray may take no job


class JobsUnavailableError(RuntimeError):
    """The cluster is starting, or gone for now."""


class GivenCluster:
    """It and its jobs go on without us."""

    def __init__(self, address: str) -> None:
        self._address, self._found = address, ""
        self.token = given_token()

    def url(self) -> str:
        """Of the Jobs API. Raises `JobsUnavailableError`."""
        if self._address.startswith(("http://", "https://")):
            return self._address.rstrip("/")
        self._found = self._found or self._ask_head()
        return self._found

    def forget_url(self) -> None:
        self._found = ""  # a new head may have its dashboard elsewhere

    def note_submission(self, is_taken: bool) -> None:
        """Only its owner can mend it."""

    def close(self) -> None:
        """There is nothing of ours to end."""

    def _ask_head(self) -> str:
        command = [sys.executable, "-P", "-m", "evo_workers.ray.cluster", self._address]
        environment = os.environ | OFFLINE | authentication()
        try:
            answer = subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=LOOKUP_TIMEOUT
            )
        except subprocess.TimeoutExpired:
            raise JobsUnavailableError(f"The Ray cluster at {self._address} does not answer.") from None
        if answer.returncode:
            raise JobsUnavailableError(answer.stderr.strip().rpartition("\n")[2])
        return answer.stdout.split()[-1]


class PrivateCluster:
    """It ends when this process does, however that happens, and starts anew if it breaks."""

    def __init__(self) -> None:
        self._refusing_since = math.inf
        self._start()

    @property
    def token(self) -> str:
        return self._ray.token

    @property
    def address(self) -> str | None:
        return self._ray.address

    def url(self) -> str:
        """Of the Jobs API. Raises `JobsUnavailableError`."""
        if self._ray.has_ended:
            if time.monotonic() - self._started > RESTART_EVERY:
                self.close()
                self._start()
            raise JobsUnavailableError("The private Ray has ended. It is started again.")
        if not self.address:
            raise JobsUnavailableError("The private Ray is starting.")
        return self._ray.jobs_url

    def forget_url(self) -> None:
        """It holds for as long as the Ray lives."""

    def note_submission(self, is_taken: bool) -> None:
        """A Ray whose agent could not start its server lives on, and refuses every job. So end it."""
        self._refusing_since = math.inf if is_taken else min(self._refusing_since, time.monotonic())
        if time.monotonic() - self._refusing_since > LONGEST_REFUSAL:
            self.close()

    def close(self) -> None:
        self._ray.close()
        self._refusing_since = math.inf

    def _start(self) -> None:
        self._ray, self._started = PrivateRay(jobs=True), time.monotonic()


@dataclass(frozen=True)
class Job:
    status: Literal["PENDING", "RUNNING", "STOPPED", "SUCCEEDED", "FAILED"]
    exit_code: int | None = None
    message: str = ""

    @property
    def is_alive(self) -> bool:
        return self.status in ("PENDING", "RUNNING")


class Jobs:
    def __init__(self, cluster: GivenCluster | PrivateCluster) -> None:
        self._cluster = cluster
        self._http = httpx.Client(timeout=TIMEOUT, trust_env=False)

    def check(self) -> None:
        if self._call("GET", "version") is None:
            raise JobsUnavailableError(f"{self._cluster.url()} answers, but it is not Ray's dashboard.")
        self.find("evo")  # this route checks the token for certain

    def submit(self, name: str, module: str, arguments: Sequence[str]) -> None:
        """Run `python -m module` on the head: with this very Python if the head has it."""
        python = f'"$(command -v {shlex.quote(sys.executable)} || echo python)"'
        command = f"exec {python} -P -m {shlex.join([module, *arguments])}"
        try:
            self._call("POST", "jobs/", {"submission_id": name, "entrypoint": command})
        except JobsUnavailableError:
            self._cluster.note_submission(is_taken=False)
            raise
        self._cluster.note_submission(is_taken=True)

    def find(self, name: str) -> Job | None:
        """None if the cluster has never heard of the job, as after its restart."""
        found = self._call("GET", f"jobs/{name}")
        return found and Job(found["status"], found.get("driver_exit_code"), found.get("message") or "")

    def stop(self, name: str) -> None:
        self._call("POST", f"jobs/{name}/stop")

    def close(self) -> None:
        self._http.close()

    def _call(self, method: str, path: str, body: object = None) -> Any:
        url, token = self._cluster.url(), self._cluster.token
        try:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            response = self._http.request(method, f"{url}/api/{path}", json=body, headers=headers)
            if response.status_code == 401 and token:  # a Ray without authentication refuses any token
                response = self._http.request(method, f"{url}/api/{path}", json=body)
            if response.status_code in (401, 403):
                raise JobsUnavailableError(token_advice(url))
            return None if response.status_code == 404 else response.raise_for_status().json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            self._cluster.forget_url()
            cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
            raise JobsUnavailableError(f"Cannot reach Ray's Jobs API at {url}: {cause}.") from error


@contextmanager
def open_jobs(address: str | None) -> Iterator[Jobs]:
    """`address` is a head's HOST:PORT or its dashboard's URL. A private Ray starts in the background."""
    cluster = PrivateCluster() if address is None else GivenCluster(address)
    with closing(cluster), closing(Jobs(cluster)) as jobs:
        if address is not None:
            try:
                jobs.check()
            except JobsUnavailableError as error:
                raise UserError(str(error)) from None
        yield jobs
