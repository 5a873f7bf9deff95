"""What every learner promises, a user's own among them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge

import evo
from evo.family import Course, register_learner
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.learners.linear import Linear
from evo_core.learners.registry import BUILT_IN, LEARNERS
from evo_core.learners.rows import FeatureRows
from examples.own_learner import KernelLearner
from tests.core.problems import curves, default_config, patients, pipeline_of, run_default

THREE = ("flu", "measles", "none")
TABLES = {"classes": (patients(400, classes=THREE), "illness"), "values": (curves(400), ["total", "gap"])}
FOLD = ("search", 0)
each_learner = pytest.mark.parametrize("name", [*BUILT_IN, "kernel"])
each_table = pytest.mark.parametrize("table", TABLES)


@pytest.fixture(autouse=True)
def _registered():
    register_learner("kernel", KernelLearner)


class Case:
    def __init__(self, name, table, frame=None, **sections):
        own, target = TABLES[table]
        self.pipeline = pipeline_of(
            own if frame is None else frame, default_config(target, 0.3, kinds=name, **sections)
        )
        training, architecture = (
            self.pipeline.training,
            self.pipeline.space.architecture(self.pipeline.space.plain()),
        )
        self.learner, self.genes = self.pipeline.plan.learner_of(architecture)
        self.data, self.rows = training.training_set(architecture, FOLD), training.validation_rows((), FOLD)
        self.truth = training.y(training.folds[FOLD].validation, "none")

    def fit(self, course=None, data=None):
        return self.learner.fit(self.genes, data or self.data, course or Course(), np.random.default_rng(0))

    def error(self, model):
        scores = model.scores(self.rows)
        if self.data.classes:
            return (scores.argmax(axis=1) != self.truth.argmax(axis=1)).mean()
        return np.square(scores - self.truth).mean()


@each_learner
@each_table
def test_it_learns_and_answers_alike_again_alone_and_after_loading(name, table):
    case = Case(name, table)
    model = case.fit()
    scores = model.scores(case.rows)
    assert scores.shape == case.truth.shape and case.error(model) < 0.2
    loaded = case.learner.load(Bundle.from_bytes(model.to_bundle().to_bytes()), case.rows.layout)
    assert np.array_equal(loaded.scores(case.rows), scores)
    assert np.array_equal(case.fit().scores(case.rows), scores)
    np.testing.assert_allclose(
        model.scores(FeatureRows(case.rows.layout, case.rows.x[7:8])), scores[7:8], atol=1e-9
    )
    assert np.isfinite(model.scores(FeatureRows(case.rows.layout, case.rows.x[:1] * np.nan))).all()
    shape = case.pipeline.plan.shape(case.pipeline.space.architecture(case.pipeline.space.plain()))
    assert case.learner.seconds(case.genes, shape) > case.learner.prediction_seconds(case.genes, shape) > 0


@pytest.mark.parametrize("name", BUILT_IN)
def test_it_goes_on_from_a_state_and_leaves_that_as_it_was(name):
    case = Case(name, "values")
    start = case.fit(Course(0.98))
    stored = start.to_bundle().to_bytes()
    continued = case.fit(Course(1, 0.98, start))
    assert start.to_bundle().to_bytes() == stored
    assert case.error(continued) < 1.5 * case.error(start) + 0.002
    early = case.fit(Course(0.02))
    assert case.error(case.fit(Course(1, 0.02, early))) < case.error(early) > case.error(continued)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_training_in_two_parts_is_about_as_good_as_one_in_one(name):
    case = Case(name, "values")
    in_parts = case.fit(Course(8, 3, case.fit(Course(3))))
    assert case.error(in_parts) < 1.5 * case.error(case.fit(Course(8))) + 0.002


@each_learner
def test_an_unused_column_has_no_effect(name):
    case = Case(name, "values")
    model, changed = case.fit(data=replace(case.data, roles="i-", memo={})), case.rows.x + np.float32([0, 1])
    assert np.array_equal(model.scores(FeatureRows(case.rows.layout, changed)), model.scores(case.rows))
    assert not np.array_equal(
        model.scores(FeatureRows(case.rows.layout, changed[:, ::-1])), model.scores(case.rows)
    )


@each_learner
@each_table
def test_a_row_of_no_weight_changes_nothing(name, table):
    frame, target = TABLES[table]
    first = target if table == "classes" else target[0]
    junk = frame[:20].assign(**{first: "flu" if table == "classes" else 1e9})

    def predictions(weight):
        rows = (
            frame.assign(w=1.0) if weight is None else pd.concat([frame.assign(w=1.0), junk.assign(w=weight)])
        )
        config = default_config(target, 0.05, {"method": "none"}, {"weight": "w"}, kinds=name)
        return run_default(rows, config)[0].predict_numbers(frame)

    clean = predictions(None)
    assert np.array_equal(predictions(0.0), clean)
    # Rows of next to no weight do move the folds and the batches, and so as much as another seed would.
    assert np.sqrt(np.square(predictions(1e-30) - clean).mean()) < 0.25 * clean.std()


@each_table
def test_the_linear_learner_is_scikit_learns(table):
    case = Case("linear", table)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(case.data)).astype(np.float32)
    case.genes = Linear(penalty=4)
    model = case.fit(data=replace(case.data, weights=weights))

    def design(rows):
        units = rows.units[:, model.used].astype(float)
        return np.hstack([np.nan_to_num(units), np.isnan(units[:, model.watched])])

    if table == "classes":
        peer = LogisticRegression(C=1 / 4, tol=1e-8).fit(
            design(case.data), case.data.y.argmax(axis=1), weights
        )
        ours, theirs = (
            np.exp(log_softmax(model.scores(case.rows), axis=1)),
            peer.predict_proba(design(case.rows)),
        )
    else:
        ours, theirs = (
            model.scores(case.rows),
            Ridge(4).fit(design(case.data), case.data.y, weights).predict(design(case.rows)),
        )
    np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_a_learner_of_ones_own_joins_the_ensemble_and_must_be_registered_to_load(
    shared_ray, tmp_path, monkeypatch
):
    config = default_config(["total", "gap"], 0.05, kinds=["kernel", "trees"])
    evo.run(
        config.model_copy(update={"execution": config.execution.model_copy(update={"backend": "ray"})}),
        tmp_path,
        data=curves(300),
    )
    assert evo.load_model(tmp_path).members["learner"].iloc[0] == "kernel"
    monkeypatch.delitem(LEARNERS, "kernel")
    with pytest.raises(UserError, match="no learner 'kernel'"):
        evo.load_model(tmp_path)
    for name, learner in [("trees", KernelLearner), ("my own", KernelLearner), ("mine", Ridge)]:
        with pytest.raises(UserError):
            register_learner(name, learner)
