"""A Ray of our own: on loopback, behind a random token, and gone when its owner is.

It runs under a host, this module as a program, in a session of its own. So a signal to the owner's process
group does not take Ray from under it, and when the owner's pipe closes, the host ends the whole session.
"""

import os
import secrets
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from evo_core.errors import UserError
from evo_core.threads import ONE_THREAD_ENVIRONMENT
from evo_workers.contract import ClusterLostError

LONGEST_FOLDER = 35  # bytes: Ray adds about 70 to make socket paths, which may have 107
START_TIMEOUT = 300.0  # seconds
ADDRESS_FILE = "ray_current_cluster"  # the last thing that `ray start` writes

OFFLINE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: loopback only, and no route lookup
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
}
_SETTINGS = {
    "DASHBOARD_METRIC_PORT": "0",  # the usual one may be another Ray's
    "RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE": "1",  # a small /dev/shm is no reason to stop
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",  # only the dashboard reads them, and they pile up
    "RAY_worker_niceness": "0",
}
_NOT_INHERITED = ("EVO_TOKEN", "RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "RAY_AUTH_TOKEN_PATH")
_ANY_PORT = ("port", "min-worker-port", "max-worker-port")
# If the raylet is not told these, it waits for its agents to start and choose them.
_AGENT_PORTS = (
    "dashboard-agent-grpc-port",
    "dashboard-agent-listen-port",
    "metrics-export-port",
    "runtime-env-agent-port",
)


class PrivateRay:
    """It starts in the background."""

    def __init__(self, cpus: int | None = None, *, gpus: bool = False, jobs: bool = False) -> None:
        if os.name == "nt":
            raise UserError("On Windows, use `--backend local`, or run under WSL.")
        fits = len(os.fsencode(tempfile.gettempdir())) + len("/evo-12345678") <= LONGEST_FOLDER
        self.folder = Path(tempfile.mkdtemp(prefix="evo-", dir=None if fits else "/tmp"))
        self.token = secrets.token_hex(32)
        self.variables = OFFLINE | _SETTINGS | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self.token}
        port, *agent_ports = (_reserved_port() for _ in range(1 + len(_AGENT_PORTS)))
        self.jobs_url = f"http://127.0.0.1:{port}"
        arguments = [
            *([] if gpus else ["--num-gpus=0"]),
            *(f"--{name}=0" for name in _ANY_PORT),
            *(f"--{name}={number}" for name, number in zip(_AGENT_PORTS, agent_ports, strict=True)),
            "--node-ip-address=127.0.0.1",
            f"--temp-dir={self.folder}",
            f"--include-dashboard={jobs}",
            "--dashboard-host=127.0.0.1",
            f"--dashboard-port={port}",
            "--include-log-monitor=False",
            "--no-monitor",
            "--block",
        ]
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        with (self.folder / "host.log").open("wb") as log:
            self._host = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(self.folder), str(cpus or 0), *arguments],
                env=inherited | ONE_THREAD_ENVIRONMENT | self.variables,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def has_ended(self) -> bool:
        return self._host.poll() is not None

    @property
    def address(self) -> str | None:
        """Of its head, once that has started."""
        with suppress(FileNotFoundError):
            return (self.folder / ADDRESS_FILE).read_text().strip() or None
        return None

    def wait_for_address(self) -> str:
        deadline = time.monotonic() + START_TIMEOUT
        while not (address := self.address):
            if self.has_ended or time.monotonic() > deadline:
                said = (self.folder / "host.log").read_text(errors="replace").strip().rpartition("\n")[2]
                raise ClusterLostError(f"Ray did not start; `--backend local` does without. It says: {said}")
            time.sleep(0.02)
        return address

    def close(self) -> None:
        """Works after half a start too. Ray holds nothing worth a graceful exit, which is slow."""
        with self._host:
            _kill_session(self._host.pid)
        shutil.rmtree(self.folder, ignore_errors=True)


def _reserved_port() -> int:
    """Ray binds it seconds later. A closed connection keeps the system from handing it out until then."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()  # the side that closes first lingers for a minute
        return int(server.getsockname()[1])


def _kill_session(session: int) -> None:
    """Kill a session's members and their descendants, apart from the caller."""
    doomed: set[psutil.Process] = set()
    # A suspended process starts no more, so the search comes to an end.
    while found := _members(session) - doomed:
        doomed |= found
        for process in found:
            with suppress(psutil.Error):
                process.suspend()
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()


def _members(session: int) -> set[psutil.Process]:
    members: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == session and (process := psutil.Process(pid)) not in members:
                members |= {process, *process.children(recursive=True)}
    return members - {psutil.Process()}


def _host(folder: Path, most_cpus: int, arguments: list[str]) -> None:
    def end_with_owner_or_daemon() -> None:
        daemons: list[psutil.Process] = []
        while not select.select([sys.stdin], [], [], 0.5)[0] and all(d.is_running() for d in daemons):
            if not daemons and (folder / ADDRESS_FILE).exists():
                daemons = psutil.Process().children()
        _kill_session(os.getpid())
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)  # ourselves, and whatever we were starting meanwhile

    threading.Thread(target=end_with_owner_or_daemon, daemon=True).start()
    from evo_workers.ray import compat

    cpus = compat.usable_cpus()
    arguments.append(f"--num-cpus={min(most_cpus or cpus, cpus)}")
    compat.start_head(arguments, folder, dashboard="--include-dashboard=True" in arguments)


if __name__ == "__main__":
    _host(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
