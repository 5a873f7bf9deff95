"""From a trained field to the classes of an image and of its pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evo_core.families.crf.annotations import BACKGROUND
from evo_core.families.crf.genome import CrfGenome
from evo_core.families.crf.inference.forest import Forest, Levels
from evo_core.families.crf.inference.loopy import Exclusion, infer
from evo_core.families.crf.learning.objective import Parameters
from evo_core.families.crf.regions.scenes import Pixels
from evo_core.types import Floats, Indices, Mask

TOLERANCE = 1e-4  # of the messages; no label changes below it
# A class that no mask has shown is drawn if the image is this likely to hold it, and then on the leaves
# that reach this share of its surest one.
LEAST_PRESENCE, PEAK_SHARE = 0.3, 0.2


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
    images: Sequence[Regions], parameters: Parameters, genome: CrfGenome, background: bool, outlined: Mask
) -> list[Labelling]:
    """`outlined` (classes,) says which classes the field has seen in a mask."""
    forest = Forest.joined([image.tree for image in images])
    by_level = zip(*(parameters.scores(image.features) for image in images), strict=True)
    scores = [np.concatenate(level, dtype=float) for level in by_level]
    posterior = infer(
        forest, parameters.factor(genome.noisy_or), Exclusion(genome.overlap, TOLERANCE), scores
    )
    roots, leaves = posterior.beliefs.marginals[0], posterior.beliefs.marginals[-1]
    by_image = np.split(leaves, np.cumsum([image.tree.sizes[-1] for image in images]))
    return [
        Labelling(root, leaf_codes(root, own, background, outlined)[image.leaf_of], bool(converged))
        for image, root, own, converged in zip(images, roots, by_image, posterior.converged, strict=False)
    ]


def leaf_codes(root: Floats, leaves: Floats, background: bool, outlined: Mask) -> Pixels:
    """(leaves,) from the marginals of one image: the likeliest class, unless that is too unlikely."""
    best = leaves.argmax(axis=1)
    codes: Pixels = (1 + best).astype(np.uint8)
    if background:
        # One leaf is enough to explain a caption or a box, so these teach which leaves are the likelier
        # but not how likely. For such a class, a bar of 1/2 would leave nearly every mask empty.
        bars = np.where(root < LEAST_PRESENCE, np.inf, PEAK_SHARE * leaves.max(axis=0))
        bars[outlined] = 0.5
        codes[leaves.max(axis=1) < bars[best]] = BACKGROUND
    return codes
