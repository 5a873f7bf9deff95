"""The shallow protocol: cross-validated fitness, and an ensemble of the finalists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.schema import Schema
from evo_core.families.causal.networks import Networks
from evo_core.families.causal.protocol import CausalProtocol, StackedModel
from evo_core.families.causal.roles import UNUSED, departures
from evo_core.families.causal.shallow.completion import (
    CompletionTrainer,
    as_features,
    complete,
    imputation_rmse,
    plain_panel,
)
from evo_core.families.causal.shallow.estimator import FeatureExpansion, ShallowEstimator
from evo_core.families.causal.shallow.settings import (
    SHALLOW,
    ShallowGenome,
    ShallowSettings,
    default_batch_size,
)
from evo_core.families.causal.shallow.space import ShallowSpace
from evo_core.families.causal.shallow.training import TrainingSet, fit_estimators
from evo_core.families.interface import Fitness, TableTask
from evo_core.serialisation import pack, unpack
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.ensemble import blend
from evo_core.tabular.explanations import loss_rises
from evo_core.tabular.record import ValidationRecord
from evo_core.tabular.validation import CrossValidation, OutOfFold
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices

SHUFFLED_ESTIMATORS, SHUFFLED_PREDICTIONS = 3, 30_000  # for the importances: the heaviest, and rows of each


class ShallowTrainer:
    """A fitness is the cross-validated loss, plus a charge for each role that is not plain."""

    def __init__(self, dataset: Dataset[ShallowSettings]) -> None:
        self.dataset, self.settings, self.encoded = dataset, dataset.settings, dataset.encoded
        self.expansion = FeatureExpansion.learn(self.encoded, dataset.rows)
        self.validation = dataset.cross_validation(self.settings.folds)

    def score(self, genomes: Sequence[ShallowGenome]) -> list[Fitness]:
        """All genomes meet the same folds, batches and initial weights, so chance hardly separates them."""
        estimators = self._train(genomes, self.validation, [], lambda _: "search")
        fitness = []
        for genome, estimator in zip(genomes, estimators, strict=True):
            loss = self.validation.loss(self._validate(estimator, self.validation), self.settings.metric)
            charge = self.settings.role_cost * self._chosen_roles(genome) / self.validation.truth.shape[-1]
            # A Gaussian's log loss is the logarithm of its RMSE, so nats scale an error of values.
            fitness.append(loss + charge if self.encoded.classes else loss * float(np.exp(min(charge, 50))))
        return fitness

    def fit(self, genomes: Sequence[ShallowGenome]) -> list[Bundle | None]:
        """On folds that the search has not seen, and once more on all the rows."""
        final = self.dataset.cross_validation(self.settings.folds, final=True)
        everything, fitted = [np.arange(len(self.dataset.rows))], list[Bundle | None]()
        for estimator in self._train(genomes, final, everything, ShallowGenome.model_dump_json):
            if estimator is None or (out_of_fold := self._validate(estimator, final)) is None:
                fitted.append(None)
                continue
            bundle = replace(estimator, inverse_temperature=out_of_fold.inverse_temperature).to_bundle()
            fitted.append(Bundle(bundle.meta, {**bundle.arrays, "held_out": out_of_fold.predicted}))
        return fitted

    def _train(
        self,
        genomes: Sequence[ShallowGenome],
        validation: CrossValidation,
        more: Sequence[Indices],
        seed_key: Callable[[ShallowGenome], str],
    ) -> list[ShallowEstimator | None]:
        replicas = [*(fold.train for fold in validation.folds), *more]
        size, weights = (
            self.settings.batch_size or 32,
            self.dataset.weights_of(np.arange(len(self.dataset.rows))),
        )
        training_set = TrainingSet(self.encoded, self.dataset.rows, replicas, size, weights)
        return fit_estimators(genomes, training_set, self.dataset.seed, self.expansion, seed_key)

    def _validate(self, estimator: ShallowEstimator | None, validation: CrossValidation) -> OutOfFold | None:
        if estimator is None:
            return None
        return validation.predict(
            lambda k, fold: estimator[k : k + 1].scores(self.dataset.rows[fold.validation])[0],
            estimator.log_prior,
        )

    def _chosen_roles(self, genome: ShallowGenome) -> int:
        """A fixed structure cannot overfit, and on a Pareto front the unused columns are the point."""
        if self.settings.structure is not None:
            return 0
        return departures(genome.roles, genome.sides) - self.settings.pareto * genome.roles.count(UNUSED)


@dataclass(frozen=True)
class ShallowModel(StackedModel[ShallowEstimator]):
    """Base estimators that predict, of which there are none without a target, and panels that impute."""

    panels: Sequence[ShallowEstimator] = ()

    def best(self) -> Self:
        """The one network that the best genome trained on all the rows."""
        model = super().best()
        return replace(model, estimators=[estimator[-1:] for estimator in model.estimators])

    def complete(self, rows: Floats) -> Floats:
        return np.asarray(np.mean([complete(panel, rows) for panel in self.panels], axis=0))

    def best_network(self) -> tuple[Networks, Indices]:
        estimator, owners = (self.best().estimators or self.panels)[0], self.encoded.owners
        return estimator.networks, owners[estimator.expansion.sources(len(owners))]

    def to_bundle(self) -> Bundle:
        own, parts = pack(self, without=["estimators", "panels"]), (*self.estimators, *self.panels)
        return Bundle({"protocol": "shallow", **own.meta}, own.arrays).holding(
            "parts", [p.to_bundle() for p in parts]
        )


def _importances(
    dataset: Dataset[ShallowSettings],
    final: CrossValidation,
    estimators: Sequence[ShallowEstimator],
    weights: Sequence[float],
) -> Floats:
    """An estimator keeps a network for each final fold, which has not seen that fold's rows."""
    losses, shares = [], []
    for at in np.argsort(np.negative(weights), kind="stable")[:SHUFFLED_ESTIMATORS]:
        predictions = SHUFFLED_PREDICTIONS // len(final.folds) // (1 + 7 * estimators[at].infers)
        for k, fold in enumerate(final.folds):
            losses.append(
                dataset.shuffled_losses(estimators[at][k : k + 1].predict, fold.validation, predictions)
            )
            shares.append(weights[at] * len(fold.validation))
    return loss_rises(losses, shares, bool(dataset.encoded.classes))


