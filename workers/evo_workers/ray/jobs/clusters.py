"""Where the Jobs API is: on a cluster that someone else runs, or on one that we keep alive."""

import os
import secrets
import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from evo_core.threads import ONE_THREAD_ENVIRONMENT
from evo_workers.ray.jobs.client import JobsUnavailableError
from evo_workers.ray.jobs.processes import kill_session

LOOKUP_TIMEOUT = 60  # seconds
RESTART_EVERY = 10  # seconds, at the most

# Ray reads these when it is imported.
_QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: loopback only, and no route lookup
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
}
_NOT_INHERITED = ("EVO_TOKEN", "RAY_ADDRESS", "RAY_API_SERVER_ADDRESS")


class GivenCluster:
    def __init__(self, address: str) -> None:
        self._address, self._found = address, ""
        self.token = os.environ.get("RAY_AUTH_TOKEN")
        with suppress(OSError):
            file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH", "~/.ray/auth_token")).expanduser()
            self.token = self.token or file.read_text().strip()

    def url(self) -> str:
        if self._address.startswith(("http://", "https://")):
            return self._address.rstrip("/")
        self._found = self._found or self._ask_head()
        return self._found

    def forget_url(self) -> None:
        self._found = ""  # a new head may have its dashboard elsewhere

    def close(self) -> None:
        """The cluster and its jobs go on without us."""

    def _ask_head(self) -> str:
        command = [sys.executable, "-P", "-m", "evo_workers.ray.jobs.lookup", self._address]
        try:
            answer = subprocess.run(
                command, env=os.environ | _QUIET, capture_output=True, text=True, timeout=LOOKUP_TIMEOUT
            )
        except subprocess.TimeoutExpired:
            raise JobsUnavailableError(f"The Ray cluster at {self._address} does not answer.") from None
        if answer.returncode:
            raise JobsUnavailableError(answer.stderr.strip().rpartition("\n")[2])
        return answer.stdout.split()[-1]


class PrivateCluster:
    """It ends when this process does, however that happens, and starts anew if it breaks."""

    def __init__(self) -> None:
        self.token: str | None = secrets.token_hex(32)
        self._start()

    def _start(self) -> None:
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        own = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": str(self.token)}
        self._url, self._started = "", time.monotonic()
        self._host = subprocess.Popen(
            [sys.executable, "-P", "-m", "evo_workers.ray.jobs.host"],
            env={**inherited, **ONE_THREAD_ENVIRONMENT, **_QUIET, **own},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def url(self) -> str:
        assert self._host.stdout
        if self._host.poll() is not None:
            if time.monotonic() - self._started > RESTART_EVERY:
                self.close()
                self._start()
            raise JobsUnavailableError("The private Ray has ended. It is started again.")
        if not self._url and select.select([self._host.stdout], [], [], 0)[0]:
            self._url = self._host.stdout.readline().strip()
        if not self._url:
            raise JobsUnavailableError("The private Ray is starting.")
        return self._url

    def forget_url(self) -> None:
        """It holds for as long as the host lives."""

    def close(self) -> None:
        with self._host:
            with suppress(subprocess.TimeoutExpired):
                self._host.communicate(timeout=10)  # the end of its input tells it to tidy up
            kill_session(self._host.pid)
