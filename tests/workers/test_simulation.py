"""The simulator behind the figures in docs/benchmarks.md."""

import pytest

from benchmarks.utilisation_replay import Recording, SimulatedPool, Sleep, replay, sleeper
from evo_workers import Request

EVEN = Recording(paces=[1.0], sending=0.0, round_trip=0.0)


@pytest.mark.parametrize(("workers", "elapsed"), [(1, 12), (2, 7), (9, 3)])
def test_it_takes_as_long_as_the_longest_items_first_do_by_hand(workers, elapsed):
    pool = SimulatedPool(workers, EVEN, free_driver=True)
    pool.submit(Request(sleeper(), [Sleep(0)] * 5, [2, 2, 3, 2, 3], independent=True))
    pool.collect()
    assert (pool.work.total(), pool.now) == (12, elapsed)


def test_a_replay_goes_on_to_the_final_fit_and_never_idles_a_lone_worker():
    pool = SimulatedPool(1, EVEN, free_driver=True)
    replay(pool, effort=0.1, rows=200)
    assert 0 < pool.work["Validate"] < pool.work.total() == pytest.approx(pool.now)
