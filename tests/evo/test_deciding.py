"""From a fitted model to a decision, on a clinical table with few positives."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.running.start import run_in_memory

pytestmark = pytest.mark.filterwarnings("ignore::evo.DataWarning")
NOISE = ["noise0", "noise1", "noise2", "noise3"]
LOCAL = {"execution": {"backend": "local"}}
FAMILIES = {
    "default": {"search": {"effort": 0.05}},
    "shallow": {"preset": "shallow", "search": {"population": 3, "generations": 1}, "model": {"steps": 128}},
    "paper": {"preset": "paper", "search": {"population": 4, "generations": 1}, "model": {"epochs": 10}},
    "carving": {
        "family": "carving",
        "search": {"population": 3, "generations": 1},
        "model": {"width": [4, 8], "steps": 128, "pretraining_steps": 8, "folds": 2},
    },
}


def clinic(rows, seed):
    rng = np.random.default_rng(seed)
    age, marker, smokes = rng.normal(60, 10, rows).round(), rng.normal(size=rows), rng.random(rows) < 0.4
    risk = (age - 60) / 8 + 1.3 * marker + 2 * smokes - 4.2
    table = pd.DataFrame({"age": age, "marker": marker, "smokes": np.where(smokes, "yes", "no")})
    table[NOISE] = rng.normal(size=(rows, 4))
    return table.assign(ill=risk + rng.logistic(size=rows) > 0)


def command(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    clinic(1000, 0).to_csv(folder / "train.csv", index=False)
    clinic(3000, 1).to_csv(folder / "outside.csv", index=False)
    settings = ["--set", "model.threshold.recall=0.8", "--set", f"split.test_source={folder / 'outside.csv'}"]
    quick = ["--effort", 0.15, "--backend", "local", *settings]
    ended = command("run", folder / "train.csv", "--target", "ill", "--out", folder / "run", *quick)
    (folder / "summary.txt").write_text(ended.stdout)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return evo.load_model(folder / "run")


def test_the_summary_leads_with_a_measure_that_suits_a_rare_class(folder):
    summary = (folder / "summary.txt").read_text().strip()
    assert summary.startswith("auc 0.") and "95% interval" in summary and "3,000 test rows" in summary
    assert "brier (0 to 2)" in summary and len(summary.splitlines()) < 40


def test_labels_keep_their_type_and_the_threshold_finds_the_wanted_share(model):
    outside = clinic(3000, 1)
    said = model.predict(outside)["ill"]
    assert said.dtype == bool and recall_score(outside["ill"], said) == pytest.approx(0.8, abs=0.08)


def test_evaluate_agrees_with_the_run_and_with_scikit_learn(folder, model):
    printed = json.loads(command("evaluate", folder / "run", folder / "outside.csv", "--json").stdout)
    result, outside = json.loads((folder / "run/result.json").read_text()), clinic(3000, 1)
    assert list(printed) == ["test", "baseline"]
    assert printed["test"] == pytest.approx(result["test"], abs=1e-5)
    assert printed["baseline"] == pytest.approx(result["baseline"])
    auc = roc_auc_score(outside["ill"], model.predict(outside)["p_True"])
    assert model.evaluate(outside)["test"]["auc"] == pytest.approx(auc)


def test_noise_columns_come_last(folder, model):
    listed = pd.read_csv(io.StringIO(command("explain", folder / "run").stdout))["column"]
    assert set(listed[3:]) == set(model.importances(clinic(1000, 2)).index[3:]) == set(NOISE)


def test_contributions_add_up_to_the_prediction(folder, model, tmp_path):
    (rows := clinic(3, 2)).to_csv(tmp_path / "rows.csv", index=False)
    parts = pd.read_csv(io.StringIO(command("explain", folder / "run", tmp_path / "rows.csv").stdout))
    assert list(parts) == [*rows.columns[:-1], "base_value"]
    np.testing.assert_allclose(parts.sum(axis=1), model.predict(rows)["p_True"], atol=1e-6)


def test_sets_hold_the_truth_as_often_as_asked(folder):
    ended = command("predict", folder / "run", folder / "outside.csv", "--coverage", 0.9)
    sets = pd.read_csv(io.StringIO(ended.stdout))
    holds = np.where(clinic(3000, 1)["ill"], sets["in_True"], sets["in_False"])
    assert holds.mean() == pytest.approx(0.9, abs=0.03)
    assert np.where(sets["ill"], sets["in_True"], sets["in_False"]).all()


def test_an_empty_target_is_filled_as_it_is_predicted(model):
    rows = clinic(300, 2)
    filled = model.impute(rows.assign(ill=rows["ill"].astype("boolean").mask(rows.index >= 50)))
    assert filled["ill"].tolist() == [*rows["ill"][:50], *model.predict(rows)["ill"][50:]]


def test_drift_names_the_column_that_moved(model):
    rows = clinic(500, 2).drop(columns="ill")
    assert not model.drift(rows)["drifted"].any()
    found = model.drift(rows.assign(age=rows["age"] + 8))
    assert found["drifted"].tolist() == [True] + [False] * 6 and found.index[0] == "age"


def test_a_reason_names_the_class_and_the_columns_that_moved_it_most(model):
    row = clinic(1, 2).assign(age=90, marker=0.0, smokes="yes")
    (reason,) = model._model.reasons(row, model.explain(row), most=2)
    assert [(part.column, part.cell) for part in reason.parts] == [("age", "90"), ("smokes", "yes")]
    total = reason.base + sum(part.contribution for part in reason.parts) + reason.rest
    assert total == pytest.approx(model.predict(row)["p_True"][0], abs=1e-6)
    assert str(reason).startswith("the probability of 'True' is 0.")


def test_a_saved_model_opens_in_every_command_under_any_name(folder, model, tmp_path):
    model.save(saved := tmp_path / "ward 7.final")
    clinic(30, 2).to_csv(rows := tmp_path / "rows.csv", index=False)
    for verb, *more in (["predict", rows], ["impute", rows], ["evaluate", rows], ["explain"]):
        assert command(verb, saved, *more).stdout == command(verb, folder / "run", *more).stdout != ""
    assert command("export", saved, "--out", saved).exit_code == 2
    assert command("export", saved, "--out", tmp_path / "model.onnx").exit_code == 0


def test_a_refit_learns_from_the_test_rows_and_keeps_the_ensemble(folder, model, tmp_path):
    assert command("refit", folder / "run", "--out", tmp_path / "final").exit_code == 0
    final, fresh = evo.load_model(tmp_path / "final"), clinic(3000, 2)
    assert json.loads((tmp_path / "final/result.json").read_text())["details"]["rows"] == {
        "search": 4000,
        "test": 0,
    }
    before, after = (each.members for each in (model, final))
    pd.testing.assert_frame_equal(before, after, atol=2e-4)  # the weights are rounded
    assert final._model.decision == model._model.decision
    assert final.evaluate(fresh)["test"]["log_loss"] < model.evaluate(fresh)["test"]["log_loss"]
    assert (
        command("report", tmp_path / "final").exit_code
        == command("status", tmp_path / "final").exit_code
        == 0
    )
    assert command("refit", tmp_path / "final", "--out", tmp_path / "again").exit_code == 2


def test_rows_far_outside_the_training_range_get_a_warning(model):
    with pytest.warns(evo.DataWarning, match="far outside.*'age'"):
        model.predict(clinic(2, 2).assign(age=600))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_tables_are_frames_like_any_other(model, convert):
    table = clinic(200, 2)
    pd.testing.assert_frame_equal(model.predict(convert(table)), model.predict(table))
    x, y = table.drop(columns="ill"), table["ill"]
    ours, theirs = (evo.CausalNetClassifier(effort=0.02, random_state=0).fit(f, y) for f in (x, convert(x)))
    assert theirs.feature_names_in_.tolist() == list(x)
    np.testing.assert_array_equal(theirs.predict_proba(convert(x)), ours.predict_proba(x))


@pytest.mark.parametrize("name", FAMILIES)
def test_weights_reach_training(name):
    """Half of the rows say the opposite of the others, and weigh next to nothing."""
    x, counts = np.random.default_rng(0).normal(size=300), np.arange(300) % 2 == 0
    table = pd.DataFrame({"x": x, "w": np.where(counts, 1, 0.01), "y": (x > 0) == counts})
    config = evo.RunConfig(data={"target": "y", "weight": "w"}, **FAMILIES[name], **LOCAL)
    model, result, _ = run_in_memory(config, table)
    assert [column.name for column in model.schema.features] == ["x"]
    assert result.test["error"] < 0.15 and (model.predict(table)["y"] == (x > 0)).mean() > 0.85


def test_balanced_class_weights_find_more_of_a_rare_class():
    (x, y), (x_new, y_new) = ((t.drop(columns="ill"), t["ill"]) for t in (clinic(600, 0), clinic(2000, 1)))
    plain, balanced = (
        recall_score(
            y_new,
            evo.CausalNetClassifier(effort=0.05, class_weight=w, random_state=0).fit(x, y).predict(x_new),
        )
        for w in (None, "balanced")
    )
    assert balanced > plain + 0.2


@pytest.mark.parametrize("metric", ["auc", "average_precision", "f1", "mcc"])
def test_a_measure_that_is_maximised_serves_as_fitness(metric):
    sections = {"model": {"metric": metric}, "search": {"effort": 0.03}, "split": {"test": 0.8}}
    _, result, _ = run_in_memory(evo.RunConfig(data={"target": "ill"}, **sections, **LOCAL), clinic(3200, 0))
    assert result.details["headline"]["measure"] == metric
    assert 1 - result.best.fitness == pytest.approx(result.test[metric], abs=0.2)


def test_a_regressor_gives_intervals_and_importances():
    x = (rng := np.random.default_rng(0)).uniform(0, 1, (4000, 2))
    y = 5 * x[:, 0] + rng.normal(size=4000) * (0.1 + x[:, 0])
    regressor = evo.CausalNetRegressor(effort=0.05, random_state=0).fit(x[:1500], y[:1500])
    low, high = regressor.predict_interval(x, coverage=0.8).T
    assert ((low <= y) & (y <= high))[1500:].mean() == pytest.approx(0.8, abs=0.03)
    assert np.corrcoef(high - low, x[:, 0])[0, 1] > 0.8 and regressor.feature_importances_[0] > 0.95


def test_nested_settings_are_keys_of_a_grid_search():
    table, grid = clinic(200, 0), {"settings__model__kinds": [["steps"], ["shallow"]]}
    search = GridSearchCV(evo.CausalNetClassifier(effort=0.02, random_state=0), grid, cv=2, scoring="roc_auc")
    search.fit(table.drop(columns="ill"), table["ill"])
    assert search.best_estimator_.settings == {"model.kinds": search.best_params_["settings__model__kinds"]}
    assert len(set(search.cv_results_["mean_test_score"])) == 2


@pytest.mark.parametrize("name", ["shallow", "carving"])
def test_the_other_ensembles_are_refitted_explained_and_reported(name, tmp_path):
    table = clinic(300, 0).drop(columns=NOISE)
    config = evo.RunConfig(data={"target": "ill"}, **FAMILIES[name], **LOCAL)
    evo.run(config, tmp_path / "run", data=table)
    assert command("refit", tmp_path / "run", "--out", tmp_path / "final").exit_code == 0
    assert json.loads((tmp_path / "final/result.json").read_text())["details"]["rows"]["search"] == 300
    assert evo.load_model(tmp_path / "final").evaluate(clinic(500, 1))["test"]["auc"] > 0.6
    assert command("report", tmp_path / "run").exit_code == 0
    assert "Effect of smokes" in (tmp_path / "run/report.html").read_text()
