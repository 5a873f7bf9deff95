import pytest

from evo_workers.scheduling.batches import Attempt, Batch, OpenRequest, Stage
from evo_workers.scheduling.timing import Timing, is_in_the_way
from tests.workers.toys import request, workload

HOUR = 3600
LOAD = workload()


def attempt(items=10, stage=Stage.RUN, operation="score", **options):
    batch = Batch(OpenRequest(request(LOAD, items, operation)), range(items))
    batch.running = 1
    return Attempt(batch, stage, since=0.0, **options)


def timing_after(seconds, genome_timeout=None):
    timing = Timing(genome_timeout)
    timing.record(attempt().batch, seconds)
    return timing


def test_a_larger_batch_is_expected_to_take_longer_but_a_smaller_one_no_less():
    timing = timing_after(2)
    assert [timing.expected(attempt(items).batch) for items in (1, 10, 30)] == [2, 2, 6]
    assert timing.expected(attempt(operation="fit").batch) is None


def test_slow_work_is_given_time():
    assert Timing(None).deadline(attempt()) > 10 * HOUR
    assert timing_after(HOUR).deadline(attempt()) > 50 * HOUR
    assert timing_after(0.001).deadline(attempt()) >= 600


def test_the_users_timeout_counts_per_item_and_leaves_out_the_build():
    timing = timing_after(HOUR, genome_timeout=2)
    assert timing.deadline(attempt(10)) - timing.deadline(attempt(1)) == 18
    assert timing.deadline(attempt(1, Stage.BUILD)) >= 60


@pytest.mark.parametrize(("usual", "elapsed", "raced"), [(10, 20, False), (10, 30, True), (0.01, 0.5, False)])
def test_only_a_clear_straggler_is_raced(usual, elapsed, raced):
    assert timing_after(usual).is_straggling(attempt(), now=elapsed) == raced


def test_where_times_are_uneven_a_long_batch_is_no_straggler():
    timing = timing_after(40)
    for _ in range(20):
        timing.record(attempt().batch, 4)
    assert not timing.is_straggling(attempt(), now=50)
    assert timing.is_straggling(attempt(), now=70)


def test_a_batch_is_raced_only_once():
    raced = attempt()
    raced.batch.running = 2
    assert not timing_after(1).is_straggling(raced, now=HOUR)


def test_checks_for_a_frozen_worker_thin_out_but_go_on():
    timing, long_one, checks = Timing(None), attempt(), []
    for now in range(HOUR):
        if timing.is_due_for_check(long_one, now):
            long_one.checked_at = now
            checks.append(now)
    assert checks[0] < 15 and checks[-1] > HOUR - 310 and len(checks) < 20


def test_the_loser_of_a_race_makes_way_unless_it_is_still_warming_up():
    assert is_in_the_way(attempt(unwanted_since=5), now=7)
    assert not is_in_the_way(attempt(), now=7)
    assert not is_in_the_way(attempt(unwanted_since=5, warm=False), now=7)
    assert not is_in_the_way(attempt(stage=Stage.BUILD, unwanted_since=5), now=70)
