"""Leases and growing files in an object store, on fsspec's file system in memory."""

import errno
import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Barrier
from unittest.mock import patch

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from evo.storage import lease, remote
from evo.storage.objects import ObjectFolder
from evo.storage.store import LOCK, BusyError, open_store

LINES = [b"%099d\n" % number for number in range(300)]


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setattr(lease, "SILENCE", 0.0)
    monkeypatch.setattr(lease, "SETTLING", 0.0)
    return f"memory://{secrets.token_hex(4)}"


@pytest.fixture
def uploads(monkeypatch):
    """The name, size and time of each."""
    uploads, put = [], ObjectFolder.put

    def recorded(self, name, content):
        uploads.append((name, len(content), time.monotonic()))
        put(self, name, content)

    monkeypatch.setattr(ObjectFolder, "put", recorded)
    return uploads


@pytest.mark.parametrize("delay", [0, 0.3])
@pytest.mark.parametrize("after_a_death", [False, True])
def test_of_two_drivers_that_start_together_one_is_refused(url, monkeypatch, delay, after_a_death):
    """However late the second one's request arrives."""
    if after_a_death:
        ObjectFolder(url).put(f"{lease.CLAIMS}/7", b"dead")
    both_looked, both_decided = Barrier(2), Barrier(2)
    create = ObjectFolder.create

    def create_late(*arguments):
        time.sleep(delay * both_looked.wait())
        create(*arguments)

    monkeypatch.setattr(ObjectFolder, "create", create_late)

    def is_let_in(_):
        try:
            with open_store(url).locked():
                both_decided.wait(60)
                return True
        except BusyError:
            both_decided.wait(60)
            return False

    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(is_let_in, range(2))) == [False, True]


def test_a_late_heartbeat_of_the_old_holder_does_not_unseat_the_new(url, monkeypatch):
    monkeypatch.setattr(lease, "BEAT", 0.05)
    with lease.Lease(ObjectFolder(url)) as old, lease.Lease(ObjectFolder(url)) as new:
        old._sign()
        new._renew()
        with pytest.raises(BusyError):
            old._renew()


def test_a_lease_that_was_given_up_is_free_at_once(url, monkeypatch):
    monkeypatch.setattr(lease, "SILENCE", 3600.0)
    for _ in range(3):
        with open_store(url).locked():
            assert open_store(url).is_locked()
        assert not open_store(url).is_locked()
    assert len(ObjectFolder(url).names(lease.CLAIMS)) == 2


def test_no_object_is_written_twice_in_a_second(url, uploads):
    store = open_store(url)
    with store.locked():
        for line in LINES[:20]:
            store.append("events.jsonl", line)
            time.sleep(0.1)
        store._leases[0]._renew()
    for written in {name for name, _, _ in uploads}:
        times = [at for name, _, at in uploads if name == written]
        assert all(later - earlier >= 1 for earlier, later in pairwise(times)), written


@pytest.mark.parametrize("content", [b"", b"rubbish"])
def test_a_damaged_lease_blocks_nobody(url, content):
    store = open_store(url)
    store.write(LOCK, content)
    with patch.object(lease, "SILENCE", 3600.0):
        assert not store.is_locked()
    with store.locked():
        assert store.read(LOCK) != content


def test_a_store_without_conditional_writes_still_works(url, monkeypatch):
    def pipe_file(self, path, value, mode="overwrite"):
        if mode == "create":
            raise OSError(errno.ENOSYS, "A header you provided implies functionality that is not implemented")
        original(self, path, value)

    original = MemoryFileSystem.pipe_file
    monkeypatch.setattr(MemoryFileSystem, "pipe_file", pipe_file)
    with open_store(url).locked():
        assert open_store(url).read(LOCK)


@pytest.mark.parametrize("rewrite_after", [0, 3600])
def test_a_growing_file_is_uploaded_only_a_few_times_over(url, uploads, monkeypatch, rewrite_after):
    monkeypatch.setattr(remote, "REWRITE_AFTER", rewrite_after)
    store = open_store(url)
    with store.locked():
        for count, line in enumerate(LINES, 1):
            store.append("trials.csv", line)
            if count % 50 == 0:
                assert open_store(url).read("trials.csv") == b"".join(LINES[:count])
        assert store.names() == ["trials.csv"]
    assert ObjectFolder(url).get("trials.csv") == b"".join(LINES)
    assert not ObjectFolder(url).names(".appended")
    assert sum(size for _, size, _ in uploads) < 4 * len(b"".join(LINES))


@pytest.fixture
def broken_off(url):
    with pytest.raises(KeyboardInterrupt), (store := open_store(url)).locked():
        for line in LINES[:5]:
            store.append("history.csv", line)
        raise KeyboardInterrupt
    assert ObjectFolder(url).names(".appended")
    return url


@pytest.mark.parametrize("kept", [0, 1, 3])
def test_lines_that_were_cut_off_do_not_come_back(broken_off, kept):
    with (store := open_store(broken_off)).locked():
        store.write("history.csv", b"".join(LINES[:kept]))
        for line in LINES[10:12]:
            store.append("history.csv", line)
        assert store.read("history.csv") == b"".join(LINES[:kept] + LINES[10:12])


def test_a_run_that_is_copied_to_a_disk_in_mid_run_loses_no_line(broken_off, tmp_path):
    fsspec.filesystem("memory").get(broken_off, str(tmp_path / "copy"), recursive=True)
    store = open_store(tmp_path / "copy")
    assert store.read("history.csv") == b"".join(LINES[:5])
    with store.locked():
        store.append("history.csv", LINES[5])
    assert (tmp_path / "copy/history.csv").read_bytes() == b"".join(LINES[:6])


def test_a_local_run_needs_none_of_the_modules_that_windows_lacks(tmp_path):
    code = """
import sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios"]))
import evo, evo.cli
small = {"preset": "paper", "model": {"epochs": 1}, "search": {"population": 2, "generations": 1}}
evo.run(evo.RunConfig(data={"source": "sklearn:iris"}, execution={"backend": "local"}, **small), "run")
print(evo.status("run").state)
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "finished\n"
