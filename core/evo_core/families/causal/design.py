"""Extra input units that a genome may ask for. They belong to a column, and are inputs when it is.

An *indicator* is 1 where its column is unknown. A numeric column's *bins* are ramps between its quantiles,
with which one hidden layer learns steps and kinks (Gorishniy, Rubachev and Babenko, 2022). They come with
two *tails*, the logarithm of the distance from each end of the column's range, where rows are few and
functions often steep.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.types import Floats, Indices

BINS = 6
TAIL_ZOOM = 100  # a tail is linear over a hundredth of the range, and logarithmic from there on


@dataclass(frozen=True)
class FeatureExpansion:
    watched: Indices  # (indicators,) the unit whose holes each one marks
    binned: Indices  # (bins,) the unit that each ramp reads
    ramps: Floats  # (3, bins): where it starts, its slope, and its mean
    tailed: Indices
    tails: Floats  # like `ramps`

    @classmethod
    def learn(cls, units: EncodedSchema, rows: Floats) -> Self:
        rows = rows[:: max(1, len(rows) // 20_000)]
        is_first = np.diff(units.owners, prepend=-1) > 0
        watched = np.flatnonzero(is_first & ~units.is_target & np.isnan(rows).any(axis=0))
        ramps, tails = [], []
        for unit in np.flatnonzero(~units.is_category & ~units.is_target):
            known = rows[~np.isnan(rows[:, unit]), unit]
            knots = _knots(known)
            for start, width in zip(knots[:-1], np.diff(knots), strict=True):
                ramps.append((unit, start, 1 / width, _ramp((known - start) / width).mean()))
            if len(knots) and len(np.unique(known)) > BINS + 1:
                for start, end in (knots[[0, -1]], knots[[-1, 0]]):
                    slope = TAIL_ZOOM / (end - start)
                    tails.append((unit, start, slope, _tail((known - start) * slope).mean()))
        by_ramp, by_tail = (np.array(each, np.float32).reshape(-1, 4).T for each in (ramps, tails))
        return cls(watched, by_ramp[0].astype(np.intp), by_ramp[1:], by_tail[0].astype(np.intp), by_tail[1:])

    def only(self, indicators: bool, bins: bool) -> Self:
        holes, shapes = slice(None if indicators else 0), slice(None if bins else 0)
        ramps, tails = (
            (self.binned[shapes], self.ramps[:, shapes]),
            (self.tailed[shapes], self.tails[:, shapes]),
        )
        return type(self)(self.watched[holes], *ramps, *tails)

    def sources(self, units: int) -> Indices:
        """For each unit of an expanded row, the plain unit that it comes from."""
        return np.concatenate([np.arange(units), self.watched, self.binned, self.tailed])

    def expand(self, rows: Floats) -> Floats:
        """(..., units) -> (..., units + extras). An unknown becomes 0, its mean: units are centred."""
        parts = [rows, np.isnan(rows[..., self.watched])]
        for shape, read, (start, slope, mean) in (
            (_ramp, self.binned, self.ramps),
            (_tail, self.tailed, self.tails),
        ):
            parts.append(shape((rows[..., read] - start) * slope) - mean)
        expanded = np.concatenate(parts, axis=-1)
        np.putmask(expanded, np.isnan(expanded), 0)
        return expanded

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        return cls(**{field.name: bundle.arrays[field.name] for field in fields(cls)})


def _ramp(position: Floats) -> Floats:
    return np.clip(position, 0, 1)


def _tail(distance: Floats) -> Floats:
    return np.asarray(np.log1p(np.maximum(distance, -0.5)) / 2)


def _knots(known: Floats) -> Floats:
    """Quantiles; half of them are of the distinct values, so that a column of mostly zeros gets bins too."""
    distinct = np.unique(known.round(4))
    if len(distinct) < 3:
        return distinct[:0]
    if len(distinct) <= BINS + 1:
        return distinct
    even = np.repeat(distinct, max(1, len(known) // len(distinct)))
    knots = np.quantile(np.concatenate([known.round(4), even]), np.linspace(0, 1, BINS + 1), method="nearest")
    return np.unique(knots)
