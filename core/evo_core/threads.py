"""One BLAS thread: more would change the order of sums, and with it the last bits of a score."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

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


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _controller(len(sys.modules)).limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _controller(imported_modules: int) -> ThreadpoolController:
    """Finding the libraries is slow, so look again only after an import: SciPy brings its own BLAS."""
    return ThreadpoolController()
