"""The default preset's trials fold by fold, and the ensemble that is drawn from all the good ones."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.splits import Fold
from evo_core.errors import UserError
from evo_core.evaluation.calibration import fit_inverse_temperature, logarithm
from evo_core.evaluation.ensemble import HALF_TRUST_ROWS
from evo_core.evaluation.metrics import FOR_CLASSES, FOR_VALUES
from evo_core.evaluation.serialisation import pack, unpack
from evo_core.families.causal.deep.cost import Costs
from evo_core.families.causal.deep.estimator import Estimator, Head
from evo_core.families.causal.deep.genome import Architecture
from evo_core.families.causal.deep.model import DeepModel, filler
from evo_core.families.causal.deep.network import TrainedNetwork
from evo_core.families.causal.deep.selection import choose
from evo_core.families.causal.deep.validation import Validation, heads, neighbours_of, train, validate
from evo_core.families.causal.roles import UNUSED, departures
from evo_core.families.interface import CrossValidation, Fitness, Selection, Validated
from evo_core.types import Floats, Indices, Record

LEAST_PART_ROWS = 400  # smaller folds stay together: alone, each would be too small to calibrate on


class Job(Record):
    """One body of the final model, to be trained on all the rows."""

    genome: Architecture
    head: Head
    calibration: tuple[float, ...]
    number: int  # among its genome's bodies


@dataclass(frozen=True)
class OutOfFold:
    predicted: Floats  # (outputs, rows)
    head: Head
    calibration: Floats


class DeepValidation(CrossValidation[Architecture]):
    """`CrossValidation` explains the methods."""

    def __init__(self, costs: Costs) -> None:
        self.costs, self.dataset, self.settings = costs, costs.dataset, costs.dataset.settings
        self.kept = min(round(24 * max(1, self.dataset.effort) ** 0.4), 150)

    def kind(self, genome: Architecture) -> str:
        return genome.kind

    def parts(self, genome: Architecture, budget: float) -> list[float]:
        groups, share = self._plan(budget)
        return [
            sum(share * self.costs.seconds(genome, len(fold.train)) for fold in folds) for folds in groups
        ]

    def _plan(self, budget: float) -> tuple[list[list[Fold]], float]:
        """Each part's folds, and the share of the steps. A lower budget cuts the folds first."""
        folds = self.costs.folds
        count = max(1, round(budget * len(folds)))
        if len(folds[0].validation) < LEAST_PART_ROWS:  # so few rows would rank by chance
            return [folds], budget
        return [[fold] for fold in folds[:count]], min(1.0, budget * len(folds) / count)

    def validate(self, genome: Architecture, budget: float, part: int) -> Bundle | None:
        groups, share = self._plan(budget)
        with np.errstate(all="ignore"):  # a network that diverges keeps its infinities to itself
            key = f"{part} {genome.model_dump_json()}"
            bodies = train(self.costs, genome, [fold.train for fold in groups[part]], share, key)
            validation = bodies and validate(self.dataset, genome, bodies, groups[part])
        return pack(validation) if validation else None

    def combine(self, genome: Architecture, budget: float, parts: Sequence[Bundle]) -> tuple[Fitness, Bundle]:
        found = [unpack(Validation, part) for part in parts]
        predicted = np.hstack([each.predicted for each in found])
        best = int(np.sum([each.losses for each in found], axis=0).argmin())
        calibration = np.mean([each.calibrations[best] for each in found], axis=0)
        truth = self._truth(budget)
        loss = (FOR_CLASSES | FOR_VALUES)[self.settings.metric or ""](predicted, truth)
        charge = self.settings.role_cost * self._chosen_roles(genome) / truth.shape[-1]
        # A Gaussian's log loss is the logarithm of its RMSE, so nats scale an error of values.
        fitness = loss + charge if self.dataset.encoded.classes else loss * float(np.exp(min(charge, 50)))
        return fitness, pack(OutOfFold(predicted, heads(genome)[best], calibration))

    def _truth(self, budget: float) -> Floats | Indices:
        rows = np.concatenate([fold.validation for folds in self._plan(budget)[0] for fold in folds])
        targets = self.dataset.targets[rows].T
        return np.asarray(targets[0], np.intp) if self.dataset.encoded.classes else targets

    def _chosen_roles(self, genome: Architecture) -> int:
        """A fixed structure cannot overfit, and on a Pareto front the unused columns are the point."""
        if self.settings.structure is not None:
            return 0
        return departures(genome.roles, genome.sides) - self.settings.pareto * genome.roles.count(UNUSED)

    def select(self, trials: Sequence[Validated[Architecture]]) -> Selection:
        trials = [trial for trial in trials if trial.budget == trials[0].budget]
        found, truth = [unpack(OutOfFold, trial.bundle) for trial in trials], self._truth(trials[0].budget)
        predicted = np.array([each.predicted for each in found])
        candidates = [(trial.genome, each.head) for trial, each in zip(trials, found, strict=True)]
        kept, weights, counts = choose(self.costs, candidates, predicted, truth)
        jobs = [
            Job(
                genome=trials[at].genome,
                head=found[at].head,
                calibration=found[at].calibration.tolist(),
                number=n,
            )
            for at, count in zip(kept, counts, strict=True)
            for n in range(count)
        ]
        average, inverse_temperature = np.einsum("e,eor->or", weights, predicted[kept]), 1.0
        if truth.ndim == 1:  # an average of calibrated estimators is less sure than it should be
            trust = len(truth) / (len(truth) + HALF_TRUST_ROWS)
            inverse_temperature = fit_inverse_temperature(logarithm(average), truth.astype(np.intp)) ** trust
        summary = {"weights": weights.tolist(), "counts": counts, "inverse_temperature": inverse_temperature}
        rows = len(self.dataset.rows)
        return Selection(
            [*(job.model_dump_json() for job in jobs), json.dumps("filler")],
            [*(job.head.stage * self.costs.seconds(job.genome, rows) for job in jobs), self.costs.allowance],
            Bundle(summary),
        )

    def fit(self, job: str) -> Bundle | None:
        dataset, rows = self.dataset, np.arange(len(self.dataset.rows))
        if json.loads(job) == "filler":
            return filler(self.costs).to_bundle()
        genome, head, calibration, number = dict(Job.model_validate_json(job)).values()
        with np.errstate(all="ignore"):
            if not (bodies := train(self.costs, genome, [rows], 1.0, job, head.stage)):
                return None
        neighbours = None
        if head.layer is not None and number == 0 and isinstance(bodies[0], TrainedNetwork):
            neighbours = neighbours_of(dataset, genome, bodies[0], rows, head.layer)
        scale = dataset.target_scale(genome.target_transform)
        return Estimator(
            dataset.features, genome, head, scale, np.array(calibration), bodies, neighbours
        ).to_bundle()

    def assemble(self, selection: Selection, fitted: Sequence[Bundle | None]) -> DeepModel:
        summary, features = selection.summary.meta, self.dataset.features
        estimators, weights, start = [], [], 0
        for weight, count in zip(summary["weights"], summary["counts"], strict=True):
            seeds = [Estimator.from_bundle(each, features) for each in fitted[start : start + count] if each]
            start += count
            if seeds:
                estimators.append(replace(seeds[0], bodies=[each.bodies[0] for each in seeds]))
                weights.append(weight)
        if not any(weights):
            raise UserError("No model came of the search: each genome of the ensemble diverged or failed.")
        shares = [weight / sum(weights) for weight in weights]
        panel = fitted[-1] or filler(self.costs).to_bundle()
        return DeepModel.of(features, estimators, shares, summary["inverse_temperature"], panel)
