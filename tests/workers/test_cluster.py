"""Joining a cluster of several nodes on this machine."""

import json
import os
import signal
import socket

import pytest
import ray
from ray._private.ray_constants import AUTOSCALER_RESOURCE_REQUEST_CHANNEL
from ray.experimental.internal_kv import _internal_kv_get

from evo_core.errors import UserError
from evo_workers import ClusterLostError, Failed, open_evaluator
from evo_workers.ray import head, joining, notices
from evo_workers.scheduling import backlog
from tests.workers.cluster import quiet_cluster
from tests.workers.toys import ALWAYS, ask, request, undisturbed, wait_for_workers, workload

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    """The tests run in order: the first needs it without CPUs, and the last takes its head."""
    with quiet_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def staffed_cluster(cluster):
    cluster.add_node(1)
    return cluster


def requested_cpus():
    return len(json.loads(_internal_kv_get(AUTOSCALER_RESOURCE_REQUEST_CHANNEL)))


def test_the_pool_waits_grows_and_shrinks_with_the_nodes(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(notices, "FIRST_REMINDER", 0.0)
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
    monkeypatch.setattr(notices, "describe_machine", lambda: "NumPy 0.1 on an abacus")
    monkeypatch.setenv("RAY_ADDRESS", staffed_cluster.address)  # as in a Ray Job
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps({"runtime_env": {"env_vars": {"A": "1"}}}))
    events = []
    with open_evaluator("ray", genome_timeout=0.5, on_event=events.append) as pool:
        assert ray.get_runtime_context().gcs_address == staffed_cluster.address
        results = ask(pool, workload(tmp_path, {"1": (600, ALWAYS)}), 2).results
    assert results[0] == undisturbed(1)[0]
    assert isinstance(results[1], Failed)
    assert "no answer in 1.5 s" in results[1].reason
    assert sum("abacus" in event.message for event in events) == 1


def test_the_programs_own_ray_is_used_and_given_back_as_it_was(staffed_cluster):
    ray.init(address=staffed_cluster.address)
    try:
        with open_evaluator("ray", workers=5) as pool:
            assert ask(pool, workload(), 3).results == undisturbed(3)
            assert requested_cpus() == 3
            ask(pool, workload(), 30)
            assert requested_cpus() == 5
        assert requested_cpus() == 0
        assert ray.get(ray.remote(num_cpus=1)(lambda: "free").remote(), timeout=30) == "free"
    finally:
        ray.shutdown()


def test_a_wrong_token_is_a_message(staffed_cluster, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "not-the-token")
    with (
        pytest.raises(UserError, match="RAY_AUTH_TOKEN"),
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


def test_losing_the_head_is_an_error(staffed_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(head, "LOST_AFTER", 0.0)
    monkeypatch.setattr(head, "LOST_AFTER_CALLS", 2)
    with pytest.raises(ClusterLostError), open_evaluator("ray", address=staffed_cluster.address) as pool:
        wait_for_workers(pool, 1)
        pool.submit(request(workload(tmp_path, {"0": (600, 1)})))
        [gcs] = staffed_cluster.head.all_processes["gcs_server"]
        gcs.process.send_signal(signal.SIGSTOP)  # harder than a dead head: calls to it just wait
        os.waitid(os.P_PID, gcs.process.pid, os.WSTOPPED | os.WNOWAIT)  # a signal takes a moment
        pool.collect()
    assert not ray.is_initialized()
