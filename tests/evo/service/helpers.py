"""Small configs, and a real `evo serve` in a process of its own."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx
import numpy as np
import pandas as pd
import psutil
import uvicorn

from evo.config.documents import merged
from evo.service import job
from evo.service.app import create_app
from evo.service.folders import Folders
from evo.service.server import listen
from tests.core.crf.folders import write_scenes

TOKEN = "a-token-for-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
MARKUP = "<img src=x onerror=alert(1)>"
UNHURRIED = {"EVO_TEST_UNHURRIED": "1"}  # see tests/startup
PATIENCE = int(os.environ.get("EVO_TEST_PATIENCE", 150))  # seconds; only a failing test waits so long


def tiny(source="sklearn:iris", **sections):
    config = {"preset": "paper", "model": {"epochs": 2}, "search": {"population": 6, "generations": 2}}
    return merged(config, {"data": {"source": source}}, sections)


def tiny_sweep(source="sklearn:iris", **settings):
    base = {key: value for key, value in tiny().items() if key != "data"}
    return {"datasets": {"one": {"source": source}}, "base": base, **settings}


def awkward_table(rows=60):
    """Its names and labels look like markup and formulas."""
    lines = [f"{i % 7 + i % 2 * 9},{i * 37 % 11 / 4},{'=1+1' if i % 2 else MARKUP}" for i in range(rows)]
    return "\n".join([f"{MARKUP},größe,label", *lines, ""]).encode()


def clinic(rows=200):
    """Few are ill, so a threshold for a high recall differs from the likelier class."""
    rng = np.random.default_rng(0)
    size, weight = rng.normal(size=rows).round(3), [f"{kg:.1f} kg" for kg in rng.normal(75, 9, rows)]
    ill = np.where(size + rng.normal(size=rows) > 1.2, "ja", "nein")
    return pd.DataFrame(
        {"patient": [f"P-{at}" for at in range(rows)], "größe": size, "weight": weight, "ill": ill}
    )


def edit_result(folder, change):
    result = json.loads((folder / "result.json").read_text())
    change(result)
    (folder / "result.json").write_text(json.dumps(result))


def experiments(rows=240):
    """Heat raises the first measurement, and the second follows the first."""
    rng = np.random.default_rng(0)
    heat, salt = rng.random((2, rows)) < 0.5
    first = rng.normal(2 * heat)
    table = {"heat": heat * 1, "salt": salt * 1, MARKUP: first, "second": rng.normal(first - salt)}
    table["condition"] = np.array(["none", "heat", "salt", "heat+salt"])[heat + 2 * salt]
    return pd.DataFrame(table).to_csv(index=False).encode()


def arrays(**given):
    """By default dark and light images."""
    labels = np.arange(80) % 2
    images = np.random.default_rng(0).integers(100, size=(80, 4, 4)) + 100 * labels[:, None, None]
    np.savez_compressed(buffer := io.BytesIO(), **given or {"x": images, "y": labels})
    return buffer.getvalue()


def images_zip():
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "photos")).mkdir()
        write_scenes(folder, 12)
        return Path(shutil.make_archive(str(folder), "zip", scratch, "photos")).read_bytes()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.4)
    return found


def are_gone(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return not any(map(is_alive, processes))


def having(word, processes):
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found += [process] * (word in " ".join(process.cmdline()))
    return found


class Service:
    def __init__(self, runs, *options, environment=None):
        self.runs, self._options, self._port = runs, options, "0"
        self._environment = {"EVO_TOKEN": TOKEN, **UNHURRIED, **(environment or {})}
        self.start()

    def start(self):
        command = [sys.executable, "-m", "evo", "serve", "--runs", self.runs, "--port", self._port]
        self.process = subprocess.Popen(
            [*command, *self._options], env=os.environ | self._environment, stdout=subprocess.PIPE, text=True
        )
        if hasattr(os, "sched_setaffinity"):  # so that three runs are more than its CPUs on any machine
            os.sched_setaffinity(self.process.pid, sorted(os.sched_getaffinity(0))[:2])
        self.url, self._port = re.search(r"http://.*:(\d+)", self.process.stdout.readline()).group(0, 1)
        self.token = self._environment["EVO_TOKEN"] or self.process.stdout.readline().split()[-1]
        self.api = httpx.Client(
            base_url=f"{self.url}/api",
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=PATIENCE,
            trust_env=False,
        )

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def end(self, *, kill=False):
        """Returns once every process that it started has gone."""
        descendants = self.descendants()
        self.api.close()
        with self.process:
            self.process.kill() if kill else self.process.terminate()
        wait_for(lambda: are_gone(descendants))

    def submit(self, config, name=""):
        response = self.api.post("/runs", json={"name": name, "config": config})
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def run(self, run_id):
        return self.api.get(f"/runs/{run_id}").json()

    def generation(self, run_id):
        run = self.run(run_id)
        assert run["state"] != "failed", run["message"]
        return (run["progress"] or {}).get("generation", 0)

    def await_progress(self, run_id):
        reached = self.generation(run_id)
        wait_for(lambda: self.generation(run_id) > reached)

    def await_end(self, run_id):
        wait_for(lambda: self.run(run_id)["state"] in ("stopped", "finished", "failed"))
        return self.run(run_id)

    def stop(self, run_id):
        self.api.post(f"/runs/{run_id}/stop").raise_for_status()
        return self.await_end(run_id)


class Site:
    """The page and the API in a thread. A run waits until the test drives it, in this process."""

    def __init__(self, runs):
        self.runs, self._listener = runs, listen("127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.api = httpx.Client(base_url=f"{self.url}/api", headers=BEARER, timeout=PATIENCE, trust_env=False)
        self._server = uvicorn.Server(uvicorn.Config(create_app(runs, TOKEN), log_level="warning", ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=[[self._listener]], daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.api.close()
        self._server.should_exit = True
        self._thread.join()

    def folder(self, page):
        page.wait_for_url("**/#run=*")
        return Folders(self.runs).find(page.url.partition("#run=")[2])

    def submitted(self, page):
        return self.folder(page).record().config

    def drive(self, folder):
        record = folder.record()
        with patch.object(
            job, "_on_ray", lambda execution: execution.model_copy(update={"backend": "local"})
        ):
            job.drive(folder, record)
        folder.change(record, record.model_copy(update={"state": "finished"}))
