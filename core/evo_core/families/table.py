"""A family of models of tables. It says how to train and predict, and evo does the rest.

Its rows, folds, blanked cells and measures are those of the built-in families, so their scores can be paired.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.encoding import Encoder
from evo_core.data.schema import Table
from evo_core.data.splits import Fold
from evo_core.errors import UserError
from evo_core.families.interface import Findings, Fitness, Model, Preset, TableTask
from evo_core.families.tabular.base import FamilyOfTables
from evo_core.serialisation import pack, unpack
from evo_core.tabular.assessment import assess
from evo_core.tabular.calibration import logarithm
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.decision import AT_BEST_THRESHOLD, choose_threshold
from evo_core.tabular.metrics import Decision
from evo_core.tabular.model import TableModel
from evo_core.tabular.record import ValidationRecord
from evo_core.tabular.validation import OutOfFold, ValidationSettings
from evo_core.types import Floats, Indices

if TYPE_CHECKING:
    from evo_core.plots import Topic


@dataclass(frozen=True)
class Rows:
    """Rows of a table, as a `TableFamily` gets them.

    Args:
        encoded: The table's columns, as `encoded.schema`, and their encoding.
        settings: The config's section `model`.
        seed: The run's seed, for all that is random.
        values: (rows, features) in the table's own units. A category is its index, and NaN is missing.
        y: Class indices (rows,), or values (rows, targets). Rows to predict have none.
        weights: (rows,) if the rows or the classes have weights.
        positive: Of two classes, the one that is looked for.
    """

    encoded: EncodedSchema
    settings: Mapping[str, Any]
    seed: int
    values: Floats
    y: NDArray[Any]
    weights: Floats | None = None
    positive: int = 1

    @cached_property
    def x(self) -> Floats:
        """(rows, inputs): standardised numbers, and categories one-hot as -1 and 1. NaN is missing."""
        return self.encoded.encoder.encode(self.values)[:, : self.encoded.targets.start].astype(float)

    @property
    def classes(self) -> int:
        """The number of classes, or 0 for numeric targets."""
        return self.encoded.classes

    def take(self, rows: Indices) -> Self:
        """Return some of these rows."""
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, values=self.values[rows], y=self.y[rows], weights=weights)


class TableFamily(FamilyOfTables):
    """A family that predicts a table's targets. A subclass needs `space`, `train` and `predict`."""

    presets: Mapping[str, Preset] = {"default": Preset(ValidationSettings)}

    @abstractmethod
    def train(self, genome: Any, rows: Rows) -> Bundle:
        """Return all that `predict` needs. It is called for each fold, and at the end for all the rows."""

    @abstractmethod
    def predict(self, fitted: Bundle, rows: Rows) -> ArrayLike:
        """Return probabilities (rows, classes), or values (rows, targets) in the table's own units."""

    def gives_probabilities(self, rows: Rows) -> bool:
        """Return whether `predict` is to be believed. If not, it is calibrated on the folds."""
        return True

    def rows(self, search: Bundle) -> Rows:
        """Return all the rows of a search, which leave out the test rows."""
        encoded, values = unpack(EncodedSchema, search), search.arrays["values"]
        features, targets = np.hsplit(values, [len(encoded.schema.features)])
        y = targets[:, 0].astype(np.intp) if encoded.classes else targets
        dataset = _dataset(search)
        weights = dataset.row_weights if len(dataset.row_weights) else None
        if dataset.settings.class_weight:
            by_class = dataset.settings.class_weights(encoded.schema.targets[0].categories, dataset.usual)
            weights = by_class[y.astype(np.intp)] * (1 if weights is None else weights)
        settings = {**search.meta["own"], "metric": dataset.settings.metric}
        return Rows(encoded, settings, dataset.seed, features, y, weights, dataset.positive)

    def settings_type(self, search: Bundle) -> type[ValidationSettings]:
        return ValidationSettings

    def learn_encoder(self, task: TableTask, table: Table, searched: Indices, keys: Indices) -> Encoder:
        if not table.schema.targets:
            raise UserError(
                "This family predicts a target. Filling missing values takes the family `causal`."
            )
        return Encoder.learn(table.schema, table.values, searched, "standard", table.weights)

    def stored(self, dataset: Dataset[Any]) -> Bundle:
        own = dataset.settings
        settings = ValidationSettings(**own.model_dump(include=set(ValidationSettings.model_fields)))
        settings = settings.with_defaults(len(dataset), dataset.encoded.schema.task)
        return replace(dataset, settings=settings).to_bundle(own=own.model_dump(mode="json"))

    def trainer(self, search: Bundle) -> TableTrainer:
        return TableTrainer(self, search)

    def load(self, model: Bundle) -> Model:
        encoded, [fitted] = unpack(EncodedSchema, model), model.parts("parts")
        empty = unpack(TableFamilyModel, model, encoded=encoded, estimators=[])
        like = Rows(
            encoded, model.meta["own"], model.meta["seed"], _NONE, _NONE, None, empty.decision.positive
        )
        return replace(empty, estimators=[_Member(self, fitted, like)])

    def assess(self, model: Any, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        sections = assess(model, _dataset(search), test)
        return {name: section for name, section in sections.items() if name != "best_network"}

    def plots(self, findings: Findings) -> Sequence[Topic]:
        from evo_core.plots import Topic
        from evo_core.tabular.prediction_plots import prediction_plots

        if findings.model is None or findings.test is None:
            return ()
        test = findings.test.arrays
        return [Topic("Test rows", prediction_plots(findings.model, test["values"], test.get("weights")))]


_NONE = np.empty(0)


def _dataset(search: Bundle) -> Dataset[ValidationSettings]:
    return Dataset.from_bundle(search, ValidationSettings)


@dataclass(frozen=True)
class _Member:
    """What a family has trained, as a base estimator."""

    family: TableFamily
    fitted: Bundle
    like: Rows

    def answers(self, values: Floats) -> Floats:
        """Probabilities (classes, rows), or values (targets, rows) in the table's own units."""
        rows = replace(self.like, values=values, y=_NONE, weights=None)
        given, shape = np.asarray(self.family.predict(self.fitted, rows), float), rows.encoded.outputs
        if (given := given[:, None] if given.ndim == 1 else given).shape != (len(values), shape):
            what = "a probability for each class" if rows.classes else "a value for each target"
            raise TypeError(f"`predict` must give {what}: the shape {len(values), shape}, not {given.shape}.")
        return given.T

    def predict(self, values: Floats, /) -> Floats:
        encoded, answers = self.like.encoded, self.answers(values)
        if encoded.classes:
            return answers
        return (answers - encoded.centres[encoded.targets, None]) / encoded.scales[encoded.targets, None]

    def to_bundle(self) -> Bundle:
        if not isinstance(self.fitted, Bundle):
            raise TypeError(f"`train` must return a Bundle, not {self.fitted!r:.80}.")
        return self.fitted


class TableFamilyModel(TableModel[_Member]):
    """The best genome, trained on all the rows of the search."""

    def encode(self, values: Floats) -> Floats:
        return values[:, : len(self.schema.features)]

    def to_bundle(self) -> Bundle:
        [member], own = self.estimators, pack(self, without=["estimators"])
        meta = {**own.meta, "own": member.like.settings, "seed": member.like.seed}
        return Bundle(meta, own.arrays).holding("parts", [member.to_bundle()])


class TableTrainer:
    """A fitness is the cross-validated loss."""

    def __init__(self, family: TableFamily, search: Bundle) -> None:
        self._family, self.rows, self._dataset = family, family.rows(search), _dataset(search)
        self._settings = self._dataset.settings
        self._validation = self._dataset.cross_validation(self._settings.folds)
        self._calibrates = bool(self.rows.classes) and not family.gives_probabilities(self.rows)

    def score(self, genomes: Sequence[Any]) -> list[Fitness]:
        """Return the fitness of each of the `genomes`."""
        return [self._validation.loss(self._out_of_fold(genome), self._settings.metric) for genome in genomes]

    def fit(self, genomes: Sequence[Any]) -> list[Bundle]:
        """Return a stored model for each of the `genomes`."""
        return [
            self.model(self._family.train(genome, self.rows), *self.calibration(genome)).to_bundle()
            for genome in genomes
        ]

    def calibration(self, genome: Any) -> tuple[float, float | None]:
        """The inverse temperature and the threshold. The folds are trained only if one of them needs it."""
        metric, positive, validation = self._settings.metric, self.rows.positive, self._validation
        is_chosen = metric in AT_BEST_THRESHOLD and self.rows.classes == 2
        goal = self._settings.threshold or (metric if is_chosen else None)
        needs_folds = self._calibrates or not isinstance(goal, float | None)
        if not needs_folds or (held_out := self._out_of_fold(genome)) is None:
            return 1.0, goal if isinstance(goal, float) else None
        scores, weights = held_out.predicted[positive], self._dataset.given_weights(validation.rows)
        threshold = choose_threshold(goal, scores, validation.truth == positive, weights) if goal else None
        return held_out.inverse_temperature, threshold

    def model(self, fitted: Bundle, inverse_temperature: float, threshold: float | None) -> TableFamilyModel:
        """The model around what `train` gave for all the rows."""
        dataset, metric = self._dataset, self._settings.metric
        record = ValidationRecord(
            Decision(self.rows.positive, threshold),
            usual=dataset.usual,
            weight_column=dataset.weight_column,
            headline=None if metric in ("log_loss", "rmse") else metric,
        )
        member = _Member(self._family, fitted, self.rows)
        return TableFamilyModel(dataset.encoded, [member], [1.0], inverse_temperature, record=record)

    def _out_of_fold(self, genome: Any) -> OutOfFold | None:
        def answers(fold: Fold) -> Floats:
            fitted = self._family.train(genome, self.rows.take(fold.train))
            return _Member(self._family, fitted, self.rows).answers(self.rows.values[fold.validation])

        if self._calibrates:
            return self._validation.predict(lambda number, fold: logarithm(answers(fold)))
        predicted = np.concatenate([answers(fold) for fold in self._validation.folds], axis=1)
        return OutOfFold(predicted) if np.isfinite(predicted).all() else None
