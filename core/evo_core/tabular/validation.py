"""Cross-validation: its settings, and the folds of the search and of the finalists."""

from typing import Self

import numpy as np
from numpy.random import Generator
from pydantic import Field

from evo_core.data.splits import Fold, SplitSettings, apart, folds, hold_out, positions
from evo_core.randomness import stream
from evo_core.tabular.decision import DecisionSettings
from evo_core.tabular.metrics import ClassMeasure, ValueMeasure, check_metric
from evo_core.types import Indices

FIVE_FOLD_ROWS, THREE_FOLD_ROWS = 300, 4000  # a larger table gets one holdout set
HOLDOUT_SHARE = 0.2
MOST_HOLDOUT_ROWS = 50_000
LEAST_FINAL_FOLDS = 5
FINAL_TIME_ORIGIN = 0.35  # the share of the rows before the first final fold; the search's start at a half


class ValidationSettings(DecisionSettings):
    """The keys of a `model` section that say how a genome is scored."""

    metric: ClassMeasure | ValueMeasure | None = Field(
        None,
        description="What the search optimises: by default log loss, or RMSE for values. Where more is "
        "better, the fitness is 1 minus the measure.",
    )
    folds: int | None = Field(
        None,
        ge=1,
        le=20,
        description="Folds of cross-validation; 1 holds out a fifth of the rows. "
        f"By default 5 up to {FIVE_FOLD_ROWS} rows, 3 up to {THREE_FOLD_ROWS:,}, and then 1.",
    )

    def with_defaults(self, rows: int, task: str, **more: object) -> Self:
        """Fill in what the user left open.

        Returns:
            Settings with a number of folds, and a metric that suits the task.
        """
        defaults = {
            "folds": 5 if rows <= FIVE_FOLD_ROWS else 3 if rows <= THREE_FOLD_ROWS else 1,
            "metric": "log_loss" if task == "classification" else "rmse",
            **more,
        }
        filled = self.model_copy(update={k: v for k, v in defaults.items() if getattr(self, k) is None})
        check_metric(filled.metric, task)
        return filled


def fold_stream(seed: int, final: bool) -> Generator:
    """The random stream that draws a run's folds."""
    return stream(seed, "final folds" if final else "folds")


def draw_folds(
    keys: Indices, count: int, split: SplitSettings, rng: Generator, final: bool = False
) -> list[Fold]:
    """Split rows into folds.

    The search's folds flatter its winners, so the finalists are weighed and calibrated on other ones.
    Rows in time order cannot be shuffled: there the final folds start earlier and are cut elsewhere.

    Returns:
        One fold at least. A single row, as scikit-learn may pass, both trains and validates.

    >>> in_time, rng = SplitSettings(time="day"), fold_stream(0, final=False)
    >>> [draw_folds(np.arange(10), 1, in_time, rng, final)[0].validation for final in (False, True)]
    [array([8, 9]), array([6, 7])]
    """
    position, in_time = positions(keys, split, rng), split.time is not None
    if count == 1:
        share = min(HOLDOUT_SHARE, MOST_HOLDOUT_ROWS / len(keys))
        parts = [hold_out(position, share)]
        if final and in_time:  # the period before the search's, if there are enough times for one
            earlier = hold_out(position[parts[0].train] / (1 - share), share / (1 - share))
            if len(earlier.validation):
                parts = [Fold(parts[0].train[earlier.train], parts[0].train[earlier.validation])]
    else:
        if final and in_time:
            position = 1 - (1 - position) / (2 * (1 - FINAL_TIME_ORIGIN))
        parts = folds(position, max(count, LEAST_FINAL_FOLDS) if final else count, in_time)
    everything = np.arange(len(keys))
    parts = [apart(part, keys, split) for part in parts]
    usable = [part for part in parts if len(part.train) and len(part.validation)]
    return usable or [Fold(everything, everything)]
