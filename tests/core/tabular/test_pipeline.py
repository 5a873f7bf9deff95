"""Trials that go on, constructed columns, large tables, and scores where a random split would flatter."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from evo.running.start import prepare
from evo.search.folds import FoldScorer
from evo_core.families.tabular.columns import Pool
from evo_core.families.training import Standing
from evo_core.nn.prototypes import groups_of
from evo_core.tabular import plan, trial
from evo_core.tabular.hidden_cells import HiddenCells
from evo_core.tabular.training import Training
from tests.core.problems import FAMILY, curves, default_config, patients, pipeline_of, run_default, scores


@pytest.fixture
def trainings(monkeypatch):
    """Each call's architecture, rows, and the shares from and to which it trains."""
    calls, train = [], Training.train

    def noted(self, architecture, sets, courses, key):
        calls.append((architecture, len(sets[0]), courses[0].done, courses[0].until, key))
        return train(self, architecture, sets, courses, key)

    monkeypatch.setattr(Training, "train", noted)
    return calls


@pytest.mark.parametrize(("rows", "folds"), [(200, 2), (1700, 3), (2600, 1)])
def test_a_promoted_trial_goes_on_and_no_work_is_done_twice(rows, folds, trainings, monkeypatch):
    search = {"population": 6, "generations": 1, "rungs": 2}
    config = default_config("gap", 0.05, search, kinds="trees", folds=folds, features=[])
    model, result = run_default(curves(rows), config)
    trials = [(key, done) for _, _, done, _, key in trainings if key.startswith("[('search'")]
    assert set(Counter(trials).values()) == {1} and result.evaluations == 7
    # Each genome has the first rung, the initial ones and the promoted one also the rest.
    initial = len(pipeline_of(curves(rows), config).space.initial_genomes())
    assert len(trials) == 6 + (initial + 1) * (2 if folds == 3 else 1)

    due = FoldScorer._due

    def forgetful(self, candidate, budget):
        self._reached.clear()
        return due(self, candidate, budget)

    monkeypatch.setattr(FoldScorer, "_due", forgetful)
    assert run_default(curves(rows), config)[0].to_bundle().to_bytes() == model.to_bundle().to_bytes()


def test_a_large_table_is_searched_on_growing_samples_and_learned_in_full(trainings, monkeypatch):
    monkeypatch.setattr(plan, "SAMPLE_ROWS", 6000)
    monkeypatch.setattr(trial, "LEAST_SAMPLE", 100)
    _, result = run_default(curves(5000), default_config("gap", 0.05, kinds="trees", features=[], folds=1))
    searched = {rows for _, rows, _, _, key in trainings if key.startswith("[('search'")}
    final = [(rows, until) for _, rows, _, until, key in trainings if '"extension"' in key]
    assert searched == {round(1000 / 3**0.5), 1000}
    assert final[-1][0] == 4000 and max(until for _, until in final) > 1
    assert result.test["rmse"] < 0.1 * result.baseline["rmse"]


def test_a_raised_effort_keeps_every_score_and_affords_more():
    search = prepare(default_config("illness", 0.05), patients(2500)).search
    raised, genome = FAMILY.with_effort(search, 10), FAMILY.space(search).plain()
    assert scores(FAMILY, raised, [genome]) == scores(FAMILY, search, [genome])
    before, after = (FAMILY.space(each).workload(FAMILY.space(each).plain())[1] for each in (search, raised))
    assert after > 5 * before


