import socket
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from evo.cli import app
from evo.storage.store import open_store
from tests.evo.service.helpers import TOKEN, awkward_table, tiny_sweep

TINY = ["--preset", "paper", "--population", "6", "--set", "model.epochs=2"]


def evo(*words, **environment):
    return CliRunner().invoke(app, list(map(str, words)), env={"EVO_TOKEN": TOKEN, **environment})


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.slow
def test_submit_takes_a_table_to_predictions(service, tmp_path):
    def submit(*words, exit_code=0):
        result = evo("submit", *words, EVO_URL=service.url)
        assert result.exit_code == exit_code, result.output
        return result

    (table := tmp_path / "my table.csv").write_bytes(awkward_table())
    run_id = submit(table, "--target", "label", "--generations", 10_000, *TINY).stdout.strip()
    assert submit("--run", run_id, "--stop", "--follow").stdout.startswith("stopped")
    generations = service.generation(run_id) + 2
    followed = submit("--run", run_id, "--resume", "--generations", generations, "--out", tmp_path / "got")
    assert f"finished  generation {generations}/{generations}" in followed.stdout
    assert "waiting" in followed.stderr
    assert (tmp_path / "got/report.html").exists()
    assert (
        submit("--run", run_id, "--predict", table).stdout == evo("predict", tmp_path / "got", table).stdout
    )
    assert "Best of" in submit("--run", run_id, "--log").stdout
    assert "my table.csv" in submit("--list").stdout
    assert "lable" in submit(table, "--target", "lable", exit_code=2).stderr
    assert "no run" in submit("--run", "nothing", exit_code=2).stderr
    assert "not the token" in evo("submit", "--list", "--url", service.url, EVO_TOKEN="wrong").stderr


def test_submit_uploads_the_files_that_a_sweep_names(api, runs, tmp_path, monkeypatch):
    api.base_url = api.base_url.join("/api")
    monkeypatch.setattr("evo.service.client.httpx.Client", lambda **_: api)
    (tmp_path / "table.csv").write_bytes(awkward_table())
    sweep = tiny_sweep()
    sweep["datasets"]["two"] = {"source": "sklearn:wine", "local": {"source": "table.csv", "target": "label"}}
    (config := tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    run_id = evo("submit", config, "--data", tmp_path).stdout.strip()
    assert api.get(f"/runs/{run_id}").json()["kind"] == "sweep"
    assert [path.read_bytes() for path in (runs / run_id).glob(".service/tables/*")] == [awkward_table()]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ([], "Give one of"),
        (["sklearn:iris", "--stop"], "with --run"),
        (["--run", "x", "--seed", "1"], "for a new run"),
        (["nothing.csv"], "Cannot read"),
        (["--list"], "Cannot reach"),
    ],
)
def test_submit_explains_a_mistake(closed_port, words, reason):
    result = evo("submit", *words, "--url", f"127.0.0.1:{closed_port}")
    assert result.exit_code == 2 and reason in result.stderr


def test_serve_explains_why_it_cannot_start(runs, closed_port):
    def refusal(*words):
        result = evo("serve", "--runs", runs, *words)
        assert result.exit_code == 2
        return result.stderr

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refusal("--port", taken.getsockname()[1])
    for address in (f"127.0.0.1:{closed_port}", f"http://127.0.0.1:{closed_port}"):
        assert "Cannot reach" in refusal("--port", 0, "--address", address)
    with open_store(runs).locked():
        assert "Another evo" in refusal("--port", 0)


def test_a_missing_extra_is_named(runs, monkeypatch):
    monkeypatch.setitem(sys.modules, "httpx", None)
    for result in (evo("serve", "--runs", runs), evo("submit", "--list")):
        assert result.exit_code == 2 and "extra `service`" in result.stderr


def test_help_imports_neither_ray_nor_fastapi():
    command = [sys.executable, "-X", "importtime", "-m", "evo", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in shown.stderr.splitlines()}
    assert "submit" in shown.stdout and "typer" in imported and not imported & {"ray", "fastapi"}
