"""How long an attempt may take before it is duplicated, checked on, or given up. All in seconds."""

from collections import deque
from statistics import median

from evo_workers.contract import Workload
from evo_workers.scheduling.batch import Attempt, Batch, Stage

MINUTE = 60.0
DAY = 24 * 60 * MINUTE
RESTART = 1.0  # about what it costs to replace a worker
TRANSIT = 1.0  # allowed for the trip there and back, beyond the user's timeout
WARM_UP = 10.0  # what a worker's first batch may spend on imports and caches


class Timing:
    def __init__(self, genome_timeout: float | None) -> None:
        self._genome_timeout = genome_timeout
        self._recent: dict[Workload, dict[str, deque[tuple[float, float]]]] = {}  # (cost, seconds)

    def record(self, batch: Batch, seconds: float) -> None:
        by_operation = self._recent.setdefault(batch.request.workload, {})
        by_operation.setdefault(batch.request.operation, deque(maxlen=9)).append((batch.cost, seconds))

    def forget(self, workload: Workload) -> None:
        self._recent.pop(workload, None)

    def expected(self, batch: Batch) -> float | None:
        """Errs on the long side: with its fixed cost, a small batch may be no quicker than a large one."""
        recent = self._recent.get(batch.request.workload, {}).get(batch.request.operation)
        if not recent:
            return None
        return median(
            seconds * (batch.cost / cost if batch.cost > cost > 0 else 1) for cost, seconds in recent
        )

    def deadline(self, attempt: Attempt) -> float:
        """How long the current stage may last. Limits of our own double with each strike."""
        batch, timeout = attempt.batch, self._genome_timeout
        if attempt.stage is Stage.PING:
            return MINUTE
        if attempt.stage is Stage.BUILD:
            return (DAY if timeout is None else max(MINUTE, timeout)) * 2.0**batch.build_strikes
        if timeout is not None:
            return timeout * len(batch.span) + TRANSIT
        expected = self.expected(batch)
        return (DAY if expected is None else max(10 * MINUTE, 100 * expected)) * 2.0**batch.item_strikes

    def is_straggling(self, attempt: Attempt, now: float) -> bool:
        """Whether an idle worker should race it. Ordinary scatter must not trigger this."""
        batch, elapsed = attempt.batch, now - attempt.since
        if elapsed < RESTART or not batch.wanted or batch.running > 1 or batch.lost_a_worker:
            return False
        expected = self.expected(batch)
        return expected is not None and elapsed > 2.5 * expected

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
