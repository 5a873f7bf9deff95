"""The evaluation layer, and the faults that it mends in the families built on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

from evo import RunConfig
from evo.running.start import prepare
from evo_core.bundle import Bundle
from evo_core.data.splits import Fold, SplitSettings
from evo_core.families.carving import trainer as carving_trainer
from evo_core.families.registry import find_family
from evo_core.learners.shallow.training import TrainingSet, fit_estimators
from evo_core.serialisation import pack, unpack
from evo_core.tabular.ensemble import shortlist
from evo_core.tabular.validation import draw_folds, fold_stream
from evo_core.types import Floats


def table(rows=120):
    x = np.random.default_rng(0).normal(size=(rows, 3))
    return pd.DataFrame(x).add_prefix("x").assign(y=x.sum(axis=1))


def parts(frame, family="causal", data=None, **sections):
    preset = "shallow" if family == "causal" else "default"
    config = RunConfig(family=family, preset=preset, data=data or {"target": "y"}, **sections)
    search, family = prepare(config, frame).search, find_family(family)
    return family.space(search), family.trainer(search)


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


def test_a_shortlist_names_only_genomes_that_exist():
    assert shortlist(["a", "a"], 8, str, first=range(4)) == [0, 1]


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


@pytest.mark.parametrize(("rows", "folds"), [(300, 5), (3000, 3), (4001, 1)])
def test_the_families_hold_out_from_the_same_size(rows, folds):
    for family in ("causal", "carving"):
        assert len(parts(table(rows), family, split={"test": 0})[1].validation.folds) == folds


def spied_carving(monkeypatch, **model):
    """A carving trainer, and the rows of every training and validation set that it asks for."""
    space, trainer = parts(table(), "carving", model={"width": 8, "steps": 16, "folds": 1, **model})
    trained, validated = [], []
    for kind, name, seen in (
        (carving_trainer.CarvingTrainer, "training_set", trained),
        (type(trainer.dataset), "validation_set", validated),
    ):
        real = getattr(kind, name)
        monkeypatch.setattr(
            kind, name, lambda self, rows, r=real, s=seen: s.append(set(rows)) or r(self, rows)
        )
    return space.plain(), trainer, trained, validated


def test_carving_validates_its_finalists_on_other_rows(monkeypatch):
    genome, trainer, _, validated = spied_carving(monkeypatch, growth=False)
    trainer.score([genome])
    trainer.fit([genome])
    searched, final = validated
    assert len(searched & final) < len(final) / 2


def test_a_growing_network_picks_its_round_on_rows_that_neither_grow_nor_score_it(monkeypatch):
    genome, trainer, trained, validated = spied_carving(monkeypatch, growth=True)
    assert np.isfinite(trainer.score([genome])).all()
    (grown_on, tuned_on), (stopped_on, scored_on) = trained, validated
    assert scored_on == set(trainer.validation.folds[0].validation)
    assert stopped_on and not stopped_on & (scored_on | grown_on)
    assert tuned_on == grown_on | stopped_on


def imputation():
    """Twelve pairs of twins, which matter: a column is easy unless its twin shares its group."""
    rng = np.random.default_rng(0)
    twins = np.repeat(rng.normal(size=(90, 12)), 2, axis=1) + 0.05 * rng.normal(size=(90, 24))
    model = {"steps": 48, "hidden": 16, "folds": 2, "bins": False}
    return parts(pd.DataFrame(twins).add_prefix("x"), data={"task": "completion"}, model=model)


def test_near_identical_genomes_get_the_same_imputation_fitness():
    space, trainer = imputation()
    genomes = [space.plain().model_copy(update={"learning_rate": 0.02 + k * 1e-8}) for k in range(4)]
    assert np.ptp(trainer.score(genomes)) < 1e-3


def test_imputation_is_scored_on_every_fold():
    space, trainer = imputation()
    [before], (first, last) = trainer.score([space.plain()]), trainer.folds
    trainer.folds = [first, Fold(last.train, last.validation[:5])]
    assert trainer.score([space.plain()]) != [before]


def test_row_weights_decide_which_rows_a_shallow_network_follows():
    frame = table(200)
    frame["y"] = np.where(np.arange(200) % 2, 1.5, -1.5) + 0.01 * frame["y"]
    space, trainer = parts(frame, model={"steps": 128, "hidden": 8}, split={"test": 0})
    rows, everything = trainer.dataset.rows, [np.arange(200)]

    def predicted(weights):
        training_set = TrainingSet(trainer.encoded, rows, everything, 32, weights)
        return fit_estimators([space.plain()], training_set, seed=0)[0].predict(rows)

    assert np.array_equal(predicted(None), predicted(np.ones(200)))
    # The weighted mean of targets that are encoded as +1 and -1.
    assert predicted(np.where(rows[:, -1] > 0, 1.8, 0.2)).mean() == pytest.approx(0.8, abs=0.1)
