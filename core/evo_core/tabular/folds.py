"""Every split of a search's rows that the pipeline trains on, by a name that a task can carry."""

from functools import cached_property
from typing import Any, Literal

import numpy as np

from evo_core.data.splits import Fold, SplitSettings, hold_out, positions
from evo_core.randomness import stream
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.metrics import Decision, measure_all
from evo_core.tabular.plan import MOST_VALIDATION_ROWS, Plan, thinned
from evo_core.tabular.validation import HOLDOUT_SHARE
from evo_core.types import Floats

Shift = Literal["entities", "later"]
FoldName = tuple[Literal["search", "columns", "all", Shift], int]
ALL: FoldName = ("all", 0)

COLUMN_ROWS = 8000  # wanted to confirm constructed columns on
LEAST_SHIFTED_ROWS = 10


class Folds:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._dataset = plan, plan.dataset

    def __getitem__(self, name: FoldName) -> Fold:
        match name:
            case "search", number:
                return self._plan.folds[number]
            case "columns", number:
                return self.for_columns[number]
            case "all", _:
                return self._all
        return self.shifted[name[0]]

    @cached_property
    def _all(self) -> Fold:
        return Fold(np.arange(len(self._dataset)), np.arange(0))

    @cached_property
    def for_columns(self) -> list[Fold]:
        """Others than the search's, so that choosing columns does not flatter its trials."""
        folds = self._dataset.folds(5, final=True)[::-1]
        count = -(-COLUMN_ROWS // len(folds[0].validation))
        return [thinned(fold, 2 * MOST_VALIDATION_ROWS) for fold in folds[: min(count, 3)]]

    @cached_property
    def shifted(self) -> dict[Shift, Fold]:
        return shifted_folds(self._dataset)


def shifted_folds(dataset: Dataset[Any]) -> dict[Shift, Fold]:
    """Where a random split would flatter the model: whole entities held out, and the latest rows."""
    found = dict[Shift, Fold]()
    asked: list[tuple[Shift, int | None, SplitSettings]] = [
        ("entities", dataset.entity, SplitSettings(group="entity")),
        ("later", dataset.moment, SplitSettings(time="moment")),
    ]
    for shift, column, split in asked:
        if column is None:
            continue
        known = np.flatnonzero(~np.isnan(cells := dataset.values[:, column]))
        ranks = np.unique(cells[known], return_inverse=True)[1]
        fold = hold_out(positions(ranks, split, stream(dataset.seed, shift)), HOLDOUT_SHARE)
        if min(len(fold.train), len(fold.validation)) >= LEAST_SHIFTED_ROWS:
            found[shift] = thinned(Fold(known[fold.train], known[fold.validation]), MOST_VALIDATION_ROWS)
    return found


def holdout_scores(
    dataset: Dataset[Any], kind: Shift, fold: Fold, predicted: Floats, decision: Decision
) -> dict[str, Any]:
    """An entry of a result's `holdouts`, from the predictions for a shifted fold's validation rows."""
    rows, column = fold.validation, dataset.entity if kind == "entities" else dataset.moment
    truth, weights = dataset.answers[..., rows], dataset.given_weights(rows)
    guesses = np.tile(dataset.usual_of(fold.train)[:, None], len(rows))
    return {
        "kind": kind,
        "column": dataset.encoded.schema.features[column or 0].name,
        "rows": len(rows),
        "test": measure_all(predicted, truth, weights, decision),
        "baseline": measure_all(guesses, truth, weights, Decision(decision.positive)),
    }
