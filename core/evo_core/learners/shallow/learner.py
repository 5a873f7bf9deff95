"""The range of a shallow network's genes, where its search starts, and what it costs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from evo_core.bundle import Bundle
from evo_core.learners.genes import SMALL_TABLE, most_steps, preparation_seconds, two_digits
from evo_core.learners.interface import Course, Learner, Predictor, Shape
from evo_core.learners.layout import Layout
from evo_core.learners.roles import INPUT
from evo_core.learners.rows import TrainingSet
from evo_core.learners.shallow.genes import ShallowGenes, ShallowSettings, default_batch_size
from evo_core.learners.shallow.imputer import MOST_GROUPS, Imputer, train_imputers
from evo_core.learners.shallow.predictor import DESCENT_STEPS, ShallowNetworks
from evo_core.learners.shallow.training import Replicas, train_networks
from evo_core.serialisation import unpack
from evo_core.space.kinds import Pick, Scale
from evo_core.types import Floats

LONGEST = 4096  # steps
USUAL = ShallowGenes().model_dump()
# One start for sharp effects, and one for a smooth function with little noise.
BINNED = USUAL | {
    "hidden": 64,
    "learning_rate": 0.01,
    "steps": 512,
    "noise": 0.0,
    "bins": True,
    "indicators": True,
}
PRECISE = USUAL | {
    "learning_rate": 0.04,
    "weight_decay": 0.003,
    "sparsity": 0.005,
    "noise": 0.0,
    "bins": True,
    "steps": LONGEST,
    "dropout": 0.0,
    "activation": "squareplus",
}


class ShallowLearner(Learner[ShallowGenes]):
    genes, settings_type, resumes, has_roles, imputes = ShallowGenes, ShallowSettings, True, True, True
    settings: ShallowSettings

    def ranges(self) -> Mapping[str, Any]:
        settings = self.settings
        is_idle = not self.problem.has_gaps and False in settings.indicators
        return {
            "hidden": Scale(*settings.hidden, "doubling"),
            "learning_rate": Scale(*settings.learning_rate or (0.003, 0.1)),
            "activation": Pick(settings.activation or ("relu", "squareplus")),
            "steps": Scale(*settings.steps or (64, LONGEST), "doubling"),
            "weight_decay": Scale(*settings.weight_decay or (0.001, 3.0)),
            "sparsity": Scale(*settings.sparsity),
            "noise": Pick(settings.noise),
            "dropout": Pick(settings.dropout or (0.0, 0.1, 0.25)),
            "indicators": Pick((False,) if is_idle else settings.indicators),
            "bins": Pick(settings.bins),
        }

    def starts(self) -> Sequence[Mapping[str, Any]]:
        backward = USUAL | {"sides": INPUT}
        is_small = self.problem.rows <= SMALL_TABLE
        return [USUAL, PRECISE, backward, BINNED] if is_small else [BINNED, USUAL, PRECISE, backward]

    def share(self) -> float:
        return 6 if self.problem.rows <= SMALL_TABLE else 0.5

    def is_length_open(self) -> bool:
        return not self.settings.steps

    def affordable(self, genes: ShallowGenes, shape: Shape, seconds: float) -> ShallowGenes:
        changes: dict[str, Any] = {}
        if not shape.input_share:  # these genes would have no effect
            changes = {"indicators": False, "bins": False, "dropout": 0.0, "noise": 0.0}
        if not self.settings.steps:
            fixed = preparation_seconds(shape.rows, len(shape.levels))
            most = two_digits(most_steps(seconds, fixed, self._step_seconds(genes, shape)))
            changes["steps"] = min(genes.steps, max(32, int(most)))
        return genes.model_copy(update=changes)

    def seconds(self, genes: ShallowGenes, shape: Shape) -> float:
        steps = genes.steps * self._step_seconds(genes, shape)
        networks = 1 if self.problem.layout.table.schema.targets else min(MOST_GROUPS, len(shape.levels))
        return preparation_seconds(shape.rows, len(shape.levels)) + networks * steps

    def _step_seconds(self, genes: ShallowGenes, shape: Shape) -> float:
        inputs, outputs = _units(genes, shape)
        each_row = genes.hidden * (0.09 * inputs + 0.12 * outputs + 2.2) + 2 * inputs + 2.5 * outputs
        return (25_000 + self._batch_size * each_row + 3 * genes.hidden * (inputs + outputs)) * 1e-9

    def prediction_seconds(self, genes: ShallowGenes, shape: Shape) -> float:
        inputs, outputs = _units(genes, shape)
        tries = (self.problem.layout.table.classes or DESCENT_STEPS) if shape.infers else 1
        return (7 * inputs + tries * (genes.hidden * (0.1 * (inputs + outputs) + 5) + 25 * outputs)) * 1e-9

    @property
    def _batch_size(self) -> int:
        return self.settings.batch_size or default_batch_size(self.problem.rows)

    def fit(self, genes: ShallowGenes, data: TrainingSet, course: Course, rng: Generator) -> Predictor:
        return self.fit_together(genes, [data], [course], rng)[0]

    def fit_together(
        self, genes: ShallowGenes, sets: Sequence[TrainingSet], courses: Sequence[Course], rng: Generator
    ) -> Sequence[Predictor]:
        first, course, ends = sets[0], courses[0], np.cumsum([len(data) for data in sets])
        encoded, weights = first.layout.encoded, [data.weights for data in sets if data.weights is not None]
        units, members = (
            np.vstack([_with_targets(data) for data in sets]),
            np.split(np.arange(ends[-1]), ends[:-1]),
        )
        replicas = Replicas(
            encoded, units, members, self._batch_size, np.hstack(weights) if weights else None
        )
        rate = genes.learning_rate * course.rate_share
        genes = genes.model_copy(update={"steps": course.steps(genes.steps), "learning_rate": rate})
        starts = [each.start for each in courses if each.start]
        if not encoded.schema.targets:
            return train_imputers(genes, replicas, rng, starts)
        stack = train_networks(genes, first.roles + first.sides, replicas, rng, starts)
        return [stack[at : at + 1] for at in range(len(sets))]

    @classmethod
    def load(cls, bundle: Bundle, layout: Layout) -> Predictor:
        kind = ShallowNetworks if layout.table.schema.targets else Imputer
        return unpack(kind, bundle, encoded=layout.encoded)

    @classmethod
    def words(cls, genes: ShallowGenes) -> str:
        return f"a shallow network of {genes.hidden} units"


def _units(genes: ShallowGenes, shape: Shape) -> tuple[int, int]:
    inputs = bool(shape.input_share) * (shape.units + 8 * int((shape.levels == 0).sum()) * genes.bins)
    return inputs + 1, bool(shape.output_share) * shape.units + shape.outputs


def _with_targets(data: TrainingSet) -> Floats:
    encoded, units = data.layout.encoded, data.layout.units(data.x)
    if encoded.schema.targets:
        units[:, encoded.targets] = data.y @ encoded.class_codes if encoded.classes else data.y
    return units
