"""Who is blamed for a fault, played out without processes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evo_workers import Failed, TrainerError
from evo_workers.scheduling.backlog import STRIKES, Backlog
from evo_workers.scheduling.batch import Attempt, Fault, Stage
from tests.workers.toys import request, workload

DIED = Fault("died")


def play(count, fate, workers=2):
    """`fate` gives each batch's (stage, fault), or None if it succeeds. Returns the reply and the faults."""
    backlog, faults = Backlog(lambda event: None), 0
    backlog.add(request(workload(), count))
    while backlog.awaits_reply:
        batch = backlog.next_batch(workers=workers, idle=1)
        if mishap := fate(batch):
            faults += 1
            backlog.retry(Attempt(batch, mishap[0], 0.0), mishap[1])
        else:
            backlog.answer(batch, batch.items)
    [reply] = backlog.take_replies()
    assert backlog.open_items == 0
    return reply, faults


def mishaps(*sequence):
    remaining = iter(sequence)
    return lambda batch: next(remaining, None)


@given(st.sets(st.integers(0, 29), max_size=5), st.integers(1, 40))
def test_exactly_the_killers_fail_on_any_number_of_workers(killers, workers):
    reply, _ = play(30, lambda batch: killers.intersection(batch.span) and (Stage.RUN, DIED), workers)
    assert {item for item, result in enumerate(reply.results) if isinstance(result, Failed)} == killers
    assert all(reply.results[item] == str(item) for item in set(range(30)) - killers)


def test_an_item_fails_only_after_every_strike():
    assert play(1, mishaps(*[(Stage.RUN, DIED)] * STRIKES))[0].results == ["0"]
    assert isinstance(play(1, mishaps(*[(Stage.RUN, DIED)] * (STRIKES + 1)))[0].results[0], Failed)


@pytest.mark.parametrize("mishap", [(Stage.PING, DIED), (Stage.RUN, Fault("lost its node", blameless=True))])
def test_lost_nodes_and_workers_dead_beforehand_are_no_items_fault(mishap):
    assert play(1, mishaps(*[mishap] * 100))[0].results == ["0"]


@pytest.mark.parametrize("stage", [Stage.BUILD, Stage.RUN])
@pytest.mark.parametrize("count", [2, 30, 10_000])
def test_a_hopeless_workload_soon_ends_in_an_error(stage, count):
    reply, faults = play(count, lambda batch: (stage, DIED))
    assert isinstance(reply.error, TrainerError)
    assert faults < 50


def test_a_batch_too_big_for_memory_is_split_until_it_fits():
    reply, _ = play(1000, lambda batch: len(batch.span) > 3 and (Stage.RUN, Fault("ran out of memory")))
    assert reply.results == reply.request.items


def test_a_lost_batch_waits_for_its_duplicate_and_the_first_answer_counts():
    backlog = Backlog(lambda event: None)
    backlog.add(request(workload(), 2))
    batch = backlog.next_batch(workers=1, idle=1)
    batch.running = 1
    backlog.retry(Attempt(batch, Stage.RUN, 0.0), DIED)
    assert backlog.next_batch(workers=1, idle=1) is None
    backlog.answer(batch, ["first", "first"])
    backlog.answer(batch, ["late", "late"])
    assert [reply.results for reply in backlog.take_replies()] == [["first", "first"]]
