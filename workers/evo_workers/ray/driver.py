"""Making this process a Ray driver, without the marks that Ray would leave on it."""

import contextlib
import logging
import signal
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, utils, worker
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from evo_workers.environment import temporary_environment


def connect(empty_folder: Path, variables: Mapping[str, str], **options: Any) -> None:
    """`ray.init`, quietly. The processes that it starts inherit `variables`."""
    with (
        _signals_deferred(),
        temporary_environment(variables),
        # Ray puts this folder first on the workers' path, where a user's `core/` would shadow ours.
        contextlib.chdir(empty_folder),
        # Ray takes SIGTERM twice over: in Python to exit, in C++ to dump the stack and soon abort.
        replaced(utils, "set_sigterm_handler", do_nothing),
        replaced(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        # It prints a page for each dead worker; the pool says it in a line.
        replaced(worker, "listen_error_messages", do_nothing),
        # Under `uv run`, Ray would upload the current folder and build a new environment.
        replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        AuthenticationTokenLoader.instance().reset_cache()
        ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
        # Nothing reads these two, and closing them would wait for ever on a head that has frozen.
        for subscriber in ("gcs_error_subscriber", "gcs_log_subscriber"):
            delattr(worker.global_worker, subscriber)


def disconnect() -> None:
    with _signals_deferred():
        ray.shutdown()
        AuthenticationTokenLoader.instance().reset_cache()


def do_nothing(*args: object, **kwargs: object) -> None:
    """Takes the place of a part of Ray that has no switch."""


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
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
