"""What a model keeps of its validation. None of it comes from the test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from evo_core.data.encoding import NO_WEIGHT
from evo_core.data.privacy import LEAST_ROWS
from evo_core.data.summaries import quantiles
from evo_core.randomness import stream
from evo_core.tabular.conformal import MOST_ROWS, Conformal, Shift, class_scores
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.decision import AT_BEST_THRESHOLD, choose_threshold
from evo_core.tabular.drift import ColumnSummary, summarise
from evo_core.tabular.explanations import made_up_rows
from evo_core.tabular.metrics import Decision
from evo_core.types import Floats, Indices

BACKGROUND_SAMPLE = 2048  # rows that the background is made from
DRIFT_CELLS = 5_000_000  # the most that merged copies are spread out to
RARE_SHARE = 0.5  # of an even share: a class below it makes the error a poor summary

HeldOut = tuple[Indices, Floats]  # some rows, and their predictions (outputs, rows) by models without them


def _nothing() -> Floats:
    return np.empty(0)


@dataclass(frozen=True)
class ValidationRecord:
    """Each number in it stands for several training rows. A part that a model lacks is empty."""

    decision: Decision = field(default_factory=Decision)
    conformal: Conformal = field(default_factory=Conformal)
    importances: Floats = field(default_factory=_nothing)  # (features,)
    background: Floats = field(default_factory=_nothing)  # (made-up rows, features), parsed
    usual: Floats = field(default_factory=_nothing)  # (outputs,) the classes' shares, or the targets' means
    weight_column: str | None = None
    headline: str | None = None  # the measure that a summary leads with
    summaries: Sequence[ColumnSummary] = ()  # (features,) to tell drift by

    @classmethod
    def learn(
        cls,
        dataset: Dataset[Any],
        rows: Indices,
        predicted: Floats,
        importances: Floats,
        shifted: Mapping[str, HeldOut] | None = None,
    ) -> Self:
        """Choose the threshold and calibrate the intervals or sets, also for `entities` or `later` rows."""
        encoded = dataset.encoded
        if not encoded.schema.targets:
            return cls(summaries=_summaries(dataset))
        truth, weights = dataset.answers[..., rows], dataset.given_weights(rows)
        metric, positive, threshold = getattr(dataset.settings, "metric", None), dataset.positive, None
        goal = dataset.decision_settings.threshold or (metric if metric in AT_BEST_THRESHOLD else None)
        if goal and encoded.classes == 2:
            threshold = choose_threshold(goal, predicted[positive], truth == positive, weights)
        decision = Decision(positive, threshold)
        conformal = _calibrated(dataset, (rows, predicted), decision)
        for kind, held_out in (shifted or {}).items():
            conformal = _with_shift(conformal, dataset, kind, held_out, decision)
        return cls(
            decision,
            conformal,
            importances,
            _background(dataset),
            dataset.usual,
            dataset.weight_column,
            metric if metric not in (None, "log_loss", "rmse") else None,
            _summaries(dataset),
        )


def suitable_measure(usual: Floats, has_classes: bool) -> str:
    """The measure that says most about a table. With a rare class, a model that never says it errs little."""
    if not has_classes:
        return "rmse"
    if usual.min() * len(usual) >= RARE_SHARE:
        return "error"
    return "auc" if len(usual) == 2 else "balanced_error"


def _sample(dataset: Dataset[Any], rows: Indices, most: int) -> Indices:
    """Positions among some rows, in a random order, without those that weigh next to nothing."""
    weights = dataset.given_weights(rows)
    counted = np.arange(len(rows)) if weights is None else np.flatnonzero(weights > NO_WEIGHT * weights.max())
    return stream(dataset.seed, "record").permutation(counted)[:most]


def _features(dataset: Dataset[Any], rows: Indices) -> Floats:
    return dataset.parsed(rows)[:, : len(dataset.encoded.schema.features)]


def _units(dataset: Dataset[Any], rows: Indices) -> Floats:
    return dataset.encoded.encoder.encode(_features(dataset, rows))[:, : dataset.encoded.targets.start]


def _calibrated(dataset: Dataset[Any], held_out: HeldOut, decision: Decision) -> Conformal:
    some = _sample(dataset, held_out[0], MOST_ROWS)
    rows, predicted = held_out[0][some], held_out[1][:, some].astype(float)
    truth, weights = dataset.answers[..., rows], dataset.given_weights(rows)
    if dataset.encoded.classes:
        return Conformal.of_classes(predicted, truth.astype(np.intp), weights, decision)
    rng = stream(dataset.seed, "errors")
    return Conformal.of_values(_units(dataset, rows), predicted, truth.astype(float), weights, rng)


def _with_shift(
    conformal: Conformal, dataset: Dataset[Any], kind: str, held_out: HeldOut, decision: Decision
) -> Conformal:
    some = _sample(dataset, held_out[0], MOST_ROWS)
    rows, predicted = held_out[0][some], held_out[1][:, some].astype(float)
    truth, weights = dataset.answers[..., rows], dataset.given_weights(rows)
    shift = _entities(dataset) if kind == "entities" else _later(dataset)
    if dataset.encoded.classes:
        return conformal.with_shift(shift, class_scores(predicted, truth.astype(np.intp), decision), weights)
    errors = (truth - predicted) / conformal.expected_errors(_units(dataset, rows), predicted)
    if kind == "entities":
        return conformal.with_shift(shift, np.abs(errors), weights)
    days = dataset.values[:, shift.column]
    return conformal.with_later_errors(shift, errors, days[rows] - days[held_out[0]].min(), weights)


def _entities(dataset: Dataset[Any]) -> Shift:
    assert dataset.entity is not None
    entities, counts = np.unique(dataset.values[:, dataset.entity], return_counts=True)
    is_known = (counts >= LEAST_ROWS) & ~np.isnan(entities)
    return Shift(column=dataset.entity, known=tuple(entities[is_known].tolist()))


def _later(dataset: Dataset[Any]) -> Shift:
    assert dataset.moment is not None
    return Shift(column=dataset.moment, end=quantiles(dataset.values[:, dataset.moment], np.ones(1))[0])


def _background(dataset: Dataset[Any]) -> Floats:
    some = _sample(dataset, np.arange(len(dataset)), BACKGROUND_SAMPLE)
    by_target = some[np.argsort(np.atleast_2d(dataset.answers)[0, some], kind="stable")]
    columns, rng = dataset.encoded.schema.features, stream(dataset.seed, "background")
    return made_up_rows(_features(dataset, by_target), columns, rng)


def _summaries(dataset: Dataset[Any]) -> tuple[ColumnSummary, ...]:
    columns, weights = dataset.encoded.schema.features, dataset.row_weights
    rows = _sample(dataset, np.arange(len(dataset)), len(dataset))
    if len(weights) and not dataset.weight_column and not (weights % 1).any():  # an estimator merges copies
        rows = (
            rows.repeat(weights[rows].astype(np.intp)) if weights.sum() * len(columns) < DRIFT_CELLS else rows
        )
    return summarise(
        columns, _features(dataset, rows), dataset.texts.only(rows), stream(dataset.seed, "drift")
    )
