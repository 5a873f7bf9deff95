"""Scoring genomes on the validation images, and fitting the winner on all that the search may see."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache

from evo_core.bundle import Bundle
from evo_core.families.crf.annotations import outlined_classes
from evo_core.families.crf.dataset import BY_MASKS, Dataset
from evo_core.families.crf.field import Field
from evo_core.families.crf.genome import CrfGenome, Segmenter
from evo_core.families.crf.labelling import Labelling, Regions, label
from evo_core.families.crf.learning.objective import Parameters
from evo_core.families.crf.learning.schedule import train
from evo_core.families.crf.measures import caption_log_loss, measure
from evo_core.families.crf.regions.descriptors import describe_leaves
from evo_core.families.crf.regions.embedding import SAMPLED_LEAVES, Embedding, learn_embedding, pooled
from evo_core.families.crf.regions.segmentation import Segmentation, segment
from evo_core.families.interface import Fitness
from evo_core.randomness import stream
from evo_core.types import Floats

LABELLED_TOGETHER = 16  # images
CACHED_FEATURES = 60_000_000  # numbers in each of two caches, unless one setting alone has more


class CrfTrainer:
    """Each cache holds a pure function of its key, so that no result depends on what came before."""

    def __init__(self, problem: Dataset) -> None:
        self.problem = problem
        self._segmentations = cache(self._segment)
        features = len(problem.scenes) * problem.settings.leaves * problem.settings.dimensions
        bounded = lru_cache(maxsize=min(max(1, CACHED_FEATURES // features), 16))
        self._leaves, self._regions = bounded(self._embed), bounded(self._grow)

    def score(self, genomes: Sequence[CrfGenome]) -> list[Fitness]:
        return [self._score(genome) for genome in genomes]

    def fit(self, genomes: Sequence[CrfGenome]) -> list[Bundle | None]:
        return [self._fit(genome) for genome in genomes]

    def regions(self, genome: CrfGenome) -> list[Regions]:
        return self._regions(genome.segmenter, genome.groups, genome.levels, genome.branching)

    def learn(self, genome: CrfGenome, images: int) -> Parameters:
        """From the first so many images."""
        seen = list(zip(self.regions(genome), self.problem.annotations, strict=True))
        return train(seen[:images], genome, self.problem.settings)

    def validate(self, genome: CrfGenome, parameters: Parameters) -> list[Labelling]:
        problem = self.problem
        held, background = self.regions(genome)[problem.training :], problem.classes.background
        outlined = outlined_classes(problem.annotations[: problem.training])
        parts = (held[at : at + LABELLED_TOGETHER] for at in range(0, len(held), LABELLED_TOGETHER))
        return [each for part in parts for each in label(part, parameters, genome, background, outlined)]

    def _score(self, genome: CrfGenome) -> Fitness:
        problem = self.problem
        try:
            labellings = self.validate(genome, self.learn(genome, problem.training))
        except FloatingPointError:
            return math.inf
        truth = problem.annotations[problem.training :]
        if problem.fitness == BY_MASKS:
            return 1 - measure(labellings, truth)["mean_iou"]
        return caption_log_loss(labellings, truth)

    def _fit(self, genome: CrfGenome) -> Bundle | None:
        problem = self.problem
        try:
            parameters = self.learn(genome, len(problem.scenes))
        except FloatingPointError:
            return None
        embedding, _ = self._leaves(genome.segmenter, genome.groups)
        leaves, outlined = problem.settings.leaves, outlined_classes(problem.annotations)
        return Field(
            problem.classes, outlined, problem.size, leaves, genome, problem.codebooks, embedding, parameters
        ).to_bundle()

    def _segment(self, segmenter: Segmenter) -> list[Segmentation]:
        return [segment(scene, segmenter, self.problem.settings.leaves) for scene in self.problem.scenes]

    def _embed(self, segmenter: Segmenter, groups: tuple[str, ...]) -> tuple[Embedding, list[Floats]]:
        """The embedding, from training images alone, and each image's (leaves, dimensions)."""
        problem, rng = self.problem, stream(self.problem.seed, "embedding")
        images = [
            (*each, groups) for each in zip(problem.scenes, self._segmentations(segmenter), strict=True)
        ]
        drawn = rng.permutation(problem.training)[: 5 * SAMPLED_LEAVES // problem.settings.leaves].tolist()
        described = {at: describe_leaves(*images[at]) for at in drawn}
        embedding = learn_embedding(list(described.values()), problem.settings.dimensions, rng)
        return embedding, [
            embedding(described.get(at) or describe_leaves(*image)) for at, image in enumerate(images)
        ]

    def _grow(
        self, segmenter: Segmenter, groups: tuple[str, ...], levels: int, branching: int
    ) -> list[Regions]:
        found = []
        for pieces, leaves in zip(
            self._segmentations(segmenter), self._leaves(segmenter, groups)[1], strict=True
        ):
            tree = pieces.tree(levels, branching)
            found.append(Regions(pieces.leaf_of, tree, pooled(tree, leaves, pieces.areas)))
        return found
