"""What goes out in which order, and who is blamed for a fault, played out without processes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evo_workers import Failed, Request, TrainerError
from evo_workers.runner import Done
from evo_workers.scheduling.backlog import STRIKES, Backlog
from evo_workers.scheduling.batches import Attempt, Fault, Stage, batch_count, cut
from evo_workers.scheduling.timing import Timing
from tests.workers.toys import Toy, request, workload

DIED = Fault("died")


def done(results):
    return [Done(result, 0.0, 0.0) for result in results]


def play(count, fate, workers=2, independent=False):
    """`fate` gives each batch's (stage, fault), or None if it succeeds. Returns the reply and the faults."""
    backlog, faults = Backlog(Timing(None), lambda event: None), 0
    backlog.add(request(workload(), count, independent=independent))
    while backlog.open_tasks:
        batch = backlog.next_batch(workers=workers, idle=1)
        if mishap := fate(batch):
            faults += 1
            backlog.retry(Attempt(batch, mishap[0], 0.0), mishap[1])
        else:
            backlog.answer(batch, done(batch.tasks), 0.01)
    [reply] = backlog.take_replies()
    assert backlog.open_tasks == 0
    return reply, faults


def mishaps(*sequence):
    remaining = iter(sequence)
    return lambda batch: next(remaining, None)


@given(st.sets(st.integers(0, 29), max_size=5), st.integers(1, 40), st.booleans())
def test_exactly_the_killers_fail_on_any_number_of_workers(killers, workers, independent):
    reply, _ = play(
        30, lambda batch: killers.intersection(batch.indices) and (Stage.RUN, DIED), workers, independent
    )
    assert {item for item, result in enumerate(reply.results) if isinstance(result, Failed)} == killers
    assert all(reply.results[item] == Toy("score", str(item)) for item in set(range(30)) - killers)


def test_an_item_fails_only_after_every_strike():
    assert play(1, mishaps(*[(Stage.RUN, DIED)] * STRIKES))[0].results == [Toy("score", "0")]
    assert isinstance(play(1, mishaps(*[(Stage.RUN, DIED)] * (STRIKES + 1)))[0].results[0], Failed)


@pytest.mark.parametrize("mishap", [(Stage.PING, DIED), (Stage.RUN, Fault("lost its node", blameless=True))])
def test_lost_nodes_and_workers_dead_beforehand_are_no_items_fault(mishap):
    assert play(1, mishaps(*[mishap] * 100))[0].results == [Toy("score", "0")]


@pytest.mark.parametrize("stage", [Stage.BUILD, Stage.RUN])
@pytest.mark.parametrize("count", [2, 30, 10_000])
@pytest.mark.parametrize("independent", [False, True])
def test_a_hopeless_workload_soon_ends_in_an_error(stage, count, independent):
    reply, faults = play(count, lambda batch: (stage, DIED), independent=independent)
    assert isinstance(reply.error, TrainerError)
    assert faults < 50


def test_a_batch_too_big_for_memory_is_split_until_it_fits():
    reply, _ = play(1000, lambda batch: len(batch.indices) > 3 and (Stage.RUN, Fault("ran out of memory")))
    assert reply.results == reply.request.tasks


def test_a_lost_batch_waits_for_its_duplicate_and_the_first_answer_counts():
    backlog = Backlog(Timing(None), lambda event: None)
    backlog.add(request(workload(), 2))
    batch = backlog.next_batch(workers=1, idle=1)
    batch.running = 1
    backlog.retry(Attempt(batch, Stage.RUN, 0.0), DIED)
    assert backlog.next_batch(workers=1, idle=1) is None
    backlog.answer(batch, done(["first", "first"]), 1)
    backlog.answer(batch, done(["late", "late"]), 1)
    assert [reply.results for reply in backlog.take_replies()] == [["first", "first"]]


def test_independent_items_go_out_longest_first_and_the_older_request_first():
    backlog, load = Backlog(Timing(None), lambda event: None), workload()
    a, b, c, d, e = request(load, 5).tasks
    backlog.add(Request(load, [a, b, c], [1, 5, 3], independent=True))
    backlog.add(Request(load, [d, e], [2, 9], independent=True))
    batches = list(iter(lambda: backlog.next_batch(workers=2, idle=1), None))
    assert [batch.tasks for batch in batches] == [[b], [c], [a], [e], [d]]
    for batch in reversed(batches):
        backlog.answer(batch, done(batch.tasks), 1.0)
    assert [reply.results for reply in backlog.take_replies()] == [[d, e], [a, b, c]]


def test_an_urgent_request_overtakes_one_that_is_half_sent():
    backlog, load = Backlog(Timing(None), lambda event: None), workload()
    a, b, c = request(load, 3).tasks
    backlog.add(Request(load, [a, b], [2, 1], independent=True))
    backlog.next_batch(workers=2, idle=1)
    backlog.add(Request(load, [c], [1], independent=True, urgent=True))
    assert [batch.tasks for batch in iter(lambda: backlog.next_batch(workers=2, idle=1), None)] == [[c], [b]]


@pytest.mark.parametrize(("each", "largest"), [(0.001, 200), (5.0, 1)])
def test_only_quick_items_travel_together_and_never_the_last_ones(each, largest):
    backlog, sizes = Backlog(Timing(None), lambda event: None), []
    backlog.add(request(workload(), 5000, independent=True))
    while batch := backlog.next_batch(workers=4, idle=1):
        sizes.append(len(batch.indices))
        backlog.answer(batch, done(batch.tasks), each * sizes[-1])
    assert max(sizes) == pytest.approx(largest, rel=0.01)
    assert sum(sizes) == 5000 and sizes[-8:] == [1] * 8


def test_a_failure_that_another_machine_might_not_have_says_so():
    events = []
    backlog = Backlog(Timing(None), events.append)
    backlog.add(request(workload(), 1))
    while batch := backlog.next_batch(workers=1, idle=1):
        backlog.retry(Attempt(batch, Stage.RUN, 0.0), Fault("gave no answer", depends_on_machine=True))
    assert "change the answer" in events[0].message


@given(st.lists(st.floats(0, 1e12), min_size=1, max_size=40), st.integers(1, 50))
def test_spans_cover_the_items_and_none_is_empty(costs, parts):
    spans = cut(costs, parts)
    assert [item for span in spans for item in span] == list(range(len(costs)))
    assert len(spans) == min(parts, len(costs))
    assert all(spans)


@pytest.mark.parametrize(
    ("costs", "parts", "sizes"),
    [
        ([1] * 9, 3, [3, 3, 3]),
        ([1, 1, 1, 1, 4], 2, [4, 1]),
        ([100, 1, 1, 1, 1], 3, [1, 2, 2]),
        ([0, 0, 0, 0], 2, [2, 2]),
        ([1, float("nan"), 1, 1], 2, [2, 2]),
    ],
)
def test_costs_are_shared_evenly(costs, parts, sizes):
    assert [len(span) for span in cut(costs, parts)] == sizes


@pytest.mark.parametrize(
    ("workers", "idle", "open_requests", "uncut", "batches"),
    [
        (2, 2, 1, 1, 2),
        (2, 1, 1, 1, 2),
        (2, 1, 2, 1, 1),
        (2, 2, 2, 2, 1),
        (2, 1, 9, 8, 1),
        (100, 98, 3, 1, 98),
    ],
)
def test_batches_are_as_few_as_keep_all_busy(workers, idle, open_requests, uncut, batches):
    assert (
        batch_count(workers=workers, idle=idle, open_requests=open_requests, uncut_requests=uncut) == batches
    )
