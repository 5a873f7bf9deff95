"""A store in an object store, through fsspec. An upload is atomic by itself."""

import copy
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from evo.storage.base import PARTS, StorageError, file_of, part_name, with_parts
from evo.storage.lease import Lease
from evo.storage.objects import ObjectFolder
from evo.storage.s3 import S3Folder
from evo_core.errors import UserError

REWRITE_AFTER = 10.0  # seconds before a growing file is uploaded whole again, at the least

T = TypeVar("T")


@dataclass
class _Growing:
    """A file that we append to."""

    content: bytearray  # with its parts
    size: int  # without them
    checksum: int
    since: float


class RemoteStore:
    """An append uploads the new bytes alone, as a part.

    The parts are joined to their file whenever they have doubled it, and when the writer leaves. So however
    long a run is, it uploads each byte only a few times.
    """

    def __init__(self, url: str) -> None:
        self._objects = (S3Folder if url.startswith(("s3://", "s3a://")) else ObjectFolder)(url)
        # These are shared with the children, which may write only while these leases hold.
        self._leases: list[Lease] = []
        self._growing: dict[tuple[str, str], _Growing] = {}  # by folder and name
        self._without_parts: set[str] = set()  # folders; knowing them saves a request for each file

    def __str__(self) -> str:
        return str(self._objects)

    def child(self, name: str) -> "RemoteStore":
        child = copy.copy(self)
        child._objects = self._objects.child(name)
        return child

    def names(self) -> list[str]:
        return [name for name in self._objects.names() if not name.startswith(".")]

    def read(self, name: str) -> bytes | None:
        # The file comes last: if a writer joins the parts meanwhile, it has them.
        listed = self._parts_of(name)
        parts = _for_each(lambda part: self._objects.get(f"{PARTS}/{part}"), listed)
        content = self._objects.get(name)
        if content is None or not listed:
            return content
        return with_parts(name, content, dict(zip(listed, parts, strict=True)))

    def write(self, name: str, content: bytes) -> None:
        self._replace(name, content)

    def append(self, name: str, content: bytes, *, durable: bool = True) -> None:
        if not content:
            return
        key = (str(self), name)
        file = self._growing.pop(key, None)  # after an error, we no longer know what is stored
        if file is None or (
            len(file.content) > 2 * file.size and time.monotonic() > file.since + REWRITE_AFTER
        ):
            whole = bytes(file.content if file else self.read(name) or b"") + content
            self._replace(name, whole)
            file = _Growing(bytearray(whole), len(whole), zlib.crc32(whole), time.monotonic())
        else:
            self._confirm_leases()
            self._without_parts.discard(str(self))
            self._objects.put(f"{PARTS}/{part_name(name, file.checksum, len(file.content))}", content)
            file.content += content
        if self._leases:  # else another writer may come between two appends
            self._growing[key] = file

    def remove(self, name: str) -> None:
        self._confirm_leases()
        self._growing.pop((str(self), name), None)
        self._objects.delete(name)
        self._remove_parts(name)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                lease = stack.enter_context(Lease(self._objects, is_nested=bool(self._leases)))
            except StorageError as error:
                if isinstance(error.__cause__, FileNotFoundError | PermissionError):
                    raise UserError(
                        f"Cannot write in {self}: {error.__cause__}. The bucket must exist, and a run needs "
                        "s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject, or their like."
                    ) from None
                raise
            self._leases.append(lease)
            stack.callback(self._leases.remove, lease)
            stack.callback(self._forget_files)
            yield
            for name in {file_of(part) for part in self._objects.names(PARTS)}:
                file = self._growing.get((str(self), name))
                if (content := bytes(file.content) if file else self.read(name)) is not None:
                    self._replace(name, content)

    def is_locked(self) -> bool:
        return Lease(self._objects).seems_held()

    def _replace(self, name: str, content: bytes) -> None:
        self._confirm_leases()
        self._growing.pop((str(self), name), None)
        self._objects.put(name, content)
        self._remove_parts(name)

    def _parts_of(self, name: str) -> list[str]:
        parts = [] if str(self) in self._without_parts else self._objects.names(PARTS)
        if self._leases and not parts:
            self._without_parts.add(str(self))
        return [part for part in parts if file_of(part) == name]

    def _remove_parts(self, name: str) -> None:
        _for_each(lambda part: self._objects.delete(f"{PARTS}/{part}"), self._parts_of(name))

    def _forget_files(self) -> None:
        self._without_parts.clear()
        for key in [key for key in self._growing if f"{key[0]}/".startswith(f"{self}/")]:
            del self._growing[key]

    def _confirm_leases(self) -> None:
        for lease in self._leases:
            lease.confirm()


def _for_each(request: Callable[[str], T], parts: Sequence[str]) -> list[T]:
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(request, parts))