def shops(rows, signal, seed=0):
    """Remarks, and two IDs of which only the pair matters."""
    rng = np.random.default_rng(seed)
    shop, item = rng.integers(12, size=(2, rows))
    words = rng.choice(["fine", "good", "late", "cold", "plain", "usual", "odd", "box", "lid"], (rows, 6))
    effect = np.random.default_rng(0).normal(size=(12, 12))[shop, item] + 2 * (words == "late").any(axis=1)
    frame = pd.DataFrame(
        {"shop": np.char.add("s", shop.astype(str)), "item": np.char.add("i", item.astype(str))}
    )
    frame["customer"], frame["remark"] = rng.integers(10**6, 10**6 + rows // 3, rows), [*map(" ".join, words)]
    return frame.assign(y=signal * effect + rng.normal(0, 0.5, rows))


def test_text_and_a_cross_of_ids_are_found_and_listed():
    model, result = run_default(shops(2600, 1), default_config("y", 0.15, kinds=["linear", "trees"]))
    assert result.test["rmse"] < 0.62
    first, second = (each["formula"] for each in result.details["features"][:2])
    assert all(name in first + second for name in ("remark", "shop", "item"))
    assert set(model.importances().index[:3]) == {"remark", "shop", "item"}
    odd = shops(3, 1).assign(customer=[1, None, 2], shop="unheard of", remark=["", None, "late " * 200_000])
    with pytest.warns(UserWarning):
        assert np.abs(model.predict(odd)["y"]).max() < 5


def test_noise_looks_no_better_for_ids_and_text():
    frame = shops(2600, 0)
    _, result = run_default(frame, default_config("y", 0.15, kinds=["linear", "trees"]))
    searched = frame["y"].drop(prepare(default_config("y"), frame).test.arrays["rows"])
    assert (
        result.best.fitness > 0.98 * searched.std() and result.test["rmse"] < 1.01 * result.baseline["rmse"]
    )


def test_a_text_that_tells_nothing_is_left_out_beside_one_that_does():
    rng = np.random.default_rng(0)
    words = rng.choice(["calm", "sore", "pale", "tired", "well", "cold"], (2, 600, 6))
    frame = pd.DataFrame({"note": map(" ".join, words[0]), "chat": map(" ".join, words[1])})
    frame["y"] = (words[0] == "sore").any(axis=1) + rng.normal(0, 0.3, 600)
    model, _ = run_default(frame, default_config("y", 0.05))
    assert [str(formula) for formula in model.preprocessor.formulas] == ["text(note)"]


def test_a_table_of_text_alone_is_learned():
    frame = shops(400, 1)[["remark"]]
    _, result = run_default(frame.assign(y=frame["remark"].str.contains("late")), default_config("y", 0.05))
    assert result.test["error"] < 0.03


def test_labels_that_only_an_entity_explains_are_noise_for_new_ones():
    rng = np.random.default_rng(0)
    customer = np.arange(1500) // 10
    frame = pd.DataFrame({"customer_id": np.char.add("c", customer.astype(str)), "x": rng.normal(size=1500)})
    _, result = run_default(frame.assign(y=rng.integers(2, size=150)[customer]), default_config("y", 0.05))
    [new] = result.details["holdouts"]
    assert (new["kind"], new["column"]) == ("entities", "customer_id")
    assert result.test["error"] < 0.1 and new["test"]["error"] > 0.3


def test_a_drifting_target_is_scored_and_covered_on_later_rows():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=1200)
    frame = pd.DataFrame(
        {"day": days, "x": rng.normal(size=1200), "y": np.arange(1200) / 50 + rng.normal(0, 0.3, 1200)}
    )
    model, result = run_default(frame[:1000], default_config("y", 0.05, kinds="trees"))
    [later] = result.details["holdouts"]
    assert later["kind"] == "later" and later["test"]["rmse"] > 3 * result.test["rmse"]
    ends = model.predict_interval(frame[1000:])
    assert frame["y"][1000:].between(ends["y_low"], ends["y_high"]).mean() > 0.8


def test_a_model_improves_on_another_only_by_more_than_chance():
    good, bad = (
        run_default(patients(400), default_config("illness", 0.05, kinds="linear", **model))[0]
        for model in ({}, {"structure": {"noise": "input", "illness": "output"}})
    )
    assert (good.improves_on(bad), bad.improves_on(good), good.improves_on(good)) == (True, False, False)
    assert good.improves_on(good.best()) is None


@pytest.mark.parametrize("count", [5, 9, 10, 14, 999])
def test_each_prototype_stands_for_five_to_nine_near_rows(count):
    points = np.random.default_rng(0).normal(size=(count, 2)).astype(np.float32)
    order, starts = groups_of(points)
    groups = np.split(points[order], starts[1:])
    assert sorted(order) == list(range(count)) and {len(group) for group in groups} <= set(range(5, 10))
    assert count < 100 or np.mean([group.var(axis=0) for group in groups]) < 0.03
    assert len(groups_of(0 * points)[1]) == count // 5


def test_each_known_cell_is_hidden_once_and_a_categorys_units_go_together():
    dataset = pipeline_of(patients(), default_config([], data={"task": "completion"})).dataset
    cells, is_known = HiddenCells(dataset.encoded, dataset.values, 0), ~np.isnan(dataset.rows)
    assert np.array_equal(cells.asked.reshape(5, *is_known.shape).sum(axis=0), is_known)
    assert np.isnan(dataset.encoded.encoder.encode(cells.values)[cells.asked]).all()


def test_a_learner_is_tried_without_the_bred_columns_and_then_follows_its_best_trial():
    pipeline = pipeline_of(curves(200), default_config("gap"))
    space, pool = pipeline.space, Pool(formulas=("sum(x,z)", "ratio(x,z)"), obvious=1)
    network, trees = (space.start(name, {}) for name in ("deep", "trees"))
    bare, full = (space.with_formulas(network, pool.formulas[:count]) for count in (1, 2))

    def dealt(genome, *leaders):
        standing = Standing(1, {"pool": pool.model_dump(), "is_raised": False}, leaders)
        return [len(space.architecture(each).formulas) for each in pipeline.amend([genome] * 3, standing)]

    assert dealt(network) == dealt(network, full) == [2, 1, 2]
    assert dealt(network, bare, full) == [1, 1, 1]
    assert dealt(network, full, bare) == dealt(trees, bare, full) == [2, 2, 2]
