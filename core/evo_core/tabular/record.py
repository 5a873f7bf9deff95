"""What a model keeps of its validation. None of it comes from the test rows."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from evo_core.randomness import stream
from evo_core.tabular.conformal import MOST_ROWS, Conformal
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.decision import AT_BEST_THRESHOLD, choose_threshold
from evo_core.tabular.explanations import made_up_rows
from evo_core.tabular.metrics import Decision
from evo_core.types import Floats, Indices

BACKGROUND_SAMPLE = 2048  # rows that the background is made from
RARE_SHARE = 0.5  # of an even share: a class below it makes the error a poor summary


def _nothing() -> Floats:
    return np.empty(0)


@dataclass(frozen=True)
class ValidationRecord:
    """It is empty in a model of format 1, and in one without a target."""

    decision: Decision = field(default_factory=Decision)
    conformal: Conformal = field(default_factory=Conformal)
    importances: Floats = field(default_factory=_nothing)  # (features,)
    background: Floats = field(default_factory=_nothing)  # (made-up rows, features), parsed
    usual: Floats = field(default_factory=_nothing)  # (outputs,) the classes' shares, or the targets' means
    weight_column: str | None = None
    headline: str | None = None  # the measure that a summary leads with

    @classmethod
    def learn(cls, dataset: Dataset[Any], rows: Indices, predicted: Floats, importances: Floats) -> Self:
        """Choose the threshold and calibrate the intervals or sets."""
        encoded, rng = dataset.encoded, stream(dataset.seed, "record")
        if not encoded.schema.targets:
            return cls()
        predicted, truth = predicted.astype(float), dataset.answers[..., rows]
        weights = dataset.given_weights(rows)
        metric, positive, threshold = getattr(dataset.settings, "metric", None), dataset.positive, None
        goal = dataset.decision_settings.threshold or (metric if metric in AT_BEST_THRESHOLD else None)
        if goal and encoded.classes == 2:
            threshold = choose_threshold(goal, predicted[positive], truth == positive, weights)

        some = rng.permutation(len(rows))[:MOST_ROWS]
        predicted, truth, weights = predicted[:, some], truth[..., some], dataset.given_weights(rows[some])
        if encoded.classes:
            conformal = Conformal.of_classes(predicted, truth.astype(np.intp), weights)
        else:
            units = dataset.rows[rows[some], : encoded.targets.start]
            conformal = Conformal.of_values(units, predicted, truth.astype(float), weights, rng)
        headline = metric if metric not in (None, "log_loss", "rmse") else None
        return cls(
            Decision(positive, threshold),
            conformal,
            importances,
            _background(dataset),
            dataset.usual,
            dataset.weight_column,
            headline,
        )


def suitable_measure(usual: Floats, has_classes: bool) -> str:
    """The measure that says most about a table. With a rare class, a model that never says it errs little."""
    if not has_classes:
        return "rmse"
    if usual.min() * len(usual) >= RARE_SHARE:
        return "error"
    return "auc" if len(usual) == 2 else "balanced_error"


def _background(dataset: Dataset[Any]) -> Floats:
    encoded, rng = dataset.encoded, stream(dataset.seed, "background")
    some = rng.permutation(len(dataset.rows))[:BACKGROUND_SAMPLE]
    rows = dataset.rows[some[np.argsort(np.atleast_2d(dataset.answers)[0, some], kind="stable")]]
    values = np.where(np.isnan(rows[:, encoded.is_first]), np.nan, encoded.encoder.decode(rows))
    values = made_up_rows(values[:, : len(encoded.schema.features)], rng)
    return np.where([column.whole for column in encoded.schema.features], values.round(), values)
