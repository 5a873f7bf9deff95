"""Measures, thresholds, conformal prediction and Shapley values, each against an independent answer."""

import itertools
import math

import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics

from evo_core.data.schema import Column
from evo_core.tabular.conformal import Conformal, Shift
from evo_core.tabular.decision import ThresholdGoal, choose_threshold
from evo_core.tabular.explanations import explain_row, made_up_rows, shapley_values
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
    reach = conformal.half_widths(units, units, predicted, 0.9)[0]
    assert (np.abs(truth[0]) <= reach)[2000:].mean() == pytest.approx(0.9, abs=0.02)
    assert reach[is_noisy].mean() > 2.5 * reach[~is_noisy].mean()


def test_sets_cover():
    scores, labels, _ = scored(12_000, 0, 6)
    both = np.array([1 - scores, scores])
    sets = Conformal.of_classes(both[:, :2000], labels[:2000], None, Decision()).sets(
        both.T, both, Decision(), 0.95
    )
    assert sets[labels, np.arange(12_000)][2000:].mean() == pytest.approx(0.95, abs=0.02)


def test_sets_hold_the_class_that_a_threshold_decides_on_and_still_cover():
    (scores, labels, _), decision = scored(12_000, 0, 6), Decision(1, 0.15)
    both, rows = np.array([1 - scores, scores]), np.arange(12_000)
    conformal = Conformal.of_classes(both[:, :2000], labels[:2000], None, decision)
    sets = conformal.sets(both.T, both, decision, 0.8)
    assert sets[decision.decide(both), rows].all()
    assert sets[labels, rows][2000:].mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(("rows", "coverage"), [(9, 0.9), (30, 0.9), (30, 0.5), (120, 0.99)])
def test_few_rows_give_their_coverage_though_no_single_error_is_kept(rows, coverage):
    rng, zeros, covered = np.random.default_rng(0), np.zeros((rows, 9)), []
    for _ in range(200):  # more targets than get a model of their errors
        errors = rng.normal(size=(9, rows))
        conformal = Conformal.of_values(zeros[:, :0], zeros.T, errors, None, rng)
        assert conformal.conformal_scores.shape[1] <= rows / 5
        assert not np.isin(conformal.conformal_scores, np.abs(errors)).any()
        covered.append(2 * norm.cdf(conformal.half_widths(zeros, zeros[:, :0], zeros.T, coverage)) - 1)
    assert coverage - 0.005 <= np.mean(covered) <= coverage + 1 / rows


def test_intervals_suit_new_entities_and_grow_with_the_days_since_training():
    rng, zeros, days = np.random.default_rng(0), np.zeros((1, 3000)), np.linspace(0, 10, 3000)
    conformal = Conformal.of_values(zeros.T, zeros, rng.normal(size=(1, 3000)), None, rng)
    entities, later = Shift(column=0, known=(1.0, 4.0)), Shift(column=1, end=100)
    conformal = conformal.with_shift(entities, 3 * np.abs(rng.normal(size=(1, 3000))), None)
    conformal = conformal.with_later_errors(later, rng.normal(size=(1, 3000)) * (2 + days), days, None)
    rows = np.array([[4, 50], [2, 50], [np.nan, 50], [9, 50], [4, 105], [4, 120]])
    reach = conformal.half_widths(rows, zeros.T[:6], zeros[:, :6], 0.9)[0]
    np.testing.assert_allclose(reach / norm.ppf(0.95), [1, 3, 3, 3, 7, 22], rtol=0.15)


def test_intervals_cover_the_next_period_of_a_random_walk():
    rng, days, zeros, covered = np.random.default_rng(0), np.arange(200.0), np.zeros((1, 200)), []
    conformal = Conformal.of_values(zeros.T, zeros, rng.normal(size=(1, 200)), None, rng)
    for _ in range(400):
        seen, coming = rng.normal(size=(2, 1, 200)).cumsum(axis=2) + 3 * rng.normal(size=(2, 1, 200))
        later = conformal.with_later_errors(Shift(column=0, end=-1), seen, days, None)
        covered.append(np.abs(coming) <= later.half_widths(days[:, None], zeros.T, zeros, 0.9))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)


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


def test_a_texts_words_get_their_own_shares():
    def predict(rows, texts):
        cells = [cell.lower() for cell in texts.strings(1)]
        return (rows[:, 0] + [3 * ("win" in cell) - ("mum" in cell) + ("賞" in cell) / 2 for cell in cells])[
            None
        ]

    shares, words = explain_row(
        predict, 0, np.array([2.0, -5]), {1: "Mum, WIN a 賞品! win"}, np.zeros((1, 2))
    )
    np.testing.assert_allclose(shares, [2, 2.5])
    assert [word for word, _ in words[1][:3]] == ["win", "mum", "賞"]
    assert dict(words[1]) == pytest.approx({"win": 3, "mum": -1, "賞": 0.5, "a": 0, "品": 0})


@pytest.mark.parametrize("rows", [12, 1000])
def test_a_background_is_typical_and_holds_no_rare_cell(rows):
    rng = np.random.default_rng(0)
    amounts = np.where(np.arange(rows) % 4, rng.normal(5, 1, rows), np.nan)
    values = np.column_stack([amounts, np.arange(rows) % 2, -rng.integers(2, 2**40, rows)])
    columns = [
        Column(name=name, kind=kind)
        for name, kind in zip("abc", ["numeric"] * 2 + ["categorical"], strict=True)
    ]
    made = made_up_rows(values, columns, rng)
    assert not np.isin(made[:, [0, 2]], values).any() and set(made[:, 1]) == {0, 1}
    assert np.nanmean(made[:, 0]) == pytest.approx(np.nanmean(amounts), abs=0.2)
    assert np.isnan(made[:, 0]).mean() == pytest.approx(0.25, abs=0.07)