class ShallowFamily(CausalProtocol):
    """The preset `shallow`."""

    name, settings, presets = "shallow", ShallowSettings, {"shallow": SHALLOW}

    def settle(self, task: TableTask, schema: Schema, keys: Indices) -> ShallowSettings:
        settings = ShallowSettings.model_validate(task.model)
        settled = settings.with_defaults(len(keys), schema.task, batch_size=default_batch_size(len(keys)))
        if schema.targets or settings.folds:
            return settled
        return settled.model_copy(update={"folds": min(settled.folds or 1, 3)})  # each trains a whole panel

    def space(self, search: Bundle) -> ShallowSpace:
        return ShallowSpace(self.dataset(search))

    def trainer(self, search: Bundle) -> ShallowTrainer | CompletionTrainer:
        dataset = self.dataset(search)
        return ShallowTrainer(dataset) if dataset.encoded.schema.targets else CompletionTrainer(dataset)

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> ShallowModel:
        dataset = self.dataset(search)
        encoded = dataset.encoded
        estimators = [unpack(ShallowEstimator, bundle, encoded=encoded) for bundle in fitted]
        if not encoded.schema.targets:
            return ShallowModel(encoded, [], [], panels=estimators)
        final = dataset.cross_validation(dataset.settings.folds, final=True)
        held_out = [bundle.arrays["held_out"] for bundle in fitted]
        with one_blas_thread():
            kept, weights, inverse_temperature = blended = blend(
                held_out, final.truth, dataset.seed, final.weights
            )
            chosen = [estimators[at] for at in kept]
            importances = _importances(dataset, final, chosen, weights)
        record = ValidationRecord.learn(dataset, final.rows, blended.predict(held_out), importances)
        return ShallowModel(
            encoded, chosen, weights, inverse_temperature, [plain_panel(dataset)], record=record
        )

    def assess(self, model: ShallowModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        sections, values = super().assess(model, search, test), test.arrays["values"]
        if model.schema.targets or not len(values):
            return sections
        rows = model.encoded.encoder.encode(values)
        with one_blas_thread():
            error = float(np.mean([imputation_rmse([panel], [rows]) for panel in model.panels]))
        of_means = float(np.sqrt(np.nanmean(np.square(rows, dtype=float))))
        return sections | {"test": {"rmse": error}, "baseline": {"rmse": of_means}}

    def load(self, model: Bundle) -> ShallowModel:
        encoded, parts, count = unpack(EncodedSchema, model), model.parts("parts"), len(model.meta["weights"])
        estimators = [unpack(ShallowEstimator, part, encoded=encoded) for part in parts[:count]]
        panels = [unpack(ShallowEstimator, part, encoded=as_features(encoded)) for part in parts[count:]]
        return unpack(ShallowModel, model, encoded=encoded, estimators=estimators, panels=panels)
