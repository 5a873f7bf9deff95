"""Features as the codes from 0 to 255 that trees are grown on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evo_core.data.privacy import LEAST_ROWS
from evo_core.learners.layout import knots
from evo_core.learners.rows import TrainingSet
from evo_core.learners.trees.boosting import CODES, Codes
from evo_core.types import Floats, Indices

SAMPLED_ROWS = 20_000
MOST_ORDERED = 32  # categories that are ordered by the target


@dataclass(frozen=True)
class Binning:
    """The trees' inputs. Each reads one feature, and has a code for each interval between its edges.

    A category's edges lie between the indices. Of a few categories, the codes follow the target's mean. Of
    many, that would leak each row's own target, so they follow the counts, and the means come out of fold as
    constructed columns. A number with missing values has a second input, in which those are highest.
    """

    sources: Indices  # (inputs,)
    edges: Floats  # (inputs, most edges), padded with infinity
    codes: Codes  # (inputs, most edges + 2); the last is for a missing value

    @classmethod
    def learn(cls, data: TrainingSet, y: Floats, smoothing: float) -> Self:
        """`y` is (outputs, rows). A category's mean is shrunk toward the overall one by `smoothing` rows."""
        x, levels, inputs = data.x, data.layout.levels, []
        for feature in data.inputs.tolist():
            if levels[feature]:
                edges: Floats = np.arange(1, levels[feature]) - 0.5
                orders = _category_orders(x[:, feature], levels[feature], y, data.weights, smoothing)
            else:
                values = x[:: -(-len(x) // SAMPLED_ROWS), feature]
                edges = _edges(values)
                ranks = np.arange(1, len(edges) + 2)
                orders = [np.append(ranks, 0), np.append(ranks, len(ranks) + 1)][: 1 + np.isnan(values).any()]
            inputs += [(feature, edges, order) for order in orders]
        most = max(len(edges) for _, edges, _ in inputs)
        all_edges = np.full((len(inputs), most), np.inf, np.float32)
        codes = np.zeros((len(inputs), most + 2), np.uint8)
        for at, (_, edges, order) in enumerate(inputs):
            spread = order * (CODES - 1) // max(1, order.max())  # so that a coarse grid parts a few values
            all_edges[at, : len(edges)] = edges
            codes[at, : len(edges) + 1], codes[at, -1] = spread[:-1], spread[-1]
        return cls(np.array([feature for feature, _, _ in inputs]), all_edges, codes)

    def equals(self, other: Self) -> bool:
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))

    def of(self, x: Floats) -> Codes:
        """(rows, features) -> (inputs, rows)"""
        values = x.T[self.sources]
        if len(x) <= 8:
            places = (self.edges[:, None] < values[:, :, None]).sum(axis=2, dtype=np.int32)
        else:
            places = np.array(
                [e[e < np.inf].searchsorted(row) for e, row in zip(self.edges, values, strict=True)]
            )
        places[np.isnan(values)] = -1
        return np.asarray(self.codes[np.arange(len(places))[:, None], places])


def _edges(values: Floats) -> Floats:
    """Halfway between a quantile and the next value. A bin holds several rows, so that none can be read."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    below, places, last = counts.cumsum().tolist(), list[int](), 0
    for place in distinct.searchsorted(knots(values, CODES - 4)[:-1]).tolist():
        if min(below[place] - last, below[-1] - below[place]) >= LEAST_ROWS:
            places.append(place)
            last = below[place]
    return np.asarray(distinct[:-1][places] / 2 + distinct[1:][places] / 2)


def _category_orders(
    values: Floats, levels: int, y: Floats, weights: Floats | None, smoothing: float
) -> list[Indices]:
    """Ranks of the categories, and last of the missing value."""
    categories = np.nan_to_num(values, nan=levels).astype(np.intp)
    counts = np.bincount(categories, weights, levels + 1)
    if levels > MOST_ORDERED:
        return [np.argsort(np.argsort(counts, kind="stable"))]
    centred = (y - np.average(y, 1, weights, keepdims=True)) * (1 if weights is None else weights)
    sums = np.array([np.bincount(categories, row, levels + 1) for row in centred])
    means = sums / (counts + smoothing)
    leading = np.linalg.eigh((means * counts) @ means.T)[1][:, -1]
    orders = [np.unique(leading @ means, return_inverse=True)[1]]
    # No one order serves several outputs, and the order of the names often means something.
    return orders if len(y) == 1 or levels <= 2 else [*orders, np.roll(np.arange(levels + 1), -1)]
