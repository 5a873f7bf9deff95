"""A genome's fitness is its loss on validation rows, after calibration. Finalists learn from all the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median_high

import numpy as np

from core.bundle import Bundle
from core.calibration import fit_sharpness, softmax
from core.carving.backprop import row_losses
from core.carving.feed import Lessons, hidden_cells
from core.carving.genome import Genome
from core.carving.member import Member
from core.carving.network import Network
from core.carving.problem import Problem
from core.carving.recipe import realise
from core.family import Fitness
from core.measures import FOR_CLASSES, FOR_VALUES
from core.randomness import stream
from core.types import Floats, Indices
from core.units import Units

BANDS = 8


@dataclass(frozen=True)
class Validation:
    """What a genome's networks made of their folds' validation rows."""

    predicted: Floats  # (classes or outputs, rows), in the table's own measure
    sharpness: float | None
    rounds: int  # of growth that did best


class CarvingTrainer:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.inputs, self.units = problem, problem.inputs, problem.inputs.units
        self.folds = problem.folds()
        self._x = self.inputs.of(problem.rows)
        self._quizzes = [quiz(problem, fold.validate) for fold in self.folds]
        self.truth = truth_of(problem)

    def score(self, genomes: Sequence[Genome]) -> list[Fitness]:
        """All genomes meet the same folds and random streams, so luck separates them less."""
        measure = (FOR_CLASSES | FOR_VALUES)[self.problem.settings.metric or ""]
        validations = (self._validate(genome, "search") for genome in genomes)
        return [measure(each.predicted, self.truth) if each else np.inf for each in validations]

    def fit(self, genomes: Sequence[Genome]) -> list[Bundle | None]:
        return [self._fit(genome) for genome in genomes]

    def lessons(self, chosen: Indices) -> Lessons:
        units, rows = self.units, self.problem.rows[chosen]
        has_target = bool(units.schema.targets)
        return Lessons(
            x=self._x[chosen],
            y=wanted(self.problem, rows),
            labels=group_labels(units, rows) if has_target else None,
            has_classes=bool(units.classes),
            basis=self.inputs.basis,
            batch_size=self.problem.settings.batch_size or 1,
            image_shape=self.inputs.image_shape,
            owners=None if has_target else units.owners,
        )

    def _fit(self, genome: Genome) -> Bundle | None:
        """On fresh random streams: the search's own would flatter its winners, and make them alike."""
        luck = genome.model_dump_json()
        if (validation := self._validate(genome, luck)) is None:
            return None
        lessons = self.lessons(np.arange(len(self._x)))
        trained = realise(genome, lessons, stream(self.problem.seed, luck, "all"), validation.rounds)
        if not trained.network.is_finite():
            return None
        member = Member(trained.network, genome.components, validation.sharpness).to_bundle()
        held_out = validation.predicted.astype(np.float32 if self.units.classes else float)
        return Bundle({**member.meta, "growth": trained.history}, {**member.arrays, "held_out": held_out})

    def _validate(self, genome: Genome, luck: str) -> Validation | None:
        parts, rounds = [], []
        with np.errstate(all="ignore"):
            for number, (fold, (x, y)) in enumerate(zip(self.folds, self._quizzes, strict=True)):
                x = self.inputs.basis.project(x, genome.components)
                rng = stream(self.problem.seed, luck, number)
                trained = realise(genome, self.lessons(fold.learn), rng, partial(self._loss, x, y))
                outputs = trained.network.outputs(x)
                if not np.isfinite(outputs).all():
                    return None
                parts.append(outputs if self.units.schema.targets else outputs[~np.isnan(y)][:, None])
                rounds.append(trained.best_round)
        scores, best_round = np.vstack(parts).T.astype(float), median_high(rounds)
        if not self.units.classes:
            return Validation(
                self.units.unscale(scores) if self.units.schema.targets else scores, None, best_round
            )
        sharpness = fit_sharpness(scores, self.truth.astype(np.intp))
        return Validation(softmax(sharpness * scores), sharpness, best_round)

    def _loss(self, x: Floats, y: Floats, network: Network) -> float:
        return float(row_losses(network.outputs(x), y, bool(self.units.classes)).mean())


def wanted(problem: Problem, rows: Floats) -> Floats:
    units = problem.inputs.units
    if units.classes:
        return np.eye(units.classes, dtype=np.float32)[units.labels(rows)]
    return np.ascontiguousarray(rows[:, units.targets]) if units.schema.targets else rows


def quiz(problem: Problem, chosen: Indices) -> tuple[Floats, Floats]:
    """Inputs and wanted outputs. Without a target, some cells are hidden, and only those are wanted."""
    inputs, rows = problem.inputs, problem.rows[chosen]
    if inputs.units.schema.targets:
        return inputs.of(rows), wanted(problem, rows)
    hidden = hidden_cells(rows, inputs.units.owners, stream(problem.seed, "hidden cells"))
    return inputs.of(np.where(hidden, np.nan, rows)), np.where(hidden, rows, np.nan)


def truth_of(problem: Problem) -> Floats | Indices:
    """For the validation rows of all the folds, as `core.measures` takes it."""
    units, parts = problem.inputs.units, [fold.validate for fold in problem.folds()]
    if units.schema.targets:
        return units.truth(problem.rows[np.concatenate(parts)])
    cells = np.vstack([quiz(problem, part)[1] for part in parts])
    return np.asarray(cells[~np.isnan(cells)][None])


def group_labels(units: Units, rows: Floats) -> Indices:
    """What supervised carving keeps its groups within: classes, or bands of the first numeric target."""
    if units.classes:
        return units.labels(rows)
    first = rows[:, units.targets.start]
    return np.searchsorted(np.quantile(first, np.arange(1, BANDS) / BANDS), first)
