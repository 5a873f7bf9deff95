"""Real actors that die, freeze and dawdle, on one private Ray."""

import os
import signal
import threading

import psutil
import pytest

from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_workers import Failed, TrainerError, Workload, open_evaluator
from evo_workers.scheduling import backlog
from tests.workers.toys import (
    ALWAYS,
    ask,
    request,
    times_sprung,
    undisturbed,
    wait_for_workers,
    wait_until,
    workload,
)

pytestmark = pytest.mark.slow

events = []


@pytest.fixture(scope="module")
def shared_pool():
    with open_evaluator("ray", workers=2, on_event=events.append) as pool:
        yield pool


@pytest.fixture
def pool(shared_pool):
    wait_for_workers(shared_pool, 2)
    events.clear()
    return shared_pool


@pytest.fixture
def few_strikes(monkeypatch):
    """Each strike costs a process start. `test_backlog.py` covers the real number."""
    monkeypatch.setattr(backlog, "STRIKES", 2)


def kinds():
    return [event.kind for event in events]


def test_a_killed_actor_is_replaced_and_its_batch_sent_again(pool, tmp_path):
    before = wait_for_workers(pool, 2)
    assert ask(pool, workload(tmp_path, {"5": ("die", 1)})).results == undisturbed()
    assert kinds().count("worker_lost") == 1
    assert len(wait_for_workers(pool, 2) - before) == 1


def test_actors_killed_while_idle_are_replaced(pool):
    for pid in wait_for_workers(pool, 2):
        os.kill(pid, signal.SIGKILL)
    assert ask(pool, workload()).results == undisturbed()


def test_an_unlucky_item_is_not_failed(pool, tmp_path):
    assert ask(pool, workload(tmp_path, {"0": ("die", 4)}), 1).results == undisturbed(1)
    assert times_sprung(tmp_path, "0") == 4


def test_an_item_that_always_kills_is_isolated(pool, tmp_path, few_strikes):
    results, expected = list(ask(pool, workload(tmp_path, {"5": ("die", ALWAYS)})).results), undisturbed()
    assert isinstance(results.pop(5), Failed)
    assert results == expected[:5] + expected[6:]
    assert kinds().count("item_failed") == 1


@pytest.mark.parametrize(("trigger", "message"), [("build", "Building the trainer"), ("*", "Every genome")])
def test_a_workload_that_always_kills_is_an_error(pool, tmp_path, few_strikes, trigger, message):
    error = ask(pool, workload(tmp_path, {trigger: ("die", ALWAYS)}), 2).error
    assert isinstance(error, TrainerError)
    assert message in str(error)


def test_a_slow_actor_is_overtaken_and_then_replaced(pool, tmp_path):
    load = workload(tmp_path, {"7": (600, 1)})
    ask(pool, load, 4)
    assert ask(pool, load).results == undisturbed()
    slow = int(next(tmp_path.iterdir()).read_text())
    assert slow not in wait_for_workers(pool, 2)


def test_a_frozen_actor_is_replaced_even_if_no_other_is_left(pool):
    load, pids = workload(), wait_for_workers(pool, 2)
    ask(pool, load)
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    assert ask(pool, load).results == undisturbed()
    assert any("frozen" in event.message for event in events)
    wait_until(lambda: not any(map(psutil.pid_exists, pids)))


def test_honest_slow_work_is_left_alone(pool, tmp_path):
    load = workload(tmp_path, {"1": (6, ALWAYS)})
    ask(pool, load, 1)
    assert ask(pool, load, 2).results == undisturbed(2)
    assert "worker_hung" not in kinds()


def test_workers_get_more_while_the_caller_is_busy_elsewhere(pool, tmp_path):
    pool.submit(request(workload(tmp_path, {"*": (0.3, ALWAYS)}), 6, independent=True))
    wait_until(lambda: times_sprung(tmp_path, "*") >= 6)
    assert pool.collect()[0].results == undisturbed(6)


def test_what_cannot_be_pickled_is_an_error(pool):
    lock = threading.Lock()
    assert "pickle" in str(ask(pool, Workload(lambda data: lock, Bundle({}))).error)
    assert "pickle" in str(ask(pool, workload(), operation="unpicklable").error)


def test_a_second_pool_in_one_process_is_refused(pool):
    with pytest.raises(UserError, match="open already"), open_evaluator("ray"):
        pass
    assert ask(pool, workload()).results == undisturbed()
