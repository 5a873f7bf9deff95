"""What runs on the nodes."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil
import ray

from evo_core.tasks import WorkerTask
from evo_workers.contract import TrainerError, Workload
from evo_workers.runner import Done, Runner, describe_machine


@dataclass(frozen=True)
class Identity:
    pid: int
    node: str
    host: str
    machine: str


class EvoWorker:
    """Keeps a runner for each workload. It returns a trainer's errors, so what is raised is Ray's."""

    def __init__(self, driver_path: Sequence[str], cpus: int) -> None:
        # Last, so that the user's own modules are found and yet shadow nothing.
        sys.path.extend(folder for folder in driver_path if folder not in sys.path)
        self._cpus = cpus
        self._runners: dict[int, Runner] = {}

    def ping(self) -> Identity:
        node = ray.get_runtime_context().get_node_id()
        host = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        return Identity(os.getpid(), node, host, describe_machine())

    def build(self, key: int, workload: Workload) -> TrainerError | None:
        runner = self._runners[key] = Runner(workload, self._cpus)
        try:
            runner.build()
        except TrainerError as error:
            del self._runners[key]
            return error
        return None

    def run(self, key: int, tasks: Sequence[WorkerTask[Any]], independent: bool) -> list[Done] | TrainerError:
        try:
            return list(self._runners[key].run(tasks, independent))
        except TrainerError as error:
            return error

    def release(self, key: int) -> None:
        self._runners.pop(key, None)


def find_frozen(pids: Sequence[int]) -> list[int]:
    """The processes on this node that are stopped and stay so. No amount of honest work looks like it."""
    if not (before := _stopped(pids)):
        return []
    time.sleep(2)  # profilers and CPU limiters stop a process too, but only for moments
    return [pid for pid, cpu_time in _stopped(list(before)).items() if cpu_time == before[pid]]


def _stopped(pids: Sequence[int]) -> dict[int, float]:
    """With the CPU time that each has used."""
    stopped = {}
    for pid in pids:
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).status() in (
                psutil.STATUS_STOPPED,
                psutil.STATUS_TRACING_STOP,
            ):
                stopped[pid] = sum(process.cpu_times()[:2])
    return stopped
