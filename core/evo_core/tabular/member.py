"""One genome as a member of the final model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from evo_core.bundle import Bundle
from evo_core.learners.interface import Predictor
from evo_core.learners.layout import Layout
from evo_core.learners.registry import Learners, find_learner
from evo_core.learners.rows import FeatureRows
from evo_core.nn.neighbours import Neighbours
from evo_core.serialisation import pack, unpack
from evo_core.tabular.architecture import Architecture, Head
from evo_core.tabular.calibration import softmax
from evo_core.tabular.targets import TargetScale
from evo_core.types import Floats


@dataclass(frozen=True)
class Member:
    """A genome's predictors, which differ in their seeds. Their scores are averaged."""

    architecture: Architecture
    words: str
    head: Head
    scale: TargetScale
    calibration: Floats  # (1,) the inverse temperature, or (targets,) an offset of the scores
    predictors: Sequence[Predictor] = ()
    neighbours: Neighbours | None = None  # in the layers of the first predictor

    @cached_property
    def joined(self) -> Sequence[Predictor]:
        first, *others = self.predictors
        return [one] if others and (one := first.joined(others)) else self.predictors

    def predict(self, rows: FeatureRows) -> Floats:
        """(rows, outputs): probabilities, values in the table's units, or without a target all the units."""
        has_classes = bool(rows.layout.table.classes)
        scores = sum(predictor.scores(rows) for predictor in self.joined) / np.float64(len(self.joined))
        answers = calibrated(np.asarray(scores, float), self.calibration, has_classes)
        if self.neighbours and self.head.layer is not None:
            found = self.neighbours.nearest(self.predictors[0].hidden(rows, self.head.layer))
            votes = self.neighbours.vote(*found, self.head.power, self.head.count)
            answers = mixed(answers, votes, self.head.own_weight)
        return answers if has_classes else self.scale.decode(answers)

    def to_bundle(self) -> Bundle:
        own = pack(self, without=["predictors", "neighbours"])
        parts = [each.to_bundle() for each in self.predictors] + [
            pack(each) for each in [self.neighbours] if each
        ]
        return Bundle({**own.meta, "seeds": len(self.predictors)}, own.arrays).holding("parts", parts)

    @classmethod
    def from_bundle(cls, bundle: Bundle, layout: Layout, known: Learners) -> Self:
        bare, parts = unpack(cls, bundle, predictors=(), neighbours=None), bundle.parts("parts")
        learner, seeds = find_learner(bare.architecture.learner, known), bundle.meta["seeds"]
        neighbours = next((unpack(Neighbours, part) for part in parts[seeds:]), None)
        return replace(
            bare, predictors=[learner.load(part, layout) for part in parts[:seeds]], neighbours=neighbours
        )


def calibrated(scores: Floats, calibration: Floats, has_classes: bool) -> Floats:
    return softmax(calibration * scores.T).T if has_classes else scores + calibration


def mixed(answers: Floats, votes: tuple[Floats, Floats], own_weight: float) -> Floats:
    return np.asarray((votes[0] + own_weight * answers) / (votes[1] + own_weight))
