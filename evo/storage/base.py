"""What a store promises: a folder of files that are written whole or not at all."""

import zlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from evo_core.errors import UserError

LOCK = ".lock"
# An object cannot grow, so in an object store each append is a part of its own, in this folder.
PARTS = ".appended"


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


def part_name(name: str, checksum: int, offset: int) -> str:
    """It holds the CRC-32 of the file that it extends, so rewriting that file voids all its parts at once."""
    return f"{name}.{checksum:08x}.{offset:012d}"


def file_of(part: str) -> str:
    return part.rsplit(".", 2)[0]


def with_parts(name: str, content: bytes, parts: Mapping[str, bytes | None]) -> bytes:
    checksum, whole = zlib.crc32(content), bytearray(content)
    while part := parts.get(part_name(name, checksum, len(whole))):
        whole += part
    return bytes(whole)
