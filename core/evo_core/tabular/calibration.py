"""Class scores into probabilities, by one factor fitted on held-out rows (temperature scaling)."""

import numpy as np

from evo_core.tabular.metrics import LEAST_PROBABILITY
from evo_core.types import Floats, Indices

INVERSE_TEMPERATURES = (0.01, 30.0)


def softmax(logits: Floats) -> Floats:
    """Probabilities that sum to 1 over the classes."""
    odds = np.exp(logits - logits.max(axis=-2, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-2, keepdims=True))


def logarithm(probabilities: Floats) -> Floats:
    """Logarithms, kept finite."""
    return np.log(np.maximum(probabilities, LEAST_PROBABILITY))


def tempered(probabilities: Floats, inverse_temperature: float) -> Floats:
    """Probabilities made more or less sure."""
    return softmax(inverse_temperature * logarithm(probabilities))


def fit_inverse_temperature(
    scores: Floats, labels: Indices, offset: Floats | float = 0.0, weights: Floats | None = None
) -> float:
    """The factor s for which softmax(s scores + offset) has the least log loss.

    The labels are smoothed by one row's worth, so that a perfect separation gives no certainty (Platt, 1999).
    """
    doubt = 1 / (len(labels) + 2)
    counted = scores if weights is None else scores * weights
    wanted = (1 - doubt) * counted[labels, np.arange(len(labels))].sum() + doubt * counted.mean(axis=0).sum()
    low, high = INVERSE_TEMPERATURES
    for _ in range(10):  # the loss is convex in s, so bisect on the sign of its slope
        middle = (low * high) ** 0.5
        expected = (softmax(middle * scores + offset) * counted).sum()
        low, high = (low, middle) if expected > wanted else (middle, high)
    return float((low * high) ** 0.5)
