"""Progress on stderr: a live bar on a terminal, and plain lines anywhere else."""

import math
import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from evo.cli.columns import show_columns
from evo.cli.terminal import note, say
from evo.running.observer import Observer
from evo.search.result import HistoryRow
from evo.search.settings import SearchSettings


class TerminalProgress(Observer):
    """Shows what an `Observer` hears. The live bar lasts for a `with` block."""

    def __init__(self) -> None:
        self._is_live = sys.stderr.isatty()
        columns = SpinnerColumn(), BarColumn(24), TextColumn("{task.description}", markup=False)
        console = Console(stderr=True)
        self._bar = Progress(
            *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4
        )
        self._task = self._bar.add_task("starting", total=None)
        self._done = self._free = self._total = 0
        self._budget, self._since = math.inf, time.monotonic()

    def __enter__(self) -> Self:
        if self._is_live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_live:
            self._bar.stop()

    def inferred(self, columns: Sequence[tuple[str, str]], notes: Sequence[str]) -> None:
        self.__exit__()
        show_columns(columns)
        for text in notes:
            note(text)
        self.__enter__()

    def started(self, generation: int, settings: SearchSettings) -> None:
        self._begin(generation, settings.last_generation, settings.time_budget)
        if generation:
            say(f"Resuming after generation {generation}.")

    def advanced(self, row: HistoryRow) -> None:
        total = f"/{self._total}" if self._total else ""
        self._update(row.generation, f"generation {row.generation}{total}  best {row.best:.5g}")

    def planned(self, finished: int, cells: int) -> None:
        self._begin(finished, cells)

    def cell_ended(self, name: str) -> None:
        self._update(self._done + 1, f"cell {self._done + 1}/{self._total}  {name}")

    def inform(self, message: str) -> None:
        say(message)

    def warn(self, message: str) -> None:
        say(f"Warning: {message}")

    def _begin(self, done: int, total: int | None, budget: float | None = None) -> None:
        self._done = self._free = done  # steps that took no time here say nothing of the pace
        self._total, self._budget, self._since = total or 0, budget or math.inf, time.monotonic()

    def _update(self, done: int, text: str) -> None:
        self._done, spent = done, time.monotonic() - self._since
        by_pace = spent / (done - self._free) * (self._total - done) if self._total else math.inf
        left = max(0, min(by_pace, self._budget - spent))
        line = f"{text}  {timedelta(seconds=round(left))} left" if left < math.inf else text
        if self._is_live:
            total = spent + left + 1e-3 if left < math.inf else None
            self._bar.update(self._task, description=line, total=total, completed=spent)
        else:
            say(line)
