"""How the effort is spent. Cost is counted from operations, in seconds of a nominal core, and never timed."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel

from evo_core.data.splits import Fold
from evo_core.errors import UserError
from evo_core.features.statistics import MOST_CLASSES
from evo_core.learners.interface import Learner, Problem, Shape
from evo_core.learners.layout import Layout
from evo_core.learners.registry import Learners, find_learner
from evo_core.learners.roles import INPUT, OUTPUT
from evo_core.tabular.architecture import Architecture
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.settings import PipelineSettings

WIDE_EFFORT = 50  # from here on, the search is laid out for hundreds of workers
REDUCTION = 3  # of the budget from rung to rung, and of the candidates
INITIAL_GENOMES, CHEAP_SHARE = 12, 0.3  # of which this share costs next to nothing
FINAL_SHARE = 0.25  # of effort 1, for the final fit; less of a greater effort, since the model grows slowly
VALIDATION_ROWS, MOST_VALIDATION_ROWS = 2400, 20_000  # wanted at effort 1; in a fold
MOST_FILLED_ROWS = 600  # in a fold of a table without a target
SAMPLE_ROWS = 60_000  # that a trial trains on, at effort 1
LARGE_MEMBERS = 4  # the final fit of a sampled table is worth so many trials on all its rows
PREDICTION_MICROSECONDS = 40


def run_seconds(rows: int, features: int) -> float:
    """The work of effort 1: 10 s at 1,000 rows of 20 features, 72 s at 10,000, and slowly more from there."""
    size = max(750, rows, min(rows * (features / 20) ** 0.6, 10_000)) / 1000
    return float(10 * min(size, 10) ** 0.86 * max(size / 10, 1) ** 0.4 * max(features / 100, 1) ** 0.5)


def search_size(effort: float) -> dict[str, Any]:
    """The default preset's search. It grows more slowly than the effort: the rest buys folds and training."""
    if effort < 1:
        return {"population": max(4, round(12 * effort**0.5)), "generations": 1 + (effort >= 0.3), "rungs": 2}
    if effort < WIDE_EFFORT:
        population, generations = round(12 * effort**0.45), round(2 * effort**0.25)
        return {"population": population, "generations": generations, "rungs": 2 if effort < 4 else 3}
    # A rung is a barrier at which a cluster would wait, so a wide search does not race.
    population, generations = min(round(10 * effort**0.5), 10_000), round(1.27 * effort**0.25)
    lag = 1 + (generations > 5)  # the longest trials and the rounds of columns outlast one generation
    return {"population": population, "generations": generations, "rungs": 1, "lag": lag}


