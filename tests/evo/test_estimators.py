import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from evo import CausalNetClassifier, CausalNetImputer, CausalNetRegressor, DataWarning, UserError
from tests.core.problems import curves, patients

QUICK = {
    "preset": "shallow",
    "generations": 1,
    "population": 2,
    "random_state": 0,
    "settings": {"model.steps": 48, "model.folds": 2},
}


@parametrize_with_checks(
    [CausalNetClassifier(**QUICK), CausalNetRegressor(**QUICK), CausalNetImputer(**QUICK)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked_as_scikit_learn_does():
    check_dataframe_column_names_consistency("CausalNetClassifier", CausalNetClassifier(**QUICK))


def test_a_frame_with_text_and_holes_as_it_is():
    frame = patients()
    X, y = frame.drop(columns="illness"), frame["illness"]
    assert cross_val_score(CausalNetClassifier(**QUICK), X, y, cv=3).min() > 0.8
    classifier = CausalNetClassifier(**QUICK | {"generations": 2}).fit(X, y)
    assert list(classifier.roles_) == list(frame) and classifier.history_["generation"].tolist() == [1, 2]
    assert classifier.model_.predict(X)["illness"].tolist() == classifier.predict(X).tolist()
    assert not classifier.model_.impute(X).isna().any(axis=None)


def test_classes_keep_their_type_and_order():
    X = curves()[["x", "z"]].to_numpy()
    y = np.where(X[:, 0] > 0, 10, 2)
    classifier = CausalNetClassifier(**QUICK).fit(X, y)
    assert classifier.classes_.tolist() == [2, 10] and classifier.predict_proba([[0.9, 0]])[0, 1] > 0.8


def test_several_targets_in_a_pipeline():
    frame = curves()
    pipeline = make_pipeline(StandardScaler(), CausalNetRegressor(**QUICK))
    assert (
        pipeline.fit(frame[["x", "z"]], frame[["total", "gap"]]).score(
            frame[["x", "z"]], frame[["total", "gap"]]
        )
        > 0.8
    )


def test_a_group_column_splits_and_is_no_feature():
    frame = curves().assign(site=np.arange(150) % 6)
    settings = QUICK["settings"] | {"split.group": "site"}
    regressor = CausalNetRegressor(**QUICK | {"settings": settings}).fit(
        frame[["x", "z", "site"]], frame["gap"]
    )
    assert list(regressor.roles_) == ["x", "z", "gap"]


def test_ray_gives_the_same_model():
    frame = patients()
    X, y = frame.drop(columns="illness"), frame["illness"]
    here, there = (CausalNetClassifier(**QUICK, backend=name).fit(X, y) for name in ("local", "ray"))
    assert np.array_equal(here.predict_proba(X), there.predict_proba(X))


def test_a_misspelt_setting_is_named():
    with pytest.raises(ValueError, match="Did you mean 'hidden'"):
        CausalNetRegressor(settings={"model.hiden": 4}).fit([[1], [2]], [1, 2])


def test_a_column_that_was_empty_in_fit_may_hold_text_later():
    X, y = curves()[["x", "z"]].assign(remark=None), curves()["gap"]
    with pytest.warns(DataWarning, match="remark"):
        regressor = CausalNetRegressor(**QUICK).fit(X, y)
    assert np.array_equal(regressor.predict(X.assign(remark="rare")), regressor.predict(X))


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, lambda a: pd.DataFrame(a, columns=["Y", "z"])])
def test_the_model_fills_holes_in_what_it_was_fitted_on(form):
    cells = curves()[["x", "z"]].to_numpy(copy=True)
    cells[::7, 0] = np.nan
    regressor = CausalNetRegressor(**QUICK).fit(form(cells), cells[:, 1])
    assert regressor.model_.impute(form(cells)).count().tolist() == [150, 150]


@pytest.mark.parametrize(("dtype", "kind"), [("boolean", "b"), ("Int64", "i")])
def test_nullable_types(dtype, kind):
    X = patients()[["fever", "noise"]].astype("Float64").to_numpy()
    classifier = CausalNetClassifier(**QUICK).fit(X, (patients()["illness"] == "flu").astype(dtype))
    assert classifier.predict(X).dtype.kind == kind


def test_a_setting_that_a_parameter_would_override_is_refused():
    with pytest.raises(ValueError, match="random_state"):
        CausalNetRegressor(settings={"seed": 4}).fit([[1], [2]], [1, 2])


@pytest.mark.parametrize("family", ["carving", "crf", "interventions"])
def test_another_family_is_refused_before_any_training(family, monkeypatch):
    monkeypatch.delattr("evo.estimators.base.run_in_memory")
    with pytest.raises(UserError, match=f"cannot hold the family '{family}'"):
        CausalNetRegressor(settings={"family": family}).fit([[1], [2]], [1, 2])


def test_progress_is_logged_or_if_verbose_printed(caplog, capsys):
    X, y = curves()[["x", "z"]], curves()["gap"]
    with caplog.at_level("INFO", "evo"):
        CausalNetRegressor(**QUICK).fit(X, y)
    assert "Generation 1" in caplog.text and capsys.readouterr() == ("", "")
    CausalNetRegressor(**QUICK, verbose=1).fit(X, y)
    printed = capsys.readouterr()
    assert printed.err.count("Generation 1") == 1 and not printed.out


def test_more_effort_trains_more_genomes():
    X, y = curves()[["x", "z"]], curves()["gap"]
    settings = {"model.steps": 16, "model.folds": 1}
    fits = (
        CausalNetRegressor(preset="shallow", effort=x, settings=settings, random_state=0).fit(X, y)
        for x in (0.02, 0.1)
    )
    less, more = (regressor.history_["evaluations"].iloc[-1] for regressor in fits)
    assert less < more


@pytest.mark.parametrize("classes", [2, 3])
def test_a_class_of_no_weight_is_as_rows_of_no_weight_and_is_never_said(classes):
    X = curves()[["x", "z"]]
    y = np.digitize(X["x"], [-0.3, 0.3][: classes - 1])
    by_class = CausalNetClassifier(**QUICK, class_weight={0: 0, 1: 1}).fit(X, y)
    by_row = CausalNetClassifier(**QUICK).fit(X, y, sample_weight=y > 0)
    np.testing.assert_array_equal(by_class.predict_proba(X), by_row.predict_proba(X))
    assert by_class.classes_.tolist() == [0, 1, 2][:classes] and 0 not in by_class.predict(X)


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    X, classifier = curves()[["x", "z"]], CausalNetClassifier(**QUICK)
    with pytest.raises(ValueError, match="1 class"):
        classifier.fit(X, ["only"] * len(X))
    with pytest.raises(NotFittedError):
        classifier.predict(X)
    said = classifier.fit(X, X["x"] > 0).predict(X)
    with pytest.raises(ValueError, match="sample_weight"):
        classifier.fit(X[["z"]], np.where(X["z"] > 0, "up", "down"), sample_weight=-1)
    np.testing.assert_array_equal(classifier.predict(X), said)
    np.testing.assert_array_equal(classifier.predict(X[["z", "x"]].to_dict("records")), said)
