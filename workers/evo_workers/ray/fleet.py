"""The actors: starting as many as there is use and room for, and replacing those that go.

Among other drivers, a fleet keeps to its share of the CPUs. If it gets none, it runs one guest: an actor
that reserves no CPU, and so takes turns with the others on its node.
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
from evo_workers.contract import PoolEvent
from evo_workers.ray.actor import EvoWorker, Identity
from evo_workers.ray.head import Head, live_nodes
from evo_workers.ray.inbox import Inbox, Outcome
from evo_workers.ray.neighbours import Neighbours
from evo_workers.ray.notices import Notices

USUAL_START = 10.0  # seconds; an actor that takes longer is probably waiting for a CPU
FAILED_START_ROUNDS = 5


@dataclass(eq=False)
class Worker:
    actor: Any
    identity: Identity
    built: set[int] = field(default_factory=set)  # keys of the workloads that it has a trainer for
    warm: set[int] = field(default_factory=set)  # and of those that it has run a batch of


class Fleet:
    def __init__(
        self, inbox: Inbox, limit: int | None, private: bool, on_event: Callable[[PoolEvent], None]
    ) -> None:
        self.head = Head()
        self.ready: set[Worker] = set()
        self.idle: list[Worker] = []  # a stack: the last to finish has the trainer that is needed next
        self._inbox = inbox
        self._limit = limit
        self._notices = Notices(on_event)
        self._starting: dict[Any, float] = {}  # actor -> when it was asked for
        self._start_patience = 30.0
        self._failed_rounds = 0
        self._start_error: BaseException | None = None
        self._size = 0
        self._share = 0
        self._guest: Any = None  # its actor, starting or ready
        self._neighbours = None if private else Neighbours()
        # A private Ray has the variables already, and a runtime_env would waste its prestarted processes.
        options: dict[str, Any] = {} if private else {"runtime_env": {"env_vars": ONE_THREAD_ENVIRONMENT}}
        self._actor_class: Any = ray.remote(num_cpus=1, **options)(EvoWorker)
        self._driver_path = [str(Path(folder).absolute()) for folder in sys.path]

    def expected(self) -> int:
        """The workers that are ready or about to be."""
        now = time.monotonic()
        return len(self.ready) + sum(now - since < USUAL_START for since in self._starting.values())

    def all_have_built(self, key: int) -> bool:
        return self.expected() == len(self.ready) and all(key in worker.built for worker in self.ready)

    def resize(self, items: int) -> None:
        """Fit the fleet to the cluster as it is now, and to at most `items` things to do at once."""
        self.head.refresh()
        if not self.head.answers:
            return
        cpus = sum(self.head.nodes.values())
        self._size = cpus
        if self._neighbours is not None:
            useful = max(1, min(items, self._limit or items))
            self._neighbours.exchange(max(useful, self._reserved()))
            self.head.request_cpus(self._neighbours.total_wish)
            self._share = self._neighbours.share(cpus)
            self._size = min(self._share, useful)
        self._review_starts()
        self.refill()
        self._seat_guest()
        self._notices.capacity(self._limit, cpus)

    def report(self) -> None:
        if self.expected() == len(self.ready):  # so a start or a replacement is one notice at most
            self._notices.size(len(self.ready))
        self._notices.waiting(len(self.ready), sum(self.head.nodes.values()))

    def refill(self) -> None:
        for _ in range(self._size - self._reserved()):
            self._launch(self._actor_class)

    def give_way(self) -> None:
        """Let go of what is beyond our share. A busy worker finishes its batch first."""
        if self._guest is not None and self._has_own_cpu():
            self._let_go(self._guest)
        if self._neighbours and (surplus := self._reserved() - self._share) > 0:
            unoccupied = [*self._starting, *(worker.actor for worker in self.idle)]
            for actor in [actor for actor in unoccupied if actor is not self._guest][:surplus]:
                self._let_go(actor)

    def dismiss(self, worker: Worker) -> None:
        self.ready.remove(worker)
        if worker in self.idle:
            self.idle.remove(worker)
        self._kill(worker.actor)

    def close(self) -> None:
        self.head.close()
        if self._neighbours is None or live_nodes() is None:
            return  # a private Ray is about to end, actors and all
        for actor in [*self._starting, *(worker.actor for worker in self.ready)]:
            ray.kill(actor)
        self._neighbours.leave()
        self.head.request_cpus(self._neighbours.total_wish)

    def _reserved(self) -> int:
        return len(self.ready) + len(self._starting) - (self._guest is not None)

    def _has_own_cpu(self) -> bool:
        return any(worker.actor is not self._guest for worker in self.ready)

    def _seat_guest(self) -> None:
        """When there are more drivers than CPUs, or another's long batch keeps us from our share."""
        if not self._neighbours or self._guest is not None or self.ready or self.expected():
            return
        if seats := [node for node, cpus in sorted(self.head.nodes.items()) for _ in range(cpus)]:
            node = NodeAffinitySchedulingStrategy(seats[self._neighbours.rank % len(seats)], soft=False)
            self._guest = self._launch(self._actor_class.options(num_cpus=0, scheduling_strategy=node))

    def _launch(self, actor_class: Any) -> Any:
        actor = actor_class.remote(self._driver_path)
        self._starting[actor] = time.monotonic()
        self._inbox.expect(actor.ping.remote(), partial(self._on_started, actor))
        return actor

    def _let_go(self, actor: Any) -> None:
        """Unless it is busy."""
        if self._starting.pop(actor, None) is not None:
            self._kill(actor)
        for worker in [worker for worker in self.idle if worker.actor is actor]:
            self.dismiss(worker)

    def _kill(self, actor: Any) -> None:
        if actor is self._guest:
            self._guest = None
        if self.head.answers:  # else the call would block; Ray ends an actor that nobody refers to
            ray.kill(actor)

    def _on_started(self, actor: Any, outcome: Outcome) -> None:
        if self._starting.pop(actor, None) is None:
            return
        if outcome.error is not None:
            self._start_error = outcome.error
            self._guest = None if actor is self._guest else self._guest
            return
        worker = Worker(actor, outcome.value)
        self._failed_rounds = 0
        self.ready.add(worker)
        self.idle.append(worker)
        self._notices.machine(worker.identity)
        if not self._starting:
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
        now = time.monotonic()
        if stuck := [actor for actor, since in self._starting.items() if now - since > self._start_patience]:
            self._start_patience *= 2
            for actor in stuck:
                del self._starting[actor]
                self._kill(actor)
