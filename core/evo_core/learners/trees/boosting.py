"""Gradient boosting (Friedman, 2001) with Newton steps (Chen and Guestrin, 2016).

Trees are free or symmetric (Prokhorenkova and others, 2018), and complete to their depth. Inputs are codes
from 0 to 255. A node is numbered by its path: bit d says whether test d was passed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evo_core.batches import row_blocks
from evo_core.types import Floats, Indices

Codes = NDArray[np.uint8]
CODES = 256
BLOCK_ROWS, FEW_ROWS = 4096, 3
LONGEST_STEP = 4.0  # of a class score, before the rate: a pure leaf's Newton step has no bound of its own
# By code and threshold: a node's child lies one level's width on if it fails its test, and else two.
_STRIDES = 1 + np.tri(CODES, k=-1, dtype=np.int16)


@dataclass(frozen=True)
class Trees:
    tests: NDArray[np.int32]  # (trees, 2^depth - 1) level by level: input * 256 + the code to exceed
    weights: Floats  # (trees, 2^depth, outputs)

    def first(self, trees: int, after: int = 0) -> "Trees":
        if (after, trees) == (0, len(self.tests)):
            return self
        return Trees(self.tests[after:trees], self.weights[after:trees])

    @property
    def depth(self) -> int:
        return int(self.tests.shape[1]).bit_length()

    @cached_property
    def _distinct(self) -> tuple[Indices, Codes, Indices]:
        """The inputs and thresholds of the distinct tests, and which of them each node makes."""
        tests, which = np.unique(self.tests.astype(np.intp), return_inverse=True)
        return tests // CODES, (tests % CODES).astype(np.uint8)[:, None], which.reshape(self.tests.shape)

    def outputs(self, codes: Codes) -> Floats:
        """(inputs, rows) -> (rows, outputs)"""
        if codes.shape[1] <= FEW_ROWS:
            return np.array([self._of_row(row) for row in codes.T]).reshape(-1, self.weights.shape[2])
        inputs, thresholds, which = self._distinct
        _, leaves, width = self.weights.shape
        total = np.zeros((codes.shape[1], width))
        for block in row_blocks(len(total), 1, BLOCK_ROWS):
            rows = len(total[block])
            passed = np.packbits(codes[inputs, block] > thresholds, axis=1)
            if rows % 64 == 0:
                passed = passed.view(np.uint64)
            for trees in row_blocks(len(which), rows * width + leaves * 2, 131_072):
                leaf = self._leaves(passed, which[trees], rows)
                places = leaf + np.arange(0, len(leaf) * leaves, leaves)[:, None]
                weights = self.weights[trees].reshape(-1, width)
                total[block] += weights.take(places, axis=0, mode="clip").sum(axis=0, dtype=float)
        return total

    def _of_row(self, codes: Codes) -> Floats:
        """All trees descend together, in four operations a level."""
        (trees, splits), tests = self.tests.shape, self.tests.ravel()
        strides = _STRIDES.take(codes, axis=0).ravel()  # by test
        nodes = np.arange(0, trees * splits, splits)
        for level in range(self.depth):
            nodes += strides.take(tests.take(nodes)) << level
        leaves = nodes + np.arange(-splits, trees - splits)
        return np.asarray(self.weights.reshape(-1, self.weights.shape[2]).take(leaves, axis=0).sum(0, float))

    def _leaves(self, passed: NDArray[np.unsignedinteger], which: Indices, rows: int) -> Codes:
        """Each tree's leaf for each row (trees, rows). Rows are bits here, so one operation tests 64."""
        reached = np.empty((2**self.depth, len(which), passed.shape[1]), passed.dtype)
        reached[0] = ~passed.dtype.type(0)
        leaf = np.zeros((len(which), rows), np.uint8)
        for level in range(self.depth):
            count = 2**level
            failing, passing = reached[:count], reached[count : 2 * count]
            passed.take(which.T[count - 1 : 2 * count - 1], axis=0, out=passing, mode="clip")
            passing &= failing
            failing ^= passing
            bits = np.bitwise_or.reduce(passing, axis=0).view(np.uint8)
            leaf += np.unpackbits(bits, axis=1, count=rows) * np.uint8(count)
        return leaf


@dataclass(frozen=True)
class Growth:
    trees: int
    depth: int  # at most 8
    rate: float
    penalty: float  # L2, on a leaf's values
    cuts: int  # a power of two: each tree sees its inputs on a grid this coarse, shifted at random
    input_share: float  # that each tree sees
    row_share: float
    symmetric: bool  # all nodes of a level make the same test


def grow(
    codes: Codes,
    y: Floats,
    start: Floats,
    weights: Floats | None,
    has_classes: bool,
    how: Growth,
    rng: Generator,
) -> Trees:
    """`codes` is (inputs, rows). `y` and the scores at the `start` are (outputs, rows).

    Two classes have one output, the log odds. With several outputs, each tree is cut for one of them, and its
    leaves then serve them all.
    """
    scores, leaves, rows = start.astype(np.float32), 2**how.depth, codes.shape[1]
    tests = np.empty((how.trees, leaves - 1), np.int32)
    values = np.empty((how.trees, len(y), leaves), np.float32)
    offsets = np.arange(len(y))[:, None] * leaves
    for tree in range(how.trees):
        gradients, hessians = _derivatives(scores, y, has_classes)
        if weights is not None:
            gradients, hessians = gradients * weights, hessians * weights
        sample = np.flatnonzero(rng.random(rows, np.float32) < how.row_share)
        cut_for = _neediest(gradients, rng)
        terms = np.empty(len(sample), np.complex64)  # as one number, both are summed in one pass
        terms.real, terms.imag = gradients[cut_for, sample], hessians[cut_for, sample]
        tests[tree], leaf = _cut(codes, sample, terms, how, rng)

        places = (leaf + offsets).ravel()
        gradient, hessian = (np.bincount(places, a.ravel(), len(y) * leaves) for a in (gradients, hessians))
        step = -gradient / (hessian + how.penalty)
        step = step.clip(-LONGEST_STEP, LONGEST_STEP) if has_classes else step
        values[tree] = (how.rate * step).reshape(len(y), leaves)
        scores += values[tree].take(leaf, axis=1)
    return Trees(tests, np.ascontiguousarray(values.mT))


