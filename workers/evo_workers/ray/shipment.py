"""A workload's way to the actors."""

from typing import Any

import ray

from evo_workers.contract import Workload

CHEAP_TO_COPY = 8 << 20  # bytes


class Shipment:
    """Keeps a workload in the object store no longer than it pays.

    If the driver's node is shut down while the driver owns a stored object, Ray exits the process
    before we can raise. Actors keep the arrays that they have; a latecomer gets a new copy.
    """

    def __init__(self, key: int, workload: Workload) -> None:
        self.key = key
        self._workload = workload
        self._size = sum(array.nbytes for array in workload.data.arrays.values())
        self._stored: Any = None

    @property
    def is_worth_sharing(self) -> bool:
        """Whether it is in the store, and large enough to wait there for actors that lack it."""
        return self._stored is not None and self._size > CHEAP_TO_COPY

    def stored(self) -> Any:
        if self._stored is None:
            self._stored = ray.put(self._workload)
        return self._stored

    def let_go(self) -> None:
        self._stored = None
