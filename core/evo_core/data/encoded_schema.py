"""An encoded table as a network sees it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evo_core.data.encoding import Encoder
from evo_core.data.schema import Schema
from evo_core.types import Floats, Indices, Mask


@dataclass(frozen=True)
class EncodedSchema:
    """Where a table's columns lie among a network's units: features first, targets last."""

    schema: Schema
    encoder: Encoder

    @cached_property
    def owners(self) -> Indices:
        """(units,) the column of each."""
        return self.encoder.owners()

    @cached_property
    def is_first(self) -> Mask:
        """(units,) whether each is the first unit of its column."""
        return np.diff(self.owners, prepend=-1) > 0

    @cached_property
    def is_target(self) -> Mask:
        """(units,) whether each belongs to a target."""
        return self.owners >= len(self.schema.features)

    @cached_property
    def targets(self) -> slice:
        """The units of the targets."""
        return slice(int((~self.is_target).sum()), len(self.owners))

    @cached_property
    def is_category(self) -> Mask:
        """(units,) whether each belongs to a categorical column."""
        return np.array([bool(coding.categories) for coding in self.encoder.codings])[self.owners]

    @cached_property
    def scales(self) -> Floats:
        """(units,) what the centred values were divided by."""
        return np.array([coding.scale for coding in self.encoder.codings])[self.owners]

    @cached_property
    def centres(self) -> Floats:
        """(units,) the value that each encodes as 0."""
        return np.concatenate([coding.centres for coding in self.encoder.codings])

    @cached_property
    def class_codes(self) -> Floats:
        """(classes, target units); no rows unless the task is classification."""
        coding = self.encoder.codings[-1]
        if self.schema.task != "classification":
            return np.empty((0, len(self.schema.targets)), np.float32)
        return coding.encode(np.array(coding.categories, float)).astype(np.float32)

    @property
    def classes(self) -> int:
        """The number of classes; 0 unless the task is classification."""
        return len(self.class_codes)

    @property
    def outputs(self) -> int:
        """How many numbers a model gives for a row: one per class or target, or else one per unit."""
        return self.classes or len(self.schema.targets) or len(self.owners)

    def labels(self, rows: Floats) -> Indices:
        """Each row's class index."""
        return self.encoder.codings[-1].decode(rows[:, self.targets]).astype(np.intp)

    def unscale(self, targets: Floats) -> Floats:
        """Numeric targets in the table's own units."""
        return np.asarray(targets * self.scales[self.targets, None] + self.centres[self.targets, None])

    def truth(self, rows: Floats) -> Indices | Floats:
        """The targets as the metrics take them: class indices (rows,), or values (targets, rows)."""
        return self.labels(rows) if self.classes else self.unscale(rows[:, self.targets].T)

    def indicator_units(self, rows: Floats) -> Indices:
        """The units that need a missing-value indicator: the first of each feature that is ever missing."""
        return np.flatnonzero(self.is_first & ~self.is_target & np.isnan(rows).any(axis=0))


def with_indicators(rows: Floats, watched: Indices, fill: Floats | float = 0.0) -> Floats:
    """Fill in missing values, and append indicators that are 1 where a value was missing.

    >>> with_indicators(np.array([[2.0, np.nan], [3.0, 4.0]]), np.array([1])).tolist()
    [[2.0, 0.0, 1.0], [3.0, 4.0, 0.0]]
    """
    is_missing = np.isnan(rows)
    return np.concatenate([np.where(is_missing, fill, rows), is_missing[..., watched]], axis=-1)
