"""How long an attempt may take before it is duplicated, checked on, or given up. All in seconds."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable
from typing import NamedTuple

from evo_workers.contract import Request, Workload
from evo_workers.scheduling.batches import Attempt, Batch, Stage

MINUTE = 60.0
DAY = 24 * 60 * MINUTE
RESTART = 1.0  # about what it costs to replace a worker
TRANSIT = 1.0  # allowed for the trip there and back, beyond the user's timeout
WARM_UP = 10.0  # what a worker's first batch may spend on imports and caches
WINDOW = 128  # batches that are remembered


class _Recent:
    """The times of the last batches of a kind."""

    def __init__(self) -> None:
        self.seconds: deque[float] = deque(maxlen=WINDOW)
        self.rates: deque[float] = deque(maxlen=WINDOW)  # seconds for a unit of cost
        self._summary: _Summary | None = None

    def add(self, cost: float, seconds: float) -> None:
        self.seconds.append(seconds)
        self.rates.append(seconds / cost if 0 < cost < math.inf else 0.0)
        self._summary = None

    def summary(self) -> "_Summary":
        if self._summary is None:
            seconds, rates = sorted(self.seconds), sorted(self.rates)
            middle = len(seconds) // 2
            self._summary = _Summary(seconds[middle], rates[middle], seconds[-1], rates[-1])
        return self._summary


class _Summary(NamedTuple):
    median_seconds: float
    median_rate: float
    max_seconds: float
    max_rate: float


class Timing:
    def __init__(self, genome_timeout: float | None) -> None:
        self._genome_timeout = genome_timeout
        self._recent: dict[Workload, dict[Hashable, _Recent]] = {}  # by the tasks' kind

    def record(self, batch: Batch, seconds: float) -> None:
        by_kind = self._recent.setdefault(batch.request.workload, defaultdict(_Recent))
        by_kind[batch.request.tasks[0].kind].add(batch.cost, seconds)

    def forget(self, workload: Workload) -> None:
        self._recent.pop(workload, None)

    def seconds_for(self, request: Request, cost: float) -> float | None:
        """The usual time for this much of an independent request, if its costs and the past tell."""
        past = self._past(request)
        return past.median_rate * cost if past and past.median_rate else None

    def expected(self, batch: Batch) -> float | None:
        """Errs on the long side: with its fixed cost, a small batch may be no quicker than a large one."""
        past = self._past(batch.request)
        return max(past.median_seconds, past.median_rate * batch.cost) if past else None

    def _longest(self, batch: Batch) -> float:
        """What it would take at the slowest pace seen lately."""
        past = self._past(batch.request)
        return max(past.max_seconds, past.max_rate * batch.cost) if past else 0.0

    def _past(self, request: Request) -> _Summary | None:
        recent = self._recent.get(request.workload, {}).get(request.tasks[0].kind)
        return recent.summary() if recent else None

    def deadline(self, attempt: Attempt) -> float:
        """How long the current stage may last. Limits of our own double with each strike."""
        batch, timeout = attempt.batch, self._genome_timeout
        if attempt.stage is Stage.PING:
            return MINUTE
        if attempt.stage is Stage.BUILD:
            return (DAY if timeout is None else max(MINUTE, timeout)) * 2.0**batch.build_strikes
        if timeout is not None:
            return timeout * len(batch.indices) + TRANSIT
        expected = self.expected(batch)
        limit = DAY if expected is None else max(10 * MINUTE, 100 * expected, 10 * self._longest(batch))
        return limit * 2.0**batch.task_strikes

    def is_straggling(self, attempt: Attempt, now: float) -> bool:
        """Whether an idle worker should race it. Ordinary scatter must not trigger this."""
        batch, elapsed = attempt.batch, now - attempt.since
        if elapsed < RESTART or not batch.wanted or batch.running > 1 or batch.lost_a_worker:
            return False
        expected = self.expected(batch)
        return expected is not None and elapsed > max(2.5 * expected, 1.5 * self._longest(batch))

    def is_due_for_check(self, attempt: Attempt, now: float) -> bool:
        """Whether to see if the worker is frozen. That costs a process, so the gaps double."""
        if attempt.checked_at is not None and attempt.checked_at > attempt.since:
            return now - attempt.checked_at > min(attempt.checked_at - attempt.since, 5 * MINUTE)
        expected = self.expected(attempt.batch)
        patience = WARM_UP if expected is None else min(max(4.0, 3 * expected), 5 * MINUTE)
        return now - attempt.since > patience


def is_in_the_way(attempt: Attempt, now: float) -> bool:
    """Whether a worker has gone on with an unwanted batch for so long that a new one is cheaper."""
    if attempt.unwanted_since is None or attempt.stage is Stage.BUILD:  # a new one must build too
        return False
    return now - max(attempt.unwanted_since, attempt.since) > (RESTART if attempt.warm else WARM_UP)
