"""The rows on which a search validates its genomes."""

import numpy as np

from evo_core.data.splits import Fold, SplitSettings, folds, hold_out
from evo_core.types import Floats

MOST_VALIDATION_ROWS = 50_000


def validation_folds(position: Floats, count: int, split: SplitSettings) -> list[Fold]:
    """Cross-validation, or a fifth of the rows if `count` is 1. There is always a fold."""
    if count == 1:
        parts = [hold_out(position, min(0.2, MOST_VALIDATION_ROWS / len(position)))]
    else:
        parts = folds(position, count, in_time=split.time is not None)
    everything = np.arange(len(position))  # for a single row, as scikit-learn may pass
    return [part for part in parts if len(part.train) and len(part.validation)] or [
        Fold(everything, everything)
    ]
