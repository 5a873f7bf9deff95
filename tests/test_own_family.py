"""A family from outside the repository."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.family import register

EXAMPLE = Path(__file__).parents[1] / "examples/own_family.py"


@pytest.fixture(autouse=True)
def forgotten_afterwards():
    yield
    sys.modules.pop("my_package", None)


def test_the_example_runs_on_ray_as_it_does_in_process(shared_ray, tmp_path):
    assert len(EXAMPLE.read_text().splitlines()) < 80
    subprocess.run([sys.executable, shutil.copy(EXAMPLE, tmp_path), "on-ray"], cwd=tmp_path, check=True)
    result = json.loads((tmp_path / "on-ray/result.json").read_text())
    assert "Running on" in (tmp_path / "on-ray/events.jsonl").read_text()
    assert result["test"]["rmse"] < result["baseline"]["rmse"] / 2

    with pytest.raises(evo.UserError, match="registered or installed first"):
        evo.load_model(tmp_path / "on-ray")
    runpy.run_path(str(EXAMPLE))
    shutil.copytree(tmp_path / "on-ray", again := tmp_path / "again", ignore=lambda *_: ["checkpoints"])
    (again / "result.json").unlink()
    evo.resume(again, backend="local")
    assert (again / "model.npz").read_bytes() == (tmp_path / "on-ray/model.npz").read_bytes()

    genome, rows = result["best"]["genome"], pd.DataFrame({"b": [1.0, -0.5], "a": [0.7, 0.1]})
    with np.load(again / "data/search.npz") as data:
        oracle = KernelRidge(alpha=genome["penalty"], kernel="rbf", gamma=genome["width"] ** -2)
        expected = oracle.fit(data["x"], data["y"]).predict(rows[["a", "b"]].to_numpy())
    np.testing.assert_allclose(evo.load_model(again).predict(rows)["y"], expected, rtol=1e-6)


def test_the_command_finds_an_installed_family(tmp_path, monkeypatch):
    shutil.copy(EXAMPLE, tmp_path / "my_package.py")
    (info := tmp_path / "my_package-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-package\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[evo.families]\ninstalled = my_package:KernelRidge\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"a": range(40), "y": np.sin(np.arange(40) / 5)}).to_csv("wave.csv", index=False)
    run = "run wave.csv --family installed --out run --backend local --generations 2"
    outcomes = [CliRunner().invoke(app, line) for line in (run, "report run", "predict run wave.csv")]
    assert [outcome.exit_code for outcome in outcomes] == [0, 0, 0]
    predicted = np.array(outcomes[-1].stdout.split()[1:], float)
    np.testing.assert_allclose(predicted, np.sin(np.arange(40) / 5), atol=0.1)


def test_registering_refuses_a_built_in_name_and_what_is_no_family():
    family = runpy.run_path(str(EXAMPLE))["KernelRidge"]
    with pytest.raises(evo.UserError, match="built-in"):
        register("causal", family)
    with pytest.raises(evo.UserError, match="subclass"):
        register("kernel", family())
