"""The table that columns are made from, and the inner folds that keep a row's target out of its columns."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from evo_core.data.schema import Schema
from evo_core.data.splits import Fold
from evo_core.data.texts import Texts
from evo_core.randomness import stream
from evo_core.types import Floats, Indices, Mask

Kept = TypeVar("Kept")

FOLDS, TIME_BLOCKS = 5, 8
NO_WEIGHT = 1e-9  # of the mean weight


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows of a source, all with weight. Folds index into `rows`; the earliest rows are in none."""

    rows: Indices
    weights: Floats  # their mean is 1
    folds: list[Fold]


@dataclass(frozen=True, eq=False)
class Source:
    """A table without its test rows. It remembers what does not depend on the target."""

    schema: Schema
    values: Floats  # (rows, features or more)
    texts: Texts
    y: Floats | Indices  # (rows,) class indices, or (rows, targets) numbers
    has_classes: bool
    weights: Floats | None = None
    groups: Indices | None = None
    times: Indices | None = None
    seed: int = 0
    _memory: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def remembered(self, name: Hashable, make: Callable[[], Kept]) -> Kept:
        if name not in self._memory:
            self._memory[name] = make()
        kept: Kept = self._memory[name]
        return kept

    @cached_property
    def indices(self) -> dict[str, int]:
        """Each feature's place in `values`."""
        return {column.name: index for index, column in enumerate(self.schema.features)}

    @cached_property
    def has_weight(self) -> Mask:
        if self.weights is None:
            return np.ones(len(self.values), bool)
        return np.asarray(self.weights > NO_WEIGHT * self.weights.mean())

    @cached_property
    def classes(self) -> int:
        """0 for a target of numbers."""
        return len(self.schema.targets[0].categories) if self.has_classes else 0

    @property
    def width(self) -> int:
        """Of a score. Two classes have one logit."""
        return self.y[:1].size if not self.has_classes else self.classes if self.classes > 2 else 1

    def targets(self, rows: Indices) -> Floats:
        """(rows, width): numbers, or whether the row has the class."""
        y = self.y[rows].reshape(len(rows), -1)
        if not self.has_classes:
            return y.astype(float)
        return np.asarray(y == np.arange(self.classes)[-self.width :], np.float32)

    def sample(self, rows: Indices) -> Sample:
        """Those of the rows that have weight, in folds that learn only from what the split allows."""
        rows = rows[self.has_weight[rows]]
        weights = (
            np.ones(len(rows)) if self.weights is None else self.weights[rows] / self.weights[rows].mean()
        )
        groups = None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]
        if self.times is None:
            owners = np.arange(len(rows)) if groups is None else groups
            block = stream(self.seed, "inner folds").permutation(owners.max() + 1)[owners] % FOLDS
            parts = [(block != k, block == k) for k in range(FOLDS)]
        else:
            times = self.times[rows]
            block = np.sort(times).searchsorted(times) * TIME_BLOCKS // len(rows)
            parts = [(block < k, block == k) for k in range(TIME_BLOCKS)]
            if groups is not None:
                parts = [(train & ~np.isin(groups, groups[held]), held) for train, held in parts]
        folds = [Fold(np.flatnonzero(a), np.flatnonzero(b)) for a, b in parts if a.any() and b.any()]
        return Sample(rows, weights, folds)
