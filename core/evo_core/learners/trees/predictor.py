"""Boosted trees as they predict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evo_core.errors import counted
from evo_core.learners.interface import Predictor
from evo_core.learners.rows import FeatureRows
from evo_core.learners.tensors import TensorRows
from evo_core.learners.trees.binning import Binning
from evo_core.learners.trees.boosting import Trees
from evo_core.learners.trees.onnx import codes_of, outputs_of
from evo_core.onnx_graph import Tensor
from evo_core.plots import Layer
from evo_core.types import Floats


@dataclass(frozen=True)
class BoostedTrees(Predictor):
    binning: Binning
    trees: Trees
    start: Floats  # (outputs,)
    is_binary: bool  # then the one output is the log odds

    def scores(self, rows: FeatureRows) -> Floats:
        return self._of_total(self.start + self.trees.outputs(self.binning.of(rows.x)))

    def stages(self, rows: FeatureRows, shares: Sequence[float]) -> Iterator[Floats]:
        codes, total, done = self.binning.of(rows.x), np.tile(self.start, (len(rows), 1)), 0
        for share in shares:
            if (end := max(1, round(share * len(self.trees.tests)))) > done:
                total, done = total + self.trees.first(end, after=done).outputs(codes), end
            yield self._of_total(total)

    def _of_total(self, total: Floats) -> Floats:
        return total * (0.0, 1.0) if self.is_binary else total

    def onnx(self, rows: TensorRows) -> Tensor:
        total = outputs_of(self.trees, codes_of(self.binning, rows.x)) + self.start
        return total * [0, 1] if self.is_binary else total

    def joined(self, others: Sequence[Self]) -> Self | None:
        if not all(self.binning.equals(other.binning) for other in others):
            return None
        models = [self, *others]
        tests = np.concatenate([model.trees.tests for model in models])
        weights = np.concatenate([model.trees.weights for model in models]) / len(models)
        return replace(self, trees=Trees(tests, weights), start=np.mean([m.start for m in models], axis=0))

    def layers(self) -> Sequence[Layer]:
        (trees, splits), depth = self.trees.tests.shape, self.trees.depth
        details = [counted(trees, "tree"), f"of depth {depth}"]
        return [
            Layer("splits", trees * splits, details, shape="square"),
            Layer("leaves", trees * 2**depth, [f"{trees * 2**depth:,}"], shape="square"),
        ]
