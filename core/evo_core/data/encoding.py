"""From a table's columns to a network's units and back. All of it is learned from training rows.

A number is one unit, a two-valued category is one unit, and any other category has a unit per value.
An unknown cell, or a category that the training rows lack, is NaN in all its units.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal, Self

import numpy as np

from evo_core.data.limits import MAX_CATEGORIES
from evo_core.data.schema import Column, Schema
from evo_core.types import Floats, Indices, Record

Scaling = Literal["standard", "range", "robust"]
SQUASH = 3.0  # robust scaling is linear to about here and logarithmic beyond
FARTHEST = 1e6  # keeps a wild cell within float32 through every product


class Coding(Record):
    """unit = (value - centre) / scale, where a category's value is 1 if the cell holds it and else 0."""

    centres: tuple[float, ...]  # one per unit
    scale: float
    categories: tuple[int, ...] = ()
    squashed: bool = False

    def encode(self, cells: Floats) -> Floats:
        """(rows,) -> (rows, units)"""
        values = cells[:, None]
        if self.categories:
            holds = values == np.array(self.categories)
            values = np.where(holds.any(axis=1, keepdims=True), holds[:, -len(self.centres) :], np.nan)
        with np.errstate(over="ignore"):
            units = np.clip((values - np.array(self.centres)) / self.scale, -FARTHEST, FARTHEST)
        return np.asarray(SQUASH * np.arcsinh(units / SQUASH) if self.squashed else units)

    def decode(self, units: Floats) -> Floats:
        """(rows, units) -> (rows,): a number, or the likeliest category."""
        units = SQUASH * np.sinh(units / SQUASH, dtype=float) if self.squashed else units.astype(float)
        values = units * self.scale + np.array(self.centres)
        if not self.categories:
            return np.asarray(values[:, 0])
        if len(self.categories) == 2:
            values = np.hstack([1 - values, values])
        return np.asarray(np.array(self.categories, float)[values.argmax(axis=1)])


class Encoder(Record):
    codings: tuple[Coding, ...]  # features, then targets

    @classmethod
    def learn(cls, schema: Schema, values: Floats, rows: Indices, scaling: Scaling) -> Self:
        columns = [*schema.features, *schema.targets]
        return cls(
            codings=tuple(
                _coding(column, values[rows, index], scaling, is_target=index >= len(schema.features))
                for index, column in enumerate(columns)
            )
        )

    def spans(self) -> list[slice]:
        """Each column's units."""
        edges = accumulate((len(coding.centres) for coding in self.codings), initial=0)
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def owners(self) -> Indices:
        """Each unit's column."""
        return np.repeat(np.arange(len(self.codings)), [len(coding.centres) for coding in self.codings])

    def encode(self, values: Floats) -> Floats:
        """(rows, columns) -> float32 (rows, units). Columns missing at the end, the targets, are unknown."""
        spans = self.spans()
        units = np.full((len(values), spans[-1].stop), np.nan, np.float32)
        for start in range(0, len(values), 8192):  # in blocks, since each column is a strided read
            block = slice(start, start + 8192)
            for cells, coding, span in zip(values[block].T, self.codings, spans, strict=False):
                units[block, span] = coding.encode(cells)
        return units

    def decode(self, units: Floats) -> Floats:
        pairs = zip(self.codings, self.spans(), strict=True)
        return np.column_stack([coding.decode(units[:, span]) for coding, span in pairs])


def _coding(column: Column, cells: Floats, scaling: Scaling, is_target: bool) -> Coding:
    known = cells[~np.isnan(cells)]
    if column.kind == "numeric":
        return _numeric(known, "standard" if is_target and scaling == "robust" else scaling)
    counts = np.bincount(known.astype(int), minlength=max(1, len(column.categories)))
    if is_target:
        return _signs(range(len(counts)))
    commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    kept = sorted(int(category) for category in commonest if counts[category]) or [0]
    if scaling != "robust":
        return _signs(kept)
    shares = tuple(counts[kept] / max(1, counts[kept].sum()))
    if len(kept) == 2:
        return Coding(centres=shares[1:], scale=0.5, categories=tuple(kept))
    return Coding(centres=shares, scale=0.7, categories=tuple(kept))


def _signs(categories: Sequence[int]) -> Coding:
    """-1 and +1, so that the sign of a unit tells two classes apart."""
    units = 1 if len(categories) == 2 else len(categories)
    return Coding(centres=(0.5,) * units, scale=0.5, categories=tuple(categories))


def _numeric(known: Floats, scaling: Scaling) -> Coding:
    if not len(known) or known.min() == known.max():
        return Coding(centres=(known[0] if len(known) else 0.0,), scale=1.0)
    if scaling == "range":
        return Coding(centres=(known.min() / 2 + known.max() / 2,), scale=known.max() / 2 - known.min() / 2)
    if scaling == "robust":
        # Winsorised moments: outliers cannot shrink the other values to nothing.
        inner = np.clip(known, *np.quantile(known, [0.025, 0.975]))
        known = inner if inner.min() < inner.max() else known
    size = np.abs(known).max()  # dividing by it keeps the squares within range
    mean, deviation = (known / size).mean() * size, (known / size).std() * size
    return Coding(centres=(mean,), scale=deviation, squashed=scaling == "robust")
