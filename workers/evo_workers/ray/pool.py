"""The evaluator on Ray.

A thread of its own hands out the batches, so that workers get more while the caller breeds a generation or
writes a checkpoint. That thread owns all the state; the caller reaches it through two queues.
"""

import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from evo_workers.contract import PoolEvent, Reply, Request, Resources, TrainerError, Workload
from evo_workers.ray.actors import Actors, Worker
from evo_workers.ray.cluster import Cluster
from evo_workers.ray.inbox import Inbox, Outcome
from evo_workers.ray.worker import find_frozen
from evo_workers.runner import trainer_error
from evo_workers.scheduling.backlog import Backlog, Early
from evo_workers.scheduling.batches import Attempt, Batch, Fault, Stage
from evo_workers.scheduling.timing import Timing, is_in_the_way
from evo_workers.watchdog import Watchdog, position

PATROL_EVERY = 0.2  # seconds between looks at the running attempts
SURVEY_EVERY = 1.0  # and at the cluster
# Each Ray call gives up the GIL several times, and by default a busy caller then keeps it for 5 ms.
SWITCH_INTERVAL = 0.0002
STUCK_AFTER = 30.0  # seconds in one round of the pool's thread
CHEAP_TO_COPY = 8 << 20  # bytes
NODE_LOST = Fault("was lost with its node", blameless=True)

Message = Reply | Early | PoolEvent | BaseException


class RayPool:
    def __init__(
        self,
        cluster: Cluster,
        limit: int | None,
        resources: Resources,
        genome_timeout: float | None,
        on_event: Callable[[PoolEvent], None],
        watchdog: Watchdog,
    ) -> None:
        self._on_event, self._watchdog = on_event, watchdog
        self._open: Counter[Request] = Counter()
        self._error: BaseException | None = None
        self._outbox: SimpleQueue[Message] = SimpleQueue()
        self._dispatcher = Dispatcher(cluster, limit, resources, genome_timeout, self._outbox.put)
        self._thread = threading.Thread(target=self._dispatcher.run, name="evo-pool", daemon=True)
        self._thread.start()
        self._switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL)

    @property
    def workers(self) -> int:
        return len(self._dispatcher.actors.ready)

    def submit(self, request: Request) -> None:
        self._open[request] += 1
        self._dispatcher.inbox.post(partial(self._dispatcher.add, request))

    def collect(self) -> list[Reply]:
        with self._watchdog.waiting_for(self._awaited):
            return self._collect()

    def _awaited(self) -> str:
        if time.monotonic() - self._dispatcher.active_at > STUCK_AFTER:
            return f"Ray, which has not returned from {position(self._thread.ident)}"
        return self._dispatcher.awaited()

    def _collect(self) -> list[Reply]:
        replies: list[Reply] = []
        while True:
            must_wait = bool(self._open) and not replies
            if must_wait and self._error is not None:
                raise self._error
            try:
                message = self._outbox.get(must_wait, timeout=0.1)  # a signal may have gone to another thread
            except Empty:
                if must_wait:
                    continue
                return replies
            if isinstance(message, Early | Reply):
                self._watchdog.note_progress()
            if isinstance(message, BaseException):
                self._error = message
            elif isinstance(message, PoolEvent):
                self._on_event(message)
            elif isinstance(message, Early):
                if message.request in self._open and message.request.on_result:
                    message.request.on_result(*message[1:])
            elif message.request in self._open:
                self._open -= Counter([message.request])
                replies.append(message)

    def release(self, workload: Workload) -> None:
        for request in [request for request in self._open if request.workload is workload]:
            del self._open[request]
        self._dispatcher.inbox.post(partial(self._dispatcher.release, workload))

    def close(self) -> None:
        sys.setswitchinterval(self._switch_interval)
        self._dispatcher.inbox.post(self._dispatcher.stop)
        self._thread.join(30)  # a call to a frozen head may never return


