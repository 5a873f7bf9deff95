"""A head that corrects a network's answer with those of the nearest prototypes (Shepard, 1968)."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from evo_core.batches import row_blocks
from evo_core.nn.prototypes import LEAST_ROWS, groups_of
from evo_core.types import Floats, Indices

NEIGHBOURS = 12  # the most that vote
DIMENSIONS = 24  # wider keys are cut to their principal components, which makes a look-up cheap
ANSWER_WEIGHT = 1.0  # of the answers beside the keys, when rows are grouped
GROUP = 16  # keys, of which only the nearest competes in the first round of a look-up
NEAREST = 0.02  # times the usual distance: even a copy of a row has no infinite weight
LEAST_WEIGHT = 1e-3  # a lighter row is left out, and so cannot fill up a prototype


@dataclass(frozen=True)
class Neighbours:
    centre: Floats  # (width,)
    axes: Floats  # (width, dimensions), scaled so that a row's nearest other row is about 1 away
    keys: Floats  # (prototypes, dimensions)
    answers: Floats  # (prototypes, outputs)
    masses: Floats = field(default_factory=lambda: np.empty(0))  # (prototypes,) empty if all weigh alike
    pooled: bool = False  # if not, each prototype is one training row

    @classmethod
    def of(cls, points: Floats, answers: Floats, weights: Floats | None, pooled: bool) -> Self | None:
        """None if there are too few rows."""
        if weights is not None:
            points, answers, weights = (each[weights >= LEAST_WEIGHT] for each in (points, answers, weights))
        if len(points) < 4 * LEAST_ROWS:
            return None
        centre = points.mean(axis=0)
        sample = (points[:: -(-len(points) // 4096)] - centre).astype(float)
        axes = np.linalg.eigh(sample.T @ sample)[1][:, -DIMENSIONS:].astype(np.float32)
        keys, masses = (points - centre) @ axes, np.empty(0, np.float32) if weights is None else weights
        if pooled:
            keys, answers, masses = _prototypes(keys, answers, weights)
        _, squares = cls(centre, axes, keys, answers).nearest(points[:: -(-len(points) // 256)])
        others = squares[squares > 1e-6 * squares.mean()]
        usual = np.float32(np.sqrt(np.quantile(others, 0.2))) if others.size else np.float32(1)
        return cls(centre, axes / usual, keys / usual, answers, masses, pooled)

    @cached_property
    def _padded(self) -> Floats:
        """(dimensions + 2, rows): a query, followed by |query|² and 1, times this is |query - key|²."""
        keys = self.keys
        table = np.zeros((keys.shape[1] + 2, -(-len(keys) // GROUP) * GROUP), np.float32)
        table[-1] = 1e30
        table[:, : len(keys)] = np.vstack([-2 * keys.T, np.ones(len(keys)), np.square(keys).sum(axis=1)])
        return table

    def nearest(self, points: Floats) -> tuple[Indices, Floats]:
        """The nearest keys of each point, and their squared distances: both (points, neighbours)."""
        queries = (points - self.centre) @ self.axes
        lengths = np.einsum("pd,pd->p", queries, queries)
        lifted = np.column_stack([queries, lengths, np.ones(len(queries))]).astype(np.float32)
        count, width = min(NEIGHBOURS, len(self.keys)), self._padded.shape[1]
        found, groups = np.empty((len(queries), count), np.intp), width // GROUP
        squares = np.empty(found.shape)
        for block in row_blocks(len(queries), width, 400_000):
            distances = lifted[block] @ self._padded
            # The nearest keys lie in the groups with the nearest keys, so only those need sorting.
            near = _smallest(distances.reshape(-1, GROUP, groups).min(axis=1), count)
            places = near + np.arange(0, distances.size, width)[:, None]
            places = (places[:, None] + np.arange(0, width, groups)[:, None]).reshape(len(near), -1)
            nearest = _smallest(distances.take(places, mode="clip"), count)
            found[block] = np.take_along_axis(places, nearest, axis=1) % width
            offsets = self.keys.take(found[block], axis=0, mode="clip") - queries[block, None]
            squares[block] = np.einsum("pnd,pnd->pn", offsets, offsets)
        return np.minimum(found, len(self.keys) - 1), squares

    def vote(self, found: Indices, squares: Floats, power: float, count: int) -> tuple[Floats, Floats]:
        """The weighted sum of the neighbours' answers (points, outputs), and of their weights (points, 1).

        A weight falls to zero at the farthest of the nearest `count`, so that ties do not matter.
        """
        weights = (squares + NEAREST**2) ** (-power / 2)
        weights = np.maximum(weights - np.sort(weights)[:, -min(count, weights.shape[1]), None], 0)
        if len(self.masses):
            weights *= self.masses[found]
        return np.einsum("pn,pno->po", weights, self.answers[found]), weights.sum(axis=1, keepdims=True)


def _prototypes(keys: Floats, answers: Floats, weights: Floats | None) -> tuple[Floats, Floats, Floats]:
    """Each group's mean key, mean answer and weight. Rows that are near, and answer alike, go together."""
    spread = np.sqrt(keys.var(axis=0).sum() / max(answers.var(axis=0).sum(), 1e-12))
    order, starts = groups_of(np.hstack([keys, ANSWER_WEIGHT * spread * answers]))
    each = np.ones((len(keys), 1), np.float32) if weights is None else weights[order, None]
    sizes, totals = np.diff(starts, append=len(keys))[:, None], np.add.reduceat(each, starts)
    means = (
        np.add.reduceat(keys[order], starts) / sizes,
        np.add.reduceat(answers[order] * each, starts) / totals,
    )
    return means[0].astype(np.float32), means[1].astype(np.float32), (totals / sizes)[:, 0].astype(np.float32)


def _smallest(values: Floats, count: int) -> Indices:
    """The columns of each row's smallest float32 values. It overwrites `values`.

    Positive floats sort as their bits do. With the column in the last bits, a plain sort finds it, several
    times as fast as `argpartition`.
    """
    bits, last = values.view(np.int32), np.int32(2 ** values.shape[1].bit_length() - 1)
    bits &= ~last
    bits |= np.arange(values.shape[1], dtype=np.int32)
    bits.partition(min(count, values.shape[1]) - 1, axis=1)
    return (bits[:, :count] & last).astype(np.intp)
