"""Runs and sweeps at s3:// addresses, on moto's S3 server and on SeaweedFS."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
import s3fs
import yaml
from aiobotocore.httpsession import AIOHTTPSession
from botocore.exceptions import ClientError
from typer.testing import CliRunner

import evo
from benchmarks.chaos_drivers import is_gone, wait_until
from benchmarks.chaos_runs import answer, tiny_run
from benchmarks.chaos_traps import Trap, at_checkpoint
from evo.cli import app
from evo.storage import lease
from evo.storage.s3 import S3Folder
from evo.storage.store import LOCK, BusyError, open_store
from tests.evo.test_sweep import untimed


@contextmanager
def s3_server(serve, log):
    environment = {k: v for k, v in os.environ.items() if not re.match(r"(?i)aws_|fsspec_|\w+_proxy", k)}
    environment |= {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    with (
        patch.dict(os.environ, environment, clear=True),
        log.open("w") as file,
        subprocess.Popen(serve, stdout=file, stderr=file, cwd=log.parent) as server,
    ):
        try:
            s3fs.S3FileSystem.clear_instance_cache()
            yield server
        finally:
            server.kill()
            s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    log = tmp_path_factory.mktemp("s3") / "log"
    with s3_server([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "0"], log) as server:
        wait_until(lambda: "CTRL+C" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        os.environ["AWS_ENDPOINT_URL"] = re.search(r"http://127\.0\.0\.1:\d+", log.read_text())[0]
        s3fs.S3FileSystem().mkdir("runs")
        yield "s3://runs"


@pytest.fixture
def url(bucket):
    return f"{bucket}/{secrets.token_hex(4)}"


@pytest.fixture
def impatient(monkeypatch):
    """For this process, where the holder is known to be dead."""
    monkeypatch.setattr(lease, "SILENCE", 0.0)


@pytest.mark.slow
def test_a_run_is_killed_resumed_and_used(drivers, command, table, url, tmp_path, check_undisturbed):
    s3fs.S3FileSystem().pipe_file(f"{url}/", b"")  # an empty folder, as a web console makes one
    words, pause = [*tiny_run(table, url, 5), "--backend", "local"], at_checkpoint("pause", 3)
    first = drivers.start(*words, traps=[pause])
    first.wait_for(pause)
    wait_until(lambda: evo.status(url).state == "running")
    with patch.object(lease, "SILENCE", 120.0), pytest.raises(BusyError):
        evo.resume(url)
    first.process.kill()
    first.wait()

    assert "Resuming after generation 2" in command("resume", url)
    check_undisturbed(url, 5)
    assert evo.status(url).state == "finished"
    assert len(open_store(url).child("checkpoints").names()) == 3
    command("predict", url, table, "--out", tmp_path / "predictions.csv")
    assert (tmp_path / "predictions.csv").read_bytes() == answer(url, table)["predictions"]
    with pytest.raises(evo.UserError, match="already holds a run"):
        evo.run(evo.RunConfig(), url)


@pytest.mark.slow
def test_a_sweep_is_killed_and_resumed(command, table, url, tmp_path, impatient):
    base = {"preset": "paper", "model": {"epochs": 2}, "search": {"population": 4, "generations": 2}}
    sweep = {"datasets": {"toy": {"source": str(table), "target": "label"}}, "repetitions": 2, "base": base}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep | {"execution": {"backend": "local"}}))
    command("sweep", tmp_path / "sweep.yaml", "--out", tmp_path / "calm")
    second_cell = Trap("SIGKILL", "model.npz", nth=2)
    command("sweep", tmp_path / "sweep.yaml", "--out", url, traps=[second_cell], code=None)
    assert evo.status(url).finished == 1

    assert CliRunner().invoke(app, ["resume", url]).exit_code == 0
    assert (evo.status(url).state, evo.status(url).finished) == ("finished", 2)
    assert untimed(open_store(url).read("results.csv")) == untimed(
        (tmp_path / "calm/results.csv").read_bytes()
    )
    for repetition in pd.read_csv(tmp_path / "calm" / "results.csv").repetition:
        cell = f"cells/toy/0/evolution/{repetition}"
        assert answer(f"{url}/{cell}", table) == answer(tmp_path / "calm" / cell, table)


@pytest.mark.slow
def test_a_driver_that_was_taken_for_dead_writes_no_more(drivers, table, url, impatient, check_undisturbed):
    pause = at_checkpoint("pause", 2)
    sleeper = drivers.start(*tiny_run(table, url, 5), "--backend", "local", traps=[pause])
    sleeper.wait_for(pause)
    sleeper.process.suspend()
    signed = float(open_store(url).read(LOCK).split()[1])
    wait_until(lambda: time.time() > signed + 3 * lease.BEAT)
    evo.resume(url)
    sleeper.release(pause)
    sleeper.process.resume()
    ending = sleeper.wait()
    assert ending.code == 2
    assert "Another evo is working" in ending.errors
    check_undisturbed(url, 5)


def test_a_run_leaves_whole_files(table, url, check_undisturbed):
    assert CliRunner().invoke(app, [*map(str, tiny_run(table, url, 2)), "--backend", "local"]).exit_code == 0
    check_undisturbed(url, 2)
    assert s3fs.S3FileSystem().cat_file(f"{url}/history.csv") == open_store(url).read("history.csv")


def test_a_missing_bucket_is_a_message(bucket):
    with pytest.raises(evo.UserError, match="bucket does not exist"), open_store("s3://absent/run").locked():
        pass


@pytest.fixture
def requests(monkeypatch):
    """Those that go to the server."""
    sent, send = [], AIOHTTPSession.send
    monkeypatch.setattr(AIOHTTPSession, "send", lambda self, each: sent.append(each) or send(self, each))
    return sent


def test_a_large_object_is_read_in_one_request_so_that_it_cannot_tear(url, requests, monkeypatch):
    (objects := S3Folder(url)).put("model.npz", content := secrets.token_bytes(5000))
    monkeypatch.setattr(objects._files, "default_block_size", 1000)
    requests.clear()
    assert objects.get("model.npz") == content
    assert [(each.method, each.headers.get("Range")) for each in requests] == [("GET", None)]


def test_a_listing_asks_for_its_own_prefix_alone(url, requests, monkeypatch):
    objects = S3Folder(url)
    for name in ("", "a", "b/c", "d"):
        objects.put(name, b"")
    requests.clear()
    assert objects.names("absent") == [] and len(requests) == 1
    monkeypatch.setitem(objects._files.s3_additional_kwargs, "MaxKeys", 2)
    assert objects.names() == ["a", "b", "d"] and len(requests) > 2


def test_a_write_carries_no_checksum_that_other_stores_refuse(url, requests):
    open_store(url).write("config.yaml", b"seed: 1")
    [write] = [each for each in requests if each.method == "PUT"]
    assert not [name for name in write.headers if re.search("(?i)checksum|trailer", name)]


def test_a_claim_that_meets_a_conflict_is_made_again(url, monkeypatch):
    response = {"Error": {"Code": "ConditionalRequestConflict"}, "ResponseMetadata": {"HTTPStatusCode": 409}}
    conflicts, call = [ClientError(response, "PutObject")] * 2, s3fs.S3FileSystem._call_s3

    async def conflicting(self, method, *args, **options):
        if "IfNoneMatch" in options and conflicts:
            raise s3fs.errors.translate_boto_error(conflicts.pop())
        return await call(self, method, *args, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", conflicting)
    for content in (b"first", b"second"):
        S3Folder(url).create("claim", content)
    assert (S3Folder(url).get("claim"), conflicts) == (b"first", [])


@pytest.fixture
def seaweed(tmp_path):
    """The URL of a real S3 server, on loopback and with its telemetry off."""
    weed = shutil.which("weed") or shutil.which("weed", path=Path(__file__).parents[3] / ".tools/bin")
    if weed is None and not os.environ.get("CI"):
        pytest.skip("needs SeaweedFS's `weed`")
    names = [
        f"{server}.port{kind}" for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    ]
    with ExitStack() as stack:
        ports = {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in names
        }
    serve = [weed, "server", "-s3", "-ip=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
    serve += [f"-dir={tmp_path}", "-master.volumeSizeLimitMB=16", "-volume.max=50", "-volume.minFreeSpace=0"]
    serve += [f"-{name}={port}" for name, port in ports.items()]

    def make_bucket():
        with suppress(Exception):
            s3fs.S3FileSystem().mkdir("runs")
        with suppress(Exception):
            return s3fs.S3FileSystem().pipe_file("runs/ready", b"yes")

    with s3_server(serve, tmp_path / "log"):
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{ports['s3.port']}"
        wait_until(make_bucket)
        yield "s3://runs"


@pytest.mark.slow
def test_two_drivers_race_for_one_run_on_a_real_server(seaweed, drivers, command, table, check_undisturbed):
    objects = S3Folder(f"{seaweed}/condition")
    for content in (b"first", b"second"):
        objects.create("claim", content)
    assert (objects.get("claim"), objects.names(), objects.names("absent")) == (b"first", ["claim"], [])

    url, pause = f"{seaweed}/run", at_checkpoint("pause", 4)
    command(*tiny_run(table, url, 5), "--backend", "local", traps=[at_checkpoint("SIGKILL", 3)], code=None)
    rivals = [drivers.start("resume", url, traps=[pause]) for _ in range(2)]
    wait_until(lambda: any(is_gone(rival.process) for rival in rivals))
    for rival in rivals:
        rival.release(pause)
    winner, loser = sorted((rival.wait() for rival in rivals), key=lambda ending: ending.code)
    assert (winner.code, loser.code) == (0, 2), (winner, loser)
    assert "Another evo is working" in loser.errors
    check_undisturbed(url, 5)
