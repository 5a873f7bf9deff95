"""Folders that a release has stored. They are never made anew: every later version must open them."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import evo
from evo.storage.formats import FORMAT
from evo.sweep.config import SweepConfig
from tests.evo.make_fixtures import minimize, table, table_runs
from tests.evo.test_cli import command

FIXTURES = Path(__file__).parent / "fixtures"
RUNS = {1: ["default", "paper", "completion", "interventions", "carving", "crf"]}
RUNS[2] = [*RUNS[1], "shallow", "embeddings", "neighbours", "steps", "decided", "dated", "inherited"]
RUNS[3] = sorted({*RUNS[1], *table_runs(), "visits"})
EXPLAINED = ["2/decided", "2/dated", "2/refit", "3/visits", "3/refit"]
STORED = sorted(int(path.name.removeprefix("format-")) for path in FIXTURES.glob("format-*"))


def copy(version, tmp_path):
    return shutil.copytree(FIXTURES / f"format-{version}", tmp_path / "stored")


def assert_is_stored(answers, path):
    written = pd.read_csv(io.StringIO(answers.to_csv(index=False)))
    pd.testing.assert_frame_equal(written, pd.read_csv(path), rtol=1e-4)


@pytest.mark.parametrize(("version", "name"), [(v, name) for v in STORED for name in RUNS[v]])
def test_a_stored_run_gives_its_old_answers_and_resumes(tmp_path, version, name):
    stored = copy(version, tmp_path)
    folder, model, rows = stored / name, evo.load_model(stored / name), stored / f"{name}-rows.csv"
    answers = model.impute(pd.read_csv(rows)) if name == "completion" else model.predict(rows)
    assert_is_stored(answers, stored / f"{name}-answers.csv")
    old, history = json.loads((folder / "result.json").read_text()), (folder / "history.csv").read_text()
    assert evo.status(folder).test == old["test"]
    assert command("report", folder).exit_code == 0

    extended = evo.resume(folder, generations=3)
    assert extended.generations == 3 and extended.evaluations >= old["evaluations"]
    assert evo.status(folder).warnings == []
    assert (folder / "history.csv").read_text().startswith(history)


@pytest.mark.parametrize("name", [name for name in EXPLAINED if int(name[0]) in STORED])
def test_a_stored_model_keeps_its_uncertainty_and_its_explanations(name):
    stored, has_classes = FIXTURES / f"format-{name}", name in ("2/decided", "2/refit")
    model, rows = evo.load_model(stored / "model.npz"), f"{stored}-rows.csv"
    uncertainty = model.predict_set if has_classes else model.predict_interval
    assert_is_stored(model.predict(rows), f"{stored}-answers.csv")
    expected = pd.read_csv(f"{stored}-uncertainty.csv")
    if has_classes:  # a set now always holds the predicted label
        expected |= pd.DataFrame({key: model.predict(rows)["label"] == key[3:] for key in expected})
    pd.testing.assert_frame_equal(uncertainty(rows, 0.8), expected, rtol=1e-4)
    assert_is_stored(model.explain(rows), f"{stored}-explanations.csv")
    assert_is_stored(model.importances().reset_index(), f"{stored}-importances.csv")


@pytest.mark.parametrize("version", STORED[1:])
def test_a_stored_refit_stays_one(tmp_path, version):
    folder = shutil.copytree(FIXTURES / f"format-{version}/refit", tmp_path / "refit")
    model = (folder / "model.npz").read_bytes()
    assert [command("resume", folder, *more).exit_code for more in ([], ["--generations", 3])] == [0, 2]
    assert (folder / "model.npz").read_bytes() == model


@pytest.mark.parametrize("name", ["decided", "shallow", "carving"])
def test_a_stored_run_can_be_refitted(tmp_path, name):
    rows = json.loads((FIXTURES / "format-2" / name / "result.json").read_text())["details"]["rows"]
    result = evo.refit(FIXTURES / "format-2" / name, tmp_path / "final")
    assert result.details["rows"] == {"search": rows["search"] + rows["test"], "test": 0}


@pytest.mark.parametrize("name", ["default", "embeddings", "shallow"])
def test_a_stored_runs_rows_are_still_the_tables(tmp_path, name):
    table()[::-1].to_csv(tmp_path / "table.csv", index=False)
    outcome = command("evaluate", FIXTURES / "format-2" / name, tmp_path / "table.csv", "--json")
    assert json.loads(outcome.stdout)["test"] == pytest.approx(
        evo.status(FIXTURES / "format-2" / name).test, rel=1e-4
    )


def test_a_stored_run_takes_more_effort_and_new_data_and_starts_another(tmp_path):
    run = shutil.copytree(FIXTURES / "format-2/default", tmp_path / "run")
    before, rows = evo.load_trials(run), table().drop(columns="town")
    assert set(before["learner"]) == {"shallow"} and not before.filter(like="body").size
    assert evo.refit(run, tmp_path / "refit", data=rows).details["rows"] == {"search": 80, "test": 0}
    config = evo.RunConfig.load(run / "config.yaml", search={"generations": 1})
    evo.run(config, tmp_path / "next", data=rows, start_from=run)
    rate = before.loc[before["fitness"].idxmin(), "learner.shallow.learning_rate"]
    assert rate in set(evo.load_trials(tmp_path / "next")["learning_rate"])
    assert evo.resume(run, effort=0.04).in_use and len(evo.load_trials(run)) > len(before)


def test_a_stored_sweep_of_estimators_predicts_and_resumes(tmp_path):
    stored = copy(2, tmp_path)
    for method in ("linear", "trees"):
        model = evo.load_model(stored / f"rivals/cells/wiering/0.1/{method}/0")
        assert_is_stored(
            model.predict("generator:wiering:30").head(4), stored / f"rivals-{method}-answers.csv"
        )
    table = pd.read_csv(stored / "rivals/results.csv")
    assert command("resume", stored / "rivals").exit_code == 0
    pd.testing.assert_frame_equal(pd.read_csv(stored / "rivals/results.csv")[list(table)], table)


@pytest.mark.parametrize("version", STORED[1:])
def test_a_stored_search_of_a_function_opens_and_goes_on(tmp_path, version):
    folder = copy(version, tmp_path) / "minimize"
    old = evo.load_trials(folder)
    assert len(old) == evo.status(folder).evaluations
    extended = minimize(folder, generations=5).trials
    assert len(extended) > len(old)
    pd.testing.assert_frame_equal(extended[list(old)][: len(old)], old, check_dtype=False)


@pytest.mark.parametrize("version", STORED)
def test_a_stored_sweep_opens_and_resumes(tmp_path, version):
    stored = copy(version, tmp_path)
    table = pd.read_csv(stored / "sweep/results.csv")
    assert evo.status(stored / "sweep").finished == 1
    assert command("resume", stored / "sweep").exit_code == 0
    assert pd.read_csv(stored / "sweep/results.csv")[table.columns].equals(table)


@pytest.fixture
def released(tmp_path):
    return copy(1, tmp_path)


def test_a_format_1_run_counts_its_trials_on_from_those_that_it_did_not_keep(released):
    before = evo.status(released / "default").evaluations
    after = evo.resume(released / "default", generations=4).evaluations
    with pytest.warns(evo.DataWarning, match=f"The first {before} trials"):
        numbers = evo.load_trials(released / "default")["trial"]
    assert after > before and list(numbers) == list(range(before + 1, after + 1))


def test_format_1_settings_keep_their_meaning(released):
    stored = evo.RunConfig.load(released / "default/config.yaml")
    assert (stored.format, stored.preset, stored.search.method) == (FORMAT, "shallow", "evolution")
    sweep = {
        "format": 1,
        "datasets": {"d": {"source": "sklearn:iris"}},
        "base": {"search": {"time_budget": 9}},
    }
    methods = {"evolution": {}, "carved": {"family": "carving"}}
    cells = [cell.config for cell in SweepConfig.parse(sweep | {"methods": methods}).cells()]
    assert [(cell.family, cell.preset) for cell in cells] == [("causal", "shallow"), ("carving", "default")]
    assert (cells[0].search.generations, cells[0].search.rungs) == (7, 1)


def test_a_format_1_sweep_stays_one_when_its_config_is_given_again(released):
    config = (released / "sweep/sweep.yaml").read_text().replace("format: 1\n", "")
    (released / "again.yaml").write_text(config.replace("generations: '1'", "generations: 2"))
    assert command("sweep", released / "again.yaml", "--out", released / "sweep").exit_code == 0
    assert SweepConfig.load(released / "sweep/sweep.yaml", None, {}).base["format"] == "1"
    assert list(pd.read_csv(released / "sweep/results.csv")["generations"]) == [2]
