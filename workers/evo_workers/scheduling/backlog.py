"""The open requests: which batch is next, and what becomes of one that loses its worker."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from evo_workers.contract import Failed, PoolEvent, Reply, Request, TrainerError, Workload
from evo_workers.scheduling.batch import Attempt, Batch, Fault, Stage, Ticket
from evo_workers.scheduling.cutting import batch_count, cut

# Failing an innocent item would change the run's answer, so the bar is high.
STRIKES = 5
# So many failed items and not one result mean that the trainer is broken, not the items.
HOPELESS_AFTER = 6


class Backlog:
    def __init__(self, on_event: Callable[[PoolEvent], None]) -> None:
        self._on_event = on_event
        self._open: set[Ticket] = set()
        self._uncut: deque[Ticket] = deque()  # cut late, when the number of free workers is known
        self._queue: deque[Batch] = deque()
        self._proven: set[Workload] = set()  # those that have given a result
        self._replies: list[Reply] = []
        self.open_items = 0

    @property
    def awaits_reply(self) -> bool:
        return bool(self._open) and not self._replies

    def add(self, request: Request) -> None:
        ticket = Ticket(request, [None] * len(request.items), len(request.items))
        self._open.add(ticket)
        self._uncut.append(ticket)
        self.open_items += len(request.items)

    def take_replies(self) -> list[Reply]:
        replies, self._replies = self._replies, []
        return replies

    def next_batch(self, *, workers: int, idle: int) -> Batch | None:
        while self._queue:
            if (batch := self._queue.popleft()).wanted:
                return batch
        if not self._uncut:
            return None
        parts = batch_count(
            workers=workers, idle=idle, open_requests=len(self._open), uncut_requests=len(self._uncut)
        )
        ticket = self._uncut.popleft()
        self._queue.extend(Batch(ticket, span) for span in cut(ticket.request.costs, parts))
        return self._queue.popleft()

    def answer(self, batch: Batch, results: Sequence[object]) -> None:
        if batch.wanted:
            self._proven.add(batch.request.workload)
            self._record(batch, results)

    def abort(self, batch: Batch, error: TrainerError) -> None:
        """End the batch's whole request."""
        if batch.wanted:
            self._close(batch.ticket)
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
            batch.item_strikes += attempt.stage is Stage.RUN and len(batch.span) == 1
        if batch.running:
            return  # its duplicate may yet answer
        if batch.build_strikes >= STRIKES:
            message = f"Building the trainer took down {STRIKES} workers. The last {fault.reason}."
            self.abort(batch, TrainerError(message))
        elif batch.item_strikes >= STRIKES:
            self._fail_item(batch, fault)
        elif attempt.stage is Stage.RUN and len(batch.span) > 1:
            self._split(batch)
        else:
            self._queue.appendleft(replace(batch, suspect=True))

    def drop(self, workload: Workload) -> None:
        for ticket in [ticket for ticket in self._open if ticket.request.workload is workload]:
            self._close(ticket)
        self._uncut = deque(ticket for ticket in self._uncut if not ticket.closed)
        self._queue = deque(batch for batch in self._queue if batch.wanted)
        self._replies = [reply for reply in self._replies if reply.request.workload is not workload]
        self._proven.discard(workload)

    def _split(self, batch: Batch) -> None:
        span, middle = batch.span, len(batch.span) // 2
        halves = [span[:middle], span[middle:]]
        if batch.request.workload not in self._proven:
            # Trying items from all over the request, each alone, soon shows whether any can work.
            self._queue.appendleft(Batch(batch.ticket, span[middle : middle + 1], suspect=True))
            halves[1] = span[middle + 1 :]
        self._queue.extend(Batch(batch.ticket, half, suspect=True) for half in halves if half)

    def _fail_item(self, batch: Batch, fault: Fault) -> None:
        ticket, request = batch.ticket, batch.request
        ticket.failed_items += 1
        reason = f"It took down {STRIKES} workers. The last {fault.reason}."
        enough_evidence = max(2, min(HOPELESS_AFTER, len(request.items)))
        if request.workload not in self._proven and ticket.failed_items >= enough_evidence:
            message = f"Every genome tried kills or hangs its worker. The last worker {fault.reason}."
            self.abort(batch, TrainerError(message))
        else:
            self._record(batch, [Failed(reason)])
            self._on_event(PoolEvent("item_failed", f"Gave up on the genome {batch.items[0]}. {reason}"))

    def _record(self, batch: Batch, results: Sequence[object]) -> None:
        ticket = batch.ticket
        batch.answered = True
        ticket.results[batch.span.start : batch.span.stop] = results
        ticket.unanswered -= len(batch.span)
        if not ticket.unanswered:
            self._close(ticket)
            self._replies.append(Reply(ticket.request, ticket.results))

    def _close(self, ticket: Ticket) -> None:
        ticket.closed = True
        self._open.remove(ticket)
        self.open_items -= len(ticket.request.items)
