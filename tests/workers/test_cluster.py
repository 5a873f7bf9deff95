"""Joining a cluster of several nodes on this machine."""

import json
import os
import signal
import socket
from collections import Counter

import pytest
import ray
from ray._private import state
from ray._private.ray_constants import AUTOSCALER_RESOURCE_REQUEST_CHANNEL
from ray.autoscaler.sdk import request_resources
from ray.experimental.internal_kv import _internal_kv_get

from benchmarks.chaos_cluster import quiet_cluster
from evo_core.errors import UserError
from evo_workers import ClusterLostError, Failed, Resources, open_evaluator
from evo_workers.ray import actors
from evo_workers.ray import cluster as joining
from evo_workers.scheduling import backlog
from tests.workers.toys import ALWAYS, ask, request, undisturbed, wait_for_workers, wait_until, workload

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster():
    """A head alone, for a test to do with as it likes."""
    with quiet_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def staffed_cluster():
    """One node with 4 CPUs, 1 GPU and 4 GiB, all of them Ray's logical ones."""
    with quiet_cluster() as cluster:
        cluster.add_node(4, num_gpus=1, memory=4 << 30)
        yield cluster


def free_resources():
    """CPUs, GPUs and whole GiB."""
    free = ray.available_resources()
    return free.get("CPU", 0), free.get("GPU", 0), free.get("memory", 0) // 2**30


def actor_states():
    return Counter(actor["State"] for actor in state.actors().values())


def test_the_pool_waits_grows_and_shrinks_with_the_nodes(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(actors, "FIRST_REMINDER", 0.0)
    monkeypatch.setattr(backlog, "STRIKES", 1)  # so that any blame for a lost node would show
    events, nodes = [], []

    def on_event(event):
        events.append(event)
        if event.kind == "waiting" and not nodes:
            nodes.append(cluster.add_node(1))

    with open_evaluator("ray", address=cluster.address, on_event=on_event) as pool:
        assert ask(pool, workload()).results == undisturbed()
        nodes += [cluster.add_node(1), cluster.add_node(1)]
        wait_for_workers(pool, 3)
        assert ask(pool, workload(tmp_path, {"0": ("kill_node", 2)}), 1).results == undisturbed(1)
        [report] = ask(pool, workload(), 1, "describe").results
        assert pool.workers == 1
    for node in nodes:
        cluster.kill_node(node)
    assert [event.kind for event in events].count("worker_lost") == 2
    assert "py_modules_files" in report["code"]
    assert report["threads"] == {1}


def test_an_item_that_outlasts_the_timeout_is_failed(staffed_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "STRIKES", 1)
    monkeypatch.setattr(actors, "describe_machine", lambda: "NumPy 0.1 on an abacus")
    monkeypatch.setenv("RAY_ADDRESS", staffed_cluster.address)  # as in a Ray Job
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps({"runtime_env": {"env_vars": {"A": "1"}}}))
    events = []
    with open_evaluator("ray", workers=1, genome_timeout=0.5, on_event=events.append) as pool:
        assert ray.get_runtime_context().gcs_address == staffed_cluster.address
        results = ask(pool, workload(tmp_path, {"1": (600, ALWAYS)}), 2).results
    assert results[0] == undisturbed(1)[0]
    assert isinstance(results[1], Failed)
    assert "no answer in 1.5 s" in results[1].reason
    assert sum("abacus" in event.message for event in events) == 1


