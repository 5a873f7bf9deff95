"""How good predictions are.

Predictions are (classes or targets, rows). The truth is (rows,) class indices, or (targets, rows). Weights
are (rows,), or None if the rows weigh alike. A measure that the rows leave undefined is NaN.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from evo_core.errors import UserError
from evo_core.types import Floats, Indices, Mask

ClassMeasure = Literal[
    "log_loss", "error", "balanced_error", "brier", "auc", "average_precision", "f1", "mcc"
]
ValueMeasure = Literal["rmse", "mae", "r2"]
LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Measure:
    """What it takes to compare two scores of one name."""

    task: Literal["classification", "regression"] | None = None  # None if it is no measure of a table
    is_maximised: bool = False
    is_of_positive: bool = False  # of two classes, it depends on which one is looked for
    has_units: bool = False  # the target's, so that gaps compare across data sets only as shares


MEASURES = {
    **dict.fromkeys(("error", "log_loss", "balanced_error", "brier"), Measure("classification")),
    "auc": Measure("classification", is_maximised=True),
    "average_precision": Measure("classification", is_maximised=True, is_of_positive=True),
    "f1": Measure("classification", is_maximised=True, is_of_positive=True),
    "mcc": Measure("classification", is_maximised=True),
    **dict.fromkeys(("rmse", "mae"), Measure("regression", has_units=True)),
    "r2": Measure("regression", is_maximised=True),
    **dict.fromkeys(("accuracy", "pixel_accuracy", "class_accuracy", "mean_iou"), Measure(is_maximised=True)),
    **dict.fromkeys(("nll", "pseudo_nll", "nll_given_targets"), Measure()),
}
MAXIMISED = tuple(name for name, each in MEASURES.items() if each.is_maximised)
NAMES = {
    task: tuple(name for name, each in MEASURES.items() if each.task == task)
    for task in ("classification", "regression")
}


def find_measure(name: str, maximised: Collection[str] = ()) -> Measure:
    """A measure by its name. Of an unknown one less is better, unless a family lists it as `maximised`."""
    known = MEASURES.get(name, Measure())
    return replace(known, is_maximised=True) if name in maximised else known


@dataclass(frozen=True)
class Decision:
    """How probabilities become a class."""

    positive: int = 1  # of two classes, the one that is looked for
    threshold: float | None = None  # it is said from this probability up; None says the likeliest class

    def decide(self, probabilities: Floats) -> Indices:
        """Each row's class index."""
        if self.threshold is None:
            return np.asarray(probabilities.argmax(axis=0))
        return np.where(probabilities[self.positive] >= self.threshold, self.positive, 1 - self.positive)


def true_probability(probabilities: Floats, labels: Indices) -> Floats:
    """The probability (..., rows) given to each row's class, kept above zero."""
    return np.maximum(probabilities[..., labels, np.arange(len(labels))], LEAST_PROBABILITY)


def _mean(cells: Floats | Mask, weights: Floats | None) -> float:
    return float(cells.mean() if weights is None else np.average(cells, -1, weights.astype(float)).mean())


def log_loss(probabilities: Floats, labels: Indices, weights: Floats | None = None) -> float:
    """The mean negative log probability of the true class, in nats."""
    return -_mean(np.log(true_probability(probabilities, labels), dtype=float), weights)


def error(probabilities: Floats, labels: Indices, weights: Floats | None = None) -> float:
    """The share of rows whose likeliest class is wrong."""
    return _mean(probabilities.argmax(axis=0) != labels, weights)


def balanced_error(probabilities: Floats, labels: Indices, weights: Floats | None = None) -> float:
    """The error within each class that occurs, averaged over those classes."""
    true, _, hits = _tally(probabilities.argmax(axis=0), labels, weights, len(probabilities))
    return float(((true - hits)[true > 0] / true[true > 0]).mean())


def brier(probabilities: Floats, labels: Indices, weights: Floats | None = None) -> float:
    """The squared error of the probabilities, summed over the classes: from 0 to 2."""
    is_true = np.arange(len(probabilities))[:, None] == labels
    return _mean(np.square(probabilities - is_true, dtype=float).sum(axis=0), weights)


def rmse(predicted: Floats, truth: Floats, weights: Floats | None = None) -> float:
    """The root mean squared error over all cells."""
    return float(np.sqrt(_mean(np.square(predicted - truth, dtype=float), weights)))


def mae(predicted: Floats, truth: Floats, weights: Floats | None = None) -> float:
    """The mean absolute error over all cells."""
    return _mean(np.abs(predicted - truth, dtype=float), weights)


def r2(predicted: Floats, truth: Floats, weights: Floats | None = None) -> float:
    """The share of each target's variance that the predictions explain, averaged over those that vary."""
    shares = [
        1 - (rmse(ours, true, weights) / rmse(np.average(true, weights=weights), true, weights)) ** 2
        for ours, true in zip(predicted, truth, strict=True)
        if np.ptp(true) > 0
    ]
    return float(np.mean(shares)) if shares else np.nan


