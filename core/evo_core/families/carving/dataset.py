"""The dataset of a carving search, and the inputs that its networks read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import with_indicators
from evo_core.data.splits import Fold
from evo_core.families.carving.settings import CarvingSettings
from evo_core.nn.layers import Layer
from evo_core.randomness import stream
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.validation import draw_folds, fold_stream
from evo_core.types import Floats, Indices, Mask

PCA_ROWS = 20_000

MOST_VALIDATION_ROWS = 10_000
HIDDEN_SHARE = 0.2  # of the cells, when a network learns to impute


@dataclass(frozen=True)
class Basis:
    """The inputs' centre and principal axes. On a few dozen of those, a wide first layer costs little."""

    centre: Floats  # (inputs,)
    axes: Floats  # (components, inputs), orthonormal, by falling variance

    @classmethod
    def learn(cls, x: Floats, components: int) -> Self:
        """The centre of `x` (rows, inputs), and its first `components` principal axes."""
        centre = x.mean(axis=0, dtype=float).astype(x.dtype)
        if not components:
            return cls(centre, np.empty((0, len(centre)), x.dtype))
        centred = x[:: -(-len(x) // PCA_ROWS)] - centre
        _, vectors = np.linalg.eigh((centred.T @ centred).astype(float))
        return cls(centre, np.ascontiguousarray(vectors.T[::-1][:components], x.dtype))

    def project(self, x: Floats, components: int) -> Floats:
        """Without components, the inputs are only centred."""
        centred = x - self.centre
        return np.asarray(centred @ self.axes[:components].T) if components else centred

    def patterns(self, first: Layer, components: int) -> Floats:
        """A first layer's weights on the inputs themselves: (units, inputs)."""
        return np.asarray(first.weights.T @ self.axes[:components]) if components else first.weights.T


@dataclass(frozen=True)
class Inputs:
    """How encoded rows become what a network reads."""

    watched: Indices  # the units that have a missing-value indicator
    basis: Basis
    image_shape: tuple[int, ...]  # (height, width, channels), or empty

    @property
    def count(self) -> int:
        """The number of inputs, indicators included."""
        return len(self.basis.centre)

    def of(self, rows: Floats) -> Floats:
        """(rows, units) -> (rows, inputs): the features, with means for missing values, and indicators."""
        features = self.count - len(self.watched)
        return with_indicators(rows[:, :features], self.watched, self.basis.centre[:features])


@dataclass(frozen=True)
class CarvingDataset(Dataset[CarvingSettings]):
    """A table or a file of arrays. Without a target, networks are scored on cells hidden from them."""

    inputs: Inputs
    own_validation: int  # this many of the last rows are the file's own validation set

    @classmethod
    def open(cls, search: Bundle) -> Self:
        """The dataset in the bundle of a search."""
        return cls.from_bundle(search, CarvingSettings)

    def folds(self, count: int | None, final: bool = False) -> list[Fold]:
        """A file's own validation set serves the finalists too, as its author meant it to."""
        rng = fold_stream(self.seed, final)
        if self.own_validation:
            parts = [Fold(*np.split(np.arange(len(self.rows)), [-self.own_validation]))]
        else:
            parts = draw_folds(self.keys, count or 1, self.split, rng, final)
        most = MOST_VALIDATION_ROWS // len(parts)
        return [Fold(part.train, np.sort(rng.permutation(part.validation)[:most])) for part in parts]

    def truth(self, folds: Sequence[Fold]) -> Floats | Indices:
        if self.encoded.schema.targets:
            return super().truth(folds)
        cells = np.vstack([self.validation_set(fold.validation)[1] for fold in folds])
        return np.asarray(cells[~np.isnan(cells)][None])

    def targets(self, rows: Floats) -> Floats:
        """What a network should give for encoded rows: one-hot classes, values, or else the rows."""
        encoded = self.encoded
        if encoded.classes:
            return np.eye(encoded.classes, dtype=np.float32)[encoded.labels(rows)]
        return np.ascontiguousarray(rows[:, encoded.targets]) if encoded.schema.targets else rows

    def validation_set(self, chosen: Indices) -> tuple[Floats, Floats]:
        """Inputs and targets of the chosen rows. Without a target column, the targets are hidden cells."""
        rows = self.rows[chosen]
        if self.encoded.schema.targets:
            return self.inputs.of(rows), self.targets(rows)
        hidden = hidden_cells(rows, self.encoded.owners, stream(self.seed, "hidden cells"))
        return self.inputs.of(np.where(hidden, np.nan, rows)), np.where(hidden, rows, np.nan)


def hidden_cells(rows: Floats, owners: Indices, rng: Generator) -> Mask:
    """Known cells of encoded rows to hide and ask for: a fixed share of each row's, and one at least."""
    is_first = np.diff(owners, prepend=-1) > 0
    is_known = ~np.isnan(rows[:, is_first])
    ranks = np.where(is_known, rng.random(is_known.shape), 2).argsort(axis=1).argsort(axis=1)
    hidden = is_known & (ranks < np.ceil(HIDDEN_SHARE * is_known.sum(axis=1, keepdims=True)))
    return np.asarray(hidden[:, owners])
