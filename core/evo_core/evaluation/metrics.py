"""How good predictions are. Lower is better for all of them.

Predictions are (classes or targets, rows). The truth is (rows,) class indices, or (targets, rows).
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from evo_core.errors import UserError
from evo_core.types import Floats, Indices

ClassMeasure = Literal["log_loss", "error", "balanced_error", "brier"]
ValueMeasure = Literal["rmse", "mae"]
LEAST_PROBABILITY = 1e-12


def true_probability(probabilities: Floats, labels: Indices) -> Floats:
    """The probability (..., rows) given to each row's class, kept above zero.

    Args:
        probabilities: (..., classes, rows)
        labels: (rows,) the true class indices.
    """
    return np.maximum(probabilities[..., labels, np.arange(len(labels))], LEAST_PROBABILITY)


def log_loss(probabilities: Floats, labels: Indices) -> float:
    """The mean negative log probability of the true class, in nats.

    Args:
        probabilities: (classes, rows)
        labels: (rows,) the true class indices.
    """
    return float(-np.log(true_probability(probabilities, labels), dtype=float).mean())


def error(probabilities: Floats, labels: Indices) -> float:
    """The share of rows whose likeliest class is wrong.

    Args:
        probabilities: (classes, rows)
        labels: (rows,) the true class indices.
    """
    return float((probabilities.argmax(axis=0) != labels).mean())


def balanced_error(probabilities: Floats, labels: Indices) -> float:
    """The error within each class that occurs, averaged over those classes.

    Args:
        probabilities: (classes, rows)
        labels: (rows,) the true class indices.
    """
    counts = np.bincount(labels)
    mistakes = np.bincount(labels, probabilities.argmax(axis=0) != labels)
    return float((mistakes[counts > 0] / counts[counts > 0]).mean())


def brier(probabilities: Floats, labels: Indices) -> float:
    """The squared error of the probabilities, summed over the classes: from 0 to 2.

    Args:
        probabilities: (classes, rows)
        labels: (rows,) the true class indices.
    """
    is_true = np.arange(len(probabilities))[:, None] == labels
    return float(np.square(probabilities - is_true, dtype=float).sum(axis=0).mean())


def rmse(predicted: Floats, truth: Floats) -> float:
    """The root mean squared error over all cells.

    Args:
        predicted: (targets, rows)
        truth: (targets, rows)
    """
    return float(np.sqrt(np.square(predicted - truth, dtype=float).mean()))


def mae(predicted: Floats, truth: Floats) -> float:
    """The mean absolute error over all cells.

    Args:
        predicted: (targets, rows)
        truth: (targets, rows)
    """
    return float(np.abs(predicted - truth, dtype=float).mean())


Measure = Callable[[Floats, Any], float]
FOR_CLASSES: dict[str, Measure] = {m.__name__: m for m in (error, log_loss, balanced_error, brier)}
FOR_VALUES: dict[str, Measure] = {m.__name__: m for m in (rmse, mae)}


def check_metric(metric: str | None, task: str) -> None:
    """Raise a UserError unless the metric suits the task.

    Args:
        metric: The value of `model.metric`.
        task: The schema's task.
    """
    if metric not in (measures := FOR_CLASSES if task == "classification" else FOR_VALUES):
        raise UserError(f"model.metric is {metric}, but {task} takes {' or '.join(measures)}.")
