"""From a table's columns to a network's units and back. All of it is learned from training rows.

A number is one unit, a two-valued category is one unit, and any other category has a unit per value.
A missing value, or a category that is rare in the training rows, is NaN in all its units.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal, Self

import numpy as np

from evo_core.data.privacy import rounded_range, too_few_known
from evo_core.data.schema import Column, Schema
from evo_core.io.limits import MAX_CATEGORIES
from evo_core.types import Floats, Indices, Record

Scaling = Literal["standard", "range", "robust"]
SQUASH = 3.0  # robust scaling is linear to about here and logarithmic beyond
TAIL = 0.02501  # that robust scaling clips; at 1/40 itself, rounding would decide about a row
NO_WEIGHT = 1e-9  # of the greatest
FARTHEST = 1e6  # keeps a wild cell within float32 through every product


class Coding(Record):
    """unit = (value - centre) / scale, where a category's value is 1 if the cell holds it and else 0."""

    centres: tuple[float, ...]  # one per unit
    scale: float
    categories: tuple[int, ...] = ()
    squashed: bool = False
    # Nothing was learned about other values of a feature that had at most one, so they must have no effect.
    # In training it held: the one value throughout, that value or none, or no value at all.
    degenerate: Literal["constant", "flag", "empty"] | None = None

    def encode(self, cells: Floats) -> Floats:
        """One column's units, (rows, units)."""
        return _Kernel([self])(cells[:, None])

    def decode(self, units: Floats) -> Floats:
        """Each row's number or likeliest category, (rows,)."""
        units = SQUASH * np.sinh(units / SQUASH, dtype=float) if self.squashed else units.astype(float)
        values = units * self.scale + np.array(self.centres)
        if not self.categories:
            return np.asarray(values[:, 0])
        if len(self.categories) == 2:
            values = np.hstack([1 - values, values])
        return np.asarray(np.array(self.categories, float)[values.argmax(axis=1)])


class _Kernel:
    """Several codings as arrays with an entry for each unit, to encode all columns at once."""

    def __init__(self, codings: Sequence[Coding]) -> None:
        widths = [len(coding.centres) for coding in codings]
        self.starts = np.cumsum([0, *widths])
        self.owners = np.repeat(np.arange(len(codings)), widths)
        self.centres = np.concatenate([coding.centres for coding in codings])
        self.scales = np.repeat([coding.scale for coding in codings], widths)
        self.squashed = np.flatnonzero(np.repeat([coding.squashed for coding in codings], widths))
        self.categorical = np.array([at for at, coding in enumerate(codings) if coding.categories], np.intp)
        # Each categorical column has an entry for each category, and a last one for all others.
        tables = [self._table(codings[at]) for at in self.categorical]
        self.last = np.array([len(table) - 1 for table in tables])[:, None]
        self.table = np.concatenate([np.empty(0), *(table.T.ravel() for table in tables)])
        self.one_hot = np.flatnonzero(np.isin(self.owners, self.categorical))
        self.readers = self.categorical.searchsorted(self.owners[self.one_hot])  # each unit's column
        lengths = self.last[self.readers] + 1
        self.offsets = lengths.cumsum(axis=0) - lengths  # where each unit's entries begin in `table`
        self.numeric = np.flatnonzero(np.repeat([not coding.categories for coding in codings], widths))
        self.flat = np.array([at for at, coding in enumerate(codings) if coding.degenerate], np.intp)
        kinds = [codings[at] for at in self.flat]
        self.usual = np.array([self._usual(coding) for coding in kinds])
        self.is_flag = np.array([coding.degenerate == "flag" for coding in kinds], bool)
        self.least = np.array([0 if coding.categories else -np.inf for coding in kinds])  # below are hashes

    @staticmethod
    def _usual(coding: Coding) -> float:
        return np.nan if coding.degenerate == "empty" else (coding.categories or coding.centres)[0]

    @staticmethod
    def _table(coding: Coding) -> Floats:
        table = np.full((max(coding.categories) + 2, len(coding.centres)), np.nan)
        holds = np.eye(len(coding.categories))[:, -len(coding.centres) :]
        table[list(coding.categories)] = (holds - np.array(coding.centres)) / coding.scale
        return table

    def __call__(self, values: Floats) -> Floats:
        if len(self.flat):
            values = values.astype(float)
            is_known = values[:, self.flat] >= self.least
            values[:, self.flat] = np.where(~is_known & self.is_flag, np.nan, self.usual)
        units = np.empty((len(self.owners), len(values)))  # by unit, so that rows are contiguous
        if len(at := self.numeric):
            with np.errstate(over="ignore"):
                scaled = (values.T[self.owners[at]] - self.centres[at, None]) / self.scales[at, None]
            units[at] = scaled.clip(-FARTHEST, FARTHEST)
            units[self.squashed] = SQUASH * np.arcsinh(units[self.squashed] / SQUASH)
        if len(self.categorical):
            cells = values.T[self.categorical]
            entries = np.where((cells >= 0) & (cells < self.last), cells, self.last).astype(np.intp)
            units[self.one_hot] = self.table.take(entries[self.readers] + self.offsets)
        return units.T


