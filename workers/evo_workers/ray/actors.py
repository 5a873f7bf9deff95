"""The pool's actors: starting as many as there is use and room for, and replacing those that go.

Where there is use for more than fit, some more are asked for and stay pending. That is the demand that an
autoscaler sees; it adds what nodes it may, and the demand ends with the driver.

Among other drivers, a pool keeps to its share of the CPUs. If it gets none, it runs one guest: an actor that
reserves no CPU, and so takes turns with the others on its node.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from evo_core.errors import UserError
from evo_core.threads import ONE_THREAD_ENVIRONMENT
from evo_workers.contract import PoolEvent, Resources
from evo_workers.ray import compat
from evo_workers.ray.cluster import Cluster
from evo_workers.ray.inbox import Inbox, Outcome
from evo_workers.ray.sharing import Neighbours
from evo_workers.ray.worker import EvoWorker, Identity
from evo_workers.runner import describe_machine

USUAL_START = 10.0  # seconds; an actor that takes longer is probably waiting for a CPU
FAILED_START_ROUNDS = 5
PENDING = 64  # actors beyond the cluster's room, or as many again as fit: it can double at each step
FIRST_REMINDER = 5.0  # seconds without a worker
LATER_REMINDERS = 30.0


@dataclass(eq=False)
class Worker:
    actor: Any
    identity: Identity
    built: set[int] = field(default_factory=set)  # keys of the workloads that it has a trainer for
    warm: set[int] = field(default_factory=set)  # and of those that it has run a batch of


class Actors:
    def __init__(
        self,
        cluster: Cluster,
        inbox: Inbox,
        limit: int | None,
        resources: Resources,
        on_event: Callable[[PoolEvent], None],
    ) -> None:
        self.ready: set[Worker] = set()
        self.idle: list[Worker] = []  # a stack: the last to finish has the trainer that is needed next
        self._cluster, self._inbox, self._limit, self._resources = cluster, inbox, limit, resources
        self._notices = Notices(resources, on_event)
        self._neighbours = None if cluster.is_private else Neighbours()
        self._room = 0  # workers that the cluster would hold if we had it to ourselves
        self._share = 0  # and as it is
        self._size = 0  # of those, the ones that we have use for
        self._pending = 0  # asked for beyond those
        self._starting: dict[Any, None] = {}  # an ordered set, the oldest first
        self._guest: Any = None  # its actor, starting or ready
        self._progress_at = time.monotonic()  # when an actor last came, or room for one
        self._start_patience = 30.0
        self._failed_rounds = 0
        self._start_error: BaseException | None = None
        self._driver_path = [str(Path(folder).absolute()) for folder in sys.path]
        options: dict[str, Any] = {"num_cpus": resources.cpus, "num_gpus": resources.gpus}
        if resources.memory:
            options["memory"] = int(resources.memory)
        # A private Ray has the variables already, and a runtime_env would waste its prestarted processes.
        if not cluster.is_private:
            options["runtime_env"] = {"env_vars": ONE_THREAD_ENVIRONMENT}
        self._actor_class: Any = ray.remote(**options)(EvoWorker)

    def expected(self) -> int:
        """The workers that are ready or about to be."""
        is_growing = time.monotonic() - self._progress_at < USUAL_START
        return max(len(self.ready), self._size if is_growing else 0)

    def all_have_built(self, key: int) -> bool:
        return self.expected() == len(self.ready) and all(key in worker.built for worker in self.ready)

    def resize(self, tasks: int) -> None:
        """Fit the pool to the cluster as it is now, and to at most so many tasks at once."""
        self._cluster.refresh()
        if not self._cluster.answers:
            return
        before, cpus = self._size, self._resources.cpus
        self._room = self._share = self._size = sum(self._cluster.room(self._resources).values())
        if self._neighbours is not None:
            useful = max(1, min(tasks, self._limit or tasks))
            wish = max(min(useful, self._room), self._own())
            self._neighbours.exchange(wish * cpus, is_served=self._own() >= before)
            self._share = min(self._room, self._neighbours.share(self._cluster.cpus) // cpus)
            self._size = min(self._share, useful)
            # A pending actor would snatch a CPU that was freed for another driver.
            may_ask = self._neighbours.are_served
            self._pending = min(useful - self._size, max(PENDING, self._room)) if may_ask else 0
        elif not self._room:
            raise UserError(
                f"Each trial asks for {_amounts(self._resources)}, which is more than this machine offers. "
                "Ask for less, or join a cluster."
            )
        if self._size > before:
            self._progress_at = time.monotonic()
        self._review_starts()
        self.refill()
        self._seat_guest()
        self._notices.capacity(self._limit, self._room, self._cluster.cpus)

    def report(self) -> None:
        if self.expected() == len(self.ready):  # so a start or a replacement is one notice at most
            self._notices.size(len(self.ready))
        self._notices.waiting(len(self.ready), self._room, self._cluster.cpus)

    def refill(self) -> None:
        starting = [actor for actor in self._starting if actor is not self._guest]
        wanted = max(0, self._size + self._pending - self._own())
        for actor in starting[wanted:]:
            self._let_go(actor)
        for _ in range(wanted - len(starting)):
            self._launch(self._actor_class)

    def give_way(self) -> None:
        """Let go of what is beyond our share. A busy worker finishes its batch first."""
        if self._guest is not None and self._own():
            self._let_go(self._guest)
        if (
            self._neighbours
            and not self._neighbours.are_served
            and (surplus := self._own() - self._share) > 0
        ):
            for worker in [worker for worker in self.idle if worker.actor is not self._guest][:surplus]:
                self.dismiss(worker)

    def dismiss(self, worker: Worker) -> None:
        self.ready.remove(worker)
        if worker in self.idle:
            self.idle.remove(worker)
        self._progress_at = time.monotonic()
        self._kill(worker.actor)

    def close(self) -> None:
        if self._neighbours is None or compat.live_nodes() is None:
            return  # a private Ray is about to end, actors and all
        for actor in [*self._starting, *(worker.actor for worker in self.ready)]:
            ray.kill(actor)
        self._neighbours.leave()

    def _own(self) -> int:
        """The ready workers that have CPUs of their own."""
        return len(self.ready) - (self._guest is not None and self._guest not in self._starting)

    def _seat_guest(self) -> None:
        """When there are more drivers than CPUs, or another's long batch keeps us from our share."""
        needs_more = self._resources.gpus or self._resources.memory
        if not self._neighbours or needs_more or self._guest is not None or self.expected():
            return
        room = sorted(self._cluster.room(self._resources).items())
        if seats := [node for node, workers in room for _ in range(workers)]:
            node = NodeAffinitySchedulingStrategy(seats[self._neighbours.rank % len(seats)], soft=False)
            self._guest = self._launch(self._actor_class.options(num_cpus=0, scheduling_strategy=node))

    def _launch(self, actor_class: Any) -> Any:
        actor = actor_class.remote(self._driver_path, self._resources.cpus)
        self._starting[actor] = None
        self._inbox.expect(actor.ping.remote().future(), partial(self._on_started, actor))
        return actor

    def _let_go(self, actor: Any) -> None:
        """Unless it is busy."""
        if actor in self._starting:
            del self._starting[actor]
            self._kill(actor)
        for worker in [worker for worker in self.idle if worker.actor is actor]:
            self.dismiss(worker)

    def _kill(self, actor: Any) -> None:
        if actor is self._guest:
            self._guest = None
        if self._cluster.answers:  # else the call would block; Ray ends an actor that nobody refers to
            ray.kill(actor)

    def _on_started(self, actor: Any, outcome: Outcome) -> None:
        if actor not in self._starting:
            return
        del self._starting[actor]
        self._progress_at = outcome.at
        if outcome.error is not None:
            self._start_error = outcome.error
            self._guest = None if actor is self._guest else self._guest
            return
        worker = Worker(actor, outcome.value)
        self._failed_rounds = 0
        self.ready.add(worker)
        self.idle.append(worker)
        self._notices.machine(worker.identity)
        if len(self.ready) == self._size:
            self._notices.size(len(self.ready))

    def _review_starts(self) -> None:
        if (error := self._start_error) is not None:
            self._start_error = None
            self._failed_rounds = 0 if self.ready else self._failed_rounds + 1
            if self._failed_rounds >= FAILED_START_ROUNDS:
                raise UserError(
                    "No worker can start. Does every node have causal-evo and its dependencies? "
                    f"Ray says: {error}"
                )
            self._notices.start_failure(error)
        # One that froze while starting looks like one that waits for a CPU. Asking anew harms neither.
        if self._own() < self._size and time.monotonic() - self._progress_at > self._start_patience:
            self._start_patience *= 2
            for actor in list(self._starting):
                self._let_go(actor)


