"""Folders that a release has stored. They are never made anew: every later version must open them."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import evo
from evo.formats import FORMAT
from tests.evo.test_cli import command

FIXTURES = Path(__file__).parent / "fixtures"
RUNS = ["default", "paper", "completion", "interventions", "carving", "crf"]


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    return shutil.copytree(FIXTURES / f"format-{request.param}", tmp_path / "stored")


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_gives_its_old_answers_and_resumes(stored, name):
    folder, model, rows = stored / name, evo.load_model(stored / name), stored / f"{name}-rows.csv"
    answers = model.impute(pd.read_csv(rows)) if name == "completion" else model.predict(rows)
    expected = pd.read_csv(stored / f"{name}-answers.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(answers.to_csv(index=False))), expected, rtol=1e-4)
    old, history = json.loads((folder / "result.json").read_text()), (folder / "history.csv").read_text()
    assert evo.status(folder).test == old["test"]
    assert command("report", folder).exit_code == 0

    extended = evo.resume(folder, generations=4)
    assert extended.generations == 4 and extended.best.fitness <= old["best"]["fitness"]
    assert (folder / "history.csv").read_text().startswith(history)


def test_a_stored_sweep_opens_and_resumes(stored):
    table = (stored / "sweep/results.csv").read_text()
    assert evo.status(stored / "sweep").finished == 1
    assert command("resume", stored / "sweep").exit_code == 0
    assert (stored / "sweep/results.csv").read_text() == table
