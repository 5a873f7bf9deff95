"""Evaluators: they run tasks on Ray actors or in process, with the same results.

with open_evaluator("ray", workers=2) as evaluator:
    evaluator.submit(Request(workload, tasks, costs))
    [reply] = evaluator.collect()
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Literal

from evo_core.errors import UserError, suggest
from evo_workers.contract import (
    ClusterLostError,
    Evaluator,
    Failed,
    PoolEvent,
    Reply,
    Request,
    Resources,
    TrainerError,
    Workload,
)
from evo_workers.local import LocalEvaluator
from evo_workers.ray import open_pool
from evo_workers.watchdog import Watchdog

__all__ = [
    "ClusterLostError",
    "Evaluator",
    "Failed",
    "PoolEvent",
    "Reply",
    "Request",
    "Resources",
    "TrainerError",
    "Workload",
    "open_evaluator",
]


@contextmanager
def open_evaluator(
    backend: Literal["ray", "local"],
    *,
    workers: int | None = None,
    address: str | None = None,
    genome_timeout: float | None = None,
    resources: Resources | None = None,
    on_event: Callable[[PoolEvent], None] = lambda event: None,
) -> Iterator[Evaluator]:
    """An evaluator that lasts for the `with` block.

    Yields:
        The evaluator.
    """
    resources = resources or Resources()
    if workers is not None and workers < 1:
        raise UserError(f"The number of workers must be at least 1, not {workers}.")
    if genome_timeout is not None and not genome_timeout > 0:
        raise UserError(f"genome_timeout must be a positive number of seconds, not {genome_timeout}.")
    if backend not in ("ray", "local"):
        raise UserError(f"There is no backend {backend!r}. {suggest(backend, ['ray', 'local'])}")
    if backend == "local" and address is not None:
        raise UserError(f"The local backend cannot join the cluster at {address}. Use the ray backend.")
    with (watchdog := Watchdog(on_event)).watching():
        if backend == "ray":
            with open_pool(workers, address, genome_timeout, resources, on_event, watchdog) as pool:
                yield pool
        elif genome_timeout is None:
            yield LocalEvaluator(resources.cpus, watchdog)
        else:
            from evo_workers.child import Child

            with closing(Child(genome_timeout, resources.cpus, on_event)) as child:
                yield LocalEvaluator(resources.cpus, watchdog, child)
