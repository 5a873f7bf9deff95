"""Connecting this process to a Ray, and knowing which of its nodes are alive."""

import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError, RayError
from ray.util.client import ray as client_ray

from evo_core.errors import UserError
from evo_workers.contract import ClusterLostError, Resources
from evo_workers.environment import authentication, token_advice
from evo_workers.ray import compat
from evo_workers.ray.private import PrivateRay

CONNECT_TIMEOUT = 5.0  # seconds
# Ray ends the whole process after 60 s without a head, so we must notice well before.
LOST_AFTER = 15.0
LOST_AFTER_CALLS = 5  # a driver that was suspended has seen too little to judge
PACKAGES = ("evo", "evo_core", "evo_workers")

_DRIVER_SETTINGS = {
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # at SIGTERM it dumps the stack, and soon aborts
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the current folder
}
_OWN_NODE_LOST = "Lost the Ray cluster: the node that the driver runs on is gone."


class Cluster:
    """What the head knows, asked so that a dead head cannot block the driver."""

    def __init__(self, is_private: bool) -> None:
        self.is_private = is_private
        self.nodes: dict[str, Mapping[str, float]] = {}  # the resources of each
        self._own_node = ray.get_runtime_context().get_node_id()
        self._missed_calls: list[float] = []
        self._raylet: socket.socket | None = None  # never spoken on: it closes when the raylet dies
        if (path := compat.raylet_socket()) and hasattr(socket, "AF_UNIX"):
            self._raylet = socket.socket(socket.AF_UNIX)
            self._raylet.connect(path)
            self._raylet.setblocking(False)

    @property
    def answers(self) -> bool:
        return not self._missed_calls

    @property
    def cpus(self) -> int:
        return sum(int(node.get("CPU", 0)) for node in self.nodes.values())

    def room(self, resources: Resources) -> dict[str, int]:
        """How many workers would fit on each node, if it were empty."""
        needs = {"CPU": resources.cpus, "GPU": resources.gpus, "memory": resources.memory}

        def room_on(node: Mapping[str, float]) -> int:
            # A share of a GPU cannot span two of them.
            return min(
                int(node.get(name, 0)) * int(1 / need) if need < 1 else int(node.get(name, 0) // need)
                for name, need in needs.items()
                if need
            )

        return {name: room_on(node) for name, node in self.nodes.items()}

    def check_own_node(self) -> None:
        """Ray exits the process without a word if it touches the object store of a dead node."""
        if self._raylet is not None:
            with suppress(BlockingIOError):
                with suppress(ConnectionError):
                    self._raylet.recv(1)
                raise ClusterLostError(_OWN_NODE_LOST)

    def refresh(self) -> None:
        self.check_own_node()
        nodes, now = compat.live_nodes(), time.monotonic()
        if nodes is None:
            self._missed_calls.append(now)
            if len(self._missed_calls) >= LOST_AFTER_CALLS and now - self._missed_calls[0] > LOST_AFTER:
                raise ClusterLostError(f"Lost the Ray cluster: its head was silent for {LOST_AFTER:.0f} s.")
            return
        self.nodes = nodes
        self._missed_calls.clear()
        if self._own_node not in nodes:
            raise ClusterLostError(_OWN_NODE_LOST)

    def still_has(self, node: str) -> bool:
        if self.answers:
            self.refresh()
        return node in self.nodes and self.answers

    def close(self) -> None:
        if self._raylet is not None:
            self._raylet.close()


@contextmanager
def connected(where: PrivateRay | str | None) -> Iterator[Cluster]:
    """To a private Ray or an address. None stands for the program's own Ray, which it shuts down itself."""
    if client_ray.is_connected():  # type: ignore[no-untyped-call]
        raise UserError(
            "Ray Client (ray://) is not supported. Run on one of the cluster's nodes, or as a Job."
        )
    with ExitStack() as stack:
        if where is not None:
            stack.callback(_disconnect)
        if isinstance(where, PrivateRay):
            _connect(where.variables, address=where.wait_for_address())
        elif where is not None:
            _join(reachable(where))
        yield stack.enter_context(closing(Cluster(isinstance(where, PrivateRay))))


def _join(address: str) -> None:
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"))
    # Ray refuses `py_modules` from both a Job and its driver.
    runtime_env = {} if "py_modules" in (job.get("runtime_env") or {}) else {"py_modules": _package_folders()}
    try:
        _connect(
            authentication() | {"RAY_NUM_REDIS_GET_RETRIES": "1"}, address=address, runtime_env=runtime_env
        )
    except AuthenticationError as error:
        raise UserError(token_advice(address)) from error
    except (ConnectionError, RuntimeError, ValueError, RayError) as error:
        cause = str(error.__cause__ or error).strip().rpartition("\n")[2]
        raise UserError(
            f"Could not join a Ray cluster at {address}. Give the head's own port (usually 6379), and run "
            f"on one of the cluster's nodes, with its versions of Python and Ray. Ray says: {cause}"
        ) from error


def _package_folders() -> list[str]:
    specs = [find_spec(name) for name in PACKAGES]
    return [str(Path(spec.origin).parent) for spec in specs if spec and spec.origin]


def reachable(address: str) -> str:
    """The head's HOST:PORT, once it has answered. Ray itself would keep trying for many minutes."""
    if address == "auto":
        try:
            if (address := compat.find_head()) == "auto":
                return address
        except ConnectionError as error:
            raise UserError("Found no Ray cluster on this machine. Give its address as HOST:PORT.") from error
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if "://" in address or not host or not port:
        raise UserError(f"A Ray address is HOST:PORT, such as head:6379, or 'auto'; not {address!r}.")
    try:
        with socket.create_connection((host, port), timeout=CONNECT_TIMEOUT) as connection:
            encrypted = os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true")
            if not encrypted and not _speaks_grpc(connection):
                raise ConnectionError("something else answers there; the head's port is usually 6379")
    except OSError as error:
        raise UserError(
            f"Cannot reach a Ray cluster at {address}: {error.strerror or error}. Is its head running?"
        ) from error
    return address


def _speaks_grpc(connection: socket.socket) -> bool:
    """An HTTP/2 server greets with a SETTINGS frame: three bytes of length, then the type, 4."""
    connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    return connection.recv(4)[3:] == b"\x04"


def _connect(variables: Mapping[str, str], **options: Any) -> None:
    with _signals_deferred():
        compat.init({**_DRIVER_SETTINGS, **variables}, **options)


def _disconnect() -> None:
    with _signals_deferred():
        compat.shutdown()


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Holds back a first Ctrl-C or SIGTERM, since Ray cannot recover from half a start or stop."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    if threading.current_thread() is not threading.main_thread() or None in handlers.values():
        yield
        return
    held: list[int] = []

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def hold(number: int, frame: object) -> None:
        held.append(number)
        restore()

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield
    finally:
        restore()
        if held:
            signal.raise_signal(held[0])


def _print_jobs_url(address: str) -> None:
    """For `jobs`, which keeps Ray out of its own process."""
    try:
        found = compat.dashboard_address(reachable(address))
    except AuthenticationError:
        sys.exit(token_advice(address))
    except (UserError, RayError, ConnectionError) as error:
        sys.exit(" ".join(str(error).split()))
    if not found:
        sys.exit(
            f"Found no Jobs API on the Ray cluster at {address}. Its head needs ray[default]. "
            "If it has that, give the dashboard's URL."
        )
    print(f"http://{found}")


if __name__ == "__main__":
    _print_jobs_url(sys.argv[1])
