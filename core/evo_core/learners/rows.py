"""The rows that a learner predicts, and those that it learns from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from evo_core.learners.layout import Layout
from evo_core.learners.roles import INPUT, OUTPUT
from evo_core.types import Floats, Indices


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """Rows of a table, in two forms. Both are float32, with NaN for a missing value.

    Args:
        layout: What each feature is. `layout.levels` has its number of categories, or 0 for a number.
        x: (rows, features): scaled numbers, and categories by their index. Do not change it.
    """

    layout: Layout
    x: Floats

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def units(self) -> Floats:
        """(rows, units): the same with the commonest categories one-hot, and then NaN for the targets."""
        return self.layout.units(self.x)


@dataclass(frozen=True, eq=False)
class TrainingSet(FeatureRows):
    """Rows with their targets.

    Args:
        layout: See `FeatureRows`.
        x: See `FeatureRows`.
        y: (rows, outputs): classes one-hot, or standardised numbers. Without a target, `units`.
        weights: (rows,) what multiplies each row's loss, with a mean of 1; None if all weigh alike.
        roles: A letter for each feature column: `i` for an input, `o` for an output and `-` for unused.
        sides: Likewise for each target. Only a learner with `has_roles` meets other than `o`.
        positions: (rows,) from 0 to 1. To hold rows out as the run's split asks, take the highest.
        unlabelled: (other rows, features) without a target.
        memo: For what a learner computes from these rows alone and wants to find again.
    """

    y: Floats
    weights: Floats | None
    roles: str
    sides: str
    positions: Floats
    unlabelled: Floats
    memo: dict[object, Any] = field(default_factory=dict)

    def only(self, rows: Indices) -> Self:
        """Return some of the rows.

        Args:
            rows: Their places.
        """
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self, x=self.x[rows], y=self.y[rows], weights=weights, positions=self.positions[rows], memo={}
        )

    @property
    def classes(self) -> int:
        """The number of classes, or 0 for numbers."""
        return self.layout.table.classes

    @property
    def inputs(self) -> Indices:
        """The places in `x` to learn from."""
        return self.layout.with_role(self.roles, INPUT)

    @property
    def outputs(self) -> Indices:
        """The places in `x` that a causal network explains."""
        return self.layout.with_role(self.roles, OUTPUT)

    @property
    def input_units(self) -> Indices:
        """The places in `units` to learn from."""
        columns = [at for at, role in enumerate(self.roles) if role == INPUT]
        return np.flatnonzero(np.isin(self.layout.encoded.owners, columns))
