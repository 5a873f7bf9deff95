"""Spending a time budget: how long a generation and the final fit take, and so when to stop.

This decides only where a search ends. Nothing that a strategy sees depends on it.
"""

import time
from collections import deque

from evo.search.driver import Steps
from evo.search.scoring import Scorer
from evo.search.state import State
from evo_core.families.interface import Selection

AIM = 0.97  # of the budget; testing and storing the model take a little more
CLOSE_ENOUGH = 0.93  # a fitted model is not given up for what is left after this
PLANNING_SHARE = 0.03  # of the time, at most, goes to planning final models only to learn their cost


class Pace:
    """The clock of one call of `run` or `resume`."""

    def __init__(self, scorer: Scorer, budget: float | None, since: float) -> None:
        self._scorer, self._budget, self._since = scorer, budget, since
        self._recent: deque[tuple[float, float]] = deque(maxlen=3)  # generations' seconds and work
        self._mark = time.monotonic(), scorer.work
        self._fit_rate: float | None = None  # seconds for a unit of work
        self._selection: Selection | None = None
        self._planning, self._planned_at = 0.0, 0.0

    def note_generation(self) -> float:
        """Return the seconds since the last generation ended, as another ends."""
        (then, work), self._mark = self._mark, (time.monotonic(), self._scorer.work)
        self._recent.append((self._mark[0] - then, self._mark[1] - work))
        return self._recent[-1][0]

    def has_time_for(self, generations: int) -> bool:
        """Return whether the run ends nearer to its budget with so many more generations than one less."""
        if self._budget is None:
            return True
        if not self._recent:
            return generations == 1 or self._spent() < self._budget
        seconds = sum(seconds for seconds, _ in self._recent) / len(self._recent)
        return self._spent() + (generations - 0.5) * seconds + self._reserve() < AIM * self._budget

    def plan(self, state: State) -> Steps[None]:
        """Learn what the final model would cost now, unless that was learnt lately and the end is far."""
        is_due = time.monotonic() - self._planned_at > self._planning / PLANNING_SHARE
        if self._budget is not None and state.finalists and (is_due or not self.has_time_for(3)):
            began = time.monotonic()
            self._selection = yield from self._scorer.select(state)
            self._planned_at = time.monotonic()
            self._planning = self._planned_at - began

    def fit_and_see(self, state: State) -> Steps[bool]:
        """Fit the final model, and return whether that was so quick that the search should go on."""
        if self._budget is None or not state.finalists:
            return False
        self._selection = yield from self._scorer.select(state)
        began, work = time.monotonic(), self._scorer.work
        yield from self._scorer.fit(self._selection)
        self._mark = time.monotonic(), self._scorer.work
        if self._scorer.work > work:
            self._fit_rate = (self._mark[0] - began) / (self._scorer.work - work)
        return self._spent() < CLOSE_ENOUGH * self._budget and self.has_time_for(1)

    def _spent(self) -> float:
        return time.monotonic() - self._since

    def _reserve(self) -> float:
        """The seconds that the final fit will take."""
        if self._selection is None:
            return 0.0
        seconds, work = (sum(column) for column in zip(*self._recent, strict=True))
        guess = self._scorer.fit_factor * seconds / work if work else 0.0
        jobs = zip(self._selection.jobs, self._selection.costs, strict=True)
        due = self._scorer.span([cost for job, cost in jobs if job not in self._scorer.fitted])
        # A further generation may well replace some of what is fitted already.
        due = max(due, self._scorer.span(self._selection.costs) / 2)
        return self._planning + due * (guess if self._fit_rate is None else self._fit_rate)
