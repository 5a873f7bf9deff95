"""Folds, weights, the fitness of filling, and storing a dataclass."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

import evo
from evo import RunConfig
from evo_core.bundle import Bundle
from evo_core.data.splits import Fold, SplitSettings
from evo_core.learners.registry import BUILT_IN
from evo_core.serialisation import pack, unpack
from evo_core.tabular.validation import draw_folds, fold_stream
from evo_core.types import Floats
from tests.core.problems import fitness, pipeline_of


def table(rows=120):
    x = np.random.default_rng(0).normal(size=(rows, 3))
    return pd.DataFrame(x).add_prefix("x").assign(y=x.sum(axis=1))


@dataclass(frozen=True)
class Stored:
    split: SplitSettings
    fold: Fold
    tables: Mapping[str, Floats]
    shape: tuple[int, ...] = field(metadata={"key": "size"})
    added_later: int = 7


def test_a_dataclass_survives_its_bundle_and_a_new_field_takes_its_default():
    value = Stored(
        SplitSettings(group="site"), Fold(np.arange(2), np.arange(3)), {"a": np.ones(2)}, (2, 3), 1
    )
    bundle = Bundle.from_bytes(pack(value, without=["added_later"]).to_bytes())
    assert set(bundle.meta) == {"split", "size"} and set(bundle.arrays) == {"train", "validation", "tables/a"}
    back = unpack(Stored, bundle)
    assert (back.split, back.shape, back.added_later) == (value.split, (2, 3), 7)
    assert back.fold.validation.tolist() == [0, 1, 2] and back.tables["a"].tolist() == [1, 1]


@pytest.mark.parametrize("count", [1, 3, 5, 8])
@pytest.mark.parametrize("kind", [None, "group", "time"])
def test_no_final_fold_is_one_of_the_search(kind, count):
    split = SplitSettings(**{kind: "key"} if kind else {})
    keys = np.arange(400) // 4 if kind else np.zeros(400, np.intp)
    search, final = (draw_folds(keys, count, split, fold_stream(0, f), f) for f in (False, True))
    assert not {tuple(fold.validation) for fold in search} & {tuple(fold.validation) for fold in final}
    for fold in final:
        assert not set(fold.train) & set(fold.validation)
        assert not kind or not set(keys[fold.train]) & set(keys[fold.validation])
        assert kind != "time" or keys[fold.train].max() < keys[fold.validation].min()


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("times", [2, 3, 4])
def test_with_few_times_the_final_folds_still_look_forward(times, count):
    keys = np.arange(60) * times // 60
    for fold in draw_folds(keys, count, SplitSettings(time="day"), fold_stream(0, True), final=True):
        assert keys[fold.train].max() < keys[fold.validation].min()


def imputation():
    """Twelve pairs of twins, which matter: a column is easy unless its twin shares its group."""
    rng = np.random.default_rng(0)
    twins = np.repeat(rng.normal(size=(90, 12)), 2, axis=1) + 0.05 * rng.normal(size=(90, 24))
    model = {"steps": 48, "hidden": 16, "folds": 2, "bins": False}
    config = RunConfig(preset="shallow", data={"task": "completion"}, model=model)
    return pipeline_of(pd.DataFrame(twins).add_prefix("x"), config)


def test_near_identical_genomes_get_the_same_imputation_fitness():
    pipeline = imputation()
    genomes = [pipeline.space.plain().model_copy(update={"learning_rate": 0.02 + k * 1e-8}) for k in range(4)]
    assert np.ptp([fitness(pipeline, genome) for genome in genomes]) < 1e-3


def test_imputation_is_scored_on_every_fold():
    whole, cut = imputation(), imputation()
    last = cut.plan.folds[-1]
    cut.plan.folds[-1] = Fold(last.train, last.validation[:5])
    cut = type(cut)(cut.space)
    assert np.inf > fitness(cut, cut.space.plain()) != fitness(whole, whole.space.plain()) < np.inf


@pytest.mark.parametrize("name", BUILT_IN)
def test_row_weights_decide_which_rows_a_learner_follows(name, tmp_path):
    frame = table(400).assign(weight=np.where(np.arange(400) % 2, 1.8, 0.2))
    frame["y"] = np.where(np.arange(400) % 2, 1.0, -1.0) + 0.01 * frame["y"]
    data, search = {"target": "y", "weight": "weight"}, {"effort": 0.02}
    config = RunConfig(data=data, model={"kinds": name}, search=search, execution={"backend": "local"})
    evo.run(config, tmp_path, data=frame)
    assert evo.load_model(tmp_path).predict(frame)["y"].mean() == pytest.approx(0.8, abs=0.1)
