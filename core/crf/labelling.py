"""From a trained field to the classes of an image and of its pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.crf.annotations import BACKGROUND
from core.crf.genome import CrfGenome
from core.crf.inference.forest import Forest, Levels
from core.crf.inference.loopy import Exclusion, infer
from core.crf.learning.objective import Parameters
from core.crf.regions.scenes import Pixels
from core.types import Floats, Indices

TOLERANCE = 1e-4  # of the messages; no label changes below it


class Regions(NamedTuple):
    """One image as the field sees it."""

    leaf_of: Indices  # (height, width)
    tree: Forest
    features: Levels


class Labelling(NamedTuple):
    probabilities: Floats  # (classes,) that each is somewhere in the image
    mask: Pixels  # (height, width) codes
    converged: bool


def label(
    images: Sequence[Regions], parameters: Parameters, genome: CrfGenome, background: bool
) -> list[Labelling]:
    forest = Forest.joined([image.tree for image in images])
    by_level = zip(*(parameters.scores(image.features) for image in images), strict=True)
    scores = [np.concatenate(level, dtype=float) for level in by_level]
    posterior = infer(
        forest, parameters.factor(genome.noisy_or), Exclusion(genome.overlap, TOLERANCE), scores
    )
    roots, leaves = posterior.beliefs.marginals[0], posterior.beliefs.marginals[-1]
    codes = (1 + leaves.argmax(axis=1)).astype(np.uint8)
    if background:
        codes[leaves.max(axis=1) < 0.5] = BACKGROUND
    by_image = np.split(codes, np.cumsum([image.tree.sizes[-1] for image in images]))
    return [
        Labelling(root, own[image.leaf_of], bool(converged))
        for image, root, own, converged in zip(images, roots, by_image, posterior.converged, strict=False)
    ]
