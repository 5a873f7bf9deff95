import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from evo_core.families.crf.inference import (
    UNKNOWN,
    Clamps,
    Exclusion,
    Forest,
    NoisyOr,
    Pairwise,
    infer,
    infer_trees,
)
from tests.core.crf.enumeration import enumerated, random_tree

FACTORS = [NoisyOr(0.01, 0.001), NoisyOr(0.5, 0.2), NoisyOr(0, 0), NoisyOr(0, 0.1), NoisyOr(0.3, 0), None]
flat = np.concatenate


def draw(sizes, classes, seed, factor=None):
    rng = np.random.default_rng(seed)
    factor = factor or Pairwise(rng.normal(size=(len(sizes) - 1, 2, 2)))
    return random_tree(sizes, rng), factor, [rng.normal(size=(size, classes)) for size in sizes]


def settled(tree, factor, scores, overlap, clamps=None):
    posterior = infer(tree, factor, Exclusion(overlap, 1e-12, 500), scores, clamps)
    assert posterior.converged.all()
    return posterior.beliefs


def test_a_root_with_two_leaves_as_worked_by_hand():
    tree = Forest(1, [np.array([0, 0])])
    beliefs = infer_trees(tree, NoisyOr(0.5, 0), [np.log([[2.0]]), np.log([[1.0], [3.0]])])
    assert np.exp(beliefs.log_z) == pytest.approx(12.25)
    assert_allclose(flat(beliefs.marginals).ravel() * 12.25, [8.5, 6.75, 9.75])


@pytest.mark.parametrize("factor", FACTORS)
@pytest.mark.parametrize("sizes, classes", [((1,), 3), ((1, 4), 2), ((1, 2, 3), 2), ((2, 2, 3, 5), 1)])
@pytest.mark.parametrize("clamped", [False, True])
def test_separate_trees_are_exact(factor, sizes, classes, clamped):
    for seed in range(3):
        tree, factor_drawn, scores = draw(sizes, classes, seed, factor)
        labels, rng = None, np.random.default_rng(seed)
        if clamped:  # part of a labelling that every factor allows
            truth = tree.sum_leaves(1.0 * (rng.random((sizes[-1], classes)) < 0.3))
            labels = [np.where(rng.random(y.shape) < 0.4, y > 0, UNKNOWN) for y in truth]
        log_z, marginals, pairs = enumerated(tree, factor_drawn, scores, labels=labels)
        beliefs = infer_trees(tree, factor_drawn, scores, labels and Clamps.of(labels))
        assert beliefs.log_z == pytest.approx(log_z, abs=1e-9)
        assert_allclose(flat(beliefs.marginals), flat(marginals), atol=1e-9, rtol=0)
        assert_allclose(beliefs.pair_counts(tree), pairs, atol=1e-9, rtol=0)


@pytest.mark.parametrize("overlap", [0.5, 0.1, 1e-6])
@pytest.mark.parametrize("labels", [None, [np.array([[1, UNKNOWN, 0, UNKNOWN, UNKNOWN]])]])
def test_exclusion_is_exact_on_one_node(overlap, labels):
    tree, factor, scores = draw((1,), 5, 0, FACTORS[0])
    log_z, marginals, _ = enumerated(tree, factor, scores, overlap, labels)
    beliefs = settled(tree, factor, scores, overlap, labels and Clamps.of(labels))
    assert beliefs.log_z == pytest.approx(log_z, abs=1e-9)
    assert_allclose(beliefs.marginals, marginals, atol=1e-9, rtol=0)


def test_loopy_marginals_are_close_to_the_true_ones():
    for seed in range(4):
        tree, factor, scores = draw((1, 2, 5), 2, seed, NoisyOr(0.1, 0.001))
        log_z, marginals, _ = enumerated(tree, factor, scores, 0.1)
        beliefs = settled(tree, factor, scores, 0.1)
        assert beliefs.log_z == pytest.approx(log_z, abs=0.03)
        assert_allclose(flat(beliefs.marginals), flat(marginals), atol=0.03, rtol=0)
        assert np.abs(infer_trees(tree, factor, scores).marginals[-1] - marginals[-1]).max() > 0.1


def test_a_hard_or_is_the_multiple_instance_rule():
    tree, factor, scores = draw((1, 3, 9), 4, 0, NoisyOr(0, 0))
    scores = [0 * scores[0], 0 * scores[1], scores[2] - 2]
    assert_allclose(infer_trees(tree, factor, scores).marginals[0][0], 1 - expit(-scores[2]).prod(axis=0))


@pytest.mark.parametrize("overlap", [1, 0.1])
@pytest.mark.parametrize("factor", [FACTORS[0], None])
def test_marginals_are_the_slope_of_log_z(overlap, factor):
    tree, factor, scores = draw((2, 4, 11), 3, 1, factor)
    direction = draw((2, 4, 11), 3, 2)[2]
    ahead, behind = (
        settled(tree, factor, [s + step * d for s, d in zip(scores, direction, strict=True)], overlap).log_z
        for step in (1e-5, -1e-5)
    )
    slope = (flat(settled(tree, factor, scores, overlap).marginals) * flat(direction)).sum()
    assert (ahead - behind) / 2e-5 == pytest.approx(slope, abs=1e-6)


def test_joined_trees_get_the_answers_of_single_ones():
    trees, factors, scores = zip(*(draw((1, 2, n), 3, n, FACTORS[0]) for n in (3, 7, 4)), strict=True)
    alone = [settled(tree, factors[0], own, 0.1) for tree, own in zip(trees, scores, strict=True)]
    together = settled(Forest.joined(trees), factors[0], [*map(flat, zip(*scores, strict=True))], 0.1)
    assert together.log_z == pytest.approx(sum(each.log_z for each in alone))
    assert_allclose(together.marginals[-1], flat([each.marginals[-1] for each in alone]), atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("overlap", [1, 1e-6])
@pytest.mark.parametrize("factor", [FACTORS[0], FACTORS[2], None])
def test_huge_scores_and_many_children_stay_finite(factor, overlap, dtype):
    tree, factor, scores = draw((1, 2, 10_000), 3, 0, factor)
    scores = [(500 * np.sign(level)).astype(dtype) for level in scores]
    scores[-1][:, 0] = -500
    beliefs = infer(tree, factor, Exclusion(overlap, rounds=3), scores).beliefs
    assert np.isfinite(beliefs.log_z)
    assert ((flat(beliefs.marginals) >= 0) & (flat(beliefs.marginals) <= 1)).all()


def test_contradictory_labels_are_refused():
    tree, factor, scores = draw((1, 2), 1, 0, NoisyOr(0.1, 0))
    with pytest.raises(FloatingPointError, match="contradict"):
        infer_trees(tree, factor, scores, Clamps.of([np.array([[1]]), np.array([[0], [0]])]))


def test_only_the_trees_that_did_not_converge_are_reported():
    forest = Forest(2, [np.array([0, 0, 1, 1])])
    scores = [np.zeros((2, 2)), np.repeat([[1.0, 1.0], [-50.0, -50.0]], 2, axis=0)]
    assert infer(forest, FACTORS[0], Exclusion(0.1, rounds=2), scores).converged.tolist() == [False, True]
