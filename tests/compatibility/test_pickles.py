"""Estimators that each release pickled, and pickles of this version."""

import copy
import json
import pickle
import pickletools
import sys
import types
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import evo

PICKLES = Path(__file__).parent / "0.1/pickles"
ANSWERS = {
    f"{file.parts[-3]}/pickles/{name}": answers
    for file in sorted(Path(__file__).parent.glob("*/pickles/answers.json"))
    for name, answers in json.loads(file.read_text()).items()
}
ROWS = pd.read_csv(PICKLES / "rows.csv")


def numbers(estimator, rows=ROWS):
    return getattr(estimator, "predict_proba", estimator.predict)(rows)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_released_pickle_gives_its_old_answers(name):
    path, expected = Path(__file__).parent / name, ANSWERS[name]
    estimator = (evo.load_estimator if name.startswith("0.1") else joblib.load)(path)
    rows = pd.read_csv(path.with_name("rows.csv"))
    np.testing.assert_allclose(numbers(estimator, rows), expected["numbers"], rtol=1e-5)
    if "regressor" not in name:
        assert estimator.predict(rows).tolist() == expected["predict"]
    own = estimator[-1] if "pipeline" in name else estimator
    np.testing.assert_allclose(own.model_.impute(rows)["b"], expected["imputed"], rtol=1e-3)
    assert list(own.roles_)[:3] == list(ROWS) and len(own.history_) == 1
    assert clone(own).get_params()["verbose"] == 0 and not [m for m in sys.modules if m.startswith("core.")]


def test_a_released_estimator_can_be_fitted_again():
    regressor = evo.load_estimator(PICKLES / "default-regressor.joblib.gz").fit(ROWS, ROWS["a"])
    assert regressor.predict(ROWS).shape == (len(ROWS),)


def test_a_users_own_core_is_left_alone(monkeypatch, tmp_path):
    own = types.ModuleType("core")
    own.Wrapper = type("Wrapper", (), {"__module__": "core"})
    monkeypatch.setitem(sys.modules, "core", own)
    classifier = evo.load_estimator(PICKLES / "default-classifier.pkl")
    joblib.dump([own.Wrapper(), classifier], tmp_path / "both")
    assert isinstance(evo.load_estimator(tmp_path / "both")[0], own.Wrapper) and sys.modules["core"] is own


@pytest.mark.parametrize("name", ["default-classifier.pkl", "paper-regressor.joblib.z"])
def test_a_new_pickle_names_no_internal_class(name, tmp_path):
    estimator = evo.load_estimator(PICKLES / name)
    content = pickle.dumps(estimator)
    texts = {argument for _, argument, _ in pickletools.genops(content) if isinstance(argument, str)}
    assert {text for text in texts if text.startswith(("evo", "core"))} == {"evo.estimators", "evo.model"}

    joblib.dump(estimator, path := tmp_path / "estimator.bz2")
    for again in (
        pickle.loads(content),
        joblib.load(path),
        evo.load_estimator(path),
        copy.deepcopy(estimator),
    ):
        np.testing.assert_array_equal(numbers(again), numbers(estimator))


def test_a_pickle_from_a_newer_version_says_so(monkeypatch, tmp_path):
    estimator = evo.load_estimator(PICKLES / "paper-classifier.joblib")
    monkeypatch.setattr("evo.running.model_file.FORMAT", 99)
    joblib.dump(estimator, tmp_path / "newer")
    with pytest.raises(evo.UserError, match="has format 99"):
        evo.load_estimator(tmp_path / "newer")


@pytest.mark.parametrize("name", ["default-classifier.pkl", "pipeline.joblib.xz", "rows.csv", "absent"])
def test_a_truncated_foreign_or_absent_file_is_named(name, tmp_path):
    if (PICKLES / name).exists():
        content = (PICKLES / name).read_bytes()
        (tmp_path / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(evo.UserError, match=f"Cannot open .*{name}"):
        evo.load_estimator(tmp_path / name)
