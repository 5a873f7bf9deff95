"""The open requests: which batch is next, and what becomes of one that loses its worker."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evo_workers.contract import Failed, PoolEvent, Reply, Request, TrainerError, Workload
from evo_workers.runner import Done
from evo_workers.scheduling.batches import Attempt, Batch, Fault, OpenRequest, Stage, batch_count, cut
from evo_workers.scheduling.timing import Timing

# Failing an innocent task would change the run's answer, so the bar is high.
STRIKES = 5
# So many failed tasks and not one result mean that the trainer is broken, not the tasks.
HOPELESS_AFTER = 6
# Quick independent tasks travel together, or the driver could not keep up with the workers.
SHORTEST_BATCH = 0.2  # seconds
BATCHES_PER_SECOND = 500


class Early(NamedTuple):
    """One result of a request that is still open."""

    request: Request
    position: int
    result: object
    seconds: float


class Backlog:
    """Serves the urgent and then the oldest request first, since its search is waiting to breed the next."""

    def __init__(self, timing: Timing, on_event: Callable[[PoolEvent | Early], None]) -> None:
        self._timing, self._on_event = timing, on_event
        self._open: set[OpenRequest] = set()
        self._uncut: deque[OpenRequest] = deque()  # cut late, when the number of free workers is known
        self._queue: deque[Batch] = deque()
        self._proven: set[Workload] = set()  # those that have given a result
        self._replies: list[Reply] = []
        self.open_tasks = 0

    def add(self, request: Request) -> None:
        source = OpenRequest(request)
        self._open.add(source)
        (self._uncut.appendleft if request.urgent else self._uncut.append)(source)
        self.open_tasks += len(request.tasks)

    def take_replies(self) -> list[Reply]:
        replies, self._replies = self._replies, []
        return replies

    def next_batch(self, *, workers: int, idle: int) -> Batch | None:
        """What one of the `idle` workers, out of `workers`, should do now."""
        while self._queue:
            if (batch := self._queue.popleft()).wanted:
                return batch
        while self._uncut and self._uncut[0].closed:
            self._uncut.popleft()
        if not self._uncut:
            return None
        if self._uncut[0].request.independent:
            return self._longest_tasks(self._uncut[0], max(workers, 1))
        parts = batch_count(
            workers=workers, idle=idle, open_requests=len(self._open), uncut_requests=len(self._uncut)
        )
        source = self._uncut.popleft()
        batches = [Batch(source, span) for span in cut(source.request.costs, parts)]
        self._queue.extend(sorted(batches, key=lambda batch: -batch.cost))
        return self._queue.popleft()

    def answer(self, batch: Batch, results: Sequence[Done], seconds: float) -> None:
        if batch.wanted:
            self._timing.record(batch, seconds)
            self._proven.add(batch.request.workload)
            self._record(batch, results)

    def abort(self, batch: Batch, error: TrainerError) -> None:
        """End the batch's whole request."""
        if batch.wanted:
            self._close(batch.source)
            self._replies.append(Reply(batch.request, (), error))

    def retry(self, attempt: Attempt, fault: Fault) -> None:
        """Send a lost batch again, in smaller parts, until what takes workers down stands alone."""
        batch = attempt.batch
        if not batch.wanted:
            return
        batch.lost_a_worker = True
        # Only a suspect's stages are confirmed one by one, so only there is the blame certain.
        if batch.suspect and not fault.blameless:
            batch.build_strikes += attempt.stage is Stage.BUILD
            batch.task_strikes += attempt.stage is Stage.RUN and len(batch.indices) == 1
        if batch.running:
            return  # its duplicate may yet answer
        if batch.build_strikes >= STRIKES:
            message = f"Building the trainer took down {STRIKES} workers. The last {fault.reason}."
            self.abort(batch, TrainerError(message))
        elif batch.task_strikes >= STRIKES:
            self._fail_task(batch, fault)
        elif attempt.stage is Stage.RUN and len(batch.indices) > 1:
            self._split(batch)
        else:
            self._queue.appendleft(replace(batch, suspect=True))

    def drop(self, workload: Workload) -> None:
        for source in [source for source in self._open if source.request.workload is workload]:
            self._close(source)
        self._uncut = deque(source for source in self._uncut if not source.closed)
        self._queue = deque(batch for batch in self._queue if batch.wanted)
        self._replies = [reply for reply in self._replies if reply.request.workload is not workload]
        self._proven.discard(workload)
        self._timing.forget(workload)

    def _longest_tasks(self, source: OpenRequest, workers: int) -> Batch:
        """Longest processing time first (Graham, 1969), so that only short tasks are left at the end.

        A batch of quick tasks holds at most half of a worker's share of the rest, as in factoring
        (Hummel, Schonberg and Flynn, 1992).
        """
        request = source.request
        if source.unsent is None:
            source.unsent = deque(np.argsort(np.negative(request.costs), kind="stable").tolist())
        most = len(source.unsent) // (2 * workers)
        indices = [source.unsent.popleft()]
        each = self._timing.seconds_for(request, request.costs[indices[0]])
        enough = max(SHORTEST_BATCH, workers / BATCHES_PER_SECOND)
        while each is not None and len(indices) < most and len(indices) * each < enough:
            indices.append(source.unsent.popleft())
        if not source.unsent:
            self._uncut.popleft()
        return Batch(source, indices)

    def _split(self, batch: Batch) -> None:
        indices, middle = batch.indices, len(batch.indices) // 2
        halves = [indices[:middle], indices[middle:]]
        if batch.request.workload not in self._proven:
            # Trying tasks from all over the request, each alone, soon shows whether any can work.
            self._queue.appendleft(Batch(batch.source, indices[middle : middle + 1], suspect=True))
            halves[1] = indices[middle + 1 :]
        self._queue.extend(Batch(batch.source, half, suspect=True) for half in halves if half)

    def _fail_task(self, batch: Batch, fault: Fault) -> None:
        source, request = batch.source, batch.request
        source.failed_tasks += 1
        reason = f"It took down {STRIKES} workers. The last {fault.reason}."
        enough_evidence = max(2, min(HOPELESS_AFTER, len(request.tasks)))
        if request.workload not in self._proven and source.failed_tasks >= enough_evidence:
            message = f"Every genome tried kills or hangs its worker. The last worker {fault.reason}."
            self.abort(batch, TrainerError(message))
            return
        self._record(batch, [Done(Failed(reason), 0.0, 0.0)])
        if fault.depends_on_machine:
            reason += " It might finish on another machine, or with a higher limit, and change the answer."
        self._on_event(PoolEvent("item_failed", f"Gave up on {batch.tasks[0]}. {reason}"))

    def _record(self, batch: Batch, results: Sequence[Done]) -> None:
        source = batch.source
        batch.answered = True
        source.results.update(zip(batch.indices, results, strict=True))
        if source.request.on_result:
            for index, done in zip(batch.indices, results, strict=True):
                self._on_event(Early(source.request, index, done.result, done.seconds))
        if len(source.results) == len(source.request.tasks):
            self._close(source)
            in_order = [source.results[index] for index in range(len(source.results))]
            values, seconds, cpu_seconds = map(list, zip(*in_order, strict=True))
            self._replies.append(Reply(source.request, values, None, sum(cpu_seconds), seconds))

    def _close(self, source: OpenRequest) -> None:
        source.closed = True
        self._open.remove(source)
        self.open_tasks -= len(source.request.tasks)
