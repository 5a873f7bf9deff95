"""The default preset's final model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.families.causal.deep.cost import Costs
from evo_core.families.causal.deep.dataset import DeepDataset, Features
from evo_core.families.causal.deep.estimator import Estimator
from evo_core.families.causal.deep.genome import in_words
from evo_core.families.causal.protocol import CausalModel
from evo_core.families.causal.shallow.completion import as_features, complete, guess, plain_panel
from evo_core.families.causal.shallow.estimator import ShallowEstimator
from evo_core.families.causal.shallow.settings import ShallowSettings
from evo_core.serialisation import pack, unpack
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.record import ValidationRecord
from evo_core.types import Floats, Indices


@dataclass(frozen=True)
class DeepModel(CausalModel[Estimator]):
    """An ensemble of architectures, and a panel of shallow networks that imputes."""

    internal_methods = (*CausalModel.internal_methods, "of", "from_bundle", "members")

    panel: ShallowEstimator = field(kw_only=True)
    # The numeric units that were never missing in training. The ensemble cannot know what to make of a gap
    # in one, so the panel fills it first.
    always_known: Indices = field(default_factory=lambda: np.empty(0, np.intp), kw_only=True)

    @classmethod
    def of(
        cls,
        dataset: DeepDataset,
        estimators: Sequence[Estimator],
        weights: Sequence[float],
        inverse_temperature: float,
        panel: Bundle,
        record: ValidationRecord,
    ) -> Self:
        encoded = dataset.encoded
        is_whole = ~np.isnan(dataset.rows).any(axis=0) & ~encoded.is_category & ~encoded.is_target
        return cls(
            encoded,
            estimators,
            weights,
            inverse_temperature,
            panel=unpack(ShallowEstimator, panel, encoded=as_features(encoded)),
            always_known=np.flatnonzero(is_whole),
            record=record,
        )

    @cached_property
    def features(self) -> Features:
        """Where the features lie in what `encode` returns."""
        return Features(self.encoded)

    @property
    def held_rows(self) -> int:
        """How many training rows the model holds for its neighbour heads, in encoded form."""
        return max((len(each.neighbours.keys) for each in self.estimators if each.neighbours), default=0)

    def members(self) -> list[dict[str, Any]]:
        """Describe the ensemble.

        Returns:
            For each genome, heaviest first: its architecture in words, its weight, the number of seeds that
            it was trained from, and whether it has a neighbour head.
        """
        pairs = sorted(zip(self.weights, self.estimators, strict=True), key=lambda pair: -pair[0])
        return [
            {
                "architecture": in_words(estimator.genome),
                "weight": round(weight, 4),
                "seeds": len(estimator.bodies),
                "neighbours": estimator.neighbours is not None,
            }
            for weight, estimator in pairs
            if weight
        ]

    def encode(self, values: Floats) -> Floats:
        return self.features.wide(values)

    def ready(self, rows: Floats) -> Floats:
        if (gappy := np.flatnonzero(np.isnan(rows[:, self.always_known]).any(axis=1))).size:
            units = rows[gappy, : len(self.encoded.owners)].astype(float)
            units[:, self.encoded.targets] = np.nan
            rows[np.ix_(gappy, self.always_known)] = guess(self.panel, units)[:, self.always_known]
        return rows

    def best(self) -> Self:
        """The best genome alone, with one of its trained bodies."""
        model = super().best()
        return replace(model, estimators=[replace(each, bodies=each.bodies[:1]) for each in model.estimators])

    def complete(self, rows: Floats) -> Floats:
        return complete(self.panel, rows[:, : len(self.encoded.owners)].astype(float))

    def to_bundle(self) -> Bundle:
        own = pack(self, without=["estimators", "panel"])
        parts = [*(each.to_bundle() for each in self.estimators), self.panel.to_bundle()]
        return Bundle({"protocol": "deep", **own.meta}, own.arrays).holding("parts", parts)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        encoded, (*parts, panel) = unpack(EncodedSchema, bundle), bundle.parts("parts")
        features = Features(encoded)
        return unpack(
            cls,
            bundle,
            encoded=encoded,
            estimators=[Estimator.from_bundle(part, features) for part in parts],
            panel=unpack(ShallowEstimator, panel, encoded=as_features(encoded)),
        )


def filler(costs: Costs) -> ShallowEstimator:
    """The panel with which the model imputes."""
    dataset, settings = costs.dataset, ShallowSettings(batch_size=costs.shallow_batch)
    return plain_panel(
        Dataset(settings, dataset.split, dataset.seed, dataset.encoded, dataset.rows, dataset.keys)
    )
