"""Each piece against an oracle that shares no code with it."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import random_array
from sklearn.linear_model import LogisticRegression, Ridge

from evo_core.features.fitting import fit
from evo_core.features.formulas import Part, parse
from evo_core.features.keys import Hasher
from evo_core.features.ngrams import VIEWS, hash_ngrams
from evo_core.features.slots import Levels, Slots
from evo_core.features.solver import solve
from tests.core.features.tables import source_of

TEXTS = ["Not good, not bad!", "", "not  GOOD", "यह अच्छा है", "यह बुरा है", "\uff27ood 12", "a"]


@pytest.mark.parametrize("is_logistic", [True, False])
def test_the_solver_agrees_with_scikit_learn_in_every_fold(is_logistic):
    rng = np.random.default_rng(0)
    x = random_array((600, 40), density=0.2, format="csr", dtype=np.float32, rng=rng)
    y = (x @ rng.normal(size=40) + rng.normal(size=600) > 0.5).astype(np.float32)
    weights, scales = rng.integers(3, size=(600, 2)).astype("f"), rng.uniform(0.3, 2, (40, 2)).astype("f")
    coefficients, intercepts = solve(x, y[:, None], weights, scales, is_logistic, tolerance=1e-6)
    for fold in range(2):
        oracle = LogisticRegression(tol=1e-8) if is_logistic else Ridge()
        oracle.fit(x.toarray() * scales[:, fold].astype(float), y, sample_weight=weights[:, fold])
        assert coefficients[:, fold] == pytest.approx(oracle.coef_.ravel() * scales[:, fold], abs=0.01)
        assert intercepts[fold] == pytest.approx(oracle.intercept_, abs=0.01)


@pytest.mark.parametrize("view", ["words", "characters"])
def test_texts_share_as_many_buckets_as_ngrams(view):
    def ngrams(text):
        text = " ".join(text.replace("\uff27", "G").lower().split())
        items = re.findall("[,!]|[^ ,!]+", text) if view == "words" else f" {text} "
        lengths = (1, 2, 3) if view == "words" else (3, 5)
        return {tuple(items[at : at + n]) for n in lengths for at in range(len(items) - n + 1)}

    found = hash_ngrams(TEXTS, view).astype(int)
    assert (found @ found.T).toarray().tolist() == [
        [len(ngrams(a) & ngrams(b)) for a in TEXTS] for b in TEXTS
    ]


def test_a_texts_hashes_depend_on_nothing_else_and_never_change():
    for view in VIEWS:
        together = hash_ngrams(TEXTS * 80, view)[-len(TEXTS) :]
        assert together.indices.tolist() == [at for text in TEXTS for at in hash_ngrams([text], view).indices]
    assert [int(hash_ngrams(["Café 価格, 12!"], view).indices.sum()) for view in VIEWS] == [
        7661142,
        10365022,
        15638008,
        13847125,
    ]


@pytest.mark.parametrize("part", ["date", "year", "month", "day", "weekday", "hour"])
def test_a_dates_parts_group_rows_as_pandas_does(part):
    hours = np.random.default_rng(0).integers(24 * 365 * 130, size=4000)
    dates = pd.Series(pd.Timestamp("1896-01-01") + pd.to_timedelta(hours, "h"))
    source = source_of(pd.DataFrame({"on": dates}), hours % 2)
    hashes = Hasher.of([[Part(column="on", how=part)]], source)(source.values)[:, 0]
    assert (
        pd.factorize(hashes)[0] == pd.factorize(getattr(dates.dt, part.replace("weekday", "day_of_week")))[0]
    ).all()


def test_statistics_by_key_are_those_of_pandas():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.integers(20, size=6000), "b": rng.integers(10, size=6000)})
    frame["x"] = rng.normal(size=(20, 10))[frame["a"], frame["b"]] + rng.normal(0, 3, 6000)
    source, rows, by = source_of(frame, frame["x"]), np.arange(6000), frame.groupby(["a", "b"])["x"]
    counts, mean = by.transform("size"), frame["x"].mean()
    target, count, deviation = (
        fit(parse(text), source, rows)[0].on(source, rows)
        for text in ("target(a,b)", "count(a,b)", "deviation(x;a,b)")
    )
    assert np.expm1(count[:, 0]) == pytest.approx(counts, rel=1e-5)
    smoothing = counts * ((by.transform("mean") - mean) / target[:, 0] - 1)
    assert np.ptp(smoothing) < 0.01 and 7 < smoothing[0] < 12  # the variances' ratio is 9
    assert deviation[:, 0] == pytest.approx(frame["x"] - mean - target[:, 0], abs=1e-5)


def test_effects_come_close_to_the_posterior_under_the_true_variances():
    rng, deviations = np.random.default_rng(0), {"a": 1.0, "b": 0.3, "c": 0.0}
    frame = pd.DataFrame({name: rng.integers(150, size=3000) for name in deviations})
    y = sum(rng.normal(0, size, 150)[frame[name]] for name, size in deviations.items()) + rng.normal(
        size=3000
    )
    x = np.hstack([np.eye(150)[frame[name]] * size for name, size in deviations.items()])
    source, rows = source_of(frame, 50 + 10 * y), np.arange(3000)
    found = fit(parse("effects(a,b,c)"), source, rows)[0].on(source, rows)[:, 0]
    assert np.sqrt(np.mean(((found - 50) / 10 - Ridge().fit(x, y).predict(x)) ** 2)) < 0.06


def test_slots_stand_for_five_rows_and_know_what_was_seen():
    source = source_of(pd.DataFrame({"id": np.arange(20_000)}), np.arange(20_000) % 2)
    hashes = Hasher.of([[Part(column="id")]], source)(source.values)
    counts = np.random.default_rng(0).poisson(1.5, 20_000)
    levels = Levels.of(np.repeat(hashes[:, 0], counts))
    placement = levels.place(slice(None))
    assert set(np.bincount(placement.slots[levels.codes])[1:]).isdisjoint({1, 2, 3, 4})
    _, seen = Slots.of([placement])[0].find(hashes)
    expected = np.minimum(counts, 3) * (counts < 5)
    assert (seen[:, 0] >= expected).all() and (seen[:, 0] != expected)[counts == 0].mean() < 0.03
