"""What both backends promise."""

import subprocess
import sys
from dataclasses import replace

import pytest

from evo_core.errors import UserError
from evo_workers import Request, Resources, TrainerError, open_evaluator
from tests.workers.toys import ALWAYS, ask, request, undisturbed, wait_for_workers, wait_until, workload


@pytest.fixture(scope="module", params=["local", "ray"])
def evaluator(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "2")
        patch.setenv("OPENBLAS_NUM_THREADS", "2")
        with open_evaluator(request.param, workers=2) as evaluator:
            wait_for_workers(evaluator, 1 if request.param == "local" else 2)
            yield evaluator


@pytest.mark.parametrize("independent", [False, True])
@pytest.mark.parametrize("count", [1, 2, 31])
def test_results_come_in_the_order_of_the_items(evaluator, count, independent):
    reply = ask(evaluator, workload(), count, independent=independent)
    assert reply.error is None
    assert reply.results == undisturbed(count)
    assert len(set(reply.results)) == count


def test_each_result_is_told_before_the_reply(evaluator):
    told = {}
    early = replace(request(workload(), 5, independent=True), on_result=lambda at, r, _: told.update({at: r}))
    evaluator.submit(early)
    assert evaluator.collect()[0].results == [told[at] for at in range(5)]


def test_each_of_many_open_requests_is_answered_once(evaluator):
    scales = {request(workload(scale=scale), 5): scale for scale in range(1, 8)}
    for open_request in scales:
        evaluator.submit(open_request)
    while scales:
        for reply in evaluator.collect():
            assert reply.results == undisturbed(5, scales.pop(reply.request))
    assert evaluator.collect() == []


def test_a_reply_counts_the_cpu_time_of_all_its_batches_and_no_sleep(evaluator, tmp_path):
    reply = ask(evaluator, workload(tmp_path, {"0": (0.5, 1)}), 4, "spin", independent=True)
    assert 4 * 0.02 <= reply.cpu_seconds < 0.5


def test_a_lone_request_makes_one_batch_for_each_worker(evaluator):
    reports = ask(evaluator, workload(), 10, "describe").results
    assert len({tuple(report["batch"]) for report in reports}) == evaluator.workers
    assert len({report["pid"] for report in reports}) == evaluator.workers


def test_a_trainer_has_one_blas_thread_and_uncopied_data(evaluator):
    for report in ask(evaluator, workload(), 2, "describe").results:
        assert report["threads"] == {1}
        assert not report["copied"]


def test_a_trainer_is_kept_until_its_workload_is_released(evaluator):
    def trainers():
        return {report["trainer"] for report in ask(evaluator, load, 2, "describe").results}

    load = workload()
    first = trainers()
    assert trainers() == first
    evaluator.release(load)
    assert trainers().isdisjoint(first)


def test_released_trainers_are_freed(evaluator):
    def alive():
        return sum(report["trainers_alive"] for report in ask(evaluator, witness, 2, "describe").results)

    witness = workload()
    before = alive()
    for _ in range(5):
        ask(evaluator, load := workload())
        evaluator.release(load)
    assert alive() <= before


def test_release_drops_open_requests(evaluator):
    evaluator.submit(request(dropped := workload()))
    evaluator.release(dropped)
    assert ask(evaluator, workload()).results == undisturbed()


@pytest.mark.parametrize("trigger", ["build", "3"])
def test_a_bug_ends_its_own_request_with_its_cause(evaluator, tmp_path, trigger):
    broken, sound = request(workload(tmp_path, {trigger: ("raise", ALWAYS)})), request(workload())
    evaluator.submit(broken)
    evaluator.submit(sound)
    replies = {}
    while len(replies) < 2:
        replies |= {reply.request: reply for reply in evaluator.collect()}
    assert isinstance(replies[broken].error, TrainerError)
    assert f"ZeroDivisionError: trap on {trigger}" in str(replies[broken].error)
    assert "in spring" in str(replies[broken].error)
    assert not replies[broken].results
    assert replies[sound].results == undisturbed()


@pytest.mark.parametrize(("operation", "cause"), [("overwrite", "read-only"), ("miscount", "results for")])
def test_a_trainer_that_breaks_the_rules_is_an_error(evaluator, operation, cause):
    load = workload()
    error = ask(evaluator, load, operation=operation).error
    assert isinstance(error, TrainerError)
    assert cause in str(error)
    assert load.data.arrays["x"].flags.writeable


@pytest.mark.parametrize(
    ("backend", "options", "message"),
    [
        ("rey", {}, "Did you mean 'ray'"),
        ("ray", {"workers": 0}, "at least 1"),
        ("ray", {"genome_timeout": 0}, "positive"),
        ("local", {"address": "127.0.0.1:1"}, "ray backend"),
    ],
)
def test_bad_options_are_refused(backend, options, message):
    with pytest.raises(UserError, match=message), open_evaluator(backend, **options):
        pass


@pytest.mark.parametrize("amounts", [{"cpus": 0}, {"gpus": 1.5}, {"gpus": -1}, {"memory": "plenty"}])
def test_amounts_that_ray_cannot_reserve_are_refused(amounts):
    with pytest.raises(ValueError, match=next(iter(amounts))):
        Resources(**amounts)


@pytest.mark.parametrize(("threaded", "threads"), [(False, 1), (True, 2)])
def test_only_a_threaded_workload_gets_a_thread_for_each_cpu(threaded, threads):
    with open_evaluator("local", resources=Resources(cpus=2)) as evaluator:
        [report] = ask(evaluator, workload(threaded=threaded), 1, "describe").results
    assert report["threads"] == {threads}


def test_a_driver_without_progress_says_what_it_waits_for(tmp_path, monkeypatch):
    monkeypatch.setattr("evo_workers.watchdog.FIRST_NOTICE", 0.05)
    with open_evaluator("local", on_event=(events := []).append) as evaluator:
        wait_until(lambda: events)
        assert "The driver is in wait_until (toys.py:" in events[0].message
        ask(evaluator, workload(tmp_path, {"1": (1.0, 1)}), 2, independent=True)
    assert "The driver waits for Toy(operation='score', item='1')" in events[-1].message


def test_a_request_needs_a_cost_for_each_item():
    with pytest.raises(ValueError, match="not 2 and 1"):
        Request(workload(), request(workload(), 2).tasks, [1.0])


def test_the_local_backend_does_not_import_ray():
    code = "import sys, evo_workers\nwith evo_workers.open_evaluator('local'): print('ray' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
