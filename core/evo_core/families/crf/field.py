"""A trained field, with all that it takes to get from pixels to classes."""

from dataclasses import dataclass
from typing import Self

from evo_core.bundle import Bundle
from evo_core.families.crf.annotations import Classes
from evo_core.families.crf.genome import CrfGenome
from evo_core.families.crf.labelling import Labelling, Regions, label
from evo_core.families.crf.learning.objective import Parameters
from evo_core.families.crf.regions.descriptors import describe_leaves
from evo_core.families.crf.regions.embedding import Embedding, pooled
from evo_core.families.crf.regions.scenes import Codebooks, Pixels, scene_of
from evo_core.families.crf.regions.segmentation import segment
from evo_core.threads import one_blas_thread
from evo_core.types import Mask


@dataclass(frozen=True)
class Field:
    classes: Classes
    outlined: Mask  # (classes,) which it has seen in a mask
    size: int  # the longer side of the images that it takes
    leaves: int
    genome: CrfGenome
    codebooks: Codebooks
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
        records = {"classes": self.classes.model_dump(), "genome": self.genome.model_dump()}
        parts = {
            "codebook": self.codebooks,
            "embedding": self.embedding._asdict(),
            "parameters": self.parameters._asdict(),
        }
        arrays = {f"{part}/{name}": array for part, named in parts.items() for name, array in named.items()}
        return Bundle(
            {"size": self.size, "leaves": self.leaves, **records}, {"outlined": self.outlined, **arrays}
        )

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        return cls(
            Classes.model_validate(bundle.meta["classes"]),
            bundle.arrays["outlined"],
            bundle.meta["size"],
            bundle.meta["leaves"],
            CrfGenome.model_validate(bundle.meta["genome"]),
            bundle.arrays_under("codebook/"),
            Embedding(**bundle.arrays_under("embedding/")),
            Parameters(**bundle.arrays_under("parameters/")),
        )
