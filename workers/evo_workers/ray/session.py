"""Choosing the Ray that a pool runs on."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

import ray
from ray.util.client import ray as client_ray

from evo_core.errors import UserError
from evo_workers.contract import PoolEvent, Resources
from evo_workers.ray.joining import joined_ray
from evo_workers.ray.pool import RayPool
from evo_workers.ray.private import private_ray, usable_cpus

_connection = threading.Lock()  # Ray allows a process only one


@contextmanager
def open_pool(
    workers: int | None,
    address: str | None,
    genome_timeout: float | None,
    resources: Resources,
    on_event: Callable[[PoolEvent], None],
) -> Iterator[RayPool]:
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if client_ray.is_connected():  # type: ignore[no-untyped-call]
        raise UserError(
            "Ray Client (ray://) is not supported. Run on one of the cluster's nodes, or as a Job."
        )
    if not _connection.acquire(blocking=False):
        raise UserError(
            "This process has a Ray evaluator open already. Run searches one after another, as a sweep, "
            "or in separate processes."
        )
    with ExitStack() as stack:
        stack.callback(_connection.release)
        private = address == "local" and not ray.is_initialized()
        if private:
            cpus = usable_cpus()
            stack.enter_context(private_ray(min(workers or cpus, cpus)))
        elif not ray.is_initialized():  # else it is the program's own, to configure and to shut down
            stack.enter_context(joined_ray(address))
        pool = RayPool(limit=workers, private=private, genome_timeout=genome_timeout, on_event=on_event)
        yield stack.enter_context(closing(pool))
