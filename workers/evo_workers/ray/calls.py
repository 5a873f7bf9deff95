"""The Ray calls that make up an attempt, and what it means when one fails."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from evo_workers.contract import TrainerError
from evo_workers.ray.actor import is_frozen
from evo_workers.ray.fleet import Worker
from evo_workers.ray.shipment import Shipment
from evo_workers.scheduling.batch import Batch, Fault, Stage
from evo_workers.trainer import trainer_error

NODE_LOST = Fault("was lost with its node", blameless=True)


class Calls:
    """One attempt's calls, a stage at a time.

    Usually all are sent at once. A suspect's go one by one, after a ping: a dying process can take
    earlier answers with it, and we must know for sure what it was doing.
    """

    def __init__(self, worker: Worker, shipment: Shipment, batch: Batch) -> None:
        self.shipment, key = shipment, shipment.key
        self._stages: deque[tuple[Stage, Callable[[], Any]]] = deque()
        if batch.suspect:
            self._stages.append((Stage.PING, worker.actor.ping.remote))
        if key not in worker.built:
            self._stages.append((Stage.BUILD, partial(worker.actor.build.remote, key, shipment.stored())))
        run = partial(worker.actor.run.remote, key, batch.request.operation, batch.items)
        self._stages.append((Stage.RUN, run))
        self._sent = deque([] if batch.suspect else [send() for _, send in self._stages])

    def next(self) -> tuple[Stage, Any]:
        stage, send = self._stages.popleft()
        return stage, self._sent.popleft() if self._sent else send()


_is_frozen = ray.remote(num_cpus=0, max_retries=0)(is_frozen)


def ask_if_frozen(worker: Worker) -> Any:
    """Looks from another process on the worker's node, since a busy worker cannot answer either."""
    same_node = NodeAffinitySchedulingStrategy(worker.identity.node, soft=False)
    return _is_frozen.options(scheduling_strategy=same_node).remote(worker.identity.pid)


def diagnose(error: BaseException) -> Fault | TrainerError:
    """A fault is worth another try. An error would only come again."""
    if isinstance(error, exceptions.RayTaskError):  # around the trainer: its imports, or pickling
        error = error.cause
    if isinstance(error, exceptions.OutOfMemoryError):
        return Fault("ran out of memory")
    if isinstance(error, exceptions.ActorDiedError):
        return NODE_LOST if error.preempted else Fault("died")
    if isinstance(error, exceptions.RayActorError | exceptions.ObjectLostError | exceptions.NodeDiedError):
        return Fault("could not be reached", blameless=True)
    return trainer_error("The trainer, its data or its results could not pass between processes", error)
