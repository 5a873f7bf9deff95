"""Columns that look a key up: the target's mean (Micci-Barreca, 2001), a number's mean, and the count."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logit

from evo_core.data.privacy import LEAST_ROWS
from evo_core.data.texts import Texts
from evo_core.features.fitted import Fitted
from evo_core.features.formulas import Count, Group, Target
from evo_core.features.keys import Hasher
from evo_core.features.slots import MOST_SEEN, Levels, Placement, Slots
from evo_core.features.source import Sample, Source
from evo_core.onnx_graph import Tensor
from evo_core.types import Floats, Indices

MOST_CLASSES = 8  # that have a column; the commonest
MOST_SMOOTHING = 200.0  # rows
LARGEST = 1e30  # leaves float32 some room


@dataclass(frozen=True, eq=False)
class Statistic(Fitted):
    """A row of `table` for each slot. The count, where there is one, is the last column, as log(1 + rows)."""

    hasher: Hasher
    slots: Slots
    table: Floats
    has_count: bool
    minuend: int | None  # the column from which a deviation takes the mean

    @classmethod
    def fit(cls, formula: Target | Count | Group, source: Source, sample: Sample) -> tuple[Self, Floats]:
        hasher, is_group = Hasher.of([formula.key], source), isinstance(formula, Group)
        levels, y = Levels.of(hasher(source.values, sample.rows)[:, 0]), _averaged(formula, source, sample)
        is_known = np.asarray(~np.isnan(y).any(axis=1))

        def tabulate(rows: Indices) -> tuple[Placement, Floats]:
            known = rows[is_known[rows]] if is_group else rows
            placement = levels.place(known)
            slots = placement.slots[levels.codes[known]]
            mean, shifts = _shifts(slots, placement, y[known], sample.weights[known])
            if is_group:
                shifts[np.bincount(slots, minlength=placement.size) == 0] = shifts[0] = np.nan
                return placement, shifts + mean
            if source.has_classes:
                shifts = logit(np.clip(mean + shifts, 1e-6, 1 - 1e-6)) - logit(np.clip(mean, 1e-6, 1 - 1e-6))
            counts = np.zeros(placement.size)  # of a fold, as if it had all the rows
            counts[1 + placement.buckets :] = (
                placement.counts[placement.counts >= LEAST_ROWS] * len(y) / len(rows)
            )
            return placement, np.column_stack([shifts, np.log1p(counts)])

        placement, table = tabulate(np.arange(len(y)))
        slots, order = Slots.of([placement])
        is_deviation = isinstance(formula, Group) and formula.statistic == "deviation"
        minuend = source.indices[formula.columns[0]] if is_deviation else None
        fitted = cls(str(formula), hasher, slots, table[order], not is_group, minuend)
        found, seen = np.tile(table[0], (len(y), 1)), np.zeros(len(y), np.intp)
        for fold in sample.folds:
            (placement, table), codes = tabulate(fold.train), levels.codes[fold.validation]
            found[fold.validation], counts = table[placement.slots[codes]], placement.counts[codes]
            seen[fold.validation] = np.minimum(counts, MOST_SEEN) * (counts < LEAST_ROWS)
        return fitted, fitted._finished(found, seen, y[:, 0] if is_deviation else None)

    @property
    def width(self) -> int:
        return int(self.table.shape[1])

    def transform(self, values: Floats, texts: Texts) -> Floats:
        slots, seen = self.slots.find(self.hasher(values))
        own = None if self.minuend is None else np.clip(values[:, self.minuend], -LARGEST, LARGEST)
        return self._finished(self.table[slots[:, 0]], seen[:, 0], own)

    def _finished(self, found: Floats, seen: Indices, own: Floats | None) -> Floats:
        if self.has_count:
            found[:, -1] += np.log1p(seen)
        return (found if own is None else own[:, None] - found).astype(np.float32)

    def onnx(self, values: Tensor) -> Tensor:
        slots, seen = self.slots.onnx(self.hasher.onnx(values))
        found = values.graph.constant(self.table).take(slots.reshape(-1), axis=0)
        if self.has_count:
            added = np.outer(np.log1p(np.arange(MOST_SEEN + 1)), np.eye(self.width)[-1])
            found += values.graph.constant(added).take(seen.reshape(-1), axis=0)
        if self.minuend is not None:
            found = values.take([self.minuend]).clip(-LARGEST, LARGEST) - found
        return found.astype(np.float32)


def _averaged(formula: Target | Count | Group, source: Source, sample: Sample) -> Floats:
    if isinstance(formula, Count):
        return np.empty((len(sample.rows), 0))
    if isinstance(formula, Group):
        numbers = source.values[sample.rows, source.indices[formula.column], None]
        return np.asarray(np.clip(numbers, -LARGEST, LARGEST))
    if source.classes <= MOST_CLASSES:
        return np.asarray(np.clip(source.targets(sample.rows), -LARGEST, LARGEST))
    labels = source.y.ravel().astype(np.intp)
    commonest = np.argsort(-np.bincount(labels[source.has_weight], minlength=source.classes), kind="stable")
    return np.asarray(labels[sample.rows, None] == np.sort(commonest[:MOST_CLASSES]), np.float32)


def _shifts(slots: Indices, placement: Placement, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The overall mean, and each slot's smoothed distance from it, (slots, outputs)."""
    shifts = np.zeros((placement.size, y.shape[1]))
    if not y.size:
        return np.zeros(y.shape[1]), shifts
    mean = weights @ y / weights.sum()
    totals, squares = (_sums(slots, each, placement.size) for each in (weights, weights**2))
    for output, centred in enumerate((y - mean).T):
        sums = _sums(slots, weighted := weights * centred, placement.size)
        variance = weighted @ centred / weights.sum()
        own = slice(1 + placement.buckets, None)
        shifts[1:, output] = (sums / (totals + _smoothing(sums[own], totals[own], squares[own], variance)))[
            1:
        ]
    return mean, shifts


def _sums(slots: Indices, cells: Floats, size: int) -> Floats:
    return np.asarray(np.bincount(slots, cells, size), float)


def _smoothing(sums: Floats, totals: Floats, squares: Floats, variance: float) -> float:
    """Empirical Bayes: the variance within keys over that between them, by the method of moments."""
    between = ((sums**2 - squares * variance) / totals).sum() / max((totals - squares / totals).sum(), 1e-9)
    return float(np.clip(variance / between - 1, 0.1, MOST_SMOOTHING)) if between > 0 else MOST_SMOOTHING
