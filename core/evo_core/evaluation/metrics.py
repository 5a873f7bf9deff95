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
    return np.maximum(probabilities[..., labels, np.arange(len(labels))], LEAST_PROBABILITY)


def log_loss(probabilities: Floats, labels: Indices) -> float:
    return float(-np.log(true_probability(probabilities, labels), dtype=float).mean())


def error(probabilities: Floats, labels: Indices) -> float:
    return float((probabilities.argmax(axis=0) != labels).mean())


def balanced_error(probabilities: Floats, labels: Indices) -> float:
    counts = np.bincount(labels)
    mistakes = np.bincount(labels, probabilities.argmax(axis=0) != labels)
    return float((mistakes[counts > 0] / counts[counts > 0]).mean())


def brier(probabilities: Floats, labels: Indices) -> float:
    is_true = np.arange(len(probabilities))[:, None] == labels
    return float(np.square(probabilities - is_true, dtype=float).sum(axis=0).mean())


def rmse(predicted: Floats, truth: Floats) -> float:
    return float(np.sqrt(np.square(predicted - truth, dtype=float).mean()))


def mae(predicted: Floats, truth: Floats) -> float:
    return float(np.abs(predicted - truth, dtype=float).mean())


Measure = Callable[[Floats, Any], float]
FOR_CLASSES: dict[str, Measure] = {m.__name__: m for m in (error, log_loss, balanced_error, brier)}
FOR_VALUES: dict[str, Measure] = {m.__name__: m for m in (rmse, mae)}


def check_metric(metric: str | None, task: str) -> None:
    if metric not in (measures := FOR_CLASSES if task == "classification" else FOR_VALUES):
        raise UserError(f"model.metric is {metric}, but {task} takes {' or '.join(measures)}.")
