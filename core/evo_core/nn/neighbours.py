"""A head that corrects a network's answer with those of the nearest training rows (Shepard, 1968)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from evo_core.batches import row_blocks
from evo_core.types import Floats, Indices

NEIGHBOURS = 12
DIMENSIONS = 24  # wider keys are cut to their principal components, which makes a look-up cheap
GROUP = 16  # keys, of which only the nearest competes in the first round of a look-up
NEAREST = 0.02  # times the usual distance: even a copy of a row has no infinite weight


@dataclass(frozen=True)
class Neighbours:
    centre: Floats  # (width,)
    axes: Floats  # (width, dimensions), scaled so that a row's nearest other row is about 1 away
    keys: Floats  # (rows, dimensions)
    answers: Floats  # (rows, outputs)

    @classmethod
    def of(cls, points: Floats, answers: Floats) -> Self:
        centre = points.mean(axis=0)
        sample = (points[:: -(-len(points) // 4096)] - centre).astype(float)
        axes = np.linalg.eigh(sample.T @ sample)[1][:, -DIMENSIONS:].astype(np.float32)
        unscaled = cls(centre, axes, (points - centre) @ axes, answers)
        _, squares = unscaled.nearest(points[:: -(-len(points) // 256)])
        others = squares[squares > 1e-6 * squares.mean()]
        usual = np.float32(np.sqrt(np.quantile(others, 0.2))) if others.size else np.float32(1)
        return cls(centre, axes / usual, unscaled.keys / usual, answers)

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

    def vote(self, found: Indices, squares: Floats, power: float) -> tuple[Floats, Floats]:
        """The weighted sum of the neighbours' answers (points, outputs), and of their weights (points, 1).

        A weight falls to zero at the farthest neighbour, so that it does not matter how ties are broken.
        """
        weights = (squares + NEAREST**2) ** (-power / 2)
        weights -= weights.min(axis=1, keepdims=True)
        return np.einsum("pn,pno->po", weights, self.answers[found]), weights.sum(axis=1, keepdims=True)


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
