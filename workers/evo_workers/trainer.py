"""A workload's trainer as one worker keeps it, in process or inside an actor."""

import platform
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from evo_core.bundle import Bundle
from evo_core.threads import ONE_THREAD_ENVIRONMENT, one_blas_thread
from evo_workers.contract import Handler, TrainerError, Workload
from evo_workers.environment import temporary_environment


class Work(NamedTuple):
    results: list[object]
    cpu_seconds: float


class Trainer:
    """A workload's handler, built at first use, with its results and its errors checked."""

    def __init__(self, workload: Workload, cpus: int) -> None:
        self._workload = workload
        self._threads = cpus if workload.threaded else 1
        self._handler: Handler | None = None

    def build(self) -> Handler:
        if self._handler is None:
            try:
                with self._thread_limit():
                    self._handler = self._workload.build(_read_only(self._workload.data))
            except (Exception, SystemExit) as error:
                raise trainer_error("The trainer could not be built", error) from error
        return self._handler

    def run(self, operation: str, items: Sequence[str]) -> Work:
        handler, started = self.build(), time.process_time()
        try:
            with self._thread_limit():
                results = list(handler(operation, items))
        except (Exception, SystemExit) as error:
            raise trainer_error(f"The trainer failed in {operation!r}", error) from error
        if len(results) != len(items):
            raise TrainerError(
                f"The trainer gave {len(results)} results for {len(items)} items in {operation!r}."
            )
        return Work(results, time.process_time() - started)

    def _thread_limit(self) -> AbstractContextManager[None]:
        return one_blas_thread() if self._threads == 1 else _threads(self._threads)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """For the libraries that are loaded, and for those that the trainer has yet to import."""
    with temporary_environment(dict.fromkeys(ONE_THREAD_ENVIRONMENT, str(count))), threadpool_limits(count):
        yield


def trainer_error(what_happened: str, cause: BaseException) -> TrainerError:
    """Holds its cause as text too, since not every exception survives the trip from an actor."""
    trace = "".join(traceback.format_exception(cause))
    error = TrainerError(f"{what_happened}: {type(cause).__name__}: {cause}\n\n{trace}")
    error.__cause__ = cause
    return error


def _read_only(data: Bundle) -> Bundle:
    """Views that refuse writes as Ray's arrays do, so that a trainer's bug shows on both backends."""
    views = {name: array.view() for name, array in data.arrays.items()}
    for view in views.values():
        view.flags.writeable = False
    return Bundle(data.meta, views)


@cache
def describe_machine() -> str:
    """What must match between two processes for their arithmetic to agree bit for bit."""
    return f"NumPy {np.__version__} on {_cpu_model() or platform.machine()}"


def _cpu_model() -> str | None:
    try:
        with Path("/proc/cpuinfo").open() as lines:
            return next((line.partition(":")[2].strip() for line in lines if "model name" in line), None)
    except OSError:
        return None
