"""Joining a cluster that someone else runs."""

import json
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from ray._private import ray_constants, services
from ray.exceptions import AuthenticationError

from evo_core.errors import UserError
from evo_workers.ray.driver import connect, disconnect, replaced

CONNECT_TIMEOUT = 5.0  # seconds
PACKAGES = ("evo", "evo_core", "evo_workers")


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    if address == "auto":
        address = _find_running_cluster()
    check_reachable(address)
    with tempfile.TemporaryDirectory(prefix="evo-") as empty_folder:
        try:
            _join(address, Path(empty_folder))
            yield
        finally:
            disconnect()


def _join(address: str, empty_folder: Path) -> None:
    runtime_env = {} if _job_ships_modules() else {"py_modules": _package_folders()}
    try:
        with replaced(ray_constants, "NUM_REDIS_GET_RETRIES", 1):
            connect(empty_folder, {}, address=address, runtime_env=runtime_env)
    except AuthenticationError as error:
        raise UserError(
            f"The Ray cluster at {address} needs its token, and ours is missing or wrong. "
            "Set RAY_AUTH_TOKEN to the token that its head was started with."
        ) from error
    except (ConnectionError, RuntimeError, ValueError) as error:
        cause = str(error.__cause__ or error).strip().rpartition("\n")[2]
        raise UserError(
            f"Could not join a Ray cluster at {address}. Give the head's own port (usually 6379), and run "
            f"on one of the cluster's nodes, with its versions of Python and Ray. Ray says: {cause}"
        ) from error


def _find_running_cluster() -> str:
    try:
        return str(services.canonicalize_bootstrap_address("auto"))
    except ConnectionError as error:
        raise UserError("Found no Ray cluster on this machine. Give its address as HOST:PORT.") from error


def check_reachable(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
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


def _speaks_grpc(connection: socket.socket) -> bool:
    """An HTTP/2 server greets with a SETTINGS frame: three bytes of length, then the type, 4."""
    connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    return connection.recv(4)[3:] == b"\x04"


def _package_folders() -> list[str]:
    specs = [find_spec(name) for name in PACKAGES]
    return [str(Path(spec.origin).parent) for spec in specs if spec and spec.origin]


def _job_ships_modules() -> bool:
    """Ray refuses `py_modules` from both a Job and its driver."""
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"))
    return "py_modules" in (job.get("runtime_env") or {})
