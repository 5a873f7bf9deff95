"""What a search keeps beside its checkpoints. Whatever is lost from here can be computed again."""

from collections.abc import Collection
from typing import Any

from evo_core.bundle import Bundle
from evo_core.tasks import WorkerTask


class Finished:
    """The results that have come in since the last checkpoint. Without a folder, none needs keeping."""

    def get(self, task: WorkerTask[Any]) -> tuple[object, float] | None:
        """Return the result and the seconds of a task that an earlier driver saw finish."""
        return None

    def put(self, task: WorkerTask[Any], result: object, seconds: float) -> None:
        """Keep a task's result."""

    def settle(self, trials: Collection[str]) -> None:
        """Drop the results that belong to these trials, which a checkpoint now holds, or to none."""

    def clear(self) -> None:
        """Drop all results."""


class Shelf:
    """A bundle for each of some trials, by `cache_key`: its predictions, or its folder."""

    def __init__(self) -> None:
        self.finished = Finished()
        self._bundles: dict[str, Bundle] = {}

    def get(self, key: str) -> Bundle | None:
        """Return a trial's bundle, or None if it is missing or damaged."""
        return self._bundles.get(key)

    def put(self, key: str, bundle: Bundle) -> None:
        """Keep a trial's bundle."""
        self._bundles[key] = bundle

    def prune(self, keys: Collection[str]) -> None:
        """Drop the bundles of all other trials."""
        self._bundles = {key: bundle for key, bundle in self._bundles.items() if key in keys}