class Curve(NamedTuple):
    """What is said to be positive as a threshold falls through the distinct scores. All are (scores,)."""

    scores: Floats
    found: Floats  # the weight of the positive rows with at least that score
    false_alarms: Floats  # and of the other rows

    @classmethod
    def of(cls, scores: Floats, is_positive: Mask, weights: Floats | None = None) -> "Curve":
        """Count the rows at each threshold."""
        distinct, rank = np.unique(-scores, return_inverse=True)
        sides = (side * (1.0 if weights is None else weights) for side in (is_positive, ~is_positive))
        return cls(-distinct, *(np.bincount(rank, side).cumsum() for side in sides))

    @property
    def is_defined(self) -> bool:
        """Whether both kinds of row occur."""
        return bool(self.found[-1] and self.false_alarms[-1])

    @property
    def recall(self) -> Floats:
        """The share of the positive rows that is found."""
        return np.asarray(self.found / self.found[-1])

    @property
    def false_alarm_rate(self) -> Floats:
        """The share of the other rows that is said to be positive."""
        return np.asarray(self.false_alarms / self.false_alarms[-1])

    @property
    def precision(self) -> Floats:
        """The share of what is said to be positive that is so."""
        return np.asarray(self.found / (self.found + self.false_alarms))

    def auc(self) -> float:
        """The area under the ROC curve: the chance that a positive row scores above another."""
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_alarm_rate)))

    def average_precision(self) -> float:
        """The precision at each positive row's score, averaged."""
        return float((np.diff(self.recall, prepend=0) * self.precision).sum())


def _tally(said: Indices, labels: Indices, weights: Floats | None, classes: int) -> Floats:
    """(3, classes): the weight of the rows that are of each class, that are said to be, and that are both."""
    hits = (said == labels) * (1.0 if weights is None else weights)
    pairs = (labels, weights), (said, weights), (labels, hits)
    return np.array([np.bincount(which, counts, classes) for which, counts in pairs], np.float64)


def _mcc(true: Floats, said: Floats, hits: Floats) -> float:
    """Matthews' correlation, for any number of classes (Gorodkin, 2004)."""
    spread = (true * (true.sum() - true)).sum() * (said * (said.sum() - said)).sum()
    return float((hits.sum() * true.sum() - (true * said).sum()) / np.sqrt(spread)) if spread > 0 else 0.0


FOR_CLASSES: dict[str, Callable[..., float]] = {
    each.__name__: each for each in (error, log_loss, balanced_error, brier)
}
FOR_VALUES: dict[str, Callable[..., float]] = {each.__name__: each for each in (rmse, mae)}


def measure(
    name: str, predicted: Floats, truth: Any, weights: Floats | None = None, decision: Decision | None = None
) -> float:
    """One measure, by its name.

    Of two classes, `auc`, `average_precision` and `f1` are those of the positive one. Of more, they are the
    mean over the classes, each against the rest.

    Example:
        >>> ill = np.array([0.1, 0.4, 0.35, 0.8])
        >>> measure("auc", np.array([1 - ill, ill]), np.array([0, 0, 1, 1]))
        0.75
    """
    decision, count = decision or Decision(), len(predicted)
    judged = [decision.positive] if count == 2 else list(range(count))
    if name in ("auc", "average_precision"):
        curves = (Curve.of(predicted[k], truth == k, weights) for k in judged)
        areas = [getattr(curve, name)() for curve in curves if curve.is_defined]
        return float(np.mean(areas)) if areas else np.nan
    if name in ("f1", "mcc"):
        true, said, hits = _tally(decision.decide(predicted), truth, weights, count)
        scores = [2 * hits[k] / (true[k] + said[k]) for k in judged if true[k] + said[k]]
        return _mcc(true, said, hits) if name == "mcc" else float(np.mean(scores or [0]))
    if name in ("error", "balanced_error") and decision.threshold is not None:
        predicted = np.eye(count)[:, decision.decide(predicted)]
    return (FOR_CLASSES | FOR_VALUES | {"r2": r2})[name](predicted, truth, weights)


def measure_all(
    predicted: Floats, truth: Any, weights: Floats | None = None, decision: Decision | None = None
) -> dict[str, float]:
    """Every measure that suits the truth and is defined on these rows. The arguments are `measure`'s."""
    names = NAMES["classification" if truth.ndim == 1 else "regression"]
    found = {name: measure(name, predicted, truth, weights, decision) for name in names}
    return {name: value for name, value in found.items() if not np.isnan(value)}


def check_metric(metric: str | None, task: str) -> None:
    """Raise a UserError unless the metric suits the task."""
    if metric not in (measures := NAMES.get(task, tuple(FOR_VALUES))):
        raise UserError(f"model.metric is {metric}, but {task} takes {' or '.join(measures)}.")
