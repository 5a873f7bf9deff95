"""Scoring genomes by cross-validation, and training the finalists into base estimators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_high
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.splits import Fold
from evo_core.families.carving.batches import TrainingSet
from evo_core.families.carving.dataset import MOST_VALIDATION_ROWS, Basis, CarvingDataset
from evo_core.families.carving.settings import Genome
from evo_core.families.carving.training import Trained, fit_network
from evo_core.families.interface import Fitness
from evo_core.nn.backprop import row_losses
from evo_core.nn.layers import Layer, Network
from evo_core.randomness import stream
from evo_core.tabular.calibration import softmax
from evo_core.tabular.explanations import loss_rises
from evo_core.tabular.validation import CrossValidation, OutOfFold, draw_folds
from evo_core.types import Floats, Indices

BANDS = 8
SHUFFLED_PREDICTIONS = 10_000  # for the importances of each finalist


@dataclass(frozen=True)
class CarvedEstimator:
    """One trained network of the final model."""

    network: Network
    basis: Basis
    components: int
    inverse_temperature: float | None  # calibrates the class scores; None without classes

    def predict(self, x: Floats) -> Floats:
        """Probabilities (classes, rows), or encoded values (outputs, rows)."""
        scores = self.network.outputs(self.basis.project(x, self.components)).T
        return scores if self.inverse_temperature is None else softmax(self.inverse_temperature * scores)

    def features(self, x: Floats) -> Floats:
        """(rows, units of the last hidden layer)"""
        return self.network.hidden(self.basis.project(x, self.components), len(self.network.widths))

    def to_bundle(self) -> Bundle:
        meta = {
            "activation": self.network.activation,
            "widths": self.network.widths,
            "components": self.components,
            "sharpness": self.inverse_temperature,
        }
        arrays = {
            f"{name}{depth}": np.ascontiguousarray(array)
            for depth, layer in enumerate(self.network.layers)
            for name, array in layer._asdict().items()
        }
        return Bundle(meta, arrays)

    @classmethod
    def from_bundle(cls, bundle: Bundle, basis: Basis) -> Self:
        """The inverse of `to_bundle`. The basis is stored once, with the model."""
        meta, arrays = bundle.meta, bundle.arrays
        layers = [Layer(arrays[f"weights{k}"], arrays[f"bias{k}"]) for k in range(len(meta["widths"]) + 1)]
        return cls(Network(layers, meta["activation"]), basis, meta["components"], meta["sharpness"])


class CarvingTrainer:
    """A fitness is the cross-validated loss, after calibration. Finalists then train on all the rows."""

    def __init__(self, dataset: CarvingDataset) -> None:
        self.dataset, self.inputs, self.encoded = dataset, dataset.inputs, dataset.encoded
        self.validation = dataset.cross_validation(dataset.settings.folds)
        self._x = self.inputs.of(dataset.rows)

    def score(self, genomes: Sequence[Genome]) -> list[Fitness]:
        """All genomes meet the same folds and random streams, so chance separates them less."""
        predictions = (self._validate(genome, self.validation, "search")[0] for genome in genomes)
        return [self.validation.loss(each, self.dataset.settings.metric) for each in predictions]

    def fit(self, genomes: Sequence[Genome]) -> list[Bundle | None]:
        """On fresh folds and random streams: the search's would flatter its winners, and make them alike."""
        final = self.dataset.cross_validation(self.dataset.settings.folds, final=True)
        return [self._fit(genome, final) for genome in genomes]

    def training_set(self, chosen: Indices) -> TrainingSet:
        """The chosen rows of the dataset, as a network trains on them."""
        encoded, rows = self.encoded, self.dataset.rows[chosen]
        has_target = bool(encoded.schema.targets)
        return TrainingSet(
            x=self._x[chosen],
            y=self.dataset.targets(rows),
            labels=group_labels(encoded, rows) if has_target else None,
            has_classes=bool(encoded.classes),
            basis=self.inputs.basis,
            batch_size=self.dataset.settings.batch_size or 1,
            image_shape=self.inputs.image_shape,
            owners=None if has_target else encoded.owners,
            weights=self.dataset.weights_of(chosen),
        )

    def _fit(self, genome: Genome, final: CrossValidation) -> Bundle | None:
        seed_key = genome.model_dump_json()
        out_of_fold, by_fold = self._validate(genome, final, seed_key)
        if out_of_fold is None:
            return None
        training_set = self.training_set(np.arange(len(self._x)))
        rounds = median_high(each.best_round for each in by_fold)
        trained = fit_network(genome, training_set, stream(self.dataset.seed, seed_key, "all"), rounds)
        if not trained.network.is_finite():
            return None
        inverse_temperature = out_of_fold.inverse_temperature if self.encoded.classes else None
        own = CarvedEstimator(trained.network, self.inputs.basis, genome.components, inverse_temperature)
        bundle = own.to_bundle()
        held_out = out_of_fold.predicted.astype(np.float32 if self.encoded.classes else float)
        arrays = {"held_out": held_out, "importances": self._importances(own, by_fold, final)}
        return Bundle({**bundle.meta, "growth": trained.history}, {**bundle.arrays, **arrays})

    def _importances(
        self, like: CarvedEstimator, by_fold: Sequence[Trained], final: CrossValidation
    ) -> Floats:
        """None for images, in which no single pixel matters."""
        if self.inputs.image_shape or not self.encoded.schema.targets:
            return np.empty(0)

        def losses(trained: Trained, fold: Fold) -> Floats:
            estimator, predictions = (
                replace(like, network=trained.network),
                SHUFFLED_PREDICTIONS // len(by_fold),
            )
            return self.dataset.shuffled_losses(
                lambda rows: estimator.predict(self.inputs.of(rows)), fold.validation, predictions
            )

        sizes = [len(fold.validation) for fold in final.folds]
        return loss_rises(list(map(losses, by_fold, final.folds)), sizes, bool(self.encoded.classes))

    def _validate(
        self, genome: Genome, validation: CrossValidation, seed_key: str
    ) -> tuple[OutOfFold | None, list[Trained]]:
        """The genome's predictions, and its network of each fold."""
        by_fold = []

        def scores_of(number: int, fold: Fold) -> Floats:
            trained = self._train(genome, fold, stream(self.dataset.seed, seed_key, number), seed_key)
            by_fold.append(trained)
            x, y = self.dataset.validation_set(fold.validation)
            outputs = trained.network.outputs(self.inputs.basis.project(x, genome.components)).astype(float)
            return outputs.T if self.encoded.schema.targets else outputs[~np.isnan(y)][None]

        return validation.predict(scores_of), by_fold

    def _train(self, genome: Genome, fold: Fold, rng: Generator, seed_key: str) -> Trained:
        """A growing network picks its round on a part of the training rows, not on those that score it."""
        dataset, rows = self.dataset, fold.train
        if not genome.growth:
            return fit_network(genome, self.training_set(rows), rng)
        if dataset.format == 1 and seed_key == "search":  # new scores must compare with the stored ones
            stopping, growth_set = fold.validation, None
        else:
            [inner] = draw_folds(dataset.keys[rows], 1, dataset.split, stream(dataset.seed, "stopping rows"))
            stride = -(-len(inner.validation) // MOST_VALIDATION_ROWS)
            stopping, growth_set = rows[inner.validation[::stride]], self.training_set(rows[inner.train])
        x, y = dataset.validation_set(stopping)
        x = self.inputs.basis.project(x, genome.components)

        def loss(network: Network) -> float:
            return float(row_losses(network.outputs(x), y, bool(self.encoded.classes)).mean())

        return fit_network(genome, self.training_set(rows), rng, loss, growth_set=growth_set)


def group_labels(encoded: EncodedSchema, rows: Floats) -> Indices:
    """What supervised carving keeps its groups within: classes, or bands of the first numeric target."""
    if encoded.classes:
        return encoded.labels(rows)
    first = rows[:, encoded.targets.start]
    return np.searchsorted(np.quantile(first, np.arange(1, BANDS) / BANDS), first)
