"""A table, ready for a search: what the driver and every worker share."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.schema import Table
from evo_core.data.splits import Fold, SplitSettings
from evo_core.data.texts import Texts
from evo_core.serialisation import pack, unpack
from evo_core.tabular.decision import DecisionSettings, positive_class
from evo_core.tabular.validation import draw_folds, fold_stream
from evo_core.types import Floats, Indices, Record

Settings = TypeVar("Settings", bound=Record, covariant=True)
LEAST_WEIGHT = 1e-12  # of the mean: float32 would round a far smaller one to zero


def _nothing() -> Floats:
    return np.empty(0)


@dataclass(frozen=True, kw_only=True)
class Dataset(Generic[Settings]):
    """The rows of a search, without the test rows."""

    settings: Settings  # the config's `model` section, with its defaults filled in
    split: SplitSettings
    seed: int
    encoded: EncodedSchema
    values: NDArray[Any]  # (rows, features + targets) as parsed; pixels may be of a narrower type
    keys: Indices  # (rows,) from `split_keys`
    texts: Texts = field(default_factory=Texts)
    row_weights: Floats = field(default_factory=_nothing)  # (rows,) as given, or none
    weight_column: str | None = None  # where they came from
    unlabelled: Floats = field(default_factory=_nothing)  # (other rows, features) as parsed, or none
    entity: int | None = None  # the feature that names who a row is about, if the split ignores it
    moment: int | None = None  # likewise, the one that dates a row
    effort: float = 1.0
    first_effort: float | None = None  # if the effort was raised: the one for which the folds were drawn
    image_shape: tuple[int, ...] = ()  # height, width and channels, if the features are pixels
    own_validation: int = 0  # so many of the last rows are the file's own validation set

    def __len__(self) -> int:
        return len(self.values)

    def parsed(self, chosen: Indices) -> Floats:
        return np.asarray(self.values[chosen], float)

    @cached_property
    def rows(self) -> Floats:
        """(rows, units) encoded, for those that need the whole table in that form."""
        return self.encoded.encoder.encode(self.values)

    def with_test_rows(self, test: Bundle) -> Self:
        """The dataset of a refit, which has the test rows in front of its own."""
        return replace(
            self,
            values=np.vstack([test.arrays["values"], self.values]),
            texts=Texts.joined([texts_of_test(test), self.texts]),
            keys=np.append(test.arrays["keys"], self.keys),
            row_weights=np.append(test.arrays.get("weights", []), self.row_weights),
        )

    @property
    def decision_settings(self) -> DecisionSettings:
        """The settings that say how much each class matters."""
        return self.settings if isinstance(self.settings, DecisionSettings) else DecisionSettings()

    @cached_property
    def answers(self) -> Floats | Indices:
        """Every row's truth: class indices (rows,), or values (targets, rows)."""
        targets = self.values[:, len(self.encoded.schema.features) :]
        return (
            targets[:, 0].astype(np.intp) if self.encoded.classes else np.ascontiguousarray(targets.T, float)
        )

    @cached_property
    def usual(self) -> Floats:
        """(outputs,) the classes' shares or the targets' means, by the rows' own weights."""
        return self.usual_of(np.arange(len(self)))

    def usual_of(self, chosen: Indices) -> Floats:
        weights, answers = self.given_weights(chosen), self.answers[..., chosen]
        if not self.encoded.classes:
            return np.asarray(np.average(answers, axis=1, weights=weights))
        totals = np.bincount(answers.astype(np.intp), weights, self.encoded.classes)
        return np.asarray(totals / totals.sum())

    @cached_property
    def positive(self) -> int:
        """Of two classes, the one that is looked for."""
        if self.encoded.classes != 2:
            return 1
        classes = self.encoded.schema.targets[0].categories
        counts = np.bincount(self.answers.astype(np.intp), minlength=2).astype(float)
        return positive_class(classes, counts, self.decision_settings.positive)

    @cached_property
    def weights(self) -> Floats:
        """(rows,) each one's own weight times its class's, with a mean of 1; empty if they weigh alike."""
        weights = self.row_weights if len(self.row_weights) else np.ones(len(self))
        if self.decision_settings.class_weight:
            by_class = self.decision_settings.class_weights(
                self.encoded.schema.targets[0].categories, self.usual
            )
            weights = weights * by_class[self.answers.astype(np.intp)]
        if not np.ptp(weights):
            return np.empty(0, np.float32)
        return np.asarray(np.maximum(weights / weights.mean(), LEAST_WEIGHT), np.float32)

    def weights_of(self, chosen: Indices) -> Floats | None:
        """What training and validation weigh some rows by, or None if all weigh alike."""
        return self.weights[chosen] if len(self.weights) else None

    def given_weights(self, chosen: Indices) -> Floats | None:
        """Like `weights_of`, without the classes' weights: how much of the world each row stands for."""
        return self.row_weights[chosen] / self.row_weights.max() if len(self.row_weights) else None

    def folds(self, count: int | None, final: bool = False) -> list[Fold]:
        """Draw folds, which depend on the run's seed alone."""
        if self.own_validation:
            return [Fold(*np.split(np.arange(len(self)), [-self.own_validation]))]
        return draw_folds(self.keys, count or 1, self.split, fold_stream(self.seed, final), final)

    def to_bundle(self, **meta: object) -> Bundle:
        bundle = pack(self)
        return Bundle({**meta, **bundle.meta}, bundle.arrays)

    @classmethod
    def from_bundle(cls, bundle: Bundle, settings: type[Record]) -> Self:
        return unpack(cls, bundle, settings=settings.model_validate(bundle.meta["settings"]))


def bundle_test_rows(table: Table, tested: Indices, keys: Indices) -> Bundle:
    """The test rows as a run stores them: parsed, with their positions, split keys, texts and any weights."""
    arrays = {"values": table.values, "rows": table.rows, "keys": keys, "weights": table.weights}
    own = {name: array[tested] for name, array in arrays.items() if array is not None}
    return Bundle({}, {**own, **(pack(table.texts.only(tested)).arrays if len(table.texts.columns) else {})})


def texts_of_test(test: Bundle) -> Texts:
    return unpack(Texts, test)
