"""An encoded table, ready for a search: what the driver and every worker share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, Self, TypeVar

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.schema import Table
from evo_core.data.splits import Fold, SplitSettings
from evo_core.randomness import stream
from evo_core.serialisation import pack, unpack
from evo_core.tabular.decision import DecisionSettings, positive_class
from evo_core.tabular.explanations import Predict, rows_to_shuffle, shuffled_losses
from evo_core.tabular.validation import CrossValidation, draw_folds, fold_stream
from evo_core.types import Floats, Indices, Record

Settings = TypeVar("Settings", bound=Record, covariant=True)
LEAST_WEIGHT = 1e-12  # of the mean: float32 would round a far smaller one to zero


@dataclass(frozen=True)
class Dataset(Generic[Settings]):
    """The rows of a search, without the test rows. The fields that a subclass adds are stored too."""

    settings: Settings  # the config's `model` section, with its defaults filled in
    split: SplitSettings
    seed: int
    encoded: EncodedSchema
    rows: Floats  # (rows, units), float32, NaN where a value is missing
    keys: Indices  # (rows,) from `split_keys`; only `positions` reads them
    row_weights: Floats = field(
        default_factory=lambda: np.empty(0), kw_only=True
    )  # (rows,) as given, or none
    weight_column: str | None = field(default=None, kw_only=True)  # where they came from
    format: int = field(default=2, kw_only=True)  # a search of format 1 goes on scoring as it began

    def weighted(self, table: Table, searched: Indices, column: str | None) -> Self:
        """Take the rows' weights from their table, and refuse class settings that do not suit it."""
        self.decision_settings.check_classes(table.schema)
        if table.weights is None:
            return self
        return replace(self, row_weights=table.weights[searched], weight_column=column)

    def with_test_rows(self, test: Bundle) -> Self:
        """The dataset of a refit, which has the test rows in front of its own."""
        rows = self.encoded.encoder.encode(test.arrays["values"].astype(float))
        if (keys := test.arrays.get("keys")) is None:  # format 1 did not keep them
            is_ranked = self.split.group or self.split.time
            keys = self.encoded.labels(rows) if self.encoded.classes else np.zeros(len(rows), np.intp)
            keys = self.keys.max() + 1 + np.arange(len(rows)) if is_ranked else keys
        return replace(
            self,
            rows=np.vstack([rows, self.rows]),
            keys=np.append(keys, self.keys),
            row_weights=np.append(test.arrays.get("weights", []), self.row_weights),
        )

    @property
    def decision_settings(self) -> DecisionSettings:
        """The settings that say how much each class matters."""
        return self.settings if isinstance(self.settings, DecisionSettings) else DecisionSettings()

    @cached_property
    def answers(self) -> Floats | Indices:
        """Every row's truth: class indices (rows,), or values (targets, rows)."""
        return self.encoded.truth(self.rows)

    @cached_property
    def usual(self) -> Floats:
        """(outputs,) the classes' shares or the targets' means, by the rows' own weights."""
        weights = self.row_weights if len(self.row_weights) else None
        if not self.encoded.classes:
            return np.asarray(np.average(self.answers, axis=1, weights=weights))
        totals = np.bincount(self.answers.astype(np.intp), weights, self.encoded.classes)
        return np.asarray(totals / totals.sum())

    @cached_property
    def positive(self) -> int:
        """Of two classes, the one that is looked for."""
        if self.encoded.classes != 2:
            return 1
        classes, counts = (
            self.encoded.schema.targets[0].categories,
            np.bincount(self.answers.astype(np.intp), minlength=2),
        )
        return positive_class(classes, counts.astype(float), self.decision_settings.positive)

    @cached_property
    def weights(self) -> Floats:
        """(rows,) each one's own weight times its class's, with a mean of 1; empty if they weigh alike."""
        weights = self.row_weights if len(self.row_weights) else np.ones(len(self.rows))
        if self.decision_settings.class_weight:
            classes = self.encoded.schema.targets[0].categories
            weights = (
                weights
                * self.decision_settings.class_weights(classes, self.usual)[self.answers.astype(np.intp)]
            )
        if not np.ptp(weights):
            return np.empty(0, np.float32)
        return np.asarray(np.maximum(weights / weights.mean(), LEAST_WEIGHT), np.float32)

    def weights_of(self, chosen: Indices) -> Floats | None:
        """What training and validation weigh some rows by, or None if all weigh alike."""
        return self.weights[chosen] if len(self.weights) else None

    def given_weights(self, chosen: Indices) -> Floats | None:
        """Like `weights_of`, without the classes' weights: how much of the world each row stands for."""
        return self.row_weights[chosen] / self.row_weights.max() if len(self.row_weights) else None

    def network_input(self, chosen: Indices) -> tuple[Floats, Indices]:
        """Some rows as base estimators read them (rows, units), and the column of each unit."""
        return self.rows[chosen], self.encoded.owners

    def shuffled_losses(self, predict: Predict, held_out: Indices, predictions: int) -> Floats:
        """The loss with each feature shuffled in turn, and last with none: (features + 1,)."""
        encoded, columns = self.encoded, len(self.encoded.schema.features)
        chosen = rows_to_shuffle(held_out, columns, predictions, stream(self.seed, "importances"))
        decoded = predict if encoded.classes else lambda rows: encoded.unscale(predict(rows))
        truth, weights = self.answers[..., chosen], self.weights_of(chosen)
        with np.errstate(all="ignore"):
            return shuffled_losses(decoded, *self.network_input(chosen), columns, truth, weights, predictions)

    def folds(self, count: int | None, final: bool = False) -> list[Fold]:
        """Draw folds, which depend on the run's seed alone."""
        return draw_folds(self.keys, count or 1, self.split, fold_stream(self.seed, final), final)

    def truth(self, folds: Sequence[Fold]) -> Floats | Indices:
        """The answers that out-of-fold predictions are measured against.

        Returns:
            Class indices (rows,), or values (targets, rows).
        """
        return self.answers[..., np.concatenate([fold.validation for fold in folds])]

    def cross_validation(self, count: int | None, final: bool = False) -> CrossValidation:
        """Folds with their true answers."""
        folds = self.folds(count, final)
        rows = np.concatenate([fold.validation for fold in folds])
        weights = self.weights_of(rows) if self.encoded.schema.targets else None
        return CrossValidation(self.encoded, folds, self.truth(folds), weights, self.positive)

    def to_bundle(self, **meta: object) -> Bundle:
        """The stored form."""
        bundle = pack(self)
        return Bundle({**meta, **bundle.meta}, bundle.arrays)

    @classmethod
    def from_bundle(cls, bundle: Bundle, settings: type[Record]) -> Self:
        """Open a stored dataset."""
        stored = settings.model_validate(bundle.meta["settings"])
        return unpack(cls, bundle, settings=stored, format=bundle.meta.get("format", 1))


def bundle_test_rows(table: Table, tested: Indices, keys: Indices) -> Bundle:
    """The test rows as a run stores them: parsed, with their positions, split keys and any weights."""
    arrays = {"values": table.values, "rows": table.rows, "keys": keys, "weights": table.weights}
    return Bundle({}, {name: array[tested] for name, array in arrays.items() if array is not None})
