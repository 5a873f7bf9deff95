"""Class scores into probabilities, fitted on held-out rows: temperature scaling, and a rising curve."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from evo_core.tabular.metrics import LEAST_PROBABILITY
from evo_core.types import Floats, Indices

INVERSE_TEMPERATURES = (0.01, 30.0)
KNOTS = np.log([LEAST_PROBABILITY, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1])  # of the curve
LEAST_SLOPE, STIFFNESS = 0.05, 1.0  # so that it keeps the rows' order; nats for a squared change of slope
CURVE_FOLDS, CURVE_EVIDENCE, CURVE_CELLS = 4, 2.0, 100_000


def softmax(logits: Floats) -> Floats:
    """Probabilities that sum to 1 over the classes."""
    odds = np.exp(logits - logits.max(axis=-2, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-2, keepdims=True))


def logarithm(probabilities: Floats) -> Floats:
    """Logarithms, kept finite."""
    return np.log(np.maximum(probabilities, LEAST_PROBABILITY))


def tempered(probabilities: Floats, inverse_temperature: float, slopes: Sequence[float] = ()) -> Floats:
    """Probabilities made more or less sure. `slopes` bend their logarithms between the knots."""
    scores = logarithm(probabilities)
    if slopes:
        scores = np.interp(scores, KNOTS, np.cumsum([0, *np.diff(KNOTS) * slopes]))
    return softmax(inverse_temperature * scores)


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


def fit_slopes(
    probabilities: Floats, labels: Indices, inverse_temperature: float, weights: Floats | None
) -> tuple[float, ...]:
    """The curve with the least log loss, or none unless cross-validation confirms its gain.

    It pays where even the clearest rows keep some chance of the other class, which no temperature can say.
    """
    from scipy.optimize import minimize  # slow to import, and only the driver needs it

    rows = np.arange(0, len(labels), -(-probabilities.size // CURVE_CELLS))
    ramps = inverse_temperature * logarithm(probabilities[:, rows, None].astype(float)).clip(
        KNOTS[:-1], KNOTS[1:]
    )
    ramps -= ramps[labels[rows], np.arange(len(rows))]  # (classes, rows, slopes), over the true class's
    counts, straight = np.ones(len(rows)) if weights is None else weights[rows], np.ones(len(KNOTS) - 1)

    def fitted(counted: Floats) -> Floats:
        def loss(slopes: Floats) -> tuple[float, Floats]:
            scores, bend = ramps @ slopes, slopes - 1
            gradient = np.tensordot(softmax(scores) * counted, ramps) + 2 * STIFFNESS * bend
            return float(logsumexp(scores, axis=0) @ counted + STIFFNESS * bend @ bend), gradient

        return np.asarray(minimize(loss, straight, jac=True, bounds=[(LEAST_SLOPE, None)] * len(straight)).x)

    gains, folds = logsumexp(ramps @ straight, axis=0), np.arange(len(rows)) % CURVE_FOLDS
    for is_held in (folds == fold for fold in range(CURVE_FOLDS)):
        gains[is_held] -= logsumexp(ramps[:, is_held] @ fitted(counts * ~is_held), axis=0)
    is_confirmed = gains @ counts > CURVE_EVIDENCE * np.linalg.norm(gains * counts)
    return tuple(fitted(counts).tolist()) if is_confirmed else ()