def _derivatives(scores: Floats, y: Floats, has_classes: bool) -> tuple[Floats, Floats]:
    if not has_classes:
        return scores - y, np.ones_like(scores)
    if len(y) == 1:
        shares = 1 / (1 + np.exp(-scores.clip(-30, 30)))  # several times as fast as SciPy's on float32
    else:
        shares = np.exp(np.maximum(scores - scores.max(axis=0), -30))
        shares /= shares.sum(axis=0)
    return shares - y, shares * (1 - shares)


def _neediest(gradients: Floats, rng: Generator) -> int:
    """An output, drawn in proportion to its squared gradients."""
    if len(gradients) == 1:
        return 0
    need = np.cumsum(np.einsum("or,or->o", gradients, gradients))
    return int(np.searchsorted(need[:-1], rng.random() * need[-1]))


def _cut(
    codes: Codes, sample: Indices, terms: NDArray[np.complex64], how: Growth, rng: Generator
) -> tuple[Indices, Indices]:
    """One tree's tests, chosen on the sampled rows, and every row's leaf."""
    inputs = rng.permutation(len(codes))[: max(1, round(how.input_share * len(codes)))]
    count, rows, stride = len(inputs), codes.shape[1], CODES // how.cuts
    shifts = (rng.random(count) * stride).astype(np.intp)
    # The histogram is (cuts, nodes, inputs), so that sums along the cuts run over long rows.
    cells = np.add(codes[inputs].take(sample, axis=1).T, shifts.astype(np.int16), order="C")
    cells >>= stride.bit_length() - 1
    tests, leaf, everyone = [], np.zeros(rows, np.intp), np.arange(rows)
    below = _histogram(cells, np.zeros(len(sample), np.intp), terms, 1, how.cuts)
    for level in range(how.depth):
        nodes = 2**level
        cut, chosen = _best_cuts(below, how)
        thresholds = np.minimum((cut + 1) * stride - 1 - shifts[chosen], CODES - 1)
        tests.append(inputs[chosen] * CODES + thresholds)
        if how.symmetric or not level:
            passed = codes[inputs[chosen[0]]] > int(thresholds[0])
        else:
            places = (inputs[chosen] * rows).take(leaf) + everyone
            passed = codes.take(places, mode="clip") > thresholds.astype(np.uint8).take(leaf)
        parents, leaf = leaf, leaf + passed * nodes
        if level < how.depth - 1:  # count the smaller child of each node, and subtract for the other
            children = leaf.take(sample)
            sizes = np.bincount(children, minlength=2 * nodes).reshape(2, nodes)
            is_smaller = np.array([sizes[0] <= sizes[1], sizes[0] > sizes[1]])
            few = np.flatnonzero(is_smaller.take(children))
            small = _histogram(cells.take(few, axis=0), parents[sample[few]], terms[few], nodes, how.cuts)
            order = np.arange(2 * nodes) % nodes + nodes * ~is_smaller.ravel()
            below = np.concatenate([small, below - small], axis=1).take(order, axis=1)
    return np.concatenate(tests), leaf


def _histogram(
    cells: NDArray[np.int16], nodes: Indices, terms: NDArray[np.complex64], count: int, cuts: int
) -> NDArray[np.complex64]:
    """The sums of the terms at or below each cut: (cuts + 1, nodes, inputs)."""
    inputs = cells.shape[1]
    places = np.multiply(cells, count * inputs, dtype=np.intp)
    places += np.arange(count * inputs).reshape(count, inputs).take(nodes, axis=0)
    sums = np.zeros((cuts + 1, count, inputs), np.complex64)
    np.add.at(sums.ravel(), places.ravel(), terms.repeat(inputs))
    if count * inputs < 256:
        return np.cumsum(sums, axis=0, out=sums)
    for cut in range(cuts):  # several times as fast as `cumsum` on long rows
        sums[cut + 1] += sums[cut]
    return sums


def _best_cuts(below: NDArray[np.complex64], how: Growth) -> tuple[Indices, Indices]:
    """For each node, the cut and the input that lower the loss most."""
    gradient, hessian = np.ascontiguousarray(below.real), np.abs(below.imag)
    gains = np.square(gradient[-1] - gradient) / (np.abs(hessian[-1] - hessian) + how.penalty)
    gains += np.square(gradient) / (hessian + how.penalty)
    nodes = np.arange(below.shape[1])
    if how.symmetric:
        cut, chosen = divmod(int(gains.sum(axis=1).argmax()), below.shape[2])
        return np.full_like(nodes, cut), np.full_like(nodes, chosen)
    inputs = gains.max(axis=0).argmax(axis=1)
    return gains[:, nodes, inputs].argmax(axis=0), inputs
