"""A table's trials, fold by fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.families.tabular.columns import ColumnSearch, Pool
from evo_core.families.tabular.final_fit import Candidate, FinalFit
from evo_core.families.training import CrossValidation, Fitness, Part, Selection, Standing, Validated
from evo_core.learners.roles import INPUT, OUTPUT, UNUSED, departures
from evo_core.serialisation import pack, unpack
from evo_core.tabular import trial
from evo_core.tabular.architecture import Architecture, Head
from evo_core.tabular.decision import loss
from evo_core.tabular.ensemble_model import EnsembleModel
from evo_core.tabular.folds import FoldName
from evo_core.tabular.jobs import Job, Recipe, checked_rows
from evo_core.tabular.space import Genome, TableSpace
from evo_core.tabular.training import Training
from evo_core.tasks import Asking
from evo_core.types import Floats, Indices

LEAST_PART_ROWS = 400  # smaller folds stay together: alone, each would be too small to calibrate on


@dataclass(frozen=True)
class OutOfFold:
    predicted: Floats  # (outputs, rows)
    head: Head
    calibration: Floats


class Pipeline(CrossValidation[Genome]):
    """`CrossValidation` explains the methods."""

    def __init__(self, space: TableSpace, imputes: bool = True) -> None:
        self.space, self.plan, self.training = space, space.plan, Training(space.plan)
        self.dataset, self.settings = self.plan.dataset, self.plan.settings
        self.kept = min(round(24 * max(1, self.dataset.effort) ** 0.4), 150)
        self.final, self._columns = FinalFit(self.training, imputes), ColumnSearch(space, self.training)

    def kind(self, genome: Genome) -> str:
        return self.space.architecture(genome).learner

    def review(self, standing: Standing[Genome]) -> Asking[JsonValue]:
        memory: Any = standing.memory or {}
        pool = Pool.model_validate(memory.get("pool", {}))
        # A raised effort affords larger models, which breeding would take many generations to reach.
        is_raised = (
            standing.generation > 0 and pool.effort != self.dataset.effort and bool(self.dataset.first_effort)
        )
        inherited = self.space.architecture(standing.leaders[0]).formulas if standing.leaders else ()
        pool = yield from self._columns.review(pool, inherited)
        return {"pool": pool.model_dump(mode="json"), "is_raised": is_raised}

    def amend(self, genomes: Sequence[Genome], standing: Standing[Genome]) -> Sequence[Genome]:
        memory: Any = standing.memory
        genomes = [*genomes, *(self.space.initial_genomes() if memory["is_raised"] else ())]
        return list(self._columns.deal(Pool.model_validate(memory["pool"]), genomes, standing.leaders))

    def parts(self, genome: Genome, budget: float) -> list[Part]:
        (groups, share), seconds = self._rung(budget), self.plan.seconds(self.space.architecture(genome))
        return [Part(share, share * seconds * len(names)) for names in groups]

    def _rung(self, budget: float) -> tuple[list[list[FoldName]], float]:
        """Each part's folds, and the share of the training. A lower budget cuts the folds first."""
        names: list[FoldName] = [("search", number) for number in range(len(self.plan.folds))]
        if len(self.plan.folds[0].validation) < LEAST_PART_ROWS:  # so few rows would rank by chance
            return [names], budget
        if (folds := budget * len(names)) < 0.55:
            return [names[:1]], folds
        return [[name] for name in names[: round(folds)]], 1.0

    def validate(
        self, genome: Genome, part: int, shares: Sequence[float], start: Bundle | None
    ) -> Bundle | None:
        training, architecture, names = self.training, self.space.architecture(genome), self._rung(1)[0][part]
        learner, starts = self.plan.learners[architecture.learner], []
        for name, state in zip(names, start.parts("states") if start else (), strict=False):
            starts.append(learner.load(state, training.preprocessor(architecture.formulas, name).layout))
        with np.errstate(all="ignore"):
            models, sets = trial.train(
                training, architecture, names, shares, start.meta["share"] if start else 0, starts
            )
            if (validation := trial.validate(training, architecture, names, models, sets)) is None:
                return None
        states = [model.to_bundle() for model in models if shares[-1] < 1 and learner.resumes]
        return Bundle({"share": shares[-1]}, pack(validation).arrays).holding("states", states)

    def combine(self, genome: Genome, budget: float, parts: Sequence[Bundle]) -> tuple[Fitness, Bundle]:
        found, architecture = (
            [unpack(trial.Validation, part) for part in parts],
            self.space.architecture(genome),
        )
        predicted = np.hstack([each.predicted for each in found])
        best = int(np.sum([each.losses for each in found], axis=0).argmin())
        calibration = np.mean([each.calibrations[best] for each in found], axis=0)
        rows, truth, weights = self._answers(budget)
        measured = loss(self.settings.metric or "", predicted, truth, weights, self.dataset.positive)
        charge = self.settings.role_cost * self._chosen_roles(architecture) / len(rows)
        # A Gaussian's log loss is the logarithm of its RMSE, so nats scale an error of values.
        fitness = (
            measured + charge if self.dataset.encoded.classes else measured * float(np.exp(min(charge, 50)))
        )
        return fitness, pack(OutOfFold(predicted, trial.heads(self.plan, architecture)[best], calibration))

    def _answers(self, budget: float) -> tuple[Indices, Floats | Indices, Floats | None]:
        """The rows that a trial predicts, their truth, and their weights."""
        names = [name for names in self._rung(budget)[0] for name in names]
        rows = np.concatenate([self.training.folds[name].validation for name in names])
        if not self.plan.has_target:
            return rows, np.hstack([trial.hidden_cells(self.training, name).truth for name in names]), None
        return rows, self.dataset.answers[..., rows], self.dataset.weights_of(rows)

    def _chosen_roles(self, architecture: Architecture) -> int:
        """A fixed structure cannot overfit, and on a Pareto front the unused columns are the point."""
        if self.settings.structure is not None:
            return 0
        roles = architecture.roles
        return departures(roles, architecture.sides) - self.settings.pareto * roles.count(UNUSED)

    def select(self, trials: Sequence[Validated[Genome]]) -> Selection:
        candidates = []
        for each in (each for each in trials if each.budget == trials[0].budget):
            found, architecture = unpack(OutOfFold, each.bundle), self.space.architecture(each.genome)
            recipe = Recipe(
                architecture=architecture, head=found.head, calibration=found.calibration.tolist()
            )
            if self.plan.has_target:
                checked = checked_rows(self.training)
                losses = trial.row_losses(self.training, found.predicted[:, : len(checked)].T, checked)
                recipe = recipe.model_copy(update={"loss": float(losses.mean())})
            candidates.append(Candidate(recipe, found.predicted))
        rows, truth, weights = self._answers(trials[0].budget)
        return self.final.select([*candidates, *self._constant(len(rows))], rows, truth, weights)

    def _constant(self, rows: int) -> list[Candidate]:
        """Where the features tell little, an ensemble gains by leaning toward the targets' usual values."""
        dataset, schema = self.dataset, self.dataset.encoded.schema
        for name, learner in self.plan.learners.items():
            if learner.constant and not dataset.settings.class_weight:
                roles, sides = INPUT * len(schema.features), OUTPUT * len(schema.targets)
                architecture = Architecture(
                    learner=name, genes=learner.constant.model_dump_json(), roles=roles, sides=sides
                )
                recipe = Recipe(
                    architecture=architecture, head=Head(), calibration=[float(bool(dataset.encoded.classes))]
                )
                return [Candidate(recipe, np.tile(dataset.usual[:, None], rows))]
        return []

    def repeat(self, model: EnsembleModel) -> Selection | None:
        """Return the plan of a model like this one on other rows; None if it did not keep its genomes."""
        return self.final.repeat(model, self.space)

    def fit(self, job: Job) -> Bundle | None:
        return job.run(self.training)

    def assemble(self, selection: Selection, fitted: Sequence[Bundle | None]) -> EnsembleModel:
        return self.final.assemble(selection, fitted)