class Encoder(Record):
    """Scales numbers and one-hot encodes categories."""

    codings: tuple[Coding, ...]  # features, then targets

    @classmethod
    def learn(
        cls, schema: Schema, values: Floats, rows: Indices, scaling: Scaling, weights: Floats | None = None
    ) -> Self:
        """Fit an encoder to some rows. `weights` has one for each row of `values`."""
        if weights is not None:
            rows = np.asarray(rows)[weights[rows] > NO_WEIGHT * weights[rows].max()]
            weights = weights[rows] / weights[rows].max() if np.ptp(weights[rows]) else None
        codings = []
        for index, column in enumerate(schema.columns):
            cells, is_target = values[rows, index], index >= len(schema.features)
            is_known = ~np.isnan(cells) if column.kind == "numeric" else cells >= 0
            if column.kind == "numeric" and too_few_known(int(is_known.sum()), len(cells)):
                is_known[:] = False
            known, shares = cells[is_known], None if weights is None else weights[is_known]
            coding = _coding(column, known, shares, scaling, is_target)
            codings.append(coding if is_target else _marked(coding, known, len(cells)))
        return cls(codings=tuple(codings))

    @cached_property
    def _kernel(self) -> _Kernel:
        return _Kernel(self.codings)

    def spans(self) -> list[slice]:
        """Each column's units."""
        edges = accumulate((len(coding.centres) for coding in self.codings), initial=0)
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def owners(self) -> Indices:
        """Each unit's column."""
        return np.repeat(np.arange(len(self.codings)), [len(coding.centres) for coding in self.codings])

    def encode(self, values: Floats) -> Floats:
        """The units of parsed rows: float32, (rows, units)."""
        kernel, width = self._kernel, len(self.codings)
        units = np.empty((len(values), len(kernel.owners)), np.float32)
        step = max(64, 100_000 // len(kernel.owners))  # blocks that stay in the cache
        for start in range(0, len(values), step):
            given = values[start : start + step, :width]
            block = np.full((len(given), width), np.nan)
            block[:, : given.shape[1]] = given
            units[start : start + step] = kernel(block)
        units[:, kernel.starts[min(width, values.shape[1])] :] = np.nan
        return units

    def decode(self, units: Floats) -> Floats:
        """The values that units stand for, (rows, columns)."""
        pairs = zip(self.codings, self.spans(), strict=True)
        return np.column_stack([coding.decode(units[:, span]) for coding, span in pairs])


def _marked(coding: Coding, known: Floats, rows: int) -> Coding:
    if len(known) and known.min() < known.max():
        return coding
    degenerate = "empty" if not len(known) else "constant" if len(known) == rows else "flag"
    return coding.model_copy(update={"degenerate": degenerate})


def _coding(
    column: Column, known: Floats, weights: Floats | None, scaling: Scaling, is_target: bool
) -> Coding:
    if column.kind == "numeric":
        return _numeric(known, weights, "standard" if is_target and scaling == "robust" else scaling)
    counts = np.bincount(known.astype(int), weights, minlength=max(1, len(column.categories)))
    if is_target:
        return _signs(range(len(counts)))
    commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    kept = sorted(int(category) for category in commonest if counts[category]) or [0]
    if scaling != "robust":
        return _signs(kept)
    shares = tuple(counts[kept] / (counts[kept].sum() or 1))
    if len(kept) == 2:
        return Coding(centres=shares[1:], scale=0.5, categories=tuple(kept))
    return Coding(centres=shares, scale=0.7, categories=tuple(kept))


def _signs(categories: Sequence[int]) -> Coding:
    """-1 and +1, so that the sign of a unit tells two classes apart."""
    units = 1 if len(categories) == 2 else len(categories)
    return Coding(centres=(0.5,) * units, scale=0.5, categories=tuple(categories))


def _numeric(known: Floats, weights: Floats | None, scaling: Scaling) -> Coding:
    if not len(known) or known.min() == known.max():
        return Coding(centres=(known[0] if len(known) else 0.0,), scale=1.0)
    if scaling == "range":
        low, high = rounded_range(known)
        return Coding(centres=(low / 2 + high / 2,), scale=high / 2 - low / 2)
    if scaling == "robust":
        # Winsorised moments: outliers cannot shrink the other values to nothing.
        ends = np.quantile(known, [TAIL, 1 - TAIL], method="inverted_cdf", weights=weights)
        inner = np.clip(known, *ends)
        known = inner if inner.min() < inner.max() else known
    size = np.abs(known).max()  # dividing by it keeps the squares within range
    mean = np.average(known / size, weights=weights)
    mean, deviation = mean * size, np.sqrt(np.average((known / size - mean) ** 2, weights=weights)) * size
    return Coding(centres=(mean,), scale=deviation, squashed=scaling == "robust")
