"""Installed from a wheel, evo takes no name that a user's project might have."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PROGRAM = """
import sys

import core, workers
from sklearn.datasets import load_iris

import evo, evo_core, evo_workers

assert all(package.__file__.startswith(sys.argv[1]) for package in (evo, evo_core, evo_workers))
X, y = load_iris(return_X_y=True)
tiny = {"generations": 1, "population": 2, "random_state": 0, "settings": {"model.steps": 48}}
assert evo.CausalNetClassifier(**tiny).fit(X, y).score(X, y) > 0.6
assert evo.load_estimator(sys.argv[2]).classes_.tolist() == ["ill", "well"]
assert sys.modules["core"] is core and sys.modules["workers"] is workers
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_installs_only_its_own_names(installed):
    names = {path.name for path in installed.iterdir() if path.suffix != ".dist-info"}
    assert names == {"evo", "evo_core", "evo_workers"}


@pytest.mark.parametrize(("core", "module"), [("core.py", "core"), ("core/mine.py", "core.mine")])
def test_it_works_beside_a_users_core_and_workers(installed, tmp_path, core, module):
    for path in (tmp_path / core, tmp_path / "workers.py"):
        path.parent.mkdir(exist_ok=True)
        path.write_text("MINE = True\n")
    (tmp_path / "train.py").write_text(f"from {module} import MINE\nfrom workers import MINE\n{PROGRAM}")
    pickled = Path(__file__).parent / "0.1/pickles/default-classifier.pkl"
    command, environment = [sys.executable, "train.py", installed, pickled], {"PYTHONPATH": str(installed)}
    outcome = subprocess.run(
        command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
    )
    assert outcome.returncode == 0, outcome.stderr
