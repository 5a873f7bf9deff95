"""Starting the service, and ending it."""

import os
import secrets
import socket
import threading
from collections.abc import Callable

import uvicorn

from evo.service.app import create_app
from evo.service.describing import describe_all
from evo.service.folders import Folders
from evo.service.supervisor import JobSupervisor
from evo.storage.store import open_store
from evo_core.errors import UserError
from evo_core.io.settings import user_path
from evo_workers.ray.jobs import open_jobs


def serve(runs: str, host: str, port: int, address: str | None, announce: Callable[[str], None]) -> None:
    if "://" in runs:
        raise UserError("--runs must be a folder on a disk that the cluster's head has too.")
    given = os.environ.get("EVO_TOKEN", "").strip()
    if not (given.isascii() and given.isprintable()):
        raise UserError("EVO_TOKEN must be plain ASCII, since it travels in a header.")
    root, token = user_path(runs).resolve(), given or secrets.token_urlsafe(24)
    with open_store(root).locked(), listen(host, port) as listener, open_jobs(address) as jobs:
        app = create_app(root, token)
        # No access log: a sign-in link holds the token.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=3
        )
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}"
        announce(f"Serving {root} at {url}" + " and on every other interface" * (shown != host))
        if not given:
            announce(f"Token: {token}\nSign in: {url}/?token={token}")
        # So that the first visitor does not wait for every old run to be read.
        threading.Thread(target=describe_all, args=[Folders(root)], daemon=True).start()
        with JobSupervisor(Folders(root), jobs).patrolling():
            uvicorn.Server(config).run([listener])


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise UserError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None
    # Connections inherit it. Without it, each answer's body waits 40 ms for its headers' acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
