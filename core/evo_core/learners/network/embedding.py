"""How a deep network reads its features."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.data.summaries import without_rare
from evo_core.learners.layout import knots
from evo_core.learners.network.genes import NumberEmbedding
from evo_core.types import Floats, Indices

MOST_ONE_HOT = 16  # categories; a feature with more gets a learned embedding
LEAST_ROWS = 3  # of a category with its own embedding; the rarer ones share one with the missing values
WAVE_SPACING = 0.6  # radians per standard deviation, from one wave's frequency to the next
SAMPLED_ROWS = 20_000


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
            if kind == "none" or len(points := without_rare(values, knots(values, resolution))) < 3:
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
        categories = np.fmax(x[:, self.listed], -1).astype(np.intp)  # -1 for NaN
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
