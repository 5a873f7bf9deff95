"""Running drivers through Ray Jobs, on a given cluster or on a private one.

Whatever imports Ray does so in a process of its own, since Ray ends a process that loses its head.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from evo_core.errors import UserError
from evo_workers.ray.jobs.client import Job, Jobs, JobsUnavailableError
from evo_workers.ray.jobs.clusters import GivenCluster, PrivateCluster

__all__ = ["Job", "Jobs", "JobsUnavailableError", "open_jobs"]


@contextmanager
def open_jobs(address: str | None) -> Iterator[Jobs]:
    """`address` is a head's HOST:PORT or its dashboard's URL. A private Ray starts in the background."""
    cluster = PrivateCluster() if address is None else GivenCluster(address)
    with closing(cluster), closing(Jobs(cluster)) as jobs:
        if address is not None:
            try:
                jobs.check()
            except JobsUnavailableError as error:
                raise UserError(str(error)) from None
        yield jobs
