"""A family of models of tables. It says how to train and predict, and evo does the rest.

Its rows, folds, blanked cells and measures are those of the built-in families, so their scores can be paired.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import JsonValue

from evo_core.batches import row_blocks
from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.encoding import Encoder
from evo_core.data.schema import Table
from evo_core.data.splits import Fold
from evo_core.data.texts import Texts
from evo_core.errors import UserError
from evo_core.families.interface import Findings, Fitness, Model, Preset, TableTask
from evo_core.families.tabular.base import FamilyOfTables
from evo_core.serialisation import pack, unpack
from evo_core.tabular.calibration import fit_inverse_temperature, logarithm, tempered
from evo_core.tabular.dataset import Dataset, texts_of_test
from evo_core.tabular.decision import AT_BEST_THRESHOLD, choose_threshold, loss
from evo_core.tabular.folds import holdout_scores, shifted_folds
from evo_core.tabular.metrics import Decision
from evo_core.tabular.model import BLOCK_CELLS, TableModel
from evo_core.tabular.record import ValidationRecord
from evo_core.tabular.validation import ValidationSettings
from evo_core.threads import one_blas_thread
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
        values: (rows, features) in the table's own units. A category is its index or, if it is rare, a
            negative number that stands for it. NaN is missing.
        y: Class indices (rows,), or values (rows, targets). Rows to predict have none.
        weights: (rows,) if the rows or the classes have weights.
        positive: Of two classes, the one that is looked for.
        texts: `texts.strings(feature)` gives the cells of each feature in `texts.columns`.
    """

    encoded: EncodedSchema
    settings: Mapping[str, Any]
    seed: int
    values: Floats
    y: NDArray[Any]
    weights: Floats | None = None
    positive: int = 1
    texts: Texts = field(default_factory=Texts)

    @cached_property
    def x(self) -> Floats:
        """(rows, inputs): standardised numbers, and categories one-hot as -1 and 1. NaN is missing."""
        return self.encoded.encoder.encode(self.values)[:, : self.encoded.targets.start].astype(float)

    @property
    def classes(self) -> int:
        """The number of classes, or 0 for numeric targets."""
        return self.encoded.classes

    def take(self, rows: Indices) -> Self:
        """Return some of these rows.

        Args:
            rows: Their places.
        """
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self, values=self.values[rows], y=self.y[rows], weights=weights, texts=self.texts.only(rows)
        )


class TableFamily(FamilyOfTables):
    """A family that predicts a table's targets. A subclass needs `space`, `train` and `predict`."""

    presets: Mapping[str, Preset] = {"default": Preset(ValidationSettings)}
    internal_methods = (
        "dataset",
        "learn_encoder",
        "settings_type",
        "settle",
        "split",
        "stored",
        "training_values",
    )

    @abstractmethod
    def train(self, genome: Any, rows: Rows) -> Bundle:
        """Return all that `predict` needs. It is called for each fold, and at the end for all the rows.

        Args:
            genome: What to train.
            rows: What to learn from. A model is handed on, so keep none of them.
        """

    @abstractmethod
    def predict(self, fitted: Bundle, rows: Rows) -> ArrayLike:
        """Return probabilities (rows, classes), or values (rows, targets) in the table's own units.

        Args:
            fitted: What `train` gave.
            rows: The rows to predict.
        """

    def gives_probabilities(self, rows: Rows) -> bool:
        """Return whether `predict` is to be believed. If not, it is calibrated on the folds.

        Args:
            rows: All the rows of the search.
        """
        return True

    def rows(self, search: Bundle) -> Rows:
        """Return all the rows of a search, which leave out the test rows.

        Args:
            search: The search's data, as `space` gets it.
        """
        dataset = self.dataset(search)
        encoded, y = dataset.encoded, dataset.answers.T
        weights = dataset.row_weights if len(dataset.row_weights) else None
        if dataset.settings.class_weight:
            by_class = dataset.settings.class_weights(encoded.schema.targets[0].categories, dataset.usual)
            weights = by_class[y.astype(np.intp)] * (1 if weights is None else weights)
        features = dataset.values[:, : len(encoded.schema.features)]
        settings = {**search.meta["own"], "metric": dataset.settings.metric}
        return Rows(encoded, settings, dataset.seed, features, y, weights, dataset.positive, dataset.texts)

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
        sections = super().assess(model, search, test) | {"holdouts": list(model.holdouts)}
        return {name: section for name, section in sections.items() if name != "best_network"}

    def plots(self, findings: Findings) -> Sequence[Topic]:
        from evo_core.plots import Topic
        from evo_core.tabular.prediction_plots import prediction_plots

        if findings.model is None or findings.test is None:
            return ()
        test, texts = findings.test.arrays, texts_of_test(findings.test)
        return [
            Topic("Test rows", prediction_plots(findings.model, test["values"], test.get("weights"), texts))
        ]


_NONE = np.empty(0)


@dataclass(frozen=True)
class _Member:
    """What a family has trained, as a base estimator."""

    family: TableFamily
    fitted: Bundle
    like: Rows

    def predict(self, values: Floats, texts: Texts | None = None, /) -> Floats:
        """Probabilities (classes, rows), or values (targets, rows) in the table's own units."""
        rows = replace(self.like, values=values, y=_NONE, weights=None, texts=texts or Texts())
        given, shape = np.asarray(self.family.predict(self.fitted, rows), float), rows.encoded.outputs
        if (given := given[:, None] if given.ndim == 1 else given).shape != (len(values), shape):
            what = "a probability for each class" if rows.classes else "a value for each target"
            raise TypeError(f"`predict` must give {what}: the shape {len(values), shape}, not {given.shape}.")
        return given.T

    def to_bundle(self) -> Bundle:
        if not isinstance(self.fitted, Bundle):
            raise TypeError(f"`train` must return a Bundle, not {self.fitted!r:.80}.")
        return self.fitted


