"""A process for the local backend's tasks, since only a process can be ended once its time is up."""

import os
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, TimeoutError
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from evo_core.tasks import WorkerTask
from evo_workers.contract import Failed, PoolEvent, Request, TrainerError, Workload
from evo_workers.runner import Done, Runner, trainer_error

ATTEMPTS = 3  # at a task whose process dies, which may be none of its doing

_runner: Runner  # in the child


class Child:
    """It holds one workload at a time. A task that runs over fails at once: there is no other node to try."""

    def __init__(self, timeout: float, cpus: int, on_event: Callable[[PoolEvent], None]) -> None:
        self._timeout, self._cpus, self._on_event = timeout, cpus, on_event
        self._process: Any = None
        self._workload: Workload | None = None

    def run(self, request: Request) -> Generator[Done, None, None]:
        for task in request.tasks:
            yield self._attempt(request.workload, task)

    def close(self) -> None:
        if self._process is not None:
            self._process.shutdown(kill_workers=True)
        self._process = self._workload = None

    def _attempt(self, workload: Workload, task: WorkerTask[Any]) -> Done:
        began = time.monotonic()
        for _ in range(ATTEMPTS):
            self._prepare(workload)
            call = self._process.submit(_run, task)
            try:
                error = call.exception(self._timeout)
            except TimeoutError:
                reason = f"It gave no answer in {self._timeout:g} s."
                self.close()
                break
            if error is None:
                done: Done = call.result()
                return done
            if not isinstance(error, BrokenExecutor):
                raise _as_trainer_error(error)
            reason = f"It took down {ATTEMPTS} processes."
            self.close()
        self._on_event(PoolEvent("item_failed", f"Gave up on {task}. {reason}"))
        return Done(Failed(reason), time.monotonic() - began, 0.0)

    def _prepare(self, workload: Workload) -> None:
        if self._workload is not workload:
            self._process = self._process or ProcessPoolExecutor(
                1, initializer=_follow, initargs=[os.getpid()]
            )
            if error := self._process.submit(_build, workload, self._cpus).exception():
                self.close()
                raise _as_trainer_error(error)
            self._workload = workload


def _as_trainer_error(error: BaseException) -> TrainerError:
    if isinstance(error, TrainerError):
        return error
    return trainer_error("A timeout takes a process of its own, and the work could not pass to it", error)


def _follow(parent: int) -> None:
    """End when the driver does, even in the middle of a task."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _build(workload: Workload, cpus: int) -> None:
    global _runner
    _runner = Runner(workload, cpus)
    _runner.build()


def _run(task: WorkerTask[Any]) -> Done:
    [done] = _runner.run([task], independent=True)
    return done
