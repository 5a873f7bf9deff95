"""A store in an object store, through fsspec. An upload is atomic by itself."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import fsspec

from evo.storage.lease import Lease
from evo.storage.store import StorageError
from evo_core.errors import UserError


class RemoteStore:
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        try:
            self._files, self._path = fsspec.url_to_fs(self._url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise UserError(
                f"Cannot open {url}: {error}. For s3://, install evo with the extra `s3`."
            ) from None
        self._leases: list[Lease] = []  # shared with the children, which may write only while these hold

    def __str__(self) -> str:
        return self._url

    def child(self, name: str) -> "RemoteStore":
        child = copy.copy(self)
        child._url, child._path = f"{self._url}/{name}", f"{self._path}/{name}"
        return child

    def names(self) -> list[str]:
        with self._reporting("list", ""), suppress(FileNotFoundError):
            paths = {path.strip("/") for path in self._files.ls(self._path, detail=False)}
            # A web console marks an empty folder with an object of the folder's own name.
            names = (path.rpartition("/")[2] for path in paths - {self._path.strip("/")})
            return sorted(name for name in names if not name.startswith("."))
        return []

    def read(self, name: str) -> bytes | None:
        with self._reporting("read", name), suppress(FileNotFoundError):
            return bytes(self._files.cat_file(f"{self._path}/{name}"))
        return None

    def write(self, name: str, content: bytes) -> None:
        self._confirm_leases()
        with self._reporting("write", name):
            self._files.pipe_file(f"{self._path}/{name}", content)

    def append(self, name: str, content: bytes, *, durable: bool = True) -> None:
        self.write(name, (self.read(name) or b"") + content)

    def remove(self, name: str) -> None:
        self._confirm_leases()
        with self._reporting("remove", name), suppress(FileNotFoundError):
            self._files.rm_file(f"{self._path}/{name}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                lease = stack.enter_context(Lease(RemoteStore(self._url), is_nested=bool(self._leases)))
            except StorageError as error:
                if isinstance(error.__cause__, FileNotFoundError | PermissionError):
                    raise UserError(f"Cannot write in {self}: {error.__cause__}") from None
                raise
            self._leases.append(lease)
            stack.callback(self._leases.remove, lease)
            yield

    def is_locked(self) -> bool:
        return Lease(self).seems_held()

    def _confirm_leases(self) -> None:
        for lease in self._leases:
            lease.confirm()

    @contextmanager
    def _reporting(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each file system has errors of its own
            raise StorageError(f"Cannot {verb} {self._url}/{name}: {error}") from error
