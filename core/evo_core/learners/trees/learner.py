"""The genes of boosted trees, their cost, and their training."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from evo_core.bundle import Bundle
from evo_core.learners.genes import SMALL_TABLE, Ladder, Length, most_steps, preparation_seconds, two_digits
from evo_core.learners.interface import Course, Learner, Shape
from evo_core.learners.layout import Layout
from evo_core.learners.rows import TrainingSet
from evo_core.learners.trees.binning import Binning
from evo_core.learners.trees.boosting import Growth, Trees, grow
from evo_core.learners.trees.predictor import BoostedTrees
from evo_core.serialisation import unpack
from evo_core.space.kinds import Pick, Scale
from evo_core.types import Floats, Record

HIGHEST_RATE = 0.25

# Starts that did well on many tables and make different mistakes.
USUAL = {
    "trees": 1500,
    "depth": 6,
    "total_rate": 16,
    "penalty": 1.0,
    "cuts": 64,
    "input_share": 1.0,
    "row_share": 0.7,
    "symmetric": False,
    "smoothing": 10,
}
SYMMETRIC = USUAL | {"symmetric": True, "total_rate": 40, "cuts": 128, "input_share": 0.8}
FINE = USUAL | {"depth": 8, "total_rate": 30, "cuts": 32, "input_share": 0.4, "penalty": 3.0}
GENTLE = USUAL | {"trees": 256, "depth": 4, "total_rate": 8, "cuts": 32, "input_share": 0.35, "penalty": 30.0}


class TreeGenes(Record):
    """Those of `Growth`, but for two."""

    trees: int
    depth: int
    total_rate: float  # the learning rate times the trees, so that fewer trees still learn as much
    penalty: float
    cuts: int
    input_share: float
    row_share: float
    symmetric: bool
    smoothing: float  # rows that pull a category's mean toward the overall one


class TreeLearner(Learner[TreeGenes]):
    genes, resumes, stops_early = TreeGenes, True, True
    quick: ClassVar = USUAL | {"trees": 128, "depth": 5, "input_share": 0.5, "penalty": 10.0, "cuts": 32}

    def ranges(self) -> Mapping[str, Any]:
        return {
            "trees": Length(128, 4096, "whole"),
            "depth": Pick((2, 3, 4, 5, 6, 7, 8), (1, 1, 2, 2, 3, 2, 2)),
            "total_rate": Ladder(4, 128),
            "penalty": Pick((1.0, 0.1, 0.3, 3.0, 10.0, 30.0)),
            "cuts": Scale(8, 128, "doubling"),
            "input_share": Ladder(0.12, 1),
            "row_share": Pick((0.7, 0.5, 0.9)),
            "symmetric": (False, True),
            "smoothing": Pick((10.0, 1.0, 100.0)),
        }

    def starts(self) -> Sequence[Mapping[str, Any]]:
        return [SYMMETRIC, USUAL] if self.problem.rows <= SMALL_TABLE else [USUAL, SYMMETRIC, GENTLE, FINE]

    def share(self) -> float:
        return 3

    def affordable(self, genes: TreeGenes, shape: Shape, seconds: float) -> TreeGenes:
        fixed = preparation_seconds(shape.rows, len(shape.levels))
        most = two_digits(most_steps(seconds, fixed, self._tree_seconds(genes, shape)))
        return genes.model_copy(update={"trees": min(genes.trees, max(10, int(most)))})

    def seconds(self, genes: TreeGenes, shape: Shape) -> float:
        return preparation_seconds(shape.rows, len(shape.levels)) + genes.trees * self._tree_seconds(
            genes, shape
        )

    def _tree_seconds(self, genes: TreeGenes, shape: Shape) -> float:
        inputs = max(1, genes.input_share * len(shape.levels))
        counted = inputs * genes.row_share * (4 + 1.2 * genes.depth)
        each_row = 15 + 20 * self._outputs + (5 if genes.symmetric else 9) * genes.depth + counted
        histograms = 9 * 2.0**genes.depth * inputs * genes.cuts
        return (80_000 * (1 + genes.depth) + shape.rows * each_row + histograms) * 1e-9

    def prediction_seconds(self, genes: TreeGenes, shape: Shape) -> float:
        each_tree = 1.2 + 1.3 * self._outputs + 0.3 * genes.depth + 0.025 * 2.0**genes.depth
        return (40 * len(shape.levels) + genes.trees * each_tree) * 1e-9

    @property
    def _outputs(self) -> int:
        table = self.problem.layout.table
        return 1 if table.classes == 2 else table.outputs

    def fit(self, genes: TreeGenes, data: TrainingSet, course: Course, rng: Generator) -> BoostedTrees:
        is_binary, earlier = data.classes == 2, course.start
        y = np.ascontiguousarray(data.y[:, int(is_binary) :].T)
        binning = earlier.binning if earlier else Binning.learn(data, y, genes.smoothing)
        start, codes = earlier.start if earlier else _prior(y, data), binning.of(data.x)
        scores = start[:, None] + (earlier.trees.outputs(codes).T if earlier else 0 * y)
        how = Growth(
            trees=course.steps(genes.trees),
            rate=min(genes.total_rate / genes.trees, HIGHEST_RATE),
            **genes.model_dump(exclude={"trees", "total_rate", "smoothing"}),
        )
        trees = grow(codes, y, scores, data.weights, bool(data.classes), how, rng)
        if earlier:
            trees = Trees(
                np.vstack([earlier.trees.tests, trees.tests]),
                np.vstack([earlier.trees.weights, trees.weights]),
            )
        return BoostedTrees(binning, trees, start, is_binary)

    @classmethod
    def load(cls, bundle: Bundle, layout: Layout) -> BoostedTrees:
        return unpack(BoostedTrees, bundle)

    @classmethod
    def words(cls, genes: TreeGenes) -> str:
        return f"boosted {'symmetric ' * genes.symmetric}trees of depth {genes.depth}"


def _prior(y: Floats, data: TrainingSet) -> Floats:
    """(outputs,) the scores before the first tree."""
    mean = np.average(y, axis=1, weights=data.weights).astype(float)
    if not data.classes:
        return np.asarray(mean)
    shares = mean.clip(1e-4, 1 - 1e-4)
    return np.asarray(np.log(shares / (1 - shares) if data.classes == 2 else shares))