def test_the_programs_own_ray_is_used_and_given_back_as_it_was(staffed_cluster):
    def demand():
        states = actor_states()
        return states["ALIVE"], states["PENDING_CREATION"]

    ray.init(address=staffed_cluster.address)
    try:
        request_resources(num_cpus=7)  # another program's
        with open_evaluator("ray", workers=5, resources=Resources(cpus=4)) as pool:
            assert ask(pool, workload(), 3).results == undisturbed(3)
            wait_until(lambda: demand() == (1, 2))
            ask(pool, workload(), 30)
            wait_until(lambda: demand() == (1, 4))
        wait_until(lambda: demand() == (0, 0))
        assert len(json.loads(_internal_kv_get(AUTOSCALER_RESOURCE_REQUEST_CHANNEL))) == 7
        assert ray.get(ray.remote(num_cpus=1)(lambda: "free").remote(), timeout=30) == "free"
    finally:
        ray.shutdown()


@pytest.mark.parametrize(
    ("amounts", "workers", "free", "gpus"),
    [
        ({"cpus": 3}, 1, (1, 1, 4), None),
        ({"gpus": 0.5, "memory": "1GiB"}, 2, (2, 0, 2), "0"),
        ({"memory": "3GiB"}, 1, (3, 1, 1), None),
    ],
)
def test_workers_reserve_what_a_trial_asks_for(staffed_cluster, amounts, workers, free, gpus):
    resources, events = Resources(**amounts), []
    options = {"address": staffed_cluster.address, "workers": 4, "on_event": events.append}
    with open_evaluator("ray", resources=resources, **options) as pool:
        wait_for_workers(pool, workers)
        for report in ask(pool, workload(threaded=True), 4, "describe").results:
            assert (report["threads"], report["gpus"] or None) == ({resources.cpus}, gpus)
        wait_until(lambda: free_resources() == free)
        assert pool.workers == workers
    assert any(f"room for {workers} with" in event.message for event in events)


def test_a_trial_that_fits_no_node_says_what_it_waits_for(staffed_cluster, monkeypatch):
    def on_event(event):
        raise TimeoutError(event.message)

    monkeypatch.setattr(actors, "FIRST_REMINDER", 0.0)
    options = {"address": staffed_cluster.address, "resources": Resources(gpus=2), "on_event": on_event}
    with (
        pytest.raises(TimeoutError, match="no node has 1 CPU and 2 GPUs"),
        open_evaluator("ray", **options) as pool,
    ):
        ask(pool, workload())


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("RAY_AUTH_TOKEN", "not-the-token", "Set RAY_AUTH_TOKEN"),
        ("RAY_AUTH_MODE", "disabled", "RAY_AUTH_MODE=token"),
    ],
)
def test_a_wrong_token_or_none_is_a_message(staffed_cluster, monkeypatch, name, value, advice):
    monkeypatch.setenv(name, value)
    with (
        pytest.raises(UserError, match=advice),
        open_evaluator("ray", address=staffed_cluster.address),
    ):
        pass


@pytest.mark.parametrize("listens", [False, True])
def test_an_address_without_a_cluster_is_a_message(listens, monkeypatch):
    monkeypatch.setattr(joining, "CONNECT_TIMEOUT", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if listens:
            reserved.listen()
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(UserError, match=address), open_evaluator("ray", address=address):
            pass


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.1:port", "ray://127.0.0.1:1"])
def test_a_malformed_address_is_a_message(address):
    with pytest.raises(UserError, match="HOST:PORT"), open_evaluator("ray", address=address):
        pass


def test_losing_the_head_is_an_error(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(joining, "LOST_AFTER", 0.0)
    monkeypatch.setattr(joining, "LOST_AFTER_CALLS", 2)
    cluster.add_node(1)
    with pytest.raises(ClusterLostError), open_evaluator("ray", address=cluster.address) as pool:
        wait_for_workers(pool, 1)
        pool.submit(request(workload(tmp_path, {"0": (600, 1)})))
        [gcs] = cluster.head.all_processes["gcs_server"]
        gcs.process.send_signal(signal.SIGSTOP)  # harder than a dead head: calls to it just wait
        os.waitid(os.P_PID, gcs.process.pid, os.WSTOPPED | os.WNOWAIT)  # a signal takes a moment
        pool.collect()
    assert not ray.is_initialized()
