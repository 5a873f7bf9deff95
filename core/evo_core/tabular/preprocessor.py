"""From parsed rows to the features that learners read, with the constructed columns among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.encoding import Coding
from evo_core.data.texts import Texts
from evo_core.features import fitting
from evo_core.features.fitted import Fitted
from evo_core.learners.layout import Layout
from evo_core.learners.rows import FeatureRows
from evo_core.types import Floats


@dataclass(frozen=True)
class Preprocessor:
    layout: Layout
    fitted: Sequence[Fitted] = ()

    @cached_property
    def formulas(self) -> list[str]:
        """That of each constructed number."""
        return [str(each.formula) for each in self.fitted for _ in range(each.width)]

    def rows(self, values: Floats, texts: Texts) -> FeatureRows:
        return self.rows_with(values, [each.transform(values, texts) for each in self.fitted])

    def rows_with(self, values: Floats, constructed: Sequence[Floats]) -> FeatureRows:
        """Like `rows`, where each formula's numbers (rows, width) are at hand."""
        return FeatureRows(
            self.layout, self.layout.features(values, np.hstack(constructed) if constructed else None)
        )

    def to_bundle(self) -> Bundle:
        codings = [coding.model_dump(mode="json") for coding in self.layout.constructed]
        return Bundle({"codings": codings}).holding("fitted", [each.to_bundle() for each in self.fitted])

    @classmethod
    def from_bundle(cls, bundle: Bundle, encoded: EncodedSchema) -> Self:
        layout = Layout(encoded, tuple(map(Coding.model_validate, bundle.meta["codings"])))
        return cls(layout, [fitting.load(part) for part in bundle.parts("fitted")])
