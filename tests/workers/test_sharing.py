"""Several drivers on one cluster. This process is the elder, and the others are programs of their own."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
import ray
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.chaos_cluster import quiet_cluster
from evo_workers import open_evaluator
from evo_workers.ray import sharing
from evo_workers.ray.sharing import fair_shares
from tests.workers.toys import ask, request, times_sprung, wait_for_workers, wait_until, workload

NEWCOMER = """
import sys
import time
from pathlib import Path
from tests.workers.toys import ask, undisturbed, workload
from evo_workers import open_evaluator
from evo_workers.ray import actors

actors.USUAL_START = float(sys.argv[3])
with open_evaluator("ray", address=sys.argv[1]) as pool:
    load = workload()
    while list(ask(pool, load).results) == undisturbed():
        Path(sys.argv[2]).touch()
        time.sleep(0.2)
"""


@given(st.integers(0, 40), st.lists(st.integers(1, 20), min_size=1, max_size=8))
def test_shares_waste_nothing_and_nobody_has_cause_for_envy(cpus, wishes):
    shares = fair_shares(cpus, wishes)
    assert sum(shares) == min(cpus, sum(wishes))
    assert all(
        share == wish or wish > share >= max(shares) - 1 for share, wish in zip(shares, wishes, strict=True)
    )


@pytest.fixture(scope="module")
def cluster():
    with quiet_cluster(2) as cluster:
        yield cluster


@contextmanager
def newcomer(cluster, sign_of_work, patience):
    """`patience` is how long it waits for a CPU of its own before it starts a guest."""
    command = [sys.executable, "-c", NEWCOMER, cluster.address, sign_of_work, str(patience)]
    with subprocess.Popen(command) as process:
        try:
            yield sign_of_work
        finally:
            process.kill()


@pytest.mark.slow
def test_an_elder_gives_way_to_more_drivers_than_cpus_and_then_takes_all_back(cluster, tmp_path, monkeypatch):
    with open_evaluator("ray", address=cluster.address) as pool:
        wait_for_workers(pool, 2)
        load = workload()
        with newcomer(cluster, tmp_path / "second", 600) as second:
            wait_until(lambda: ask(pool, load) and second.exists(), 90)
            assert pool.workers == 1
            with newcomer(cluster, tmp_path / "third", 600) as third:
                wait_until(lambda: ask(pool, load) and third.exists(), 90)
                second.unlink()
                wait_until(lambda: ask(pool, load) and second.exists(), 90)
                assert (pool.workers, ray.available_resources().get("CPU", 0)) == (1, 0)
        monkeypatch.setattr(sharing, "SILENCE", 1.0)  # they were killed, and took no leave
        wait_for_workers(pool, 2)


@pytest.mark.slow
def test_a_long_batch_keeps_no_other_driver_from_working(cluster, tmp_path):
    with open_evaluator("ray", address=cluster.address) as pool:
        wait_for_workers(pool, 2)
        pool.submit(request(workload(tmp_path, {"*": (600, 2)})))
        wait_until(lambda: times_sprung(tmp_path, "*") == 2, 90)
        with newcomer(cluster, tmp_path / "second", 1) as second:
            wait_until(second.exists, 90)
        assert pool.workers == 2
