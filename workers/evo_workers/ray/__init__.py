"""Evaluating on Ray. Importing this package does not import Ray."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from evo_core.errors import UserError
from evo_workers.contract import Evaluator, PoolEvent, Resources
from evo_workers.environment import temporary_environment
from evo_workers.watchdog import Watchdog

_connection = threading.Lock()  # Ray allows a process only one


@contextmanager
def open_pool(
    workers: int | None,
    address: str | None,
    genome_timeout: float | None,
    resources: Resources,
    on_event: Callable[[PoolEvent], None],
    watchdog: Watchdog,
) -> Iterator[Evaluator]:
    """On the program's own Ray if it has one, else on the cluster at `address`, else on a private Ray."""
    from evo_workers.ray.private import PrivateRay

    if not _connection.acquire(blocking=False):
        raise UserError(
            "This process has a Ray evaluator open already. Run searches one after another, as a sweep, "
            "or in separate processes."
        )
    with ExitStack() as stack:
        stack.callback(_connection.release)
        where: PrivateRay | str | None = address or os.environ.get("RAY_ADDRESS") or "local"
        if (ray := sys.modules.get("ray")) and ray.is_initialized():
            where = None
        elif where == "local":
            cpus = workers and workers * resources.cpus
            where = stack.enter_context(closing(PrivateRay(cpus, gpus=resources.gpus > 0)))
        with temporary_environment({}):  # Ray sets variables as it is imported, while the private one starts
            from evo_workers.ray.cluster import connected
            from evo_workers.ray.pool import RayPool

        with watchdog.waiting_for(
            lambda: "Ray to accept it. If that goes on, restart the node that it runs on"
        ):
            cluster = stack.enter_context(connected(where))
        yield stack.enter_context(
            closing(RayPool(cluster, workers, resources, genome_timeout, on_event, watchdog))
        )
