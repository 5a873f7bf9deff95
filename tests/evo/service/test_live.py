"""`evo serve` on real Ray Jobs."""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import closing, suppress
from unittest.mock import patch

import psutil
import pytest

import evo
from evo_workers.ray import private
from evo_workers.ray.jobs import Jobs, JobsUnavailableError, PrivateCluster
from tests.evo.service.helpers import UNHURRIED, Service, are_gone, having, tiny, wait_for

pytestmark = pytest.mark.slow


def endless(**sections):
    """It cannot end before the test has interrupted it, and is cut short afterwards."""
    return tiny(search={"generations": 10_000}, **sections)


@pytest.mark.timeout(900)  # six drivers and two more Rays start, on what may be a busy machine
def test_runs_share_the_cpus_survive_restarts_and_give_the_plain_answer(service, tmp_path):
    first = service.submit(endless())
    service.await_progress(first)  # by now it has asked for every CPU
    others = [service.submit(endless(seed=seed)) for seed in (1, 2)]
    for run_id in [*others, first]:
        service.await_progress(run_id)
    stopped = [service.stop(run_id) for run_id in others]
    assert [run["state"] for run in stopped] == ["stopped", "stopped"]

    listeners = [c.laddr.ip for p in service.descendants() for c in connections(p) if c.status == "LISTEN"]
    assert listeners and all(ip.endswith("127.0.0.1") or ip == "::1" for ip in listeners)

    service.end(kill=True)
    service.start()
    service.await_progress(first)

    old_ray = service.descendants()
    having("gcs_server", old_ray)[0].kill()
    wait_for(lambda: are_gone(old_ray))
    service.await_progress(first)
    assert [service.run(run_id) for run_id in others] == stopped

    generations = service.stop(first)["progress"]["generation"] + 2
    service.api.post(f"/runs/{first}/resume", json={"generations": generations}).raise_for_status()
    config = tiny(search={"generations": generations}, execution={"backend": "local"})
    evo.run(evo.RunConfig(**config), tmp_path)
    assert service.await_end(first)["state"] == "finished"
    for name in ("result.json", "history.csv"):
        assert service.api.get(f"/runs/{first}/files/{name}").content == (tmp_path / name).read_bytes()
    assert service.api.get(f"/runs/{first}/log").text.count("Resumed at") == 3


def connections(process):
    with suppress(psutil.Error):
        return process.net_connections()
    return []


def test_a_run_that_cannot_go_on_fails_once_with_its_reason(service, finished):
    (finished / "data/test.npz").write_bytes(b"damaged")
    finished.rename(service.runs / "damaged")
    service.api.post("/runs/damaged/resume", json={"generations": 3}).raise_for_status()
    run = service.await_end("damaged")
    assert run["state"] == "failed" and "has changed" in run["message"]
    assert service.api.get("/runs/damaged/log").text.count("Resumed at") == 1


@pytest.fixture(scope="module")
def cluster():
    """Its first Ray finds the port of its agent taken, and so can run no job."""
    with socket.create_server(("127.0.0.1", 0)) as other:
        ports = [private._reserved_port() for _ in range(1 + len(private._AGENT_PORTS))]
        ports[1 + private._AGENT_PORTS.index("dashboard-agent-listen-port")] = other.getsockname()[1]
        with patch.object(private, "_reserved_port", side_effect=ports):
            cluster = PrivateCluster()
        with closing(cluster), patch.dict(os.environ, UNHURRIED):  # for the Ray that replaces it
            yield cluster


def takes_a_job(cluster):
    with closing(Jobs(cluster)) as jobs, suppress(JobsUnavailableError):
        jobs.check()
        jobs.submit(secrets.token_hex(8), "this", [])
        return True


def test_a_private_ray_that_takes_no_job_is_replaced(cluster, monkeypatch):
    broken = cluster.token

    def is_given_up():
        with monkeypatch.context() as impatient:
            impatient.setattr("evo_workers.ray.jobs.LONGEST_REFUSAL", 0)
            assert not takes_a_job(cluster)
        return cluster.token != broken

    wait_for(is_given_up)
    assert wait_for(lambda: takes_a_job(cluster))


def test_on_a_given_cluster_a_run_outlives_the_service(cluster, runs):
    wait_for(lambda: takes_a_job(cluster))
    command = [
        sys.executable,
        "-m",
        "evo",
        "serve",
        "--runs",
        runs,
        "--port",
        "0",
        "--address",
        cluster.url(),
    ]
    refused = subprocess.run(
        command, env=os.environ | {"RAY_AUTH_TOKEN": "x"}, capture_output=True, text=True
    )
    assert refused.returncode == 2 and "RAY_AUTH_TOKEN" in refused.stderr

    environment = {"RAY_AUTH_TOKEN": cluster.token, "EVO_TOKEN": ""}  # so it makes a token, and prints it
    service = Service(runs, "--address", cluster.address, environment=environment)
    try:
        run_id = service.submit(endless())
        service.await_progress(run_id)
        service.end(kill=True)
        reached = evo.status(runs / run_id).generation
        wait_for(lambda: evo.status(runs / run_id).generation > reached)
        service.start()
        assert service.stop(run_id)["state"] == "stopped"
        assert "Resumed" not in service.api.get(f"/runs/{run_id}/log").text
    finally:
        service.end()