class Dispatcher:
    """Gives each idle worker the backlog's next batch, and watches over the attempts."""

    def __init__(
        self,
        cluster: Cluster,
        limit: int | None,
        resources: Resources,
        genome_timeout: float | None,
        send: Callable[[Message], None],
    ) -> None:
        self._cluster, self._send = cluster, send
        self.inbox = Inbox()
        self.actors = Actors(cluster, self.inbox, limit, resources, send)
        self._timing = Timing(genome_timeout)
        self._backlog = Backlog(self._timing, send)
        self._attempts: dict[Worker, Attempt] = {}
        self._stored: dict[Workload, StoredWorkload] = {}
        self._keys = count()
        self._most_tasks = 0  # the count of open tasks drops to 0 between generations; its peak does not
        self._next_patrol = self._next_survey = 0.0
        self._is_running = True
        self.active_at = time.monotonic()
        self._checker = ThreadPoolExecutor(1)
        self.actors.resize(tasks=0)

    def run(self) -> None:
        try:
            while self._is_running:
                self.active_at = time.monotonic()
                if time.monotonic() >= self._next_survey:
                    self._survey()
                self._dispatch()
                if time.monotonic() >= self._next_patrol:
                    self._patrol()
                for reply in self._backlog.take_replies():
                    self._send(reply)
                self.inbox.work(wait=PATROL_EVERY)
        except BaseException as error:
            self._send(error)
        finally:
            self._checker.shutdown(wait=False, cancel_futures=True)
            with suppress(exceptions.RayError):
                self.actors.close()

    def stop(self) -> None:
        self._is_running = False

    def awaited(self) -> str:
        """What is under way. Any thread may ask."""
        if not (attempts := dict(self._attempts)):
            return f"a worker, for {self._backlog.open_tasks} tasks; {len(self.actors.ready)} are ready"
        worker = min(attempts, key=lambda worker: attempts[worker].since)
        attempt, others = attempts[worker], f", and {len(attempts) - 1} more workers" * (len(attempts) > 1)
        doing = f"at {attempt.batch.tasks[0]}" if attempt.stage is Stage.RUN else "setting up"
        seconds = time.monotonic() - attempt.since
        return f"worker {worker.identity.pid} on {worker.identity.host}, {doing} for {seconds:.0f} s{others}"

    def add(self, request: Request) -> None:
        self._backlog.add(request)
        if self._backlog.open_tasks > self._most_tasks:
            self._most_tasks = self._backlog.open_tasks
            self._next_survey = 0.0

    def release(self, workload: Workload) -> None:
        self._backlog.drop(workload)
        self._most_tasks = self._backlog.open_tasks
        if stored := self._stored.pop(workload, None):
            for worker in self.actors.ready:
                if stored.key in worker.built or worker in self._attempts:
                    worker.actor.release.remote(stored.key)
                worker.built.discard(stored.key)
                worker.warm.discard(stored.key)

    def _dispatch(self) -> None:
        self.actors.give_way()
        idle, workers = self.actors.idle, self.actors.expected()
        while idle and (batch := self._backlog.next_batch(workers=workers, idle=len(idle))):
            self._start(batch)

    def _start(self, batch: Batch) -> None:
        self._cluster.check_own_node()
        workload = batch.request.workload
        if workload not in self._stored:
            self._stored[workload] = StoredWorkload(next(self._keys), workload)
        try:
            calls = Calls(self.actors.idle[-1], self._stored[workload], batch)
        except Exception as error:
            self._backlog.abort(batch, trainer_error("The workload could not be sent to Ray", error))
            return
        worker = self.actors.idle.pop()
        attempt = Attempt(batch, Stage.PING, time.monotonic(), warm=calls.workload.key in worker.warm)
        self._attempts[worker] = attempt
        batch.running += 1
        self._advance(worker, calls)

    def _advance(self, worker: Worker, calls: "Calls") -> None:
        self._attempts[worker].stage, call = calls.next()
        self.inbox.expect(call.future(), partial(self._on_answer, worker, calls))

    def _on_answer(self, worker: Worker, calls: "Calls", outcome: Outcome) -> None:
        if (attempt := self._attempts.get(worker)) is None:
            return  # the worker was dismissed meanwhile
        batch = attempt.batch
        answer = outcome.value if outcome.error is None else diagnose(outcome.error)
        if isinstance(answer, Fault):
            self._replace(worker, answer if self._cluster.still_has(worker.identity.node) else NODE_LOST)
            return
        current = self._stored.get(batch.request.workload) is calls.workload  # not released meanwhile
        if isinstance(answer, TrainerError):
            self._backlog.abort(batch, answer)
        elif attempt.stage is not Stage.RUN:
            if attempt.stage is Stage.BUILD and current:
                worker.built.add(calls.workload.key)
            if current or not batch.suspect:  # a suspect's later calls are unsent, and now pointless
                attempt.since = outcome.at
                self._advance(worker, calls)
                return
        elif current:
            worker.warm.add(calls.workload.key)
            seconds = max(0.0, outcome.at - attempt.since)
            self._backlog.answer(batch, answer, seconds)
        del self._attempts[worker]
        batch.running -= 1
        self.actors.idle.append(worker)

    def _patrol(self) -> None:
        now = time.monotonic()
        self._next_patrol = now + PATROL_EVERY
        to_check: dict[str, list[Worker]] = {}  # by node
        for worker, attempt in list(self._attempts.items()):
            if not attempt.batch.wanted and attempt.unwanted_since is None:
                attempt.unwanted_since = now
            if is_in_the_way(attempt, now):
                self._replace(worker, Fault("was still at a batch that is no longer needed"), hung=True)
            elif now - attempt.since > (deadline := self._timing.deadline(attempt)):
                fault = Fault(f"gave no answer in {deadline:g} s", depends_on_machine=True)
                self._replace(worker, fault, hung=True)
            elif self.actors.idle and self._timing.is_straggling(attempt, now):
                self._start(attempt.batch)
            elif self._timing.is_due_for_check(attempt, now) and self._cluster.answers:
                to_check[worker.identity.node] = []
        for worker, attempt in self._attempts.items():  # one look serves all the workers of a node
            if worker.identity.node in to_check:
                attempt.checked_at = now
                to_check[worker.identity.node].append(worker)
        for node, workers in to_check.items():
            self.inbox.expect(self._find_frozen(node, workers), partial(self._on_checked, workers))
        for stored in self._stored.values():
            if not stored.is_worth_sharing or self.actors.all_have_built(stored.key):
                stored.let_go()

    def _find_frozen(self, node: str, workers: list[Worker]) -> Future[Any]:
        """Looks from another process on their node, since a busy worker cannot answer either."""
        pids = [worker.identity.pid for worker in workers]
        if self._cluster.is_private:
            return self._checker.submit(find_frozen, pids)
        same_node = NodeAffinitySchedulingStrategy(node, soft=False)
        return _find_frozen.options(scheduling_strategy=same_node).remote(pids).future()

    def _on_checked(self, workers: list[Worker], frozen: Outcome) -> None:
        for worker in workers:
            if worker.identity.pid in (frozen.value or ()) and worker in self.actors.ready:
                self._replace(worker, Fault("was frozen"), hung=True)

    def _survey(self) -> None:
        self.actors.resize(self._most_tasks)
        for worker in [w for w in self.actors.ready if w.identity.node not in self._cluster.nodes]:
            if self._cluster.answers:  # else it may be on a node that we have yet to hear of
                self._replace(worker, NODE_LOST)
        self.actors.report()
        self._next_survey = time.monotonic() + SURVEY_EVERY

    def _replace(self, worker: Worker, fault: Fault, *, hung: bool = False) -> None:
        self.actors.dismiss(worker)
        if not fault.blameless:  # else the next survey finds out how much room is left
            self.actors.refill()
        message = f"Worker {worker.identity.pid} at {worker.identity.host} {fault.reason}."
        attempt = self._attempts.pop(worker, None)
        if attempt is not None and attempt.batch.wanted:
            message += " Its batch is tried again."
        self._send(PoolEvent("worker_hung" if hung else "worker_lost", message))
        if attempt is not None:
            attempt.batch.running -= 1
            self._backlog.retry(attempt, fault)


