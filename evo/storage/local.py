"""A store on a file system."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from evo.storage.base import LOCK, PARTS, BusyError, StorageError, file_of, with_parts
from evo_core.errors import UserError


class LocalStore:
    def __init__(self, shown: Path, path: Path | None = None) -> None:
        self._shown = shown
        self._path = path or shown.absolute()  # the working directory may change under a run

    def __str__(self) -> str:
        return str(self._shown)

    def child(self, name: str) -> "LocalStore":
        return LocalStore(self._shown / name, self._path / name)

    def names(self) -> list[str]:
        with self._reporting("list", ""), suppress(FileNotFoundError):
            try:
                return sorted(path.name for path in self._path.iterdir() if not path.name.startswith("."))
            except NotADirectoryError:
                raise UserError(f"{self} is a file or lies under one. Name a folder.") from None
        return []

    def read(self, name: str) -> bytes | None:
        with self._reporting("read", name), suppress(FileNotFoundError, NotADirectoryError):
            parts = {path.name: path.read_bytes() for path in self._parts() if file_of(path.name) == name}
            content = (self._path / name).read_bytes()
            return with_parts(name, content, parts) if parts else content
        return None

    def write(self, name: str, content: bytes) -> None:
        draft = self._path / f".{name}.draft"  # a crash's leftover is overwritten by the next try
        with self._reporting("write", name):
            _make_folder(self._path)
            try:
                _put(draft, "wb", content, durable=True)
                draft.replace(self._path / name)
            except BaseException:
                draft.unlink(missing_ok=True)
                raise
            _sync_folder(self._path)

    def append(self, name: str, content: bytes, *, durable: bool = True) -> None:
        with self._reporting("write", name):
            _put(self._path / name, "ab", content, durable)

    def remove(self, name: str) -> None:
        with self._reporting("remove", name):
            (self._path / name).unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self._path / LOCK)  # the kernel frees it when its holder dies
        try:
            _make_folder(self._path)
            lock.acquire(timeout=1)  # long enough to outwait `is_locked`
        except Timeout:
            raise BusyError(self) from None
        except OSError as error:
            raise UserError(f"Cannot write in {self}: {error.strerror}.") from None
        try:
            self._join_parts()
            yield
        finally:
            lock.release()

    def is_locked(self) -> bool:
        """Asks for a shared lock, which filelock has not, so that readers do not see each other."""
        try:
            import fcntl
        except ImportError:  # Windows
            return (self._path / LOCK).exists() and not _can_lock(self._path / LOCK)
        try:
            with (self._path / LOCK).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def _parts(self) -> list[Path]:
        """Only a folder that was copied from an object store in mid-run has any."""
        return list((self._path / PARTS).iterdir()) if (self._path / PARTS).is_dir() else []

    def _join_parts(self) -> None:
        for name in {file_of(path.name) for path in self._parts()}:
            if (content := self.read(name)) is not None:
                self.write(name, content)
        shutil.rmtree(self._path / PARTS, ignore_errors=True)

    @contextmanager
    def _reporting(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"Cannot {verb} {self._shown / name}: {error.strerror}.") from error


def _can_lock(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return True
    except Timeout:
        return False


def _put(path: Path, mode: str, content: bytes, durable: bool) -> None:
    with path.open(mode) as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _make_folder(path: Path) -> None:
    if not path.is_dir():
        path.mkdir(parents=True, exist_ok=True)
        with suppress(PermissionError):  # one may be allowed to write there and not to read
            _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    """Makes a new name in it survive a power cut."""
    if os.name == "nt":
        return  # Windows cannot open a folder
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network and FUSE mounts cannot
            raise
    finally:
        os.close(descriptor)
