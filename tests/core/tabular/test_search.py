"""The default preset's space, its use of the effort, and whole searches on tables with known answers."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from evo.running.start import prepare, run_in_memory
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.learners.roles import fault
from evo_core.learners.rows import FeatureRows
from evo_core.tabular.plan import run_seconds
from tests.core.problems import FAMILY, curves, patients
from tests.core.problems import default_config as config_for


def fitted(frame, target, **model):
    """The first of the initial genomes, without a search."""
    model, result, _ = run_in_memory(config_for(target, 0.2, {"method": "none"}, **model), frame)
    return model, result


def reloaded(model):
    return FAMILY.load(Bundle.from_bytes(model.to_bundle().to_bytes()))


@pytest.mark.parametrize(
    ("kind", "direction"),
    [("deep", "forward"), ("deep", "backward"), ("trees", "forward"), ("shallow", "backward")],
)
def test_each_kind_learns_classes_and_answers_alike_alone_and_after_loading(kind, direction):
    classes = ("flu", "measles", "none")
    model, result = fitted(patients(300, classes=classes), "illness", kinds=kind, direction=direction)
    new = patients(200, classes=classes, seed=1)
    predicted = model.predict(new)
    assert (
        model.estimators[0].architecture.learner == kind and result.best.description["direction"] == direction
    )
    assert (predicted["illness"] != new["illness"]).mean() < 0.2
    assert predicted.equals(reloaded(model).predict(new))
    np.testing.assert_allclose(model.predict(new[7:8]).iloc[:, 1:], predicted.iloc[7:8, 1:], atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        {"kinds": "trees"},
        {"kinds": "deep", "embedding": "periodic"},
        {"kinds": "deep", "structure": {"x": "input", "z": "output", "total": "input", "gap": "output"}},
    ],
)
def test_several_values_are_learned(model):
    new, targets = curves(seed=1), ["total", "gap"]
    predicted = reloaded(fitted(curves(1600), targets, **model)[0]).predict(new)
    assert (np.sqrt(((predicted - new[targets]) ** 2).mean()) < 0.25 * new[targets].std()).all()


@pytest.mark.parametrize("kind", ["deep", "trees"])
def test_weekdays_and_a_hundred_categories_are_learned(kind):
    rng = np.random.default_rng(0)
    days, shops = (
        pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=1500), "D"),
        rng.integers(100, size=1500),
    )
    sales = rng.normal(size=100)[shops] + 2.0 * (days.day_of_week >= 5)
    frame = pd.DataFrame({"day": days, "shop": [f"shop {n}" for n in shops], "sales": sales})
    _, result = fitted(frame, "sales", kinds=kind)
    assert result.test["rmse"] < 0.3 * result.baseline["rmse"]


def test_a_skewed_target_is_tried_on_both_scales_and_a_negative_one_has_no_logarithm():
    frame = curves(1600).assign(price=lambda table: np.exp(3 * table["x"] + table["z"]))[["x", "z", "price"]]
    space = FAMILY.space(prepare(config_for("price"), frame).search)
    assert {genome.target_transform for genome in space.initial_genomes()} == {"none", "log"}
    model, result = fitted(frame, "price", kinds="deep", target_transform="log")
    assert result.test["rmse"] < 0.3 * result.baseline["rmse"] and (model.predict(frame)["price"] > 0).all()
    with pytest.raises(UserError, match="without negative values"):
        prepare(config_for("gap", target_transform="log"), curves())


def test_a_neighbour_head_holds_prototypes_unless_rows_are_asked_for():
    x, z = np.random.default_rng(0).random((2, 1600))
    board = pd.DataFrame({"x": x, "z": z, "is_dark": (np.floor(6 * x) + np.floor(6 * z)) % 2 == 0})
    sections = {"kinds": "deep", "embedding": "none", "epochs": 4}
    (pooled, usual), (_, holding), (bare, without) = (
        fitted(board, "is_dark", neighbours=each, **sections) for each in (True, "rows", False)
    )
    rows = usual.details["rows"]["search"]
    assert [each.details["held_rows"] for each in (usual, holding, without)] == [0, rows, 0]
    assert len(pooled.estimators[0].neighbours.keys) <= rows / 5 and not bare.estimators[0].neighbours
    assert max(usual.test["error"], holding.test["error"]) < 0.2 < without.test["error"]
    assert reloaded(pooled).predict(board).equals(pooled.predict(board))


def test_the_seeds_of_trees_are_averaged():
    [member] = (model := fitted(curves(300), "gap", kinds="trees")[0]).estimators
    rows = FeatureRows(
        model.preprocessor.layout, np.random.default_rng(0).uniform(-1, 1, (50, 3)).astype(np.float32)
    )
    scores = [predictor.scores(rows) for predictor in member.predictors]
    assert len(scores) > 1 == len(member.joined) and not np.allclose(scores[0], scores[1])
    np.testing.assert_allclose(member.predict(rows), member.scale.decode(np.mean(scores, axis=0)), atol=1e-5)


def test_the_test_rows_decide_nothing():
    frame, config = patients(), config_for("illness", 0.05, {"generations": 2})
    spoilt, test_rows = frame.copy(), prepare(config, frame).test.arrays["rows"]
    spoilt.loc[test_rows, "fever"] *= 1000
    spoilt.loc[test_rows, "rash"] = "only in the test rows"
    spoilt.loc[test_rows, "noise"] = np.nan
    (model, result, _), (other, spoilt_result, _) = (run_in_memory(config, each) for each in (frame, spoilt))
    assert model.to_bundle().to_bytes() == other.to_bundle().to_bytes() and result.test != spoilt_result.test


def test_bred_genomes_are_valid_varied_and_within_the_allowance():
    space, rng = (
        FAMILY.space(prepare(config_for("illness", 1), patients(3000)).search),
        np.random.default_rng(0),
    )
    genomes = list(space.initial_genomes())
    for _ in range(1500):
        mother, father = (genomes[at] for at in rng.integers(len(genomes), size=2))
        genomes.append(space.mutate(space.cross(mother, father, rng), rng))
    assert len(set(map(space.dump, genomes))) > 1200  # breeding alone must bring the variety
    for genome in genomes[::5]:
        assert not fault(genome.roles, genome.sides) and space.load(space.dump(genome)) == genome
        assert space.plan.seconds(space.architecture(genome)) < 1.1 * space.plan.allowance
    learners = Counter(space.architecture(genome).learner for genome in genomes)
    assert set(learners) == {"deep", "trees", "shallow", "linear"}
    assert {len(each.learner.layers) for each in genomes if hasattr(each.learner, "layers")} == {1, 2, 3, 4}
    assert any("o" in genome.roles for genome in genomes) and any(genome.sides == "i" for genome in genomes)


def test_more_effort_buys_more_genomes_and_longer_training():
    frame, sizes = patients(6000), []
    for effort in (0.1, 1, 10, 100):
        config = config_for("illness", effort)
        space = FAMILY.space(prepare(config, frame).search)
        work = sum(space.workload(genome)[1] for genome in space.initial_genomes()[:2])
        sizes.append([config.search.population, work, space.plan.final_allowance])
    assert (np.divide(sizes[1:], sizes[:-1]) > 1.1).all()
    assert run_seconds(1000, 20) == 10 and run_seconds(10_000, 20) < 90