_find_frozen = ray.remote(num_cpus=0, max_retries=0)(find_frozen)


class StoredWorkload:
    """Keeps a workload in the object store no longer than it pays.

    If the driver's node is shut down while the driver owns a stored object, Ray exits the process
    before we can raise. Actors keep the arrays that they have; a latecomer gets a new copy.
    """

    def __init__(self, key: int, workload: Workload) -> None:
        self.key = key
        self._workload = workload
        self._size = sum(array.nbytes for array in workload.data.arrays.values())
        self._reference: Any = None

    @property
    def is_worth_sharing(self) -> bool:
        """Whether it is in the store, and large enough to wait there for actors that lack it."""
        return self._reference is not None and self._size > CHEAP_TO_COPY

    def reference(self) -> Any:
        if self._reference is None:
            self._reference = ray.put(self._workload)
        return self._reference

    def let_go(self) -> None:
        self._reference = None


class Calls:
    """One attempt's Ray calls, a stage at a time.

    Usually all are sent at once. A suspect's go one by one, after a ping: a dying process can take
    earlier answers with it, and we must know for sure what it was doing.
    """

    def __init__(self, worker: Worker, workload: StoredWorkload, batch: Batch) -> None:
        self.workload, key = workload, workload.key
        self._stages: deque[tuple[Stage, Callable[[], Any]]] = deque()
        if batch.suspect:
            self._stages.append((Stage.PING, worker.actor.ping.remote))
        if key not in worker.built:
            self._stages.append((Stage.BUILD, partial(worker.actor.build.remote, key, workload.reference())))
        run = partial(worker.actor.run.remote, key, batch.tasks, batch.request.independent)
        self._stages.append((Stage.RUN, run))
        self._sent = deque([] if batch.suspect else [send() for _, send in self._stages])

    def next(self) -> tuple[Stage, Any]:
        stage, send = self._stages.popleft()
        return stage, self._sent.popleft() if self._sent else send()


def diagnose(error: BaseException) -> Fault | TrainerError:
    """A fault is worth another try. An error would only come again."""
    if isinstance(error, exceptions.RayTaskError):  # around the trainer: its imports, or pickling
        error = error.cause
    if isinstance(error, exceptions.OutOfMemoryError):
        return Fault("ran out of memory", depends_on_machine=True)
    if isinstance(error, exceptions.ActorDiedError):
        return NODE_LOST if error.preempted else Fault("died")
    if isinstance(error, exceptions.RayActorError | exceptions.ObjectLostError | exceptions.NodeDiedError):
        return Fault("could not be reached", blameless=True)
    return trainer_error("The trainer, its data or its results could not pass between processes", error)
