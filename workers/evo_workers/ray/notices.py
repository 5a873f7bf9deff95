"""What the user hears about the fleet: each thing once, and a reminder while nothing can run."""

import time
from collections.abc import Callable

from evo_workers.contract import PoolEvent
from evo_workers.machine import describe_machine
from evo_workers.ray.actor import Identity

FIRST_REMINDER = 5.0  # seconds without a worker
LATER_REMINDERS = 30.0


class Notices:
    def __init__(self, on_event: Callable[[PoolEvent], None]) -> None:
        self._on_event = on_event
        self._size = 0
        self._said: set[str] = set()
        self._remind_at: float | None = None

    def size(self, workers: int) -> None:
        if workers != self._size:
            self._size = workers
            self._on_event(PoolEvent("resized", f"Running on {_count(workers, 'worker')}."))

    def capacity(self, asked: int | None, cpus: int) -> None:
        if asked is not None and asked > cpus > 0:
            message = f"Asked for {asked} workers, but Ray has {_count(cpus, 'CPU')}: using what there is."
            self._warn_once("capacity", message)

    def machine(self, worker: Identity) -> None:
        if worker.machine != describe_machine():
            self._warn_once(
                worker.machine,
                f"A worker at {worker.host} has {worker.machine}, but the driver has {describe_machine()}. "
                "Results may differ between runs.",
            )

    def start_failure(self, error: BaseException) -> None:
        cause = str(error).strip().rpartition("\n")[2]
        self._warn_once("start", f"A worker could not start, and will be tried again: {cause}")

    def waiting(self, workers: int, cpus: int) -> None:
        now = time.monotonic()
        if workers:
            self._remind_at = None
        elif self._remind_at is None:
            self._remind_at = now + FIRST_REMINDER
        elif now >= self._remind_at:
            self._remind_at = now + LATER_REMINDERS
            why = f"the cluster has {_count(cpus, 'CPU')}, busy or starting" if cpus else "no node has a CPU"
            self._on_event(PoolEvent("waiting", f"Waiting for a worker: {why}."))

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self._on_event(PoolEvent("warning", message))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
