"""Opening the store at a path or a URL."""

import os

from evo.storage.base import LOCK, BusyError, StorageError, Store
from evo.storage.local import LocalStore
from evo_core.io.settings import user_path

__all__ = ["LOCK", "BusyError", "Location", "StorageError", "Store", "open_store"]

Location = str | os.PathLike[str]


def open_store(location: Location) -> Store:
    location = os.fspath(location).removeprefix("file://")
    if "://" in location:
        from evo.storage.remote import RemoteStore  # fsspec is slow to import

        return RemoteStore(location)
    return LocalStore(user_path(location))
