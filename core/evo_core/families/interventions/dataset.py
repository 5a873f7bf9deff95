"""One table, coded and ready for a search: what the driver and every worker share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.splits import Fold
from evo_core.families.interventions.layout import Layout
from evo_core.families.interventions.rows import Rows
from evo_core.families.interventions.settings import InterventionsSettings
from evo_core.randomness import stream
from evo_core.types import Indices

MOST_VALIDATION_ROWS = 10_000
NO_FOLD = -1


@dataclass(frozen=True)
class Dataset:
    settings: InterventionsSettings  # within this table's limits
    seed: int
    layout: Layout
    rows: Rows  # the test rows are not among them
    fold: Indices  # (rows,) the fold that validates on each, or NO_FOLD

    def folds(self) -> list[Fold]:
        rng, numbers = stream(self.seed, "validation rows"), np.unique(self.fold[self.fold != NO_FOLD])
        most = MOST_VALIDATION_ROWS // len(numbers)
        return [
            Fold(np.flatnonzero(~held), np.sort(rng.permutation(np.flatnonzero(held))[:most]))
            for held in self.fold == numbers[:, None]
        ]

    def to_bundle(self) -> Bundle:
        meta = {
            "settings": self.settings.model_dump(mode="json"),
            "seed": self.seed,
            "layout": self.layout.model_dump(mode="json"),
        }
        return Bundle(meta, {**self.rows.to_arrays(), "fold": self.fold})

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        meta = bundle.meta
        settings = InterventionsSettings.model_validate(meta["settings"])
        layout = Layout.model_validate(meta["layout"])
        return cls(settings, meta["seed"], layout, Rows.from_arrays(bundle.arrays), bundle.arrays["fold"])
