"""Finished Ray calls, handled on the caller's thread.

Unlike `ray.wait`, this costs nothing per call still running, and it sleeps in Python, where any
exception from a signal handler gets through.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

import ray


@dataclass(frozen=True)
class Outcome:
    value: Any
    error: BaseException | None
    at: float  # when it arrived, which may be long before the caller comes to collect


class Inbox:
    def __init__(self) -> None:
        self._arrivals: SimpleQueue[tuple[Callable[[Outcome], None], Outcome]] = SimpleQueue()

    def expect(self, call: "ray.ObjectRef[Any]", handle: Callable[[Outcome], None]) -> None:
        def arrive(future: Any) -> None:
            error = future.exception()
            outcome = Outcome(None if error else future.result(), error, time.monotonic())
            self._arrivals.put((handle, outcome))

        call.future().add_done_callback(arrive)

    def handle_arrivals(self, wait: float) -> None:
        """Handle all that has arrived, after waiting up to `wait` seconds for the first."""
        while True:
            try:
                handle, outcome = self._arrivals.get(timeout=wait)
            except Empty:
                return
            handle(outcome)
            wait = 0
