"""Running tasks on one worker, in process or inside an actor."""

import platform
import re
import time
import traceback
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from evo_core.bundle import Bundle
from evo_core.tasks import Caught, WorkerTask, full_name
from evo_core.threads import ONE_THREAD_ENVIRONMENT, one_blas_thread
from evo_workers.contract import FAILED_IN, TrainerError, Workload
from evo_workers.environment import temporary_environment

LONGEST_CAUSE = 300  # characters


class Done(NamedTuple):
    """A task's result, and its share of the time of its batch."""

    result: object
    seconds: float
    cpu_seconds: float


class Runner:
    """Runs one workload's tasks on its host, which is built at first use."""

    def __init__(self, workload: Workload, cpus: int) -> None:
        self._workload = workload
        self._threads = cpus if workload.threaded else 1
        self._host: object = None

    def build(self) -> None:
        if self._host is None:
            try:
                with self._thread_limit():
                    self._host = self._workload.build(_read_only(self._workload.data))
            except (Exception, SystemExit) as error:
                raise trainer_error("The trainer could not be built", error) from error

    def run(self, tasks: Sequence[WorkerTask[Any]], independent: bool) -> Generator[Done, None, None]:
        """Yield the results in order, each as soon as it is there."""
        self.build()
        singly = independent or self._workload.catch  # an exception must be traced to its task
        with self._thread_limit():
            for batch in [[task] for task in tasks] if singly else [tasks]:
                began, cpu = time.perf_counter(), time.process_time()
                results = self._results(batch)
                times = (time.perf_counter() - began) / len(batch), (time.process_time() - cpu) / len(batch)
                yield from (Done(result, *times) for result in results)

    def _results(self, batch: Sequence[WorkerTask[Any]]) -> Sequence[object]:
        try:
            results = list(type(batch[0]).run_together(batch, self._host))
        except (Exception, SystemExit) as error:
            names = {name for kind in type(error).__mro__ for name in (kind.__name__, full_name(kind))}
            if names.isdisjoint(self._workload.catch) or isinstance(error, SystemExit):
                raise trainer_error(f"{FAILED_IN} {type(batch[0]).__name__}", error) from error
            # An object's address would differ from run to run.
            message = re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(str(error).split()))
            return [Caught(f"{type(error).__name__}: {message}".removesuffix(": ")[:LONGEST_CAUSE])]
        if len(results) != len(batch):
            raise TrainerError(f"The trainer gave {len(results)} results for {len(batch)} tasks.")
        return results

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