class Plan:
    """The learners and the folds, what a trial and the final model may cost, and what a genome does cost."""

    def __init__(self, dataset: Dataset[PipelineSettings], known: Learners) -> None:
        self.dataset, self.settings, self.layout = dataset, dataset.settings, Layout(dataset.encoded)
        self.has_target, self.known = bool(dataset.encoded.schema.targets), known
        self.folds = _folds(dataset)
        self.train_rows = round(np.mean([len(fold.train) for fold in self.folds]))
        sample = round(SAMPLE_ROWS * dataset.effort**0.7)
        is_sampled = self.train_rows > (sample := max(sample, SAMPLE_ROWS // 6))
        self.sample = sample * is_sampled
        self.allowance, self.final_allowance, self.work = self._allowances()
        if is_sampled:
            self.final_allowance = max(
                self.final_allowance, LARGE_MEMBERS * self.allowance * len(dataset) / sample
            )
        usual = (
            math.inf
            if self.settings.trial_seconds
            else PREDICTION_MICROSECONDS * max(dataset.effort, 1) ** 0.5
        )
        self.prediction_allowance = 1e-6 * (self.settings.prediction_cost or usual)

    def _allowances(self) -> tuple[float, float, float]:
        """For one training, for the final fit, and for the whole run."""
        effort, features, folds = self.dataset.effort, len(self.layout.levels), len(self.folds)
        rows = round(self.sample * 1.25) or len(self.dataset)
        if seconds := self.settings.trial_seconds:
            trial = seconds * (max(rows / 1000, 0.5) * max(self.layout.table.targets.start / 100, 1)) ** 0.5
            return trial / folds, 3 * self.settings.ensemble * trial, 100 * trial
        total, search = effort * run_seconds(rows, features), search_size(effort)
        # A candidate's share of a full trial. One that is promoted goes on from its lower rung.
        raced = (1 + (search["rungs"] - 1) * (1 - 1 / REDUCTION)) / REDUCTION ** (search["rungs"] - 1)
        initial = min(INITIAL_GENOMES, search["population"])
        trials = initial * (1 - CHEAP_SHARE) + raced * (
            search["population"] * search["generations"] - initial
        )
        # A quick run has so few trials that the usual share would pay for one member, and no ensemble.
        is_quick = effort < 1 and not self.sample
        final = total * min(FINAL_SHARE / (effort**0.3 if is_quick else max(effort, 1) ** 0.2), 0.5)
        return (total - final) / trials / folds, final, total

    @cached_property
    def learners(self) -> dict[str, Learner[Any]]:
        """Those of `model.kinds` that can serve. A setting that none of them reads is refused."""
        dataset, settings, given = self.dataset, self.settings, self.settings.for_learners()
        kinds = {name: find_learner(name, self.known) for name in settings.kinds}
        if not self.has_target:
            kinds, need = (
                {name: kind for name, kind in kinds.items() if kind.imputes},
                "learn without a target",
            )
        elif self._must_infer():
            kinds, need = (
                {name: kind for name, kind in kinds.items() if kind.has_roles},
                "have a target as an input",
            )
        if not kinds:
            raise UserError(f"None of the learners in model.kinds ({', '.join(settings.kinds)}) can {need}.")
        for key in given:
            if not any(key in kind.settings_type.model_fields for kind in kinds.values()):
                raise UserError(
                    f"model.{key} would have no effect on the learners in use: {', '.join(kinds)}."
                )
        has_gaps = bool(np.isnan(dataset.values[:: -(-len(dataset) // 20_000)]).any())
        problem = Problem(
            self.layout,
            len(dataset),
            given,
            dataset.effort,
            has_gaps,
            bool(len(dataset.unlabelled)),
            dataset.image_shape,
        )
        return {name: kind(problem) for name, kind in kinds.items()}

    def _must_infer(self) -> bool:
        structure, targets = self.settings.structure, self.dataset.encoded.schema.targets
        if isinstance(structure, dict):
            return any(structure.get(target.name) == "input" for target in targets)
        return (structure or self.settings.direction) == "backward"

    def learner_of(self, architecture: Architecture) -> tuple[Learner[Any], BaseModel]:
        """An architecture's learner, and its genes."""
        learner = self.learners[architecture.learner]
        return learner, architecture.genes_as(learner.genes)

    def words(self, architecture: Architecture) -> str:
        learner, genes = self.learner_of(architecture)
        return learner.words(genes) + ", for the target's logarithm" * (
            architecture.target_transform == "log"
        )

    def shape(self, architecture: Architecture, rows: int | None = None) -> Shape:
        """Of a training on so many rows; by default, of a trial's."""
        table, roles = self.layout.table, architecture.roles
        added = len(architecture.formulas) * (min(table.classes, MOST_CLASSES) if table.classes > 2 else 1)
        return Shape(
            rows or architecture.sample or self.train_rows,
            np.append(self.layout.levels, np.zeros(added, np.intp)),
            table.targets.start + added,
            table.outputs,
            roles.count(INPUT) / len(roles),
            roles.count(OUTPUT) / len(roles),
            INPUT in architecture.sides,
        )

    def growth(self, architecture: Architecture) -> float:
        """What constructed columns multiply an allowance by. The learner makes up for the rest."""
        return float((len(self.shape(architecture).levels) / len(self.layout.levels)) ** 0.3)

    def seconds(self, architecture: Architecture, rows: int | None = None) -> float:
        learner, genes = self.learner_of(architecture)
        return learner.seconds(genes, self.shape(architecture, rows))

    def prediction_seconds(self, architecture: Architecture) -> float:
        learner, genes = self.learner_of(architecture)
        return learner.prediction_seconds(genes, self.shape(architecture))


def _folds(dataset: Dataset[PipelineSettings]) -> list[Fold]:
    """Full cross-validation of a small table, and as many fifths of a large one as the effort calls for."""
    rows, effort = len(dataset), dataset.first_effort or dataset.effort
    fifths = round(5 * VALIDATION_ROWS * effort**0.35 / rows)
    if dataset.settings.folds:
        folds = dataset.folds(dataset.settings.folds)
    elif fifths < 3 and effort < WIDE_EFFORT:
        folds = dataset.folds(5)[-2:] if fifths == 2 else dataset.folds(1)
    else:
        folds = dataset.folds(5 if effort >= 3 or rows <= 600 * effort else 3)
    most = MOST_VALIDATION_ROWS if dataset.encoded.schema.targets else MOST_FILLED_ROWS
    return [thinned(fold, most) for fold in folds]


def thinned(fold: Fold, most: int) -> Fold:
    """With at most so many validation rows."""
    return Fold(fold.train, fold.validation[:: max(1, -(-len(fold.validation) // most))])
