"""The example, the docs' snippets and the configs of version 0.1, unchanged but run at tiny sizes."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.datasets import load_iris
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.config.documents import merged

RELEASE = Path(__file__).parent / "0.1"
SEARCH = {"population": 2, "generations": 1, "elites": 1}
NETWORKS = {"steps": 16, "folds": 1}
CARVED = {"width": 8, "steps": 8, "pretraining_steps": 8, "folds": 1}
FIELD = {"leaves": 9, "dimensions": 6, "steps": 2}
DENSITIES = {"kind": "dag", "pooling": "conditional", "max_parents": 1, "folds": 1}
RUNS = {
    "breast-cancer": {"model": NETWORKS},
    "few-columns": {"model": NETWORKS},
    "digits": {"model": CARVED},
    "mnist": {"model": CARVED, "data": {"source": "images.npz", "train_rows": 40}},
    "silhouettes": {"model": CARVED, "data": {"source": "images.npz"}},
    "interventions": {"model": DENSITIES},
    "sachs": {"model": DENSITIES, "data": {"source": "cells.csv"}},
    "shapes": {"model": FIELD, "data": {"source": "generator:shapes:20", "size": 16}},
    "msrc": {"model": FIELD, "data": {"source": "generator:shapes:20", "size": 16}},
}
SWEEPS = ["compare", "paper-hepatitis", "paper-table1", "paper-table2"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tiny(monkeypatch):
    """The programs keep their text. Each config that they make is shrunk, and trains in this process."""
    original = evo.RunConfig.__init__

    def shrunk(self, /, **given):
        changes = {"search": {"population": 4}, "execution": {"backend": "local"}}
        model = {"model": NETWORKS} if given.get("family", "causal") == "causal" else {}
        original(self, **merged(given, changes, model))

    monkeypatch.setattr(evo.RunConfig, "__init__", shrunk)


def program(name, **names):
    return runpy.run_path(str(RELEASE / f"programs/{name}.py"), names, "__main__")


def test_the_own_family_example(tiny, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["own_family.py", "kernel"])
    names = program("own_family")
    assert names["result"].test["rmse"] < names["result"].baseline["rmse"]
    assert list(evo.load_model("kernel").predict(names["table"])) == ["y"]


def test_the_readme(tiny):
    X, y = load_iris(return_X_y=True)
    assert program("readme", X=X, y=y)["classifier"].score(X, y) > 0.6


def test_running_and_resuming(tiny):
    names = program("usage_run")
    assert names["result"].generations == 3 and evo.status("runs/wine").generation == 5
    assert names["predictions"].shape == (178, 4)


def test_scikit_learn(tiny):
    names = program("usage_sklearn")
    assert list(names["classifier"].roles_) == [*names["X"], "target"]


def test_interventions():
    evo.run(tiny_config("interventions"), "runs/pairs")
    assert program("interventions")["drawn"]["condition"].tolist() == ["a+c"] * 100


def tiny_config(name):
    path = RELEASE / f"configs/{name}.yaml"
    return evo.RunConfig.load(path, search=SEARCH, execution={"backend": "local"}, **RUNS[name])


def test_every_config_is_covered():
    assert {path.stem for path in RELEASE.glob("configs/*.yaml")} == {*RUNS, *SWEEPS}


@pytest.mark.parametrize("name", RUNS)
def test_a_runs_config(name):
    rng = np.random.default_rng(0)
    np.savez("images.npz", x=rng.random((60, 8, 8)), y=np.arange(60) % 2)
    cells = pd.DataFrame(rng.integers(1, 4, (120, 5)), columns=["Mek", "PIP2", "Akt", "PKA", "PKC"])
    cells.assign(INT=np.repeat([0, 2, 4, 7, 8, 9], 20)).to_csv("cells.csv", index=False)
    result = evo.run(tiny_config(name), "run")
    assert result.test and np.isfinite(list(result.test.values())).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweeps_config(name):
    document = yaml.safe_load((RELEASE / f"configs/{name}.yaml").read_text())
    table = load_iris(as_frame=True).frame.rename(columns={"target": "class"})[::4]
    for dataset in document["datasets"].values():
        if local := dataset.get("local"):
            table.assign(histology=table["class"] % 2).to_csv(local["source"], index=False)
    model = {"epochs": 1, "check_every": 1, "restarts": 1} if name.startswith("paper") else NETWORKS
    methods = {method: {"model": model} for method in document["methods"]}
    given = {method: each or {} for method, each in document["methods"].items()}
    changes = {"repetitions": 1, "missing": document.get("missing", [0])[-1:], "base": {"search": SEARCH}}
    document = merged(document | {"methods": given}, changes, {"methods": methods})
    Path("sweep.yaml").write_text(json.dumps(document))
    outcome = CliRunner().invoke(app, "sweep sweep.yaml --data . --out sweep --backend local")
    assert outcome.exit_code == 0, outcome.output
    assert evo.status("sweep").finished == len(document["datasets"]) * len(methods)
