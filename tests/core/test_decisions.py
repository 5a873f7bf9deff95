"""Measures, thresholds, conformal prediction and Shapley values, each against an independent answer."""

import itertools
import math

import numpy as np
import pytest
from sklearn import metrics

from evo_core.tabular.conformal import Conformal
from evo_core.tabular.decision import ThresholdGoal, choose_threshold
from evo_core.tabular.explanations import shapley_values
from evo_core.tabular.metrics import Decision, measure


def scored(rows, seed, digits=2):
    """Calibrated probabilities of a rare class, with ties."""
    rng = np.random.default_rng(seed)
    scores = rng.beta(1, 5, rows).round(digits)
    return scores, (rng.random(rows) < scores).astype(int), rng.uniform(0.2, 3, rows)


@pytest.mark.parametrize("weighted", [False, True])
def test_measures_of_two_classes_are_scikit_learns(weighted):
    scores, labels, weights = scored(400, 0)
    weights, said = weights if weighted else None, scores >= 0.25
    wanted = {
        "auc": metrics.roc_auc_score(labels, scores, sample_weight=weights),
        "average_precision": metrics.average_precision_score(labels, scores, sample_weight=weights),
        "f1": metrics.f1_score(labels, said, sample_weight=weights),
        "mcc": metrics.matthews_corrcoef(labels, said, sample_weight=weights),
        "error": 1 - metrics.accuracy_score(labels, said, sample_weight=weights),
        "brier": 2 * metrics.brier_score_loss(labels, scores, sample_weight=weights),
    }
    both = np.array([1 - scores, scores])
    found = {name: measure(name, both, labels, weights, Decision(1, 0.25)) for name in wanted}
    assert found == pytest.approx(wanted)


def test_measures_of_several_classes_and_values_are_scikit_learns():
    rng = np.random.default_rng(0)
    shares, labels, weights = rng.dirichlet(np.ones(3), 200), rng.integers(3, size=200), rng.random(200)
    said, truth, predicted = shares.argmax(axis=1), *rng.normal(size=(2, 2, 200))
    wanted = {
        "auc": metrics.roc_auc_score(labels, shares, sample_weight=weights, multi_class="ovr"),
        "f1": metrics.f1_score(labels, said, sample_weight=weights, average="macro"),
        "mcc": metrics.matthews_corrcoef(labels, said, sample_weight=weights),
    }
    assert {name: measure(name, shares.T, labels, weights, Decision()) for name in wanted} == pytest.approx(
        wanted
    )
    r2 = metrics.r2_score(truth.T, predicted.T, sample_weight=weights)
    assert measure("r2", predicted, truth, weights, Decision()) == pytest.approx(r2)


@pytest.mark.parametrize(
    ("goal", "gain"),
    [
        ("f1", lambda y, said, w: metrics.f1_score(y, said, sample_weight=w)),
        ("mcc", lambda y, said, w: metrics.matthews_corrcoef(y, said, sample_weight=w)),
        ("balanced_error", lambda y, said, w: metrics.balanced_accuracy_score(y, said, sample_weight=w)),
        (ThresholdGoal(cost_ratio=4), lambda y, said, w: -w @ (4 * y * ~said + (1 - y) * said)),
    ],
)
def test_no_other_threshold_serves_the_goal_better(goal, gain):
    scores, labels, weights = scored(150, 1, digits=1)
    threshold = choose_threshold(goal, scores, labels == 1, weights)
    best = max(gain(labels, scores >= each, weights) for each in np.unique(scores))
    assert gain(labels, scores >= threshold, weights) == pytest.approx(best)


def test_a_wanted_recall_holds_on_new_rows():
    fresh, truth, _ = scored(20_000, 0, 6)
    recalls = []
    for seed in range(1, 100):
        scores, labels, _ = scored(300, seed, 6)
        threshold = choose_threshold(ThresholdGoal(recall=0.8), scores, labels == 1, None)
        recalls.append((fresh[truth == 1] >= threshold).mean())
    assert 0.8 <= np.mean(recalls) <= 0.83


def test_intervals_cover_and_widen_with_the_noise():
    rng = np.random.default_rng(0)
    units = rng.uniform(-1, 1, (12_000, 3))
    is_noisy, predicted = units[:, 0] > 0, np.zeros((1, 12_000))
    truth = rng.normal(size=(1, 12_000)) * np.where(is_noisy, 4, 1)
    conformal = Conformal.of_values(units[:2000], predicted[:, :2000], truth[:, :2000], None, rng)
    reach = conformal.half_widths(units, predicted, 0.9)[0]
    assert (np.abs(truth[0]) <= reach)[2000:].mean() == pytest.approx(0.9, abs=0.02)
    assert reach[is_noisy].mean() > 2.5 * reach[~is_noisy].mean()


def test_sets_cover():
    scores, labels, _ = scored(12_000, 0, 6)
    both = np.array([1 - scores, scores])
    sets = Conformal.of_classes(both[:, :2000], labels[:2000], None).sets(both, 0.95)
    assert sets[labels, np.arange(12_000)][2000:].mean() == pytest.approx(0.95, abs=0.02)


def by_definition(predict, row, background):
    """The mean gain of each column over all the orders in which the columns can be switched on."""
    gains = np.zeros(len(row))
    for order in itertools.permutations(range(len(row))):
        rows = background.copy()
        for column in order:
            before = predict(rows).mean()
            rows[:, column] = row[column]
            gains[column] += predict(rows).mean() - before
    return gains / math.factorial(len(row))


def tangled(x):
    return x[:, 0] * x[:, 1] * x[:, 2] + np.tanh(x[:, 3] + x[:, 0]) + x[:, 4] ** 2


def test_few_columns_get_their_exact_shapley_values():
    row, *background = np.random.default_rng(0).normal(size=(9, 5))
    wanted = by_definition(tangled, row, np.array(background))
    np.testing.assert_allclose(shapley_values(tangled, row, np.array(background)), wanted)


def test_many_columns_get_nearly_theirs_and_add_up():
    row, *background = np.random.default_rng(0).normal(size=(9, 14))
    background = np.array(background)
    found, wanted = (
        shapley_values(tangled, row, background),
        by_definition(tangled, row[:5], background[:, :5]),
    )
    np.testing.assert_allclose(found, np.pad(wanted, (0, 9)), atol=0.05)
    assert found.sum() == pytest.approx(tangled(row[None])[0] - tangled(background).mean())
