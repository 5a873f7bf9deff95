"""A folder of files that are written whole or not at all."""

import os
from contextlib import AbstractContextManager
from typing import Protocol

from evo_core.data.paths import user_path
from evo_core.errors import UserError

Location = str | os.PathLike[str]
LOCK = ".lock"


class StorageError(RuntimeError):
    """A file could not be written or read. What was stored before is still whole."""


class BusyError(UserError):
    def __init__(self, where: object) -> None:
        super().__init__(f"Another evo is working in {where}. Wait for it, or stop it first.")


class Store(Protocol):
    """`str(store)` is its location."""

    def child(self, name: str) -> "Store": ...

    def names(self) -> list[str]:
        """What the folder holds, sorted, without hidden files; nothing if it does not exist."""

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""

    def write(self, name: str, content: bytes) -> None:
        """Atomic, and durable once it returns."""

    def append(self, name: str, content: bytes, *, durable: bool = True) -> None:
        """A crash may leave a part of `content`. Unless `durable`, a power cut may lose it later too."""

    def remove(self, name: str) -> None: ...

    def locked(self) -> AbstractContextManager[None]:
        """Be the only writer, or raise `BusyError`. A writer that died does not count."""

    def is_locked(self) -> bool: ...


def open_store(location: Location) -> Store:
    location = os.fspath(location).removeprefix("file://")
    if "://" in location:
        from evo.storage.remote import RemoteStore

        return RemoteStore(location)
    from evo.storage.local import LocalStore

    return LocalStore(user_path(location))
