"""Whole runs, through the command and the Python interface."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evo
from evo.running.start import prepare
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interventions.dataset import Study
from evo_core.families.interventions.ensemble import BaseEstimator, Tallies
from evo_core.families.interventions.family import InterventionsTrainer
from evo_core.families.interventions.settings import Genome
from evo_core.io.experiment import STATES, World, state_frame
from tests.evo.test_cli import command

CONFIGS = Path(__file__).parents[3] / "configs"
COLOUR = "<b>colour</b>"
QUICK = {"search": {"population": 4, "generations": 1, "elites": 1}, "execution": {"backend": "local"}}


def experiment(regimes=((0, 0), (1, 0), (0, 1))):
    """Heat raises growth, growth sets the colour, and salt raises the pH."""
    rng = np.random.default_rng(0)
    heat, salt = np.repeat(regimes, 500, axis=0).T
    growth = rng.random(len(heat)) < 0.2 + 0.7 * heat
    colour = np.where(rng.random(len(heat)) < 0.1 + 0.8 * growth, "green", "red")
    measured = {"growth": np.where(growth, "fast", "slow"), COLOUR: colour, "pH": rng.normal(7 + 2 * salt)}
    return pd.DataFrame({"heat": heat, "salt": salt, **measured})


def run(folder, frame, model=None, **data):
    model = {"components": 2, "folds": 1} | (model or {})
    config = evo.RunConfig(
        family="interventions", data={"actions": ["heat", "salt"]} | data, model=model, **QUICK
    )
    return evo.run(config, folder, data=frame)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run(path := tmp_path_factory.mktemp("run"), experiment(), bins=2)
    return path


def test_the_command_predicts_a_combination_that_was_never_tried(folder, tmp_path):
    (asked := tmp_path / "asked.csv").write_text("Salt;heat\nyes;yes\nno;no\n")
    answers = pd.read_csv(io.StringIO(command("predict", folder, asked).stdout))
    assert answers["growth"].tolist() == ["fast", "slow"] and answers["pH"][0].startswith("over")
    assert answers["p_growth=fast"].tolist() == pytest.approx([0.9, 0.2], abs=0.05)
    assert answers[f"p_{COLOUR}=green"].tolist() == pytest.approx([0.82, 0.26], abs=0.05)
    assert answers.filter(like="p_pH=").sum(axis=1).tolist() == pytest.approx([1, 1])


def test_samples_follow_the_prediction_and_can_be_scored(folder):
    model, both = evo.load_model(folder), pd.DataFrame({"heat": [1], "salt": [1]})
    drawn = model.sample(both, 4000, seed=1)
    assert drawn.equals(model.sample(both, 4000, seed=1)) and list(drawn) == list(experiment())
    assert (drawn["growth"] == "fast").mean() == pytest.approx(
        model.predict(both)["p_growth=fast"][0], abs=0.02
    )
    counts = drawn.value_counts(normalize=True).reset_index()
    chances = np.exp(model.log_prob(counts))
    assert chances.sum() == pytest.approx(1) and np.abs(chances - counts["proportion"]).max() < 0.03


@pytest.mark.parametrize("pooling", ["conditional", "perfect", "independent"])
def test_stored_dags_hold_no_rows_and_predict_as_the_exact_average(pooling):
    data = {"actions": ["heat", "salt"], "acts_on": {"heat": "growth", "salt": "pH"}}
    study = Study.from_bundle(prepare(evo.RunConfig(family="interventions", data=data), experiment()).search)
    genome = Genome(kind="dag", pooling=pooling)
    exact = Tallies(study.rows, study.layout, 0).fit(genome)
    [bundle] = InterventionsTrainer(study).fit([genome])
    assert not [name for name in bundle.arrays if name.endswith(("/x", "/counts"))]
    stored = BaseEstimator.from_bundle(Bundle.from_bytes(bundle.to_bytes()), study.layout)
    np.testing.assert_allclose(stored.marginals(exact.regimes), exact.marginals(exact.regimes))
    assert stored.log_prob(study.rows).mean() == pytest.approx(exact.log_prob(study.rows).mean(), abs=1e-3)


def test_a_layout_holds_no_single_number_and_no_word_of_a_test_row():
    frame = experiment()
    frame.loc[1, COLOUR] = "secret"
    config = evo.RunConfig(
        family="interventions", data={"actions": ["heat", "salt"]}, split={"by": "alternating", "test": 0.5}
    )
    _, colour, acidity = Study.from_bundle(prepare(config, frame).search).layout.variables
    assert colour.labels == colour.column.categories == ("green", "red")
    assert len(acidity.values) == 3 and not frame["pH"].isin([*acidity.values, *acidity.cuts]).any()


def test_edge_probabilities_find_the_arrows(folder):
    likely = evo.load_model(folder).edge_probabilities().stack().loc[lambda chance: chance > 0.5]
    assert set(likely.index) == {("heat", "growth"), ("growth", COLOUR), ("salt", "pH")}


def test_the_report_shows_losses_shifts_and_the_graph_and_keeps_names_as_text(folder):
    assert command("report", folder).exit_code == 0
    page = (folder / "report.html").read_text()
    assert all(
        title in page for title in ("Loss per regime", "What each action shifts", "The probable graph")
    )
    assert COLOUR not in page and "&lt;b&gt;colour" in page


@pytest.mark.parametrize(
    ("text", "name"),
    [("heat,salt,light\n1,0,1\n", "'light'"), ("heat\n1\n", "'salt'. Add a column of zeros")],
)
def test_an_unknown_or_absent_action_is_named(folder, tmp_path, text, name):
    (asked := tmp_path / "asked.csv").write_text(text)
    refusal = command("predict", folder, asked)
    assert refusal.exit_code == 2 and name in refusal.stderr and not refusal.stdout


def test_an_action_that_was_always_off_is_refused_unless_its_effect_is_declared(tmp_path):
    frame, salted = experiment([(0, 0), (1, 0)]), pd.DataFrame({"heat": [0], "salt": [1]})
    run(tmp_path / "unknown", frame, {"kind": "dag"})
    with pytest.raises(UserError, match="'salt' was never seen"):
        evo.load_model(tmp_path / "unknown").predict(salted)
    run(tmp_path / "declared", frame, {"kind": "dag"}, acts_on={"heat": "growth", "salt": {"growth": "fast"}})
    answer = evo.load_model(tmp_path / "declared").predict(salted).iloc[0]
    assert answer[["p_growth=fast", f"p_{COLOUR}=green"]].tolist() == pytest.approx([1, 0.9], abs=0.05)


def test_independent_pooling_has_no_answer_for_a_new_combination(tmp_path):
    run(tmp_path, experiment(), {"kind": "dag", "pooling": "independent"})
    with pytest.raises(UserError, match=r"'heat\+salt' was never tried"):
        evo.load_model(tmp_path).predict(pd.DataFrame({"heat": [1], "salt": [1]}))


def test_the_synthetic_config_comes_close_to_the_truth_on_held_out_pairs(tmp_path):
    config = evo.RunConfig.load(CONFIGS / "interventions.yaml", model={"kind": "dag"}, **QUICK)
    result, model = evo.run(config, tmp_path), evo.load_model(tmp_path)
    world = World.draw(np.random.default_rng(config.seed))
    for pair in result.details["nll_by_regime"]:
        truth = world.distribution(regime := tuple(pair.split("+")))
        logs, possible = model.log_prob(state_frame(STATES, regime)).to_numpy(), truth > 0
        assert len(regime) == 2 and truth[possible] @ (np.log(truth[possible]) - logs[possible]) < 0.1
    with pytest.raises(UserError, match=r"'e' \(row 1 of column 'condition'\) was never seen"):
        model.predict(pd.DataFrame({"condition": ["a+e"]}))


@pytest.mark.parametrize("by", ["rows", "regimes"])
def test_the_ensemble_is_weighed_on_folds_that_the_search_has_not_seen(by):
    config = evo.RunConfig(
        family="interventions", data={"source": "generator:interventions:660"}, split={"by": by}
    )
    dataset = Study.from_bundle(prepare(config).search)
    searched, final = ({tuple(fold.validation) for fold in dataset.folds(kind)} for kind in (False, True))
    assert len(final) == 3 and final != searched

    genome, rows = Genome(kind="mixture", components=1), dataset.rows
    expected = [
        Tallies(rows[fold.train], dataset.layout, 0).fit(genome).log_prob(rows[fold.validation])
        for fold in dataset.folds(final=True)
    ]
    (fitted,) = InterventionsTrainer(dataset).fit([genome])
    np.testing.assert_array_equal(fitted.arrays["held_out"], np.concatenate(expected))


def test_workers_of_crf_and_interventions_import_neither_pandas_nor_image_libraries():
    modules = "evo_core.families.crf.family, evo_core.families.interventions.family"
    code = f"import sys, {modules}; print(*{{'pandas', 'PIL', 'skimage'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
