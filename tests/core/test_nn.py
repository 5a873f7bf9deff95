"""Trees, the neighbour head and SOAP, each against a plain version of its method."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.tree import DecisionTreeRegressor

from evo_core.learners.trees.boosting import Growth, Trees, grow
from evo_core.nn.neighbours import NEIGHBOURS, Neighbours
from evo_core.nn.optimiser import Optimiser, Schedule, Soap


def growth(**changes):
    exact = {"trees": 1, "depth": 3, "rate": 1.0, "penalty": 1e-6, "cuts": 256, "symmetric": False}
    return Growth(**exact | {"input_share": 1.0, "row_share": 1.0} | changes)


def walked(trees, codes):
    """Row by row, down each tree."""
    total = np.zeros((codes.shape[1], trees.weights.shape[2]))
    for row, cells in enumerate(codes.T):
        for tests, weights in zip(trees.tests, trees.weights, strict=True):
            node = 0
            for level in range(trees.depth):
                source, threshold = divmod(int(tests[2**level - 1 + node]), 256)
                node += int(cells[source] > threshold) * 2**level
            total[row] += weights[node]
    return total


@pytest.mark.parametrize(("rows", "depth", "outputs"), [(1, 1, 1), (64, 8, 1), (77, 4, 3)])
def test_trees_answer_as_a_walk_down_each_does(rows, depth, outputs):
    rng = np.random.default_rng(0)
    tests = rng.integers(5 * 256, size=(6, 2**depth - 1), dtype=np.int32)
    trees = Trees(tests, rng.normal(size=(6, 2**depth, outputs)).astype(np.float32))
    codes = rng.integers(256, size=(5, rows), dtype=np.uint8)
    np.testing.assert_allclose(trees.outputs(codes), walked(trees, codes), atol=1e-6)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_one_tree_is_the_greedy_regression_tree(is_weighted):
    rng = np.random.default_rng(1)
    codes = rng.integers(250, size=(4, 600), dtype=np.uint8)
    y = (np.sin(codes[0] / 40) + codes[1] / 100 * (codes[2] > 90)).astype(np.float32)
    weights = rng.uniform(0.2, 3, 600).astype(np.float32) if is_weighted else None
    trees = grow(codes, y[None], 0 * y[None], weights, False, growth(), rng)
    tree = DecisionTreeRegressor(max_depth=3, random_state=0).fit(codes.T, y, weights)
    np.testing.assert_allclose(trees.outputs(codes)[:, 0], tree.predict(codes.T), atol=1e-4)


def test_boosting_reaches_the_log_odds_of_each_cell():
    rng = np.random.default_rng(2)
    cells = rng.integers(2, size=(2, 2000))
    y = (rng.random(2000) < 0.2 + 0.5 * (cells[0] ^ cells[1]) + 0.1 * cells[0]).astype(np.float32)
    codes, how = (200 * cells).astype(np.uint8), growth(trees=20, depth=2, rate=0.5, symmetric=True)
    scores = grow(codes, y[None], 0 * y[None], None, True, how, rng).outputs(codes)[:, 0]
    shares = (np.bincount(2 * cells[0] + cells[1], y) / np.bincount(2 * cells[0] + cells[1]))[
        2 * cells[0] + cells[1]
    ]
    np.testing.assert_allclose(scores, np.log(shares / (1 - shares)), atol=1e-3)


@pytest.mark.parametrize("rows", [20, 100, 1000])
def test_the_neighbours_are_those_of_a_tree_search(rows):
    rng = np.random.default_rng(3)
    points, queries = rng.normal(size=(rows, 6)).astype(np.float32), rng.normal(size=(40, 6))
    head = Neighbours.of(points, points[:, :1], None, pooled=False)
    found, squares = head.nearest(queries)
    distances, expected = KDTree(points).query(queries, min(NEIGHBOURS, rows))
    assert np.array_equal(np.sort(found), np.sort(expected))
    scale = np.linalg.norm(head.axes[:, 0])
    np.testing.assert_allclose(np.sqrt(np.sort(squares)), scale * distances, rtol=1e-4)


def test_a_copy_of_a_row_outvotes_its_other_neighbours():
    points = np.random.default_rng(4).normal(size=(200, 3)).astype(np.float32)
    head = Neighbours.of(points, np.arange(200.0)[:, None], None, pooled=False)
    sums, totals = head.vote(*head.nearest(points[:20]), power=4, count=NEIGHBOURS)
    np.testing.assert_allclose((sums / totals)[:, 0], np.arange(20), atol=0.5)


def test_soap_solves_a_badly_conditioned_problem_that_stalls_adam():
    rng = np.random.default_rng(5)
    x = rng.normal(size=(200, 12)) * np.geomspace(1, 0.01, 12) @ np.linalg.qr(rng.normal(size=(12, 12)))[0]
    y = x @ rng.normal(size=(12, 4)) + 0.001 * rng.normal(size=(200, 4))
    best, misses = np.linalg.lstsq(x, y)[0], []
    for is_soap in (True, False):
        weights, schedule = np.zeros(48), Schedule(400, 0.1)
        optimiser = (
            Soap(weights, [(12, 4)], schedule, 200) if is_soap else Optimiser(weights, 48, schedule, 200)
        )
        for _ in range(400):
            optimiser.step((x.T @ (x @ weights.reshape(12, 4) - y)).ravel())
        misses.append(np.abs(weights.reshape(12, 4) - best).max())
    assert misses[0] < 0.02 and misses[1] > 10 * misses[0]


def test_soap_takes_no_huge_step_after_a_dead_unit_has_stirred():
    """Adam's step is at most about its rate in each coordinate, and a rotation keeps its length."""
    rng, weights, longest = np.random.default_rng(0), np.zeros(64, np.float32), 0
    optimiser = Soap(weights, [(8, 8)], Schedule(200, 0.01), 1)
    for step in range(200):
        gradient = rng.normal(size=(8, 8)).astype(np.float32)
        gradient[:, 2:] *= (np.arange(2, 8) == 2 + step // 64) & (55 < step % 64 < 62)
        before = weights.copy()
        optimiser.step(gradient.ravel())
        longest = max(longest, np.linalg.norm(weights - before))
    assert 0 < longest < 2 * 0.01 * 64**0.5