@dataclass(frozen=True)
class TableFamilyModel(TableModel[_Member]):
    """The best genome, trained on all the rows of the search."""

    holdouts: Sequence[Mapping[str, Any]] = field(default=(), kw_only=True)  # on new entities and later rows

    def average(self, features: Floats, texts: Texts | None = None) -> Floats:
        encoded, [member] = self.encoded, self.estimators
        answers, places = np.empty((len(features), encoded.outputs)), np.arange(len(features))
        with one_blas_thread():
            for block in row_blocks(len(features), len(encoded.owners), BLOCK_CELLS):
                values = features[block, : len(self.schema.features)]
                answers[block] = member.predict(values, texts and texts.only(places[block])).T
        if encoded.classes:
            return answers
        return np.asarray((answers - encoded.centres[encoded.targets]) / encoded.scales[encoded.targets])

    def to_bundle(self) -> Bundle:
        [member], own = self.estimators, pack(self, without=["estimators"])
        meta = {**own.meta, "own": member.like.settings, "seed": member.like.seed}
        return Bundle(meta, own.arrays).holding("parts", [member.to_bundle()])


class Validation(NamedTuple):
    """What a final model takes from held-out rows."""

    inverse_temperature: float = 1.0
    threshold: float | None = None
    holdouts: Sequence[Mapping[str, Any]] = ()


class TableTrainer:
    """A fitness is the cross-validated loss."""

    def __init__(self, family: TableFamily, search: Bundle) -> None:
        self._family, self.rows, self._dataset = family, family.rows(search), family.dataset(search)
        self._metric, self._folds = (
            self._dataset.settings.metric,
            self._dataset.folds(self._dataset.settings.folds),
        )
        held_out = np.concatenate([fold.validation for fold in self._folds])
        self._truth, self._weights = self._dataset.answers[..., held_out], self._dataset.weights_of(held_out)
        self._given_weights = self._dataset.given_weights(held_out)
        self._calibrates = bool(self.rows.classes) and not family.gives_probabilities(self.rows)

    def score(self, genomes: Sequence[Any]) -> list[Fitness]:
        """Return the fitness of each of the `genomes`."""
        return [
            loss(self._metric, predicted, self._truth, self._weights, self.rows.positive)
            if np.isfinite(predicted).all()
            else np.inf
            for predicted, _ in map(self._out_of_fold, genomes)
        ]

    def fit(self, genomes: Sequence[Any]) -> list[Bundle]:
        """Return a stored model for each of the `genomes`."""
        return [
            self.model(self._family.train(genome, self.rows), self.validation(genome)).to_bundle()
            for genome in genomes
        ]

    def validation(self, genome: Any, with_holdouts: bool = True) -> Validation:
        """The search's folds are trained again only if the calibration or the threshold needs them."""
        dataset, positive, factor = self._dataset, self.rows.positive, 1.0
        is_chosen = self._metric in AT_BEST_THRESHOLD and self.rows.classes == 2
        goal = dataset.settings.threshold or (self._metric if is_chosen else None)
        if self._calibrates or not isinstance(goal, float | None):
            predicted, factor = self._out_of_fold(genome)
            goal = goal and choose_threshold(
                goal, predicted[positive], self._truth == positive, self._given_weights
            )
        holdouts = []
        for kind, fold in shifted_folds(dataset).items() if with_holdouts else ():
            predicted = self._predicted(genome, fold)
            predicted = tempered(predicted, factor) if self._calibrates else predicted
            holdouts.append(holdout_scores(dataset, kind, fold, predicted, Decision(positive, goal)))
        return Validation(factor, goal, holdouts)

    def model(self, fitted: Bundle, validation: Validation) -> TableFamilyModel:
        """The model around what `train` gave for all the rows."""
        dataset, (factor, threshold, holdouts) = self._dataset, validation
        record = ValidationRecord(
            Decision(self.rows.positive, threshold),
            usual=dataset.usual,
            weight_column=dataset.weight_column,
            headline=None if self._metric in ("log_loss", "rmse") else self._metric,
        )
        member = _Member(self._family, fitted, self.rows)
        return TableFamilyModel(dataset.encoded, [member], [1.0], factor, record=record, holdouts=holdouts)

    def _predicted(self, genome: Any, fold: Fold) -> Floats:
        fitted, asked = (
            self._family.train(genome, self.rows.take(fold.train)),
            self.rows.take(fold.validation),
        )
        return _Member(self._family, fitted, self.rows).predict(asked.values, asked.texts)

    def _out_of_fold(self, genome: Any) -> tuple[Floats, float]:
        """The calibrated predictions, and the inverse temperature that made them so."""
        predicted = np.concatenate([self._predicted(genome, fold) for fold in self._folds], axis=1)
        if not (self._calibrates and np.isfinite(predicted).all()):
            return predicted, 1.0
        factor = fit_inverse_temperature(
            logarithm(predicted), self._truth.astype(np.intp), weights=self._weights
        )
        return tempered(predicted, factor), factor
