"""What a search leaves behind: networks with the coding of their table, ready to predict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.frames import filled_frame, parsed, prediction_frame
from evo_core.evaluation.calibration import logarithm, softmax
from evo_core.families.causal.completion import as_features, complete
from evo_core.families.causal.member import Member
from evo_core.families.causal.paper_member import PaperMember
from evo_core.families.interface import Model
from evo_core.threads import one_blas_thread
from evo_core.types import Floats

BLOCK_ROWS = 8192


@dataclass(frozen=True)
class CausalModel(Model):
    units: EncodedSchema
    members: Sequence[Member | PaperMember]  # the best genome's first; none without a target
    weights: Sequence[float]
    panels: Sequence[Member]  # fill holes; without any, the paper's one network does
    inverse_temperature: float = 1.0  # calibrates the blend of the members' probabilities

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        """A row per row of `table`: a column per target, then `p_<class>` for each class."""
        return prediction_frame(self.units.schema, table, self.predict_values)

    def impute(self, table: pd.DataFrame) -> pd.DataFrame:
        """A copy of `table` with its unknown cells filled. It may lack the target columns."""
        return filled_frame(self.units.schema, table, self.complete_values)

    def best(self) -> Self:
        """The one network that the best genome gives."""
        first = self.members[:1]
        alone = [member[-1:] if isinstance(member, Member) else member for member in first]
        return replace(self, members=alone, weights=[1.0] * len(alone), inverse_temperature=1.0)

    def predict_numbers(self, table: pd.DataFrame) -> Floats:
        return self.predict_values(parsed(table, self.units.schema.features))

    def predict_values(self, features: Floats) -> Floats:
        """(classes or targets, rows) from parsed rows."""

        def blend(rows: Floats) -> Floats:
            pairs = zip(self.weights, self.members, strict=True)
            parts = [weight * member.predict(rows).astype(float) for weight, member in pairs if weight]
            return np.asarray(np.sum(parts, axis=0).T)

        width = self.units.classes or len(self.units.schema.targets)
        predicted = self._in_blocks(blend, features, width).T
        if self.units.classes:
            return softmax(self.inverse_temperature * logarithm(predicted))
        return self.units.unscale(predicted)

    def complete_values(self, values: Floats) -> Floats:
        def fill(rows: Floats) -> Floats:
            if self.panels:
                return self.units.encoder.decode(np.mean([complete(p, rows) for p in self.panels], axis=0))
            (member,) = (member for member in self.members if isinstance(member, PaperMember))
            return self.units.encoder.decode(member.complete(rows))

        return self._in_blocks(fill, values, values.shape[1])

    def _in_blocks(self, work: Callable[[Floats], Floats], values: Floats, width: int) -> Floats:
        """In float64, where BLAS's rounding, which depends on a row's position, is too small to matter."""
        results = np.empty((len(values), width))
        with one_blas_thread():
            for start in range(0, len(values), BLOCK_ROWS):
                block = slice(start, start + BLOCK_ROWS)
                results[block] = work(self.units.encoder.encode(values[block]).astype(float))
        return results

    def to_bundle(self) -> Bundle:
        meta = self.units.to_meta() | {"weights": list(self.weights), "sharpness": self.inverse_temperature}
        return Bundle(meta).holding("parts", [part.to_bundle() for part in (*self.members, *self.panels)])

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        meta, units, parts = bundle.meta, EncodedSchema.from_meta(bundle.meta), bundle.parts("parts")
        count = len(meta["weights"])
        members = [
            (PaperMember if part.meta["kind"] == "paper" else Member).from_bundle(units, part)
            for part in parts[:count]
        ]
        panels = [Member.from_bundle(as_features(units), part) for part in parts[count:]]
        return cls(units, members, meta["weights"], panels, meta["sharpness"])
