"""What each leaf of an image looks like, in blocks that a genome switches on and off."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from evo_core.families.crf.regions.scenes import WORDS, Scene
from evo_core.families.crf.regions.segmentation import Segmentation
from evo_core.types import Floats

REACH = 0.25  # of a leaf's surroundings, as a share of the image
LIKENESS = 8.0  # and the difference in Lab colour at which they fade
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
        places = np.c_[centres / REACH, colours / LIKENESS]
        kinship = np.exp(-np.square(places[:, None] - places).sum(axis=2) / 2)
        words = np.hstack(counts).astype(float)
        blocks.append(Block(1.5, np.sqrt(kinship @ words / (kinship @ areas))))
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
