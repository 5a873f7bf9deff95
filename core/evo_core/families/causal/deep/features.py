"""From parsed columns to what a layer reads: embeddings for a deep network, and codes for step units.

Both start from *features* (rows, features): scaled numbers, parts of dates, and categories by their index,
with NaN for a missing value. `levels` has each feature's number of categories, and 0 for a number.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.families.causal.deep.genome import NumberEmbedding
from evo_core.nn.step_units import CODES, Codes
from evo_core.types import Floats, Indices

MOST_ONE_HOT = 16  # categories; a feature with more gets a learned embedding
LEAST_ROWS = 3  # of a category with its own embedding; the rarer ones share one with the missing values
WAVE_SPACING = 0.6  # radians per standard deviation, from one wave's frequency to the next
SAMPLED_ROWS = 20_000


def knots(values: Floats, count: int) -> Floats:
    """Up to `count` + 1 quantiles, half of them of the distinct values, so that a long tail gets some too."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) <= count + 1:
        return distinct
    pooled = np.sort(np.concatenate([known, distinct.repeat(len(known) // len(distinct))]))
    return np.unique(pooled[np.linspace(0, len(pooled) - 1, count + 1).astype(np.intp)])


@dataclass(frozen=True)
class Embedding:
    """A deep network's input units. Each reads one feature, and they come in five kinds, in this order.

    With z = (feature - offset) * slope, a unit is z itself, a ramp clip(z, 0, 1) or a wave sin(z)
    (Gorishniy, Rubachev and Babenko, 2022), whether z is 0 (one-hot), or whether it is missing. Its mean is
    taken off, so that a missing value can be 0. Features with many categories follow, as rows of a table.
    """

    sources: Indices  # (units,)
    ends: Indices  # (5,) of each kind of unit
    terms: Floats  # (3, units): offset, slope and mean
    listed: Indices  # (listed features,) those with many categories
    entries: Indices  # (listed features, most categories + 1) their rows in the table; the last for missing

    @classmethod
    def learn(
        cls, x: Floats, levels: Indices, used: Indices, kind: NumberEmbedding, resolution: int, rng: Generator
    ) -> Self:
        """`resolution` is the number of ramps or waves for each number."""
        sample = x[:: -(-len(x) // SAMPLED_ROWS)]
        kinds: list[list[tuple[int, float, float]]] = [[], [], [], [], []]
        plain, ramps, waves, one_hots, indicators = kinds
        for feature in used.tolist():
            values = sample[:, feature]
            if np.isnan(values).any() and levels[feature] <= MOST_ONE_HOT:
                indicators.append((feature, 0.0, 1.0))
            if levels[feature]:
                seen = np.unique(values[~np.isnan(values)]) if levels[feature] <= MOST_ONE_HOT else values[:0]
                one_hots += [(feature, level, 1.0) for level in seen[int(len(seen) <= 2) :]]
                continue
            plain.append((feature, 0.0, 1.0))
            if kind == "none" or len(points := knots(values, resolution)) < 3:
                continue
            if kind == "piecewise":
                ramps += [(feature, a, 1 / max(b - a, 1e-6)) for a, b in pairwise(points)]
            else:
                slopes = WAVE_SPACING * (np.arange(len(points) - 1) + rng.random() + 0.5)
                waves += [(feature, rng.uniform(0, 2 * np.pi) / slope, slope) for slope in slopes]
        units = np.array([unit for each in kinds for unit in each]).reshape(-1, 3).T
        terms = np.vstack([units[1:], np.zeros(units.shape[1])]).astype(np.float32)
        listed = used[levels[used] > MOST_ONE_HOT]
        ends = np.cumsum([len(each) for each in kinds])
        embedding = cls(units[0].astype(np.intp), ends, terms, listed, _entries(x, levels, listed))
        shaped = embedding._shaped(sample[:: -(-len(sample) // 2048)])[:, : ends[3]]
        terms[2, : ends[3]] = np.nansum(shaped, axis=0) / np.maximum(1, (~np.isnan(shaped)).sum(axis=0))
        return embedding

    @property
    def indicators(self) -> slice:
        return slice(self.ends[3], self.ends[4])

    def fixed(self, x: Floats) -> Floats:
        """(rows, features) -> (rows, units)"""
        units = self._shaped(x)
        units -= self.terms[2]
        np.putmask(units, np.isnan(units), 0)
        return units

    def as_outputs(self, x: Floats) -> Floats:
        """Like `fixed`, but a missing value stays NaN, and there are no indicators."""
        return np.asarray(self._shaped(x) - self.terms[2])[:, : self.ends[3]]

    def looked_up(self, x: Floats) -> Indices:
        """(rows, features) -> (rows, listed features): rows of the table."""
        categories = np.nan_to_num(x[:, self.listed], nan=-1).astype(np.intp)
        return self.entries[np.arange(len(self.listed)), categories]

    def _shaped(self, x: Floats) -> Floats:
        z = x.take(self.sources, axis=1)
        z -= self.terms[0]
        z *= self.terms[1]
        ramps, waves, one_hots, indicators = (z[:, start:end] for start, end in pairwise(self.ends.tolist()))
        ramps.clip(0, 1, ramps)
        np.sin(waves, waves)
        one_hots[...] = 1 - np.minimum(np.abs(one_hots), 1)
        indicators[...] = np.isnan(indicators)
        return z


def _entries(x: Floats, levels: Indices, listed: Indices) -> Indices:
    entries, taken = np.zeros((len(listed), levels[listed].max(initial=0) + 1), np.intp), 0
    for row, values in zip(entries, x[:, listed].T, strict=True):
        is_common = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=len(row)) >= LEAST_ROWS
        row[:] = taken + np.cumsum(is_common) * is_common
        taken += 1 + is_common.sum()
    return entries


@dataclass(frozen=True)
class Binning:
    """Step units' inputs. Each reads one feature, and has a code for each interval between its edges.

    A category's edges lie between the indices, and its codes follow the target's mean there (Micci-Barreca,
    2001). A number with missing values has a second input, in which those are highest, not lowest.
    """

    sources: Indices  # (inputs,)
    edges: Floats  # (inputs, most edges), padded with infinity
    codes: Codes  # (inputs, most edges + 2); the last is for a missing value

    @classmethod
    def learn(cls, x: Floats, levels: Indices, used: Indices, y: Floats, smoothing: float) -> Self:
        """`y` is (outputs, rows). A category's mean is shrunk toward the overall one by `smoothing` rows."""
        inputs = []
        for feature in used.tolist():
            if levels[feature]:
                edges: Floats = np.arange(1, levels[feature]) - 0.5
                orders = _category_orders(x[:, feature], levels[feature], y, smoothing)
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
            spread = (
                order * (CODES - 1) // max(1, order.max())
            )  # so that a coarse grid still parts a few values
            all_edges[at, : len(edges)], codes[at, : len(edges) + 1], codes[at, -1] = (
                edges,
                spread[:-1],
                spread[-1],
            )
        return cls(np.array([feature for feature, _, _ in inputs]), all_edges, codes)

    def equals(self, other: Self) -> bool:
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))

    def of(self, x: Floats) -> Codes:
        """(rows, features) -> (inputs, rows)"""
        values = x.T[self.sources]
        if len(x) <= 8:
            places = (self.edges[:, None] < values[:, :, None]).sum(axis=2)
        else:
            places = np.array(
                [e[e < np.inf].searchsorted(row) for e, row in zip(self.edges, values, strict=True)]
            )
        return np.take_along_axis(self.codes, np.where(np.isnan(values), -1, places), axis=1)


def _edges(values: Floats) -> Floats:
    """Halfway between a quantile and the next value."""
    distinct = np.unique(values[~np.isnan(values)])
    places = distinct.searchsorted(knots(values, CODES - 4)[:-1])
    return np.asarray(distinct[places] / 2 + distinct[places + 1] / 2)


def _category_orders(values: Floats, levels: int, y: Floats, smoothing: float) -> list[Indices]:
    """Ranks of the categories, and last of the missing value."""
    categories = np.nan_to_num(values, nan=levels).astype(np.intp)
    counts = np.bincount(categories, minlength=levels + 1)
    sums = np.array([np.bincount(categories, row - row.mean(), levels + 1) for row in y])
    means = sums / (counts + smoothing) * (counts >= LEAST_ROWS)
    leading = np.linalg.eigh((means * counts) @ means.T)[1][:, -1]
    orders = [np.unique(leading @ means, return_inverse=True)[1]]
    # No one order serves several outputs, and the order of the names often means something.
    return orders if len(y) == 1 or levels <= 2 else [*orders, np.roll(np.arange(levels + 1), -1)]
