"""The objects under a URL, through fsspec."""

import copy
import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import fsspec

from evo.storage.base import StorageError
from evo_core.errors import UserError


class ObjectFolder:
    """It gives every file system's errors as `StorageError`."""

    def __init__(self, url: str, **options: object) -> None:
        self._url = url.rstrip("/")
        try:
            self._files, self._path = fsspec.url_to_fs(self._url, use_listings_cache=False, **options)
        except (ImportError, ValueError) as error:
            raise UserError(f"Cannot open {url}: {error}. For s3://, install `causal-evo[s3]`.") from None

    def __str__(self) -> str:
        return self._url

    def child(self, name: str) -> Self:
        child = copy.copy(self)
        child._url, child._path = f"{self._url}/{name}", f"{self._path}/{name}"
        return child

    def names(self, folder: str = "") -> list[str]:
        own = f"{self._path}/{folder}".rstrip("/")
        with self._reporting("list", folder), suppress(FileNotFoundError):
            paths = {path.strip("/") for path in self._listed(own)}
            # A web console marks an empty folder with an object of the folder's own name.
            return sorted(path.rpartition("/")[2] for path in paths - {own.strip("/")})
        return []

    def get(self, name: str) -> bytes | None:
        with self._reporting("read", name), suppress(FileNotFoundError):
            return bytes(self._files.cat_file(f"{self._path}/{name}"))
        return None

    def put(self, name: str, content: bytes) -> None:
        with self._reporting("write", name):
            self._files.pipe_file(f"{self._path}/{name}", content)

    def create(self, name: str, content: bytes) -> None:
        """Write, unless the object exists. A store that knows no conditions gets a plain write."""
        with self._reporting("write", name):
            try:
                self._put_if_absent(f"{self._path}/{name}", content)
            except Exception as error:
                if self.get(name) is not None:
                    return
                if not isinstance(error, TypeError) and getattr(error, "errno", None) != errno.ENOSYS:
                    raise
                self._files.pipe_file(f"{self._path}/{name}", content)

    def delete(self, name: str) -> None:
        with self._reporting("remove", name), suppress(FileNotFoundError):
            self._files.rm_file(f"{self._path}/{name}")

    def _listed(self, path: str) -> list[str]:
        return list(self._files.ls(path, detail=False))

    def _put_if_absent(self, path: str, content: bytes) -> None:
        self._files.pipe_file(path, content, mode="create")

    @contextmanager
    def _reporting(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except StorageError:
            raise
        except Exception as error:  # each file system has errors of its own
            raise StorageError(f"Cannot {verb} {self._url}/{name}: {error}") from error
