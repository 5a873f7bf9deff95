"""A driver that makes no progress says what it waits for."""

import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evo_workers.contract import PoolEvent

FIRST_NOTICE = 120.0  # seconds without progress, at the least


class Watchdog:
    """It speaks from a thread of its own, at doubling intervals, and learns how long is usual."""

    def __init__(self, on_event: Callable[[PoolEvent], None] = lambda event: None) -> None:
        self._on_event, self._driver = on_event, threading.get_ident()
        self._describe: Callable[[], str] | None = None
        self._since, self._patience, self._notices = time.monotonic(), FIRST_NOTICE, 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        ended = threading.Event()
        threading.Thread(target=self._watch, args=[ended], name="evo-watchdog", daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    @contextmanager
    def waiting_for(self, describe: Callable[[], str]) -> Iterator[None]:
        """Say that for the block. Outside of one, a notice names the code that the driver is in."""
        before, self._describe = self._describe, describe
        try:
            yield
        finally:
            self._describe = before

    def note_progress(self) -> None:
        now = time.monotonic()
        self._since, self._patience, self._notices = now, max(self._patience, 2 * (now - self._since)), 0

    def _watch(self, ended: threading.Event) -> None:
        while not ended.wait(FIRST_NOTICE / 20):
            if (seconds := time.monotonic() - self._since) > self._patience * 2**self._notices:
                self._notices += 1
                describe = self._describe
                what = f"waits for {describe()}" if describe else f"is in {position(self._driver)}"
                self._on_event(
                    PoolEvent("waiting", f"Nothing has finished for {seconds:.0f} s. The driver {what}.")
                )


def position(thread: int | None) -> str:
    """Return the innermost calls of a thread."""
    frame = sys._current_frames().get(thread or 0)
    calls = traceback.extract_stack(frame, limit=3)[::-1] if frame else []
    return ", called by ".join(f"{call.name} ({Path(call.filename).name}:{call.lineno})" for call in calls)
