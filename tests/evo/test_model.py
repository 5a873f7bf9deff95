"""`evo.Model` around the model of any family."""

import inspect
import pickle
import pydoc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evo
from evo.family import Bundle, Model
from evo.storage.store import open_store

STORED = Path(__file__).parent / "fixtures/format-1"


class Sums(Model):
    internal_methods = ("kernel",)

    def predict(self, table):
        return table

    def to_bundle(self):
        return Bundle({})

    def total(self, table, times=1):
        """Add up every cell."""
        return table.to_numpy().sum() * times

    def labelled(self, label: str, rows: pd.DataFrame):
        return label, len(rows)

    def kernel(self):
        return 0

    @classmethod
    def from_bundle(cls, bundle):
        return cls()


def test_a_familys_own_methods_take_frames_arrays_and_paths(tmp_path):
    model, frame = evo.Model(Sums(), "sums"), pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    frame.to_parquet(path := tmp_path / "rows.parquet")
    assert model.total(frame) == model.total(np.array([[4, 6]])) == model.total(path) == 10
    assert model.total(times=2, table=str(path)) == 20
    assert model.labelled("no path", path) == ("no path", 2)


def test_dir_and_help_show_what_this_model_can_do():
    model = evo.Model(Sums(), "sums")
    public = [name for name in dir(model) if not name.startswith("_")]
    assert public == ["best", "impute", "labelled", "predict", "save", "total"] and "total" in repr(model)
    assert all("Add up every cell." in pydoc.render_doc(each) for each in (model, model.total))
    assert str(inspect.signature(model.total)) == "(table, times=1)"
    assert not any(hasattr(model, name) for name in ("kernel", "from_bundle", "to_bundle", "totl"))


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("name", ["model.npz", "config.yaml", "checkpoints/1.npz"])
def test_saving_spares_a_runs_own_files(tmp_path, name, is_remote):
    folder = f"memory://saved/{tmp_path.name}" if is_remote else str(tmp_path)
    store, model = open_store(folder), evo.Model(Sums(), "sums")
    store.write("run.json", b'{"format": 3}')
    within, _, file = f"{folder}/{name}".rpartition("/")
    open_store(within).write(file, b"the run's")
    with pytest.raises(evo.UserError, match="belongs to the run"):
        model.save(f"{folder}/{name}")
    model.save(f"{folder}/mine.npz")
    assert store.read(name) == b"the run's" and store.read("mine.npz")


def test_a_method_of_another_family_names_that_family():
    with pytest.raises(evo.UserError, match="family `crf`"):
        evo.Model(Sums(), "sums").masks("photos")


@pytest.mark.parametrize("name", ["default", "paper", "interventions", "carving", "crf"])
def test_a_model_pickles_as_its_file(name):
    model, rows = evo.load_model(STORED / name), STORED / f"{name}-rows.csv"
    content = pickle.dumps(model)
    assert b"evo_core" not in content
    pd.testing.assert_frame_equal(pickle.loads(content).predict(rows), model.predict(rows), check_exact=True)


def test_keywords_say_how_a_file_is_written(tmp_path):
    (path := tmp_path / "rows.csv").write_bytes("café,b\n1,2\n3,4\n".encode("cp1252"))
    model = evo.Model(Sums(), "sums")
    with pytest.raises(evo.UserError, match="encoding="):
        model.predict(path)
    assert list(model.predict(path, encoding="cp1252")) == ["café", "b"]
    with pytest.raises(evo.UserError, match="Did you mean 'encoding'"):
        model.predict(path, encodng="cp1252")


def test_records_are_a_table_like_any_other():
    model, rows = evo.load_model(STORED / "default"), pd.read_csv(STORED / "default-rows.csv")
    wanted, records = model.predict(rows), rows.to_dict("records")
    for given in (records, rows.to_dict("list")):
        pd.testing.assert_frame_equal(model.predict(given), wanted)
    pd.testing.assert_frame_equal(model.predict(dict(reversed(records[0].items()))), wanted.head(1))
    first, *others = rows.columns
    lacking = [records[0], {name: records[0][name] for name in others}]
    pd.testing.assert_frame_equal(
        model.predict(lacking), model.predict([records[0], records[0] | {first: None}])
    )
    for given, words in (
        ({"a": 1}, "lacks"),
        ({}, "lacks"),
        ([], "list of records"),
        ([[1, 2]], "an array"),
        (3, "a path"),
    ):
        with pytest.raises(evo.UserError, match=words):
            model.predict(given)


def test_members_and_features_are_tables_of_an_ensemble_alone():
    model = evo.load_model(STORED / "default")
    assert {"weight", "learner", "genome"} <= set(model.members) and "members" in pydoc.render_doc(model)
    assert model.members["weight"].sum() == pytest.approx(1, abs=1e-3)
    assert model.features.empty and list(model.features) == ["formula", "gain"]
    assert not hasattr(evo.Model(Sums(), "sums"), "members")