class Notices:
    """What the user hears about the actors: each thing once, and a reminder while nothing can run."""

    def __init__(self, resources: Resources, on_event: Callable[[PoolEvent], None]) -> None:
        self._on_event = on_event
        self._needs = None if resources == Resources() else _amounts(resources)
        self._size = 0
        self._said: set[str] = set()
        self._remind_at: float | None = None

    def size(self, workers: int) -> None:
        if workers != self._size:
            self._size = workers
            self._on_event(PoolEvent("resized", f"Running on {_count(workers, 'worker')}."))

    def capacity(self, asked: int | None, room: int, cpus: int) -> None:
        if asked is not None and asked > room > 0:
            has = f"room for {room} with {self._needs}" if self._needs else _count(cpus, "CPU")
            self._warn_once("capacity", f"Asked for {asked} workers, but Ray has {has}: using what there is.")

    def machine(self, worker: Identity) -> None:
        if worker.machine != describe_machine():
            self._warn_once(
                worker.machine,
                f"A worker at {worker.host} has {worker.machine}, but the driver has {describe_machine()}. "
                "Results may differ between runs.",
            )

    def start_failure(self, error: BaseException) -> None:
        cause = str(error).strip().rpartition("\n")[2]
        self._warn_once("start", f"A worker could not start, and will be tried again: {cause}")

    def waiting(self, workers: int, room: int, cpus: int) -> None:
        now = time.monotonic()
        if workers:
            self._remind_at = None
        elif self._remind_at is None:
            self._remind_at = now + FIRST_REMINDER
        elif now >= self._remind_at:
            self._remind_at = now + LATER_REMINDERS
            busy = f"the cluster has {_count(cpus, 'CPU')}, busy or starting"
            why = busy if room else f"no node has {self._needs or 'a CPU'}"
            self._on_event(PoolEvent("waiting", f"Waiting for a worker: {why}."))

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self._on_event(PoolEvent("warning", message))


def _amounts(resources: Resources) -> str:
    gpus = [_count(resources.gpus, "GPU")] if resources.gpus else []
    memory = [f"{resources.memory.human_readable()} of memory"] if resources.memory else []
    return " and ".join([_count(resources.cpus, "CPU"), *gpus, *memory])


def _count(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"
