"""The examples, the docs' snippets and the configs of each release, unchanged but run at tiny sizes.

A folder holds only those that its release added or changed.
"""

import json
import runpy
import shlex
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

RELEASES = Path(__file__).parent
SEARCH = {"population": 2, "generations": 1}
ESTIMATORS = ("linear", "forest", "neighbours")
NETWORKS = {"steps": 16, "folds": 1}
QUICK = {"model": NETWORKS, "search": {"effort": 0.02}}
CARVED = {"width": 8, "steps": 8, "pretraining_steps": 8, "folds": 1}
FIELD = {"leaves": 9, "dimensions": 6, "steps": 2}
DENSITIES = {"kind": "dag", "pooling": "conditional", "max_parents": 1, "folds": 1}
RUNS = {
    "breast-cancer": QUICK,
    "few-columns": QUICK,
    "digits": {"model": CARVED},
    "mnist": {"model": CARVED, "data": {"source": "images.npz", "train_rows": 40}},
    "silhouettes": {"model": CARVED, "data": {"source": "images.npz"}},
    "interventions": {"model": DENSITIES},
    "sachs": {"model": DENSITIES, "data": {"source": "cells.csv"}},
    "shapes": {"model": FIELD, "data": {"source": "generator:shapes:20", "size": 16}},
    "msrc": {"model": FIELD, "data": {"source": "generator:shapes:20", "size": 16}},
}
SWEEPS = ["0.1/compare", "0.1/paper-hepatitis", "0.1/paper-table1", "0.1/paper-table2", "0.2/compare"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tiny(monkeypatch):
    """The programs keep their text. Each config that they make is shrunk, and trains in this process."""
    original = evo.RunConfig.__init__

    def shrunk(self, /, **given):
        changes = {"search": {"population": 4}, "execution": {"backend": "local"}}
        model = QUICK if given.get("family", "causal") == "causal" else {}
        original(self, **merged(given, changes, model))

    monkeypatch.setattr(evo.RunConfig, "__init__", shrunk)


def program(name, release="0.1", **names):
    return runpy.run_path(str(RELEASES / f"{release}/programs/{name}.py"), names, "__main__")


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


@pytest.mark.parametrize("name", ["readme", "search", "spaces", "network", "pipeline"])
def test_a_search_of_a_function(name, monkeypatch):
    def shrunk(*args, **options):
        results.append(minimize(*args, **options | {"evaluations": 5}))
        return results[-1]

    results, minimize = [], evo.minimize
    monkeypatch.setattr(evo, "minimize", shrunk)
    program(name, "0.2")
    assert len(results[0].trials) == 5 and np.isfinite(results[0].best.fitness)


def test_the_imputer(tiny):
    names = program("imputer", "0.2")
    assert len(names["tables"]) == 5 and names["filled"].notna().all(axis=None)


def test_a_sweep_of_estimators(monkeypatch):
    def shrunk(config, out):
        first = dict([next(iter(config["datasets"].items()))])
        small = {"datasets": first, "repetitions": 1, "base": {"search": SEARCH}}
        return run_sweep(config | small | {"execution": {"backend": "local"}}, out)

    run_sweep = evo.run_sweep
    monkeypatch.setattr(evo, "run_sweep", shrunk)
    cells = program("sweep_estimators", "0.2")["cells"]
    assert list(cells["status"]) == ["finished"] * 3 and cells["error"].max() < 0.3


def test_the_tutorial(tiny):
    program("tutorial_data", "0.2")
    pd.read_csv("outside.csv").head(4).to_csv("outside.csv", index=False)
    for line in (RELEASES / "0.2/programs/tutorial.sh").read_text().replace("\\\n", "").splitlines():
        assert CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).exit_code == 0, line
    labels = evo.load_model("final").predict("outside.csv")["diagnosis"]
    assert list(program("tutorial_onnx", "0.2")["labels"]) == list(labels)
    chances = pd.read_csv("predictions.csv")["p_malignant"]
    assert pd.read_csv("reasons.csv").sum(axis=1).tolist() == pytest.approx(chances.tolist(), abs=1e-4)


def tiny_config(name):
    path = RELEASES / f"0.1/configs/{name}.yaml"
    return evo.RunConfig.load(
        path, **merged(RUNS[name], {"search": SEARCH, "execution": {"backend": "local"}})
    )


def test_every_config_is_covered():
    stored = {f"{path.parts[-3]}/{path.stem}" for path in RELEASES.glob("*/configs/*.yaml")}
    assert stored == {*(f"0.1/{name}" for name in RUNS), *SWEEPS}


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
    document = yaml.safe_load((RELEASES / f"{name.replace('/', '/configs/')}.yaml").read_text())
    table = load_iris(as_frame=True).frame.rename(columns={"target": "class"})[::4]
    for dataset in document["datasets"].values():
        if local := dataset.get("local"):
            table.assign(histology=table["class"] % 2).to_csv(local["source"], index=False)
    model = {"epochs": 1, "check_every": 1, "restarts": 1} if "paper" in name else NETWORKS
    methods = {method: {"model": model} for method in document["methods"] if method not in ESTIMATORS}
    given = {method: each or {} for method, each in document["methods"].items()}
    changes = {"repetitions": 1, "missing": document.get("missing", [0])[-1:], "base": {"search": SEARCH}}
    if "compare" in name:
        changes["base"]["search"] = SEARCH | QUICK["search"] | {"generations": 2}  # or breeding is random
    document["datasets"] = {
        k: each for k, each in document["datasets"].items() if k not in ("wine", "cancer")
    }
    document = merged(document | {"methods": given}, changes, {"methods": methods})
    Path("sweep.yaml").write_text(json.dumps(document))
    outcome = CliRunner().invoke(app, "sweep sweep.yaml --data . --out sweep --backend local")
    assert outcome.exit_code == 0, outcome.output
    assert evo.status("sweep").finished == len(document["datasets"]) * len(given)
