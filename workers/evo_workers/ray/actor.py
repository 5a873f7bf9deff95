"""What runs on the nodes."""

import os
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass

import psutil
import ray

from evo_workers.contract import TrainerError, Workload
from evo_workers.machine import describe_machine
from evo_workers.trainer import Trainer


@dataclass(frozen=True)
class Identity:
    pid: int
    node: str
    host: str
    machine: str


class EvoWorker:
    """Keeps a trainer for each workload. It returns a trainer's errors, so what is raised is Ray's."""

    def __init__(self, driver_path: Sequence[str]) -> None:
        # Last, so that the user's own families are found and yet shadow nothing.
        sys.path.extend(folder for folder in driver_path if folder not in sys.path)
        self._trainers: dict[int, Trainer] = {}

    def ping(self) -> Identity:
        node = ray.get_runtime_context().get_node_id()
        host = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        return Identity(os.getpid(), node, host, describe_machine())

    def build(self, key: int, workload: Workload) -> TrainerError | None:
        trainer = self._trainers[key] = Trainer(workload)
        try:
            trainer.build()
        except TrainerError as error:
            del self._trainers[key]
            return error
        return None

    def run(self, key: int, operation: str, items: Sequence[str]) -> list[object] | TrainerError:
        try:
            return self._trainers[key].run(operation, items)
        except TrainerError as error:
            return error

    def release(self, key: int) -> None:
        self._trainers.pop(key, None)


def is_frozen(pid: int) -> bool:
    """Whether a process on this node is stopped and stays so. No amount of honest work looks like it."""
    process = psutil.Process(pid)
    if process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
        return False
    before = process.cpu_times()
    time.sleep(2)  # profilers and CPU limiters stop a process too, but only for moments
    return process.cpu_times() == before and process.status() != psutil.STATUS_SLEEPING
