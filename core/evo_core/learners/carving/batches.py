"""Batches for training: shuffled, shifted, projected and disturbed, as the genes ask."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from evo_core.batches import drawn_by_weight, shuffled
from evo_core.learners.carving.genes import CarvingGenes
from evo_core.learners.carving.predictor import Basis
from evo_core.types import Floats, Indices

SHUFFLED_STEPS = 1024  # whose rows are drawn at a time
SPARE_DRAWS = 2**16
PATTERNS, HIDDEN_SHARE = 1024, 0.2  # of hidden cells, when a network learns to impute


@dataclass(frozen=True)
class Examples:
    """A training set as a carved network reads it."""

    x: Floats  # (rows, inputs), without missing values
    y: Floats  # (rows, outputs), as `backprop` wants it
    labels: Indices | None  # (rows,) for supervised carving: classes, or bands of a numeric target
    has_classes: bool
    basis: Basis
    batch_size: int
    image_shape: Sequence[int] = ()
    owners: Indices | None = None  # (inputs,) each one's column, if the task is to fill hidden cells
    weights: Floats | None = None  # (rows,) a heavier row comes into more batches

    def only(self, rows: Indices) -> "Examples":
        labels = None if self.labels is None else self.labels[rows]
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], labels=labels, weights=weights)


class Draws:
    """Random numbers drawn once. A slice from a random place is far quicker than fresh ones for each step."""

    def __init__(self, values: Floats, rng: Generator) -> None:
        self._values, self._rng = values, rng

    def take(self, rows: int, columns: int) -> Floats:
        """(rows, columns) of the numbers, from a random place."""
        start = int(self._rng.random() * SPARE_DRAWS)
        return self._values[start : start + rows * columns].reshape(rows, columns)


def uniform(cells: int, rng: Generator) -> Floats:
    """Enough values for `Draws` to serve `cells` at a time."""
    return rng.random(cells + SPARE_DRAWS, np.float32)


def batch_rows(
    rows: int, size: int, steps: int, rng: Generator, weights: Floats | None = None
) -> Iterator[Indices]:
    """For each step, `size` of the row numbers below `rows`, in shuffled passes."""
    for done in range(0, steps, SHUFFLED_STEPS):
        count = min(SHUFFLED_STEPS, steps - done)
        if weights is None:
            yield from shuffled(np.arange(rows), count * size, rng).reshape(count, size)
        else:
            yield from drawn_by_weight(weights, count * size, rng).reshape(count, size)


class BatchLoader:
    """Serves a training set in batches, with the genes' augmentations."""

    def __init__(self, examples: Examples, genes: CarvingGenes, rng: Generator) -> None:
        self.examples, self._genes, self._rng = examples, genes, rng
        # (rows, inputs or components)
        self.plain = examples.basis.project(examples.x)
        size, inputs = examples.batch_size, self.plain.shape[1]
        if genes.noise:
            self._noise = Draws(
                rng.standard_normal(size * inputs + SPARE_DRAWS, np.float32) * genes.noise, rng
            )
        if genes.dropout:
            kept = uniform(size * genes.width, rng) >= genes.dropout
            self._masks = Draws(kept / np.float32(1 - genes.dropout), rng)
        if reach := genes.shift:
            images = examples.x.reshape(len(examples.x), *examples.image_shape[:2], -1)
            padded = np.pad(images, [(0, 0), (reach, reach), (reach, reach), (0, 0)], "edge")
            # (rows, shifts down, shifts right, height, width, channels)
            self._shifted = sliding_window_view(padded, (1, *images.shape[1:]))[:, :, :, 0, 0]
        if examples.owners is not None:
            columns = examples.owners.max() + 1
            ranks = rng.permuted(np.tile(np.arange(columns), (PATTERNS, 1)), axis=1)
            self._hidden = (ranks < HIDDEN_SHARE * columns)[:, examples.owners]

    def batches(self, steps: int, widths: Sequence[int]) -> Iterator[tuple[Floats, Floats, list[Floats]]]:
        """Inputs, wanted outputs, and dropout's mask for each hidden layer."""
        size, drops = self.examples.batch_size, self._genes.dropout > 0
        for rows in batch_rows(len(self.plain), size, steps, self._rng, self.examples.weights):
            yield *self._batch(rows), [self._masks.take(size, width) for width in widths if drops]

    def disturbed(self, rows: Indices) -> tuple[Floats, Floats]:
        """The inputs and wanted outputs of any number of rows, as training would see them."""
        size = self.examples.batch_size
        parts = [self._batch(rows[start : start + size]) for start in range(0, len(rows), size)]
        return np.vstack([x for x, _ in parts]), np.vstack([y for _, y in parts])

    def _batch(self, rows: Indices) -> tuple[Floats, Floats]:
        x, y = self._inputs(rows), self.examples.y.take(rows, axis=0)
        if self._genes.noise:
            x += self._noise.take(*x.shape)
        return x, y

    def _inputs(self, rows: Indices) -> Floats:
        examples, reach = self.examples, self._genes.shift
        if not reach and examples.owners is None:
            return self.plain.take(rows, axis=0)
        if reach:
            down, right = self._rng.integers(2 * reach + 1, size=(2, len(rows)))
            x = self._shifted[rows, down, right].reshape(len(rows), -1)
        else:
            x = examples.x.take(rows, axis=0)
        if examples.owners is not None:
            x = np.where(self._hidden[self._rng.integers(PATTERNS, size=len(rows))], examples.basis.centre, x)
        return examples.basis.project(x)
