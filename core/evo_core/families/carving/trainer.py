"""A genome's fitness is its loss on validation rows, after calibration. Finalists learn from all the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median_high

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.evaluation.calibration import fit_inverse_temperature, softmax
from evo_core.evaluation.metrics import FOR_CLASSES, FOR_VALUES
from evo_core.families.carving.dataset import Dataset
from evo_core.families.carving.feed import TrainingSet, hidden_cells
from evo_core.families.carving.genome import Genome
from evo_core.families.carving.member import Member
from evo_core.families.carving.recipe import realise
from evo_core.families.interface import Fitness
from evo_core.nn.backprop import row_losses
from evo_core.nn.layers import Network
from evo_core.randomness import stream
from evo_core.types import Floats, Indices

BANDS = 8


@dataclass(frozen=True)
class Validation:
    """What a genome's networks made of their folds' validation rows."""

    predicted: Floats  # (classes or outputs, rows), in the table's own measure
    inverse_temperature: float | None
    rounds: int  # of growth that did best


class CarvingTrainer:
    def __init__(self, problem: Dataset) -> None:
        self.problem, self.inputs, self.units = problem, problem.inputs, problem.inputs.units
        self.folds = problem.folds()
        self._x = self.inputs.of(problem.rows)
        self._quizzes = [quiz(problem, fold.validation) for fold in self.folds]
        self.truth = truth_of(problem)

    def score(self, genomes: Sequence[Genome]) -> list[Fitness]:
        """All genomes meet the same folds and random streams, so luck separates them less."""
        measure = (FOR_CLASSES | FOR_VALUES)[self.problem.settings.metric or ""]
        validations = (self._validate(genome, "search") for genome in genomes)
        return [measure(each.predicted, self.truth) if each else np.inf for each in validations]

    def fit(self, genomes: Sequence[Genome]) -> list[Bundle | None]:
        return [self._fit(genome) for genome in genomes]

    def training_set(self, chosen: Indices) -> TrainingSet:
        units, rows = self.units, self.problem.rows[chosen]
        has_target = bool(units.schema.targets)
        return TrainingSet(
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
        seed_key = genome.model_dump_json()
        if (validation := self._validate(genome, seed_key)) is None:
            return None
        training_set = self.training_set(np.arange(len(self._x)))
        trained = realise(genome, training_set, stream(self.problem.seed, seed_key, "all"), validation.rounds)
        if not trained.network.is_finite():
            return None
        member = Member(trained.network, genome.components, validation.inverse_temperature).to_bundle()
        held_out = validation.predicted.astype(np.float32 if self.units.classes else float)
        return Bundle({**member.meta, "growth": trained.history}, {**member.arrays, "held_out": held_out})

    def _validate(self, genome: Genome, seed_key: str) -> Validation | None:
        parts, rounds = [], []
        with np.errstate(all="ignore"):
            for number, (fold, (x, y)) in enumerate(zip(self.folds, self._quizzes, strict=True)):
                x = self.inputs.basis.project(x, genome.components)
                rng = stream(self.problem.seed, seed_key, number)
                trained = realise(genome, self.training_set(fold.train), rng, partial(self._loss, x, y))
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
        inverse_temperature = fit_inverse_temperature(scores, self.truth.astype(np.intp))
        return Validation(softmax(inverse_temperature * scores), inverse_temperature, best_round)

    def _loss(self, x: Floats, y: Floats, network: Network) -> float:
        return float(row_losses(network.outputs(x), y, bool(self.units.classes)).mean())


def wanted(problem: Dataset, rows: Floats) -> Floats:
    units = problem.inputs.units
    if units.classes:
        return np.eye(units.classes, dtype=np.float32)[units.labels(rows)]
    return np.ascontiguousarray(rows[:, units.targets]) if units.schema.targets else rows


def quiz(problem: Dataset, chosen: Indices) -> tuple[Floats, Floats]:
    """Inputs and wanted outputs. Without a target, some cells are hidden, and only those are wanted."""
    inputs, rows = problem.inputs, problem.rows[chosen]
    if inputs.units.schema.targets:
        return inputs.of(rows), wanted(problem, rows)
    hidden = hidden_cells(rows, inputs.units.owners, stream(problem.seed, "hidden cells"))
    return inputs.of(np.where(hidden, np.nan, rows)), np.where(hidden, rows, np.nan)


def truth_of(problem: Dataset) -> Floats | Indices:
    """For the validation rows of all the folds, as `evo_core.evaluation.metrics` takes it."""
    units, parts = problem.inputs.units, [fold.validation for fold in problem.folds()]
    if units.schema.targets:
        return units.truth(problem.rows[np.concatenate(parts)])
    cells = np.vstack([quiz(problem, part)[1] for part in parts])
    return np.asarray(cells[~np.isnan(cells)][None])


def group_labels(units: EncodedSchema, rows: Floats) -> Indices:
    """What supervised carving keeps its groups within: classes, or bands of the first numeric target."""
    if units.classes:
        return units.labels(rows)
    first = rows[:, units.targets.start]
    return np.searchsorted(np.quantile(first, np.arange(1, BANDS) / BANDS), first)
