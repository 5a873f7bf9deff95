"""The genomes that the search may try on one set of images."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import JsonValue

from evo_core.families.crf.dataset import Dataset
from evo_core.families.crf.genome import APPEARANCE, GROUPS, CrfGenome
from evo_core.families.crf.regions.segmentation import grid_side
from evo_core.genes.kinds import Gene, Pick, Scale
from evo_core.genes.space import GeneSpace

USUAL: Mapping[str, Any] = {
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
    def __init__(self, problem: Dataset) -> None:
        settings = problem.settings
        picks = ("segmenter", *GROUPS, "factor", "shared_weights", "overlap")
        genes: dict[str, Gene] = {name: Pick(getattr(settings, name)) for name in picks}
        genes |= {
            "levels": Scale(*settings.levels, "whole"),
            "branching": Scale(*settings.branching, "whole"),
        }
        genes |= {name: Scale(*getattr(settings, name)) for name in ("miss", "leak", "l2", "weak_weight")}
        super().__init__(CrfGenome, genes)
        self._leaves, self._fitness = settings.leaves, problem.fitness
        self._mixed = len({note.mask is None for note in problem.annotations}) == 2

    def build(self, values: Mapping[str, Any]) -> CrfGenome:
        genes = dict(values)
        if not any(genes[group] for group in APPEARANCE):
            genes[next(group for group in APPEARANCE if self.genes[group].nearest(True))] = True
        leaves = self._leaves
        if genes["segmenter"] == "quadtree":
            leaves, genes["branching"] = grid_side(leaves) ** 2, 4
        # A level of fewer than two regions would only repeat the root.
        genes["levels"] = min(genes["levels"], 2 + int(math.log(leaves / 1.99, genes["branching"])))
        idle = ["branching"] if genes["levels"] == 2 else []
        idle += ["miss", "leak"] if genes["factor"] == "pairwise" else []
        genes |= {name: self.genes[name].nearest(USUAL[name]) for name in idle}
        return CrfGenome(**genes | ({} if self._mixed else {"weak_weight": 1.0}))

    def founders(self) -> Sequence[CrfGenome]:
        return list(dict.fromkeys(self.near(**{**USUAL, **changes}) for changes in VARIATIONS))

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
