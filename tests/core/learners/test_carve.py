"""Groups and hyperplanes, against the method's worked example and scikit-learn's solvers."""

import itertools

import numpy as np
import pytest
from scipy.stats import special_ortho_group
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import NearestNeighbors

from evo_core.learners.carving.carve import (
    Rule,
    carve,
    clusters,
    draw_anchors,
    hyperplanes,
    k_means,
    logistic_planes,
    neighbourhoods,
    pair_planes,
)

CARVED = ("ridge", "logistic", "pair")
RULES = [Rule(*each) for each in itertools.product(CARVED, ("neighbours", "clusters"))]


def cloud(seed=0):
    """Centred, correlated rows, and three groups of them."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((80, 5)) @ rng.standard_normal((5, 5))
    return x - x.mean(axis=0), neighbourhoods(x, np.zeros(80, int), np.arange(3), 0.2)


def blobs(count=4, each=20):
    labels = np.repeat(np.arange(count), each)
    return 50 * np.eye(count)[labels] + np.random.default_rng(0).standard_normal((len(labels), count)), labels


@pytest.mark.parametrize("penalty", [1e-3, 1, 100])
def test_two_rows_give_the_worked_example(penalty):
    x, centre = np.array([[0.0, 0], [2, 0]]), np.array([1.0, 0])
    rule = Rule(penalty=penalty, gain=np.log(3))
    ridge = hyperplanes(x - centre, np.array([[False, True]]), rule).moved(centre)
    for layer in (ridge, pair_planes(x[1:], x[:1], rule.gain)):
        assert [*layer.weights.ravel(), *layer.bias] == pytest.approx([np.log(3), 0, -np.log(3)])
        assert layer.respond(x, "sigmoid").ravel() == pytest.approx([1 / 4, 3 / 4])


@pytest.mark.parametrize("seed", range(3))
def test_ridge_is_penalised_least_squares_scaled_to_the_gain(seed):
    x, groups = cloud(seed)
    layer = hyperplanes(x, groups, Rule(penalty=0.3, gain=1.5))
    for weights, drive, group in zip(layer.weights.T, layer.drive(x).T, groups, strict=True):
        direct = Ridge(alpha=0.3 * len(x) * x.var(axis=0).mean()).fit(x, group).coef_
        assert weights / np.linalg.norm(weights) == pytest.approx(direct / np.linalg.norm(direct))
        assert [drive[group].mean(), drive[~group].mean()] == pytest.approx([1.5, -1.5])


def test_logistic_is_the_balanced_fit_on_standardised_inputs():
    x, groups = cloud()
    weights, bias = logistic_planes(x, groups, 0.1, steps=100)
    for k, group in enumerate(groups):
        direct = LogisticRegression(C=1 / (0.1 * len(x)), class_weight="balanced", tol=1e-10)
        direct.fit(x / x.std(axis=0), group)
        assert weights[:, k] * x.std(axis=0) == pytest.approx(direct.coef_[0], abs=1e-5)
        assert bias[k] == pytest.approx(direct.intercept_[0], abs=1e-5)
    drives = hyperplanes(x, groups, Rule("logistic", penalty=0.1, gain=1.5)).drive(x).T
    assert [d[g].mean() - d[~g].mean() for d, g in zip(drives, groups, strict=True)] == pytest.approx([3] * 3)


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule.start != "logistic"], ids=str)
def test_activations_ignore_rotation_shift_and_scale(rule):
    x, _ = cloud()
    moved = 7 * x @ special_ortho_group.rvs(5, random_state=0) + 40
    first, second = (carve(rows, 6, rule, np.random.default_rng(1)).drive(rows) for rows in (x, moved))
    assert second == pytest.approx(first, abs=1e-8)


def test_a_neighbourhood_is_the_nearest_share_of_the_anchors_class():
    x, labels = cloud()[0], np.arange(80) % 2
    for anchor, group in enumerate(neighbourhoods(x, labels, np.arange(6), 0.25)):
        pool = np.flatnonzero(labels == labels[anchor])
        nearest = NearestNeighbors(n_neighbors=10).fit(x[pool]).kneighbors(x[[anchor]])[1][0]
        assert set(np.flatnonzero(group)) == set(pool[nearest])


def test_anchors_are_shared_evenly_between_uneven_classes():
    labels = np.repeat([0, 1, 2], [100, 10, 2])
    anchors = draw_anchors(labels, 13, np.random.default_rng(0))
    assert sorted(np.bincount(labels[anchors])) == [4, 4, 5]


def test_k_means_finds_blobs():
    x, labels = blobs()
    owners = k_means(x, 4, np.random.default_rng(0))
    assert ((owners[:, None] == owners) == (labels[:, None] == labels)).all()


def test_more_clusters_than_a_class_can_fill_stay_within_it():
    (x, labels), rng = blobs(), np.random.default_rng(0)
    groups = clusters(x, labels, draw_anchors(labels, 40, rng), rng)
    assert [set(labels[group]) for group in groups] == [{k} for k in range(4) for _ in range(10)]


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("rows", ["constant", "one", "repeated", "a constant column"])
@pytest.mark.parametrize("supervised", [False, True])
def test_any_rows_give_a_whole_and_lively_layer(rule, rows, supervised):
    x = {
        "constant": np.ones((12, 3)),
        "one": np.arange(3)[None],
        "repeated": np.tile(np.eye(3)[:2], (6, 1)),
        "a constant column": cloud()[0][:12, :3] * [1, 0, 1e4],
    }[rows].astype(np.float32)
    layer = carve(x, 30, rule, np.random.default_rng(0), np.arange(len(x)) % 3 if supervised else None)
    assert (layer.weights.shape, layer.weights.dtype, layer.bias.dtype) == ((3, 30), np.float32, np.float32)
    assert np.isfinite(layer.drive(x)).all()
    assert layer.weights.any(axis=0).all()


@pytest.mark.parametrize("start", CARVED)
def test_emphasis_puts_the_units_where_it_lies(start):
    x, labels = blobs()
    layer = carve(x, 8, Rule(start, share=0.25), np.random.default_rng(0), labels, 1.0 * (labels == 2))
    assert (layer.drive(x)[labels == 2].mean(axis=0) > 0).all()
