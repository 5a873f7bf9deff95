"""What a search keeps beside its state, because it is too large for a checkpoint."""

from collections.abc import Collection

from evo_core.bundle import Bundle


class Shelf:
    """A bundle for each of some trials, by `cache_key`. Whatever is lost from it can be computed again."""

    def __init__(self) -> None:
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
