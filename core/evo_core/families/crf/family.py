"""The multiscale CRF as a family: its search space, its trainer and its entry points.

Workers import this module and need only NumPy and SciPy, so what the driver alone needs is imported late.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.crf import shapes
from evo_core.families.crf.dataset import BY_MASKS, ImageSet, outlined_classes
from evo_core.families.crf.evaluation import caption_log_loss, evaluate, measure
from evo_core.families.crf.features import (
    SAMPLED_LEAVES,
    Embedding,
    Regions,
    describe_leaves,
    learn_embedding,
    pooled,
)
from evo_core.families.crf.field import Field, Labelling, label
from evo_core.families.crf.learning import Parameters, train
from evo_core.families.crf.regions import Segmentation, grid_side, segment
from evo_core.families.crf.settings import (
    APPEARANCE,
    GROUPS,
    PRESETS,
    CrfGenome,
    ImageSettings,
    ImageSplit,
    Segmenter,
)
from evo_core.families.interface import Family, Findings, Fitness, Prepared, Task
from evo_core.randomness import stream
from evo_core.space.kinds import Gene, Pick, Scale
from evo_core.space.space import GeneSpace
from evo_core.types import Floats

if TYPE_CHECKING:
    from pathlib import Path

    from evo_core.families.crf.model import CrfModel
    from evo_core.plots import Topic


BASELINE: Mapping[str, Any] = {
    **dict.fromkeys(GROUPS, True),
    "segmenter": "superpixels",
    "levels": 5,
    "branching": 3,
    "factor": "noisy_or",
    "shared_weights": False,
    "miss": 0.05,
    "leak": 0.001,
    "overlap": 0.1,
    "l2": 0.3,
    "weak_weight": 1.0,
}
VARIATIONS: Sequence[Mapping[str, Any]] = (
    {},
    {"levels": 2},
    {"overlap": 1.0, "shared_weights": True},
    {"overlap": 1.0, "levels": 6, "branching": 2, "miss": 0.01},
    {"levels": 4, "branching": 4, "miss": 0.01, "l2": 0.05},
    {
        "overlap": 0.01,
        "shared_weights": True,
        "texture": False,
        "gradients": False,
        "position": False,
        "context": False,
    },
)


class CrfSpace(GeneSpace[CrfGenome]):
    def __init__(self, dataset: ImageSet) -> None:
        settings = dataset.settings
        picks = ("segmenter", *GROUPS, "factor", "shared_weights", "overlap")
        genes: dict[str, Gene] = {name: Pick(getattr(settings, name)) for name in picks}
        genes |= {
            "levels": Scale(*settings.levels, "whole"),
            "branching": Scale(*settings.branching, "whole"),
        }
        genes |= {name: Scale(*getattr(settings, name)) for name in ("miss", "leak", "l2", "weak_weight")}
        super().__init__(CrfGenome, genes)
        self._leaves, self._fitness = settings.leaves, dataset.fitness
        self._mixed = len({annotation.mask is None for annotation in dataset.annotations}) == 2

    def build(self, values: Mapping[str, Any]) -> CrfGenome:
        genes = dict(values)
        if not any(genes[group] for group in APPEARANCE):
            genes[next(group for group in APPEARANCE if self.genes[group].nearest(True))] = True
        leaves = self._leaves
        if genes["segmenter"] == "quadtree":
            leaves, genes["branching"] = grid_side(leaves) ** 2, 4
        # A level of fewer than two regions would only repeat the root.
        genes["levels"] = min(genes["levels"], 2 + int(math.log(leaves / 1.99, genes["branching"])))
        inactive = ["branching"] if genes["levels"] == 2 else []
        inactive += ["miss", "leak"] if genes["factor"] == "pairwise" else []
        genes |= {name: self.genes[name].nearest(BASELINE[name]) for name in inactive}
        return CrfGenome(**genes | ({} if self._mixed else {"weak_weight": 1.0}))

    def initial_genomes(self) -> Sequence[CrfGenome]:
        return list(dict.fromkeys(self.near(**{**BASELINE, **changes}) for changes in VARIATIONS))

    def workload(self, genome: CrfGenome) -> tuple[tuple[object, ...], float]:
        nodes = sum(genome.branching**-height for height in range(genome.levels - 1))
        key = (genome.segmenter, genome.groups, genome.levels, genome.branching)
        return key, 1 + nodes * (1 if genome.overlap == 1 else 2.5)

    def describe(self, genome: CrfGenome) -> dict[str, JsonValue]:
        branching = f", branching {genome.branching}" if genome.levels > 2 else ""
        noisy_or = f"noisy-OR, miss {genome.miss:g}, leak {genome.leak:g}"
        weights = "shared by the levels" if genome.shared_weights else "per level"
        weak = f", an image without a mask counts {genome.weak_weight:g}" if self._mixed else ""
        return {
            "regions": f"{genome.segmenter}, {genome.levels} levels{branching}",
            "features": ", ".join(genome.groups),
            "factor": noisy_or if genome.noisy_or else "pairwise",
            "exclusion": "none" if genome.overlap == 1 else f"overlap {genome.overlap:g}",
            "weights": f"{weights}, l2 {genome.l2:g}{weak}",
            "fitness": f"{self._fitness} on the validation images",
        }


LABELLED_TOGETHER = 16  # images
CACHED_FEATURES = 60_000_000  # numbers in each of two caches, unless one setting alone has more


class CrfTrainer:
    """Each cache holds a pure function of its key, so that no result depends on what came before."""

    def __init__(self, dataset: ImageSet) -> None:
        self.dataset = dataset
        self._segmentations = cache(self._segment)
        features = len(dataset.scenes) * dataset.settings.leaves * dataset.settings.dimensions
        bounded = lru_cache(maxsize=min(max(1, CACHED_FEATURES // features), 16))
        self._leaves, self._regions = bounded(self._embed), bounded(self._grow)

    def score(self, genomes: Sequence[CrfGenome]) -> list[Fitness]:
        return [self._score(genome) for genome in genomes]

    def fit(self, genomes: Sequence[CrfGenome]) -> list[Bundle | None]:
        return [self._fit(genome) for genome in genomes]

    def regions(self, genome: CrfGenome) -> list[Regions]:
        return self._regions(genome.segmenter, genome.groups, genome.levels, genome.branching)

    def learn(self, genome: CrfGenome, images: int) -> Parameters:
        """Train on the first `images` images."""
        seen = list(zip(self.regions(genome), self.dataset.annotations, strict=True))
        return train(seen[:images], genome, self.dataset.settings)

    def validate(self, genome: CrfGenome, parameters: Parameters) -> list[Labelling]:
        dataset = self.dataset
        held, background = self.regions(genome)[dataset.training :], dataset.classes.background
        outlined = outlined_classes(dataset.annotations[: dataset.training])
        parts = (held[at : at + LABELLED_TOGETHER] for at in range(0, len(held), LABELLED_TOGETHER))
        return [each for part in parts for each in label(part, parameters, genome, background, outlined)]

    def _score(self, genome: CrfGenome) -> Fitness:
        dataset = self.dataset
        try:
            labellings = self.validate(genome, self.learn(genome, dataset.training))
        except FloatingPointError:
            return math.inf
        truth = dataset.annotations[dataset.training :]
        if dataset.fitness == BY_MASKS:
            return 1 - measure(labellings, truth)["mean_iou"]
        return caption_log_loss(labellings, truth)

    def _fit(self, genome: CrfGenome) -> Bundle | None:
        dataset = self.dataset
        try:
            parameters = self.learn(genome, len(dataset.scenes))
        except FloatingPointError:
            return None
        embedding, _ = self._leaves(genome.segmenter, genome.groups)
        leaves, outlined = dataset.settings.leaves, outlined_classes(dataset.annotations)
        return Field(
            dataset.classes, outlined, dataset.size, leaves, genome, dataset.codebooks, embedding, parameters
        ).to_bundle()

    def _segment(self, segmenter: Segmenter) -> list[Segmentation]:
        return [segment(scene, segmenter, self.dataset.settings.leaves) for scene in self.dataset.scenes]

    def _embed(self, segmenter: Segmenter, groups: tuple[str, ...]) -> tuple[Embedding, list[Floats]]:
        """The embedding, from training images alone, and each image's (leaves, dimensions)."""
        dataset, rng = self.dataset, stream(self.dataset.seed, "embedding")
        images = [
            (*each, groups) for each in zip(dataset.scenes, self._segmentations(segmenter), strict=True)
        ]
        drawn = rng.permutation(dataset.training)[: 5 * SAMPLED_LEAVES // dataset.settings.leaves].tolist()
        described = {at: describe_leaves(*images[at]) for at in drawn}
        embedding = learn_embedding(list(described.values()), dataset.settings.dimensions, rng)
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


class CrfFamily(Family):
    presets = PRESETS

    def prepare(self, task: Task[ImageSettings, ImageSplit], given: object = None) -> Prepared:
        _require_extra()
        from evo_core.families.crf.preparation import prepare

        return prepare(task, given)

    def source_files(self, data: ImageSettings) -> Sequence[Path]:
        if data.source is None or shapes.is_generated(data.source):
            return []
        from evo_core.families.crf.labels import read_listing

        return read_listing(data.source, data).files()

    def space(self, search: Bundle) -> CrfSpace:
        return CrfSpace(ImageSet.from_bundle(search))

    def trainer(self, search: Bundle) -> CrfTrainer:
        return CrfTrainer(ImageSet.from_bundle(search))

    def assess(self, model: CrfModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        return evaluate(model.field, ImageSet.from_bundle(search), test)

    def load(self, model: Bundle) -> CrfModel:
        _require_extra()
        from evo_core.families.crf.model import CrfModel

        return CrfModel(Field.from_bundle(model))

    def plots(self, findings: Findings) -> Sequence[Topic]:
        _require_extra()
        from evo_core.families.crf.plots import topics

        return topics(findings)


def _require_extra() -> None:
    for module, package in (("skimage", "scikit-image"), ("PIL", "Pillow")):
        if find_spec(module) is None:
            raise UserError(f"The family `crf` needs {package}: pip install 'causal-evo[images]'")
