"""The final model of the table pipeline."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from evo_core.batches import row_blocks
from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.texts import Texts
from evo_core.errors import UserError
from evo_core.learners.registry import LEARNERS, Learners
from evo_core.learners.rows import FeatureRows
from evo_core.learners.shallow.imputer import Imputer, as_features
from evo_core.serialisation import pack, unpack
from evo_core.tabular.imputing import ImputingModel
from evo_core.tabular.member import Member
from evo_core.tabular.model import BLOCK_CELLS, BLOCK_ROWS
from evo_core.tabular.preprocessor import Preprocessor
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices


@dataclass(frozen=True, kw_only=True)
class EnsembleModel(ImputingModel[Any]):
    """Members of any learners, on the table's own and its constructed columns."""

    internal_methods = (
        *ImputingModel.internal_methods,
        "from_bundle",
        "rows",
        "member_rows",
        "feature_rows",
        "improves_on",
    )

    preprocessor: Preprocessor
    imputer: Imputer | None = None  # without a target, the members impute
    # The numeric columns that were never missing in training. The members cannot know what to make of a gap
    # in one, so the imputer fills it first.
    always_known: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    gains: Mapping[str, float] = field(
        default_factory=dict
    )  # by formula: the loss's rise when it is shuffled
    holdouts: Sequence[Mapping[str, Any]] = ()  # the scores on new entities and on later rows
    block_losses: Floats = field(
        default_factory=lambda: np.empty(0)
    )  # mean validation loss, by block of rows

    def average(self, features: Floats, texts: Texts | None = None) -> Floats:
        encoded, total = self.encoded, np.zeros((len(features), self.encoded.outputs))
        width = max(len(self.preprocessor.layout.encoded.owners), BLOCK_CELLS // BLOCK_ROWS)
        with one_blas_thread():
            for block in row_blocks(len(features), width, BLOCK_CELLS):
                is_part = texts is not None and len(total[block]) < len(total)
                own = texts.only(np.arange(len(total))[block]) if texts and is_part else texts
                rows = self.rows(features[block], own or Texts())
                for weight, member in zip(self.weights, self.estimators, strict=True):
                    if weight:
                        total[block] += weight * member.predict(rows)
        if self.schema.task != "regression":
            return total
        return np.asarray((total - encoded.centres[encoded.targets]) / encoded.scales[encoded.targets])

    def rows(self, values: Floats, texts: Texts) -> FeatureRows:
        """Parsed rows as the members read them."""
        rows, layout = self.preprocessor.rows(values, texts), self.preprocessor.layout
        known = layout.numbers.searchsorted(self.always_known)
        if self.imputer and (gappy := np.flatnonzero(np.isnan(rows.x[:, known]).any(axis=1))).size:
            units = self.encoded.encoder.encode(values[gappy, : len(self.schema.features)]).astype(float)
            guessed = self.imputer.guess(units)[:, self.encoded.owners.searchsorted(self.always_known)]
            rows.x[np.ix_(gappy, known)] = guessed
        return rows

    def complete_values(self, values: Floats) -> Floats:
        decode = self.encoded.encoder.decode
        if not self.schema.targets:
            return decode(self.average(values))
        if (imputer := self.imputer) is None:
            raise UserError("This model cannot fill missing values. That takes a run of the family `causal`.")
        return self.in_blocks(lambda rows: decode(imputer.complete(rows)), values, values.shape[1])

    @property
    def held_rows(self) -> int:
        """How many training rows the model holds, encoded, for neighbour heads without prototypes."""
        heads = [member.neighbours for member in self.estimators if member.neighbours]
        return max((len(head.keys) for head in heads if not head.pooled), default=0)

    def member_rows(self) -> list[dict[str, Any]]:
        """Each member that has a weight, the heaviest first."""
        return [
            {
                "weight": round(weight, 4),
                "learner": member.architecture.learner,
                "architecture": member.words,
                "genome": json.loads(member.architecture.genes or "{}"),
                "seeds": len(member.predictors),
                "neighbours": member.neighbours is not None,
            }
            for weight, member in sorted(zip(self.weights, self.estimators, strict=True), key=lambda p: -p[0])
            if weight
        ]

    def feature_rows(self) -> list[dict[str, Any]]:
        """Each constructed column in words, the one that gains most first."""
        formulas = [each.formula for each in self.preprocessor.fitted]
        rows: list[dict[str, Any]] = [
            {"formula": f.words(), "gain": self.gains.get(str(f), 0.0)} for f in formulas
        ]
        return sorted(rows, key=lambda row: -row["gain"])

    def improves_on(self, older: object) -> bool | None:
        """Whether validation is better by more than the gain's standard error. None if it cannot say."""
        before = getattr(older, "block_losses", ())
        if len(before) != len(self.block_losses) or len(before) < 2:
            return None
        gains = before - self.block_losses
        return bool(gains.mean() > gains.std(ddof=1) / len(gains) ** 0.5)

    def best(self) -> Self:
        """The best genome alone, from one seed."""
        model = super().best()
        members = [replace(member, predictors=member.predictors[:1]) for member in model.estimators]
        return replace(model, estimators=members, holdouts=(), block_losses=np.empty(0))

    def to_bundle(self) -> Bundle:
        own, members = pack(self, without=["estimators", "preprocessor", "imputer"]), self.estimators
        parts = [self.preprocessor, *members, *[self.imputer] * bool(self.imputer)]
        return own.holding("parts", [part.to_bundle() for part in parts if part])

    @classmethod
    def from_bundle(cls, bundle: Bundle, known: Learners = LEARNERS) -> Self:
        encoded, count = unpack(EncodedSchema, bundle), len(bundle.meta["weights"])
        first, *parts = bundle.parts("parts")
        preprocessor = Preprocessor.from_bundle(first, encoded)
        members = [Member.from_bundle(part, preprocessor.layout, known) for part in parts[:count]]
        imputer = next((unpack(Imputer, part, encoded=as_features(encoded)) for part in parts[count:]), None)
        return unpack(
            cls, bundle, encoded=encoded, estimators=members, preprocessor=preprocessor, imputer=imputer
        )
