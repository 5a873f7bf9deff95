"""The evaluator on Ray. It has no thread of its own: it works inside `submit` and `collect`."""

import time
from collections.abc import Callable
from functools import partial
from itertools import count

from evo_workers.contract import PoolEvent, Reply, Request, TrainerError, Workload
from evo_workers.ray.calls import NODE_LOST, Calls, ask_if_frozen, diagnose
from evo_workers.ray.fleet import Fleet, Worker
from evo_workers.ray.inbox import Inbox, Outcome
from evo_workers.ray.shipment import Shipment
from evo_workers.scheduling.backlog import Backlog
from evo_workers.scheduling.batch import Attempt, Batch, Fault, Stage
from evo_workers.scheduling.timing import Timing, is_in_the_way
from evo_workers.trainer import trainer_error

PATROL_EVERY = 0.1  # seconds between looks at the running attempts
SURVEY_EVERY = 1.0  # and at the cluster


class RayPool:
    def __init__(
        self,
        *,
        limit: int | None,
        private: bool,
        genome_timeout: float | None,
        on_event: Callable[[PoolEvent], None],
    ) -> None:
        self._on_event = on_event
        self._inbox = Inbox()
        self._fleet = Fleet(self._inbox, limit, private, on_event)
        self._backlog = Backlog(on_event)
        self._timing = Timing(genome_timeout)
        self._attempts: dict[Worker, Attempt] = {}
        self._shipments: dict[Workload, Shipment] = {}
        self._keys = count()
        self._most_items = 0  # the count of open items drops to 0 between generations; its peak does not
        self._next_patrol = self._next_survey = 0.0
        self._fleet.resize(items=0)

    @property
    def workers(self) -> int:
        return len(self._fleet.ready)

    def submit(self, request: Request) -> None:
        self._backlog.add(request)
        if self._backlog.open_items > self._most_items:
            self._most_items = self._backlog.open_items
            self._next_survey = 0.0
        self._inbox.handle_arrivals(wait=0)
        self._dispatch()

    def collect(self) -> list[Reply]:
        wait = 0.0
        while True:
            self._inbox.handle_arrivals(wait)
            if time.monotonic() >= self._next_survey:
                self._survey()
            self._dispatch()
            if time.monotonic() >= self._next_patrol:
                self._patrol()
                self._unload_store()
            if not self._backlog.awaits_reply:
                return self._backlog.take_replies()
            wait = PATROL_EVERY

    def release(self, workload: Workload) -> None:
        self._backlog.drop(workload)
        self._timing.forget(workload)
        self._most_items = self._backlog.open_items
        if shipment := self._shipments.pop(workload, None):
            for worker in self._fleet.ready:
                if shipment.key in worker.built or worker in self._attempts:
                    worker.actor.release.remote(shipment.key)
                worker.built.discard(shipment.key)
                worker.warm.discard(shipment.key)

    def close(self) -> None:
        self._fleet.close()

    def _dispatch(self) -> None:
        self._fleet.give_way()
        idle = self._fleet.idle
        workers = self._fleet.expected() if idle else 0
        while idle and (batch := self._backlog.next_batch(workers=workers, idle=len(idle))):
            self._start(batch)

    def _start(self, batch: Batch) -> None:
        self._fleet.head.check_own_node()
        workload = batch.request.workload
        if workload not in self._shipments:
            self._shipments[workload] = Shipment(next(self._keys), workload)
        try:
            calls = Calls(self._fleet.idle[-1], self._shipments[workload], batch)
        except Exception as error:
            self._backlog.abort(batch, trainer_error("The workload could not be sent to Ray", error))
            return
        worker = self._fleet.idle.pop()
        attempt = Attempt(batch, Stage.PING, time.monotonic(), warm=calls.shipment.key in worker.warm)
        self._attempts[worker] = attempt
        batch.running += 1
        self._advance(worker, calls)

    def _advance(self, worker: Worker, calls: Calls) -> None:
        self._attempts[worker].stage, call = calls.next()
        self._inbox.expect(call, partial(self._on_answer, worker, calls))

    def _on_answer(self, worker: Worker, calls: Calls, outcome: Outcome) -> None:
        if (attempt := self._attempts.get(worker)) is None:
            return  # the worker was dismissed meanwhile
        batch = attempt.batch
        answer = outcome.value if outcome.error is None else diagnose(outcome.error)
        if isinstance(answer, Fault):
            self._replace(worker, answer if self._fleet.head.still_has(worker.identity.node) else NODE_LOST)
            return
        current = self._shipments.get(batch.request.workload) is calls.shipment  # not released meanwhile
        if isinstance(answer, TrainerError):
            self._backlog.abort(batch, answer)
        elif attempt.stage is not Stage.RUN:
            if attempt.stage is Stage.BUILD and current:
                worker.built.add(calls.shipment.key)
            if current or not batch.suspect:  # a suspect's later calls are unsent, and now pointless
                attempt.since = outcome.at
                self._advance(worker, calls)
                return
        elif current:
            worker.warm.add(calls.shipment.key)
            if batch.wanted:
                self._timing.record(batch, outcome.at - attempt.since)
            self._backlog.answer(batch, answer)
        del self._attempts[worker]
        batch.running -= 1
        self._fleet.idle.append(worker)

    def _patrol(self) -> None:
        now = time.monotonic()
        self._next_patrol = now + PATROL_EVERY
        for worker, attempt in list(self._attempts.items()):
            if not attempt.batch.wanted and attempt.unwanted_since is None:
                attempt.unwanted_since = now
            if is_in_the_way(attempt, now):
                self._replace(worker, Fault("was still at a batch that is no longer needed"), hung=True)
            elif now - attempt.since > (deadline := self._timing.deadline(attempt)):
                self._replace(worker, Fault(f"gave no answer in {deadline:g} s"), hung=True)
            elif self._fleet.idle and self._timing.is_straggling(attempt, now):
                self._start(attempt.batch)
            elif self._timing.is_due_for_check(attempt, now) and self._fleet.head.answers:
                attempt.checked_at = now
                self._inbox.expect(ask_if_frozen(worker), partial(self._on_checked, worker))

    def _unload_store(self) -> None:
        for shipment in self._shipments.values():
            if not shipment.is_worth_sharing or self._fleet.all_have_built(shipment.key):
                shipment.let_go()

    def _on_checked(self, worker: Worker, frozen: Outcome) -> None:
        if frozen.value and worker in self._fleet.ready:
            self._replace(worker, Fault("was frozen"), hung=True)

    def _survey(self) -> None:
        self._fleet.resize(self._most_items)
        for worker in [w for w in self._fleet.ready if w.identity.node not in self._fleet.head.nodes]:
            self._replace(worker, NODE_LOST)
        self._fleet.report()
        self._next_survey = time.monotonic() + SURVEY_EVERY

    def _replace(self, worker: Worker, fault: Fault, *, hung: bool = False) -> None:
        self._fleet.dismiss(worker)
        if not fault.blameless:  # else the next survey finds out how much room is left
            self._fleet.refill()
        message = f"Worker {worker.identity.pid} at {worker.identity.host} {fault.reason}."
        attempt = self._attempts.pop(worker, None)
        if attempt is not None and attempt.batch.wanted:
            message += " Its batch is tried again."
        self._on_event(PoolEvent("worker_hung" if hung else "worker_lost", message))
        if attempt is not None:
            attempt.batch.running -= 1
            self._backlog.retry(attempt, fault)
