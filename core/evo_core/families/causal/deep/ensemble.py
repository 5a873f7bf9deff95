"""The default preset's trials fold by fold, and the ensemble that is drawn from all the good ones."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.splits import Fold
from evo_core.errors import UserError
from evo_core.families.causal.deep.cost import Costs, run_seconds
from evo_core.families.causal.deep.estimator import Estimator, Head
from evo_core.families.causal.deep.genome import Architecture
from evo_core.families.causal.deep.model import DeepModel, filler
from evo_core.families.causal.deep.network import TrainedNetwork
from evo_core.families.causal.deep.selection import choose
from evo_core.families.causal.deep.validation import Validation, heads, neighbours_of, train, validate
from evo_core.families.causal.roles import UNUSED, departures
from evo_core.families.interface import CrossValidation, Fitness, Selection, Validated
from evo_core.serialisation import pack, unpack
from evo_core.tabular.decision import loss
from evo_core.tabular.ensemble import Blend, calibrate
from evo_core.tabular.explanations import loss_rises
from evo_core.tabular.record import ValidationRecord
from evo_core.types import Floats, Indices, Record

LEAST_PART_ROWS = 400  # smaller folds stay together: alone, each would be too small to calibrate on
# The importances' shares of a run's work, in training and in predicting. A short run counts as a longer one.
PROBE_TRAINING, PROBE_PREDICTING, LEAST_RUN_SECONDS = 0.027, 0.01, 8.0
FILLER = json.dumps("filler")


class Job(Record):
    """One body of the final model, to be trained on all the rows."""

    genome: Architecture
    head: Head
    calibration: tuple[float, ...]
    number: int  # among its genome's bodies


class Probe(Record):
    """A body like one of the final model's, trained without a fold, on which it measures importances."""

    like: Job
    fold: int
    share: float  # of its steps
    predictions: int  # how many rows it may predict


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
        dataset, rows = self.dataset, self._rows(budget)
        truth, weights = dataset.answers[..., rows], dataset.weights_of(rows)
        measured = loss(self.settings.metric or "", predicted, truth, weights, dataset.positive)
        charge = self.settings.role_cost * self._chosen_roles(genome) / len(rows)
        # A Gaussian's log loss is the logarithm of its RMSE, so nats scale an error of values.
        fitness = measured + charge if dataset.encoded.classes else measured * float(np.exp(min(charge, 50)))
        return fitness, pack(OutOfFold(predicted, heads(genome)[best], calibration))

    def _rows(self, budget: float) -> Indices:
        """Those that a trial predicts."""
        return np.concatenate([fold.validation for folds in self._plan(budget)[0] for fold in folds])

    def _chosen_roles(self, genome: Architecture) -> int:
        """A fixed structure cannot overfit, and on a Pareto front the unused columns are the point."""
        if self.settings.structure is not None:
            return 0
        return departures(genome.roles, genome.sides) - self.settings.pareto * genome.roles.count(UNUSED)

    def select(self, trials: Sequence[Validated[Architecture]]) -> Selection:
        trials = [trial for trial in trials if trial.budget == trials[0].budget]
        found, rows = [unpack(OutOfFold, trial.bundle) for trial in trials], self._rows(trials[0].budget)
        truth, row_weights = self.dataset.answers[..., rows], self.dataset.weights_of(rows)
        predicted = np.array([each.predicted for each in found])
        candidates = [(trial.genome, each.head) for trial, each in zip(trials, found, strict=True)]
        kept, weights, counts = choose(self.costs, candidates, predicted, truth)
        firsts = [
            Job(
                genome=trials[at].genome,
                head=found[at].head,
                calibration=found[at].calibration.tolist(),
                number=0,
            )
            for at in kept
        ]
        average = np.einsum("e,eor->or", weights, predicted[kept])
        blended = Blend(kept, weights.tolist(), calibrate(average, truth, row_weights))
        held_out: dict[str, Any] = {"rows": rows, "predicted": blended.predict(list(predicted))}
        return self._selection(firsts, counts, blended, self._probes(firsts, blended.weights), held_out)

    def repeat(self, model: DeepModel) -> Selection:
        """Return the plan of a model with the same bodies, weights and record, for a refit on more rows."""
        firsts = [
            Job(genome=each.genome, head=each.head, calibration=each.calibration.tolist(), number=0)
            for each in model.estimators
        ]
        blended = Blend([], list(model.weights), model.inverse_temperature)
        plan = self._selection(firsts, [len(each.bodies) for each in model.estimators], blended, [], {})
        return replace(plan, summary=plan.summary.holding("record", [pack(model.record)]))

    def _selection(
        self,
        firsts: Sequence[Job],
        counts: Sequence[int],
        blended: Blend,
        probes: Sequence[tuple[Probe, float]],
        held_out: Mapping[str, Floats | Indices],
    ) -> Selection:
        """The jobs are each genome's bodies, then the probes, then the filler."""
        pairs, rows = zip(firsts, counts, strict=True), len(self.dataset.rows)
        jobs = [first.model_copy(update={"number": n}) for first, count in pairs for n in range(count)]
        costs = [self._seconds(job, rows) for job in jobs]
        costs += [p.share * self._seconds(p.like, self.costs.train_rows) for p, _ in probes]
        summary = {
            "weights": blended.weights,
            "counts": list(counts),
            "inverse_temperature": blended.inverse_temperature,
            "probes": [weight for _, weight in probes],
        }
        texts = [job.model_dump_json() for job in (*jobs, *(probe for probe, _ in probes))]
        return Selection([*texts, FILLER], [*costs, self.costs.allowance], Bundle(summary, held_out))

    def _seconds(self, job: Job, rows: int) -> float:
        return job.head.stage * self.costs.seconds(job.genome, rows)

    def _probes(self, firsts: Sequence[Job], weights: Sequence[float]) -> list[tuple[Probe, float]]:
        """As many as can be afforded, each with its weight. The heaviest genomes and the folds take turns."""
        dataset, folds = self.dataset, len(self.costs.folds)
        work = dataset.effort * run_seconds(len(dataset.rows), len(dataset.features.levels))
        work, most = max(work, LEAST_RUN_SECONDS), folds * math.ceil(2 * dataset.effort**0.5)
        heaviest = [at for at in np.argsort(np.negative(weights), kind="stable").tolist() if weights[at]]
        left, chosen = PROBE_TRAINING * work, list[tuple[int, float]]()
        for at in (heaviest * folds)[:most]:
            cost = self._seconds(firsts[at], self.costs.train_rows)
            if cost <= left or not chosen:
                chosen.append((at, min(1.0, left / cost)))
                left -= cost
        probes = []
        for turn, (at, share) in enumerate(chosen):
            like = firsts[at].model_copy(update={"number": turn})
            each_row = self.costs.prediction_seconds(like.genome, like.head.stage) + 2e-8 * len(
                dataset.encoded.owners
            )
            predictions = int(PROBE_PREDICTING * work / len(chosen) / each_row)
            probes.append(
                (Probe(like=like, fold=turn % folds, share=share, predictions=predictions), weights[at])
            )
        return probes

    def _shuffle(self, probe: Probe) -> Bundle | None:
        dataset, fold, (genome, head, calibration, _) = (
            self.dataset,
            self.costs.folds[probe.fold],
            dict(probe.like).values(),
        )
        with np.errstate(all="ignore"):
            if not (
                bodies := train(
                    self.costs, genome, [fold.train], probe.share, probe.model_dump_json(), head.stage
                )
            ):
                return None
        scale = dataset.target_scale(genome.target_transform)
        estimator = Estimator(dataset.features, genome, head, scale, np.array(calibration), bodies)
        return Bundle(
            {}, {"losses": dataset.shuffled_losses(estimator.predict, fold.validation, probe.predictions)}
        )

    def fit(self, job: str) -> Bundle | None:
        dataset, rows = self.dataset, np.arange(len(self.dataset.rows))
        if job == FILLER:
            return filler(self.costs).to_bundle()
        if "like" in json.loads(job):
            return self._shuffle(Probe.model_validate_json(job))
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
        record = self._record(selection.summary, fitted[start:-1])
        return DeepModel.of(self.dataset, estimators, shares, summary["inverse_temperature"], panel, record)

    def _record(self, summary: Bundle, probed: Sequence[Bundle | None]) -> ValidationRecord:
        if "record" in summary.meta:
            return unpack(ValidationRecord, summary.parts("record")[0])
        losses = [each.arrays["losses"] for each in probed if each]
        shares = [share for share, each in zip(summary.meta["probes"], probed, strict=True) if each]
        importances = (
            loss_rises(losses, shares, bool(self.dataset.encoded.classes)) if losses else np.empty(0)
        )
        return ValidationRecord.learn(
            self.dataset, summary.arrays["rows"], summary.arrays["predicted"], importances
        )
