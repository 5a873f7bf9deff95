"""One BLAS thread: more would change the order of sums, and with it the last bits of a score."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import LibController, ThreadpoolController

# For libraries that a process has yet to load, and for Apple's, which threadpoolctl cannot reach.
ONE_THREAD_ENVIRONMENT = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "BLIS_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
    ],
    "1",
)


class _SharedLimit:
    """A BLAS has one thread count for the whole process, so only the last caller to leave restores it."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0
        self._before: dict[str, tuple[LibController, int]] = {}  # by library file

    def __enter__(self) -> None:
        with self._lock:
            for library, count in _threaded("blas"):
                self._before.setdefault(library.filepath, (library, count))
                _set_threads(library, 1)
            self._callers += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._callers -= 1
            while self._before and not self._callers:
                _set_threads(*self._before.popitem()[1])


def _set_threads(library: LibController, count: int) -> None:
    """Recent versions of threadpoolctl ignore all threads but the first that set OpenBLAS's count."""
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(count)
    release(force=True)


_BLAS_LIMIT = _SharedLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread. Calls may nest, and may overlap in several threads."""
    with ExitStack() as restoring:
        for library, count in _threaded("openmp"):  # its count belongs to the calling thread
            restoring.callback(library.set_num_threads, count)
            library.set_num_threads(1)
        with _BLAS_LIMIT:  # second, since a BLAS that is built on OpenMP sets that count too
            yield


def _threaded(api: str) -> list[tuple[LibController, int]]:
    """The libraries that use several threads, and how many."""
    libraries = (each for each in _controller(len(sys.modules)).lib_controllers if each.user_api == api)
    return [(library, count) for library in libraries if (count := library.num_threads) != 1]


@lru_cache(maxsize=1)
def _controller(imported_modules: int) -> ThreadpoolController:
    """Finding the libraries is slow, so look again only after an import: SciPy brings its own BLAS."""
    return ThreadpoolController()
