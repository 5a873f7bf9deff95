"""What the pool's thread has to do: finished Ray calls, and the caller's orders.

Unlike `ray.wait`, this costs nothing for a call that is still running.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any


@dataclass(frozen=True)
class Outcome:
    value: Any
    error: BaseException | None
    at: float  # when it arrived


class Inbox:
    def __init__(self) -> None:
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def post(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)

    def expect(self, call: Future[Any], handle: Callable[[Outcome], None]) -> None:
        def arrive(_: object) -> None:
            error = call.exception()
            self.post(partial(handle, Outcome(None if error else call.result(), error, time.monotonic())))

        call.add_done_callback(arrive)

    def work(self, wait: float) -> None:
        """Do all that is there, after waiting up to `wait` seconds for the first."""
        while True:
            try:
                task = self._tasks.get(timeout=wait)
            except Empty:
                return
            task()
            wait = 0
