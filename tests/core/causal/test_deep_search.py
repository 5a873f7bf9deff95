"""The default preset's space, its use of the effort, and whole searches on tables with known answers."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from evo import RunConfig
from evo.running.start import prepare, run_in_memory
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.causal.deep.cost import run_seconds
from evo_core.families.causal.roles import fault
from tests.core.causal.problems import FAMILY, curves, patients


def config_for(target, effort=0.1, search=(), **model):
    search = {"effort": effort, **dict(search)}
    return RunConfig(
        seed=0, data={"target": target}, model=model, search=search, execution={"backend": "local"}
    )


def fitted(frame, target, **model):
    """The first of the initial genomes, without a search."""
    model, result, _ = run_in_memory(config_for(target, 0.2, {"method": "none"}, **model), frame)
    return model, result


def reloaded(model):
    return FAMILY.load(Bundle.from_bytes(model.to_bundle().to_bytes()))


@pytest.mark.parametrize(
    ("kind", "direction"),
    [("deep", "forward"), ("deep", "backward"), ("steps", "forward"), ("shallow", "backward")],
)
def test_each_kind_learns_classes_and_answers_alike_alone_and_after_loading(kind, direction):
    classes = ("flu", "measles", "none")
    model, result = fitted(patients(300, classes=classes), "illness", kinds=kind, direction=direction)
    new = patients(200, classes=classes, seed=1)
    predicted = model.predict(new)
    assert model.estimators[0].genome.kind == kind and result.best.description["direction"] == direction
    assert (predicted["illness"] != new["illness"]).mean() < 0.2
    assert predicted.equals(reloaded(model).predict(new))
    np.testing.assert_allclose(model.predict(new[7:8]).iloc[:, 1:], predicted.iloc[7:8, 1:], atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        {"kinds": "steps"},
        {"kinds": "deep", "embedding": "periodic"},
        {"kinds": "deep", "structure": {"x": "input", "z": "output", "total": "input", "gap": "output"}},
    ],
)
def test_several_values_are_learned(model):
    new, targets = curves(seed=1), ["total", "gap"]
    predicted = reloaded(fitted(curves(1600), targets, **model)[0]).predict(new)
    assert (np.sqrt(((predicted - new[targets]) ** 2).mean()) < 0.25 * new[targets].std()).all()


@pytest.mark.parametrize("kind", ["deep", "steps"])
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


def test_a_model_says_when_it_holds_rows_and_can_be_forbidden_to():
    x, z = np.random.default_rng(0).random((2, 1600))
    board = pd.DataFrame({"x": x, "z": z, "is_dark": (np.floor(8 * x) + np.floor(8 * z)) % 2 == 0})
    sections = {"kinds": "deep", "embedding": "none", "epochs": 4}
    (holding, result), (free, free_result) = (
        fitted(board, "is_dark", neighbours=n, **sections) for n in (True, False)
    )
    assert result.details["held_rows"] == result.details["rows"]["search"] and result.test["error"] < 0.2
    assert reloaded(holding).predict(board).equals(holding.predict(board))
    assert free_result.details["held_rows"] == 0 and not any(each.neighbours for each in free.estimators)


def test_the_seeds_of_step_units_are_averaged():
    model, _ = fitted(curves(300), "gap", kinds="steps")
    [estimator], rows = model.estimators, model.encode(np.random.default_rng(0).uniform(-1, 1, (50, 3)))
    scores = [body.scores(model.features.of(rows)) for body in estimator.bodies]
    assert len(scores) > 1 and not np.allclose(scores[0], scores[1])
    expected = estimator.scale.decode(np.mean(scores, axis=0))
    np.testing.assert_allclose(model.encoded.unscale(estimator.predict(rows)), expected.T, atol=1e-5)


def test_the_test_rows_decide_nothing():
    frame, config = patients(), config_for("illness", 0.05)
    spoilt, test_rows = frame.copy(), prepare(config, frame).test.arrays["rows"]
    spoilt.loc[test_rows, "fever"] *= 1000
    spoilt.loc[test_rows, "rash"] = "red"
    (model, result, _), (other, spoilt_result, _) = (run_in_memory(config, each) for each in (frame, spoilt))
    assert model.to_bundle().to_bytes() == other.to_bundle().to_bytes() and result.test != spoilt_result.test


def test_bred_genomes_are_valid_varied_and_within_the_allowance():
    space, rng = (
        FAMILY.space(prepare(config_for("illness", 1), patients(3000)).search),
        np.random.default_rng(0),
    )
    genomes = [*space.initial_genomes(), *(space.sample(rng) for _ in range(100))]
    genomes += [space.mutate(space.cross(*rng.choice(genomes, 2), rng), rng) for _ in range(200)]
    for genome in genomes:
        assert not fault(genome.roles, genome.sides) and space.load(space.dump(genome)) == genome
        assert space.costs.seconds(genome, space.costs.train_rows) < 1.1 * space.costs.allowance
    assert set(Counter(genome.kind for genome in genomes)) == {"deep", "steps", "shallow"}
    assert {len(genome.body.layers) for genome in genomes if genome.kind == "deep"} == {1, 2, 3, 4}
    assert any("o" in genome.roles for genome in genomes) and any(genome.sides == "i" for genome in genomes)


def test_more_effort_buys_more_genomes_and_longer_training():
    frame, sizes = patients(6000), []
    for effort in (0.1, 1, 10, 100):
        config = config_for("illness", effort)
        costs = FAMILY.space(prepare(config, frame).search).costs
        sizes.append(
            [config.search.population, costs.allowance, costs.final_allowance, costs.prediction_allowance]
        )
    assert (np.diff(sizes, axis=0) >= 0).all() and (np.array(sizes[-1]) > 2 * np.array(sizes[1])).all()
    assert run_seconds(1000, 20) == 10 and run_seconds(10_000, 20) < 90


def test_released_genes_and_a_missing_target_ask_for_the_shallow_preset():
    assert config_for("illness", hidden=8).preset == "shallow"
    assert config_for("illness", hidden=8, kinds="shallow").preset == "default"
    assert RunConfig(data={"task": "completion"}).preset == "shallow"
