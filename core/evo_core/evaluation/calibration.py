"""Class scores into probabilities, by one factor fitted on held-out rows (temperature scaling)."""

import numpy as np

from evo_core.evaluation.metrics import LEAST_PROBABILITY
from evo_core.types import Floats, Indices

INVERSE_TEMPERATURES = (0.01, 30.0)


def softmax(logits: Floats) -> Floats:
    """Probabilities that sum to 1 over the classes.

    Args:
        logits: (..., classes, rows)
    """
    odds = np.exp(logits - logits.max(axis=-2, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-2, keepdims=True))


def logarithm(probabilities: Floats) -> Floats:
    """Logarithms, kept finite.

    Args:
        probabilities: Of any shape.
    """
    return np.log(np.maximum(probabilities, LEAST_PROBABILITY))


def fit_inverse_temperature(scores: Floats, labels: Indices, offset: Floats | float = 0.0) -> float:
    """The factor s for which softmax(s scores + offset) has the least log loss.

    The labels are smoothed by one row's worth, so that a perfect separation gives no certainty (Platt, 1999).

    Args:
        scores: (classes, rows), from networks that did not train on these rows.
        labels: (rows,) the true class indices.
        offset: (classes, 1), such as a log prior.
    """
    doubt = 1 / (len(labels) + 2)
    wanted = (1 - doubt) * scores[labels, np.arange(len(labels))].sum() + doubt * scores.mean(axis=0).sum()
    low, high = INVERSE_TEMPERATURES
    for _ in range(10):  # the loss is convex in s, so bisect on the sign of its slope
        middle = (low * high) ** 0.5
        expected = (softmax(middle * scores + offset) * scores).sum()
        low, high = (low, middle) if expected > wanted else (middle, high)
    return float((low * high) ** 0.5)
