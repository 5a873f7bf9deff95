"""A feature row for each region: blocks of descriptors, which a genome switches on, and their embedding.

The embedding is Nystrom's approximation of a Gaussian kernel, so a logistic regression on it acts as a kernel
machine. It is turned to its principal axes, which decorrelates the features so that L-BFGS needs few steps.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evo_core.data.privacy import LEAST_ROWS
from evo_core.families.crf.inference import Forest, Levels
from evo_core.families.crf.regions import WORDS, Scene, Segmentation
from evo_core.types import Floats, Indices

REACH = 0.25  # of a leaf's surroundings, as a share of the image
COLOUR_REACH = 8.0  # and the difference in Lab colour at which they fade
LIGHT = np.array([0.5, 1, 1])  # lightness varies more within an object than hue does


class Block(NamedTuple):
    weight: float  # its spread, relative to the other blocks
    values: Floats  # (leaves, columns)


def describe_leaves(scene: Scene, segmentation: Segmentation, groups: Collection[str]) -> list[Block]:
    """Histograms enter by their square roots, which makes their distances Hellinger's."""
    leaf_of, areas = segmentation.leaf_of.ravel(), segmentation.areas[:, None]
    histograms = {
        name: np.bincount(leaf_of * count + scene.words[..., at].ravel(), minlength=len(areas) * count)
        for at, (name, count) in enumerate(WORDS.items())
        if name in groups
    }
    counts = [histogram.reshape(len(areas), -1) for histogram in histograms.values()]
    blocks = [
        Block(0.7 if name == "colour" else 1.0, np.sqrt(each / areas))
        for name, each in zip(histograms, counts, strict=True)
    ]
    means, spreads = _moments(scene, segmentation)
    colours, centres = means[:, :3] * LIGHT, means[:, 3:]
    if "colour" in groups:
        blocks.append(Block(0.5, np.c_[colours, spreads[:, :3]]))
    if "position" in groups:
        extent = np.c_[2 * spreads[:, 3:], np.sqrt(areas / areas.sum())]
        blocks.append(Block(0.5, np.c_[centres[:, 0], np.abs(centres[:, 1] - 0.5), extent]))
    if "context" in groups:
        # Nearby leaves of a like colour are a soft parent, and one that does not depend on the tree.
        places = np.c_[centres / REACH, colours / COLOUR_REACH]
        affinity = np.exp(-np.square(places[:, None] - places).sum(axis=2) / 2)
        words = np.hstack(counts).astype(float)
        blocks.append(Block(1.5, np.sqrt(affinity @ words / (affinity @ areas))))
        blocks.append(Block(1.0, np.broadcast_to(np.sqrt(words.sum(axis=0) / areas.sum()), words.shape)))
    return blocks


def _moments(scene: Scene, segmentation: Segmentation) -> tuple[Floats, Floats]:
    """(leaves, 5) twice: the mean and the spread of L, a, b, and of the way down and the way across."""
    height, width = segmentation.leaf_of.shape
    down, across = np.indices((height, width)).reshape(2, -1) + 0.5
    planes = [*scene.lab.reshape(-1, 3).T.astype(float), down / height, across / width]
    means, squares = (
        np.stack([np.bincount(segmentation.leaf_of.ravel(), plane**power) for plane in planes], axis=1)
        / segmentation.areas[:, None]
        for power in (1, 2)
    )
    return means, np.sqrt(np.maximum(squares - means**2, 0))


SAMPLED_LEAVES = 6000
LANDMARKS_PER_DIMENSION = 3
GAMMA = 0.5  # of the kernel, for descriptors with a total variance of 1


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
    joined = [_joined(blocks) for blocks in images]
    drawn = rng.permutation(sum(map(len, joined)))[:SAMPLED_LEAVES]
    rows, image = np.concatenate(joined)[drawn], np.repeat(range(len(joined)), list(map(len, joined)))[drawn]
    weights, widths = zip(*((block.weight, block.values.shape[1]) for block in images[0]), strict=True)
    variances = np.add.reduceat(rows.var(axis=0, dtype=float), np.cumsum([0, *widths[:-1]]))
    scales = np.array(weights) / np.linalg.norm(weights) / np.sqrt(np.maximum(variances, 1e-4))
    centre, scale = rows.mean(axis=0), np.repeat(scales, widths).astype(np.float32)
    rows = (rows - centre) * scale

    landmarks = _landmarks(rows, image, LANDMARKS_PER_DIMENSION * dimensions)
    strengths, directions = np.linalg.eigh(_kernel(landmarks, landmarks).astype(float))
    whitening = (directions / np.sqrt(np.maximum(strengths, 1e-3))).astype(np.float32)
    similarity = _kernel(rows, landmarks)
    usual = similarity.mean(axis=0)
    expanded = (similarity - usual) @ whitening
    spreads, turn = np.linalg.eigh((expanded.T @ expanded).astype(float) / len(rows))
    length = np.sqrt(max(spreads[-dimensions:].sum(), 1e-4))  # so that one range of l2 suits all data
    axes = whitening @ (turn[:, -dimensions:] / length).astype(np.float32)
    return Embedding(centre, scale, landmarks, axes, usual @ axes)


def _landmarks(rows: Floats, image: Indices, count: int) -> Floats:
    """The model stores them, so each is the mean of like leaves from several images, and no image's own."""
    likeness, images = _kernel(rows[:count], rows), np.unique(image)
    nearest = np.column_stack(
        [at[likeness[:, at].argmax(axis=1)] for at in map(np.flatnonzero, images[:, None] == image)]
    )
    best = np.argsort(-np.take_along_axis(likeness, nearest, 1), kind="stable")[:, :LEAST_ROWS]
    return np.asarray(rows[np.take_along_axis(nearest, best, 1)].mean(axis=1))


class Regions(NamedTuple):
    """One image as the field sees it."""

    leaf_of: Indices  # (height, width)
    tree: Forest
    features: Levels


def pooled(tree: Forest, leaves: Floats, areas: Floats) -> list[Floats]:
    """The features of every level: a region has the mean of its leaves', weighted by area."""
    weights = areas[:, None].astype(leaves.dtype)
    sums = zip(tree.sum_leaves(leaves * weights)[:-1], tree.sum_leaves(weights), strict=False)
    return [*(total / area for total, area in sums), leaves]


def _joined(blocks: Sequence[Block]) -> Floats:
    return np.hstack([block.values for block in blocks], dtype=np.float32)


def _kernel(rows: Floats, landmarks: Floats) -> Floats:
    lengths = np.einsum("nc,nc->n", rows, rows)[:, None] + np.einsum("nc,nc->n", landmarks, landmarks)
    return np.asarray(np.exp(-GAMMA * np.maximum(lengths - 2 * (rows @ landmarks.T), 0)))
