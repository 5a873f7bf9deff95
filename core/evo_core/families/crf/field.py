"""A trained field, and how it labels an image and its pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from evo_core.bundle import Bundle
from evo_core.families.crf.dataset import BACKGROUND, Classes
from evo_core.families.crf.features import Embedding, Regions, describe_leaves, pooled
from evo_core.families.crf.inference import Exclusion, Forest, infer
from evo_core.families.crf.learning import Parameters
from evo_core.families.crf.regions import Codebooks, Pixels, scene_of, segment
from evo_core.families.crf.settings import CrfGenome
from evo_core.serialisation import pack, unpack
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Mask

TOLERANCE = 1e-4  # of the messages; no label changes below it
# A class that no mask has shown is drawn if the image is this likely to hold it, and then on the leaves
# that reach this share of its surest one.
LEAST_PRESENCE, PEAK_SHARE = 0.3, 0.2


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


@dataclass(frozen=True)
class Field:
    classes: Classes
    outlined: Mask  # (classes,) which it has seen in a mask
    size: int  # the longer side of the images that it takes
    leaves: int
    genome: CrfGenome
    codebooks: Codebooks = field(metadata={"key": "codebook"})
    embedding: Embedding
    parameters: Parameters

    def label(self, image: Pixels) -> Labelling:
        """One image at a time, so that no answer depends on the other images in a folder."""
        genome = self.genome
        with one_blas_thread():
            scene = scene_of(image, self.codebooks, self.leaves)
            pieces = segment(scene, genome.segmenter, self.leaves)
            tree = pieces.tree(genome.levels, genome.branching)
            features = pooled(
                tree, self.embedding(describe_leaves(scene, pieces, genome.groups)), pieces.areas
            )
            regions = Regions(pieces.leaf_of, tree, features)
            return label([regions], self.parameters, genome, self.classes.background, self.outlined)[0]

    def to_bundle(self) -> Bundle:
        parts = {"embedding": self.embedding._asdict(), "parameters": self.parameters._asdict()}
        own = pack(self, without=parts)
        arrays = {f"{part}/{name}": array for part, named in parts.items() for name, array in named.items()}
        return Bundle(own.meta, {**own.arrays, **arrays})

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        embedding = Embedding(**bundle.arrays_under("embedding/"))
        parameters = Parameters(**bundle.arrays_under("parameters/"))
        return unpack(cls, bundle, embedding=embedding, parameters=parameters)
