"""Whole searches on tables whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from evo.running.start import prepare
from evo_core.bundle import Bundle
from evo_core.errors import DataWarning, UserError
from evo_core.learners.shallow.predictor import drive, explain
from evo_core.nn.stack import Networks
from evo_core.tabular.calibration import fit_inverse_temperature
from evo_core.tabular.ensemble import weigh
from tests.core.problems import FAMILY, config_for, curves, fitted, patients


@pytest.mark.parametrize("preset", ["paper", "shallow"])
@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("classes", [("flu", "none"), ("flu", "measles", "none")])
def test_classes_are_learned_in_both_directions(preset, direction, classes):
    model, result = fitted(patients(300, classes=classes), "illness", preset, model={"direction": direction})
    new = patients(300, classes=classes, seed=1)
    predicted = model.predict(new.drop(columns="illness"))
    assert result.best.description["direction"] == direction
    assert list(predicted) == ["illness", *(f"p_{name}" for name in classes)]
    assert (predicted["illness"] != new["illness"]).mean() < 0.2
    np.testing.assert_allclose(predicted.iloc[:, 1:].sum(axis=1), 1)
    assert predicted.iloc[:, 1:].idxmax(axis=1).tolist() == ("p_" + predicted["illness"]).tolist()
    assert predicted.equals(model.predict(new.assign(illness="flu")))
    assert predicted.equals(FAMILY.load(Bundle.from_bytes(model.to_bundle().to_bytes())).predict(new))


@pytest.mark.parametrize(("preset", "training"), [("paper", {"epochs": 60}), ("shallow", {"steps": 512})])
@pytest.mark.parametrize(
    "structure", ["forward", "backward", {"x": "input", "z": "output", "total": "input", "gap": "output"}]
)
def test_values_are_learned_in_every_direction(preset, training, structure):
    sections = {"model": {"structure": structure, **training}, "search": {"method": "none"}}
    model, result = fitted(curves(300), ["total", "gap"], preset, **sections)
    new = curves(seed=1)
    errors = np.sqrt(((model.predict(new) - new[["total", "gap"]]) ** 2).mean())
    assert (errors < 0.25 * new[["total", "gap"]].std()).all()
    assert (result.generations, result.evaluations) == (1, 1)


@pytest.mark.parametrize("preset", ["paper", "shallow"])
def test_test_rows_decide_nothing(preset):
    frame = patients()
    spoilt = frame.copy()
    test_rows = prepare(config_for("illness", preset), frame).test.arrays["rows"]
    spoilt.loc[test_rows, "fever"] *= 1000
    spoilt.loc[test_rows, "rash"] = "red"
    (model, result), (other, spoilt_result) = (fitted(each, "illness", preset) for each in (frame, spoilt))
    assert model.to_bundle().to_bytes() == other.to_bundle().to_bytes()
    assert result.test != spoilt_result.test


def test_a_new_category_counts_as_unknown_and_wild_values_stay_finite():
    model, _ = fitted(patients(), "illness")
    new = pd.DataFrame({"fever": [38.5, 38.5, 1e300], "rash": ["green", None, "red"], "noise": 0.0})
    with pytest.warns(DataWarning, match="green"):
        predicted = model.predict(new)["p_flu"]
    assert predicted[0] == pytest.approx(predicted[1]) and np.isfinite(predicted).all()


def test_the_best_single_network_stays_available():
    model, result = fitted(patients(), "illness")
    assert [len(member.predictors) for member in model.best().estimators] == [1] and len(model.estimators) > 1
    assert result.details["best_network"]["error"] < result.baseline["error"]


def test_the_pareto_front_trades_columns_for_fitness():
    _, result = fitted(
        patients(300), "illness", model={"pareto": True}, search={"population": 12, "generations": 4}
    )
    sizes, fitness = zip(*((found.size, found.fitness) for found in result.pareto_front), strict=True)
    assert sizes[:2] == (1, 2) and list(fitness) == sorted(set(fitness), reverse=True)
    assert result.pareto_front[1].description["roles"]["noise"] == "unused"


def test_a_run_in_which_everything_diverges_says_so():
    with pytest.raises(UserError, match="each diverged"):
        fitted(curves(), "gap", "paper", model={"learning_rate": 1e9})


@pytest.mark.parametrize(
    ("target", "preset", "sections"),
    [
        ([], "shallow", {"data": {"task": "completion"}}),
        ("gap", "shallow", {}),
        (
            "gap",
            "paper",
            {
                "model": {
                    "structure": {"x": "output", "z": "input", "total": "input", "gap": "output"},
                    "epochs": 60,
                }
            },
        ),
    ],
)
def test_holes_are_filled_and_known_cells_kept(target, preset, sections):
    model, _ = fitted(curves(400), target, preset, **sections)
    whole = curves(seed=1)
    holey = whole.mask(np.arange(len(whole))[:, None] % 4 == np.arange(4))
    filled = model.impute(holey)
    assert filled.mask(holey.isna()).equals(holey)
    assert (np.sqrt(((filled - whole)[holey.isna()] ** 2).mean()) < 0.5 * whole.std()).all()
    if target:
        assert not model.impute(holey.drop(columns=target)).isna().any(axis=None)


def test_inference_finds_the_posterior_mean_of_a_linear_network():
    rng = np.random.default_rng(0)
    is_input = np.array([[True, True, False, False, False]])
    weights, zeros = rng.normal(size=(1, 5, 4)) / 2, np.zeros((1, 5))
    slopes = weights[0, :2] @ weights[0, 2:].T  # large biases keep every ReLU on its linear side
    networks = Networks(is_input, ~is_input, weights, np.full((1, 4), 50.0), -50 * weights.sum(axis=2), zeros)
    cells = np.vstack([np.full((2, 6), np.nan), rng.normal(size=(3, 6))])
    free = np.broadcast_to(is_input[:, :, None], (1, 5, 6))
    inputs, _ = explain(networks, "relu", drive(networks, np.zeros((6, 5))), free, cells, 2.0 * ~free)
    wanted = np.linalg.solve(2 * slopes @ slopes.T + np.eye(2), 2 * slopes @ cells[2:])
    np.testing.assert_allclose(inputs[0, :2], wanted, atol=0.02)


def test_the_temperature_minimises_the_log_loss():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, 4000))
    labels = (2 * scores + rng.gumbel(size=scores.shape)).argmax(axis=0)
    best = minimize_scalar(
        lambda s: -log_softmax(s * scores, axis=0)[labels, np.arange(4000)].sum(), (1, 3)
    ).x
    assert fit_inverse_temperature(scores, labels) == pytest.approx(best, rel=0.01)


def test_the_ensemble_favours_members_whose_errors_cancel():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(1, 500))
    weights = weigh(
        truth + np.array([1, 1, 1, 1, 9, 9])[:, None, None] * rng.normal(size=(6, 1, 500)), truth, rng
    )
    assert weights.sum() == pytest.approx(1) and weights[:4].min() > 0.1 and weights[4:].sum() < 0.02


@pytest.mark.parametrize("preset", ["paper", "shallow"])
def test_the_smallest_and_oddest_table_still_gives_a_model(preset):
    frame = pd.DataFrame({"only": [1.5, None, 2, 9, 8, 1, 7, 2, 8, 5], "kind": [*"aaabbababc"]})
    model, _ = fitted(frame, "kind", preset)
    assert set(model.predict(frame)["kind"]) <= set("abc") and np.isfinite(model.predict(frame)["p_c"]).all()
    assert list(model.predict(frame[:0])) == ["kind", "p_a", "p_b", "p_c"]


@pytest.mark.parametrize("preset", ["paper", "shallow"])
def test_a_time_column_keeps_the_latest_rows_for_the_test(preset):
    frame = curves(60).assign(day=pd.date_range("2024-01-01", periods=60)[::-1])
    split = {"time": "day", "test": 0.2}
    assert prepare(config_for("gap", preset, split=split), frame).test.arrays["rows"].tolist() == list(
        range(12)
    )
    assert "day" in fitted(frame, "gap", preset, split=split)[1].best.description["roles"]


def test_too_many_categories_in_all_are_refused():
    cells = np.char.add("town ", (np.arange(320 * 400).reshape(400, 320).T % 32).astype(str))
    with pytest.raises(UserError, match="limits are 10,000 units"):
        fitted(pd.DataFrame(cells).assign(y=np.arange(320) / 7), "y")


def test_a_column_of_ticks_keeps_its_blanks():
    frame = patients().assign(smoker=np.where(np.arange(150) % 5, None, "x"))
    filled = fitted(frame, "illness")[0].impute(frame)
    assert filled["smoker"].count() == 30 and filled["fever"].count() == 150
