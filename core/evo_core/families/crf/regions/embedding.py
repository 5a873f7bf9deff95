"""A fixed non-linear expansion of the descriptors, in which a logistic regression acts as a kernel machine.

It is Nystrom's approximation of a Gaussian kernel, turned to its principal axes. That leaves the features
uncorrelated, so that L-BFGS needs few steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evo_core.families.crf.inference.forest import Forest
from evo_core.families.crf.regions.descriptors import Block
from evo_core.types import Floats

SAMPLED_LEAVES = 6000
LANDMARKS_PER_DIMENSION = 3
SHARPNESS = 0.5  # of the kernel, for descriptors with a total variance of 1


class Embedding(NamedTuple):
    centre: Floats  # (columns,)
    scale: Floats  # (columns,)
    landmarks: Floats  # (landmarks, columns)
    axes: Floats  # (landmarks, dimensions)
    origin: Floats  # (dimensions,)

    def __call__(self, blocks: Sequence[Block]) -> Floats:
        rows = (_joined(blocks) - self.centre) * self.scale
        return _kernel(rows, self.landmarks) @ self.axes - self.origin


def learn_embedding(images: Sequence[Sequence[Block]], dimensions: int, rng: Generator) -> Embedding:
    rows = rng.permutation(np.concatenate([_joined(blocks) for blocks in images]))[:SAMPLED_LEAVES]
    weights, widths = zip(*((block.weight, block.values.shape[1]) for block in images[0]), strict=True)
    variances = np.add.reduceat(rows.var(axis=0, dtype=float), np.cumsum([0, *widths[:-1]]))
    scales = np.array(weights) / np.linalg.norm(weights) / np.sqrt(np.maximum(variances, 1e-4))
    centre, scale = rows.mean(axis=0), np.repeat(scales, widths).astype(np.float32)
    rows = (rows - centre) * scale

    landmarks = rows[: LANDMARKS_PER_DIMENSION * dimensions].copy()
    strengths, directions = np.linalg.eigh(_kernel(landmarks, landmarks).astype(float))
    whitening = (directions / np.sqrt(np.maximum(strengths, 1e-3))).astype(np.float32)
    likeness = _kernel(rows, landmarks)
    usual = likeness.mean(axis=0)
    expanded = (likeness - usual) @ whitening
    spreads, turn = np.linalg.eigh((expanded.T @ expanded).astype(float) / len(rows))
    length = np.sqrt(max(spreads[-dimensions:].sum(), 1e-4))  # so that one range of l2 suits all data
    axes = whitening @ (turn[:, -dimensions:] / length).astype(np.float32)
    return Embedding(centre, scale, landmarks, axes, usual @ axes)


def pooled(tree: Forest, leaves: Floats, areas: Floats) -> list[Floats]:
    """The features of every level: a region has the mean of its leaves', weighted by area."""
    weights = areas[:, None].astype(leaves.dtype)
    sums = zip(tree.sum_leaves(leaves * weights)[:-1], tree.sum_leaves(weights), strict=False)
    return [*(total / area for total, area in sums), leaves]


def _joined(blocks: Sequence[Block]) -> Floats:
    return np.hstack([block.values for block in blocks], dtype=np.float32)


def _kernel(rows: Floats, landmarks: Floats) -> Floats:
    lengths = np.einsum("nc,nc->n", rows, rows)[:, None] + np.einsum("nc,nc->n", landmarks, landmarks)
    return np.asarray(np.exp(-SHARPNESS * np.maximum(lengths - 2 * (rows @ landmarks.T), 0)))
