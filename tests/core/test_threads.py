from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import scipy.linalg  # noqa: F401  It loads a BLAS of its own.
from threadpoolctl import threadpool_info, threadpool_limits

from evo_core.threads import one_blas_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_overlapping_threads_each_see_one_and_leave_the_count_as_it_was():
    entered, first_has_left = Event(), Event()

    def second():
        with one_blas_thread():
            entered.set()
            assert first_has_left.wait(30)
            return blas_threads()

    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        with one_blas_thread():
            seen = pool.submit(second)
            assert entered.wait(30) and blas_threads() == {1}
        first_has_left.set()
        assert seen.result() == {1} and blas_threads() == {2}


def test_a_thread_sees_one_although_another_has_set_a_limit():
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        assert pool.submit(one_blas_thread()(blas_threads)).result() == {1}
        assert blas_threads() == {2}


def test_nested_calls_restore_the_count_after_an_error():
    with threadpool_limits(2):
        with pytest.raises(ZeroDivisionError), one_blas_thread(), one_blas_thread():
            raise ZeroDivisionError
        assert blas_threads() == {2}
