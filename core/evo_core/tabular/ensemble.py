"""Weighing trials into an ensemble.

The weights come from greedy selection (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004).
"""

import math

import numpy as np
from numpy.random import Generator

from evo_core.tabular.calibration import fit_inverse_temperature, logarithm
from evo_core.tabular.metrics import true_probability
from evo_core.types import Floats, Indices

BAGS = 20
PICKS = 16
MOST_ROWS = 10_000
HALF_TRUST_ROWS = 500  # the trials were chosen on these very rows, which flatters them on a small table


def calibrate(average: Floats, truth: Floats | Indices, row_weights: Floats | None) -> float:
    """An average of calibrated estimators is less sure than it should be.

    Returns:
        The inverse temperature that mends it, which is 1 for values.
    """
    if truth.ndim > 1:
        return 1.0
    fitted = fit_inverse_temperature(logarithm(average), truth.astype(np.intp), weights=row_weights)
    return float(fitted ** (len(truth) / (len(truth) + HALF_TRUST_ROWS)))


def weigh(
    held_out: Floats,
    truth: Floats | Indices,
    rng: Generator,
    row_weights: Floats | None = None,
) -> Floats:
    """Bagged greedy selection.

    Each bag sees a bootstrap sample of the rows and a part of the estimators. On a small table the bags
    disagree and the weights come out nearly even; on a large one they follow the evidence.

    Returns:
        (estimators,) weights that sum to 1.
    """
    has_classes = truth.ndim == 1
    # What averages linearly over estimators: the true class's probability, or the error.
    outcomes = true_probability(held_out, truth.astype(np.intp))[:, None] if has_classes else held_out - truth
    estimators, _, rows = outcomes.shape
    counts = np.zeros(estimators)
    share = 0.5 + 0.5 * rows / (rows + HALF_TRUST_ROWS)
    chances = None if row_weights is None else row_weights.astype(float) / row_weights.sum(dtype=float)
    for _ in range(BAGS):
        offered = rng.permutation(estimators)[: math.ceil(share * estimators)]
        sample = outcomes[:, :, rng.choice(rows, min(rows, MOST_ROWS), p=chances)][offered]
        total = np.zeros(sample.shape[1:])
        for _ in range(PICKS):
            losses = -np.log(total + sample) if has_classes else np.square(total + sample)
            best = losses.sum(axis=(1, 2)).argmin()
            total += sample[best]
            counts[offered[best]] += 1
    return np.asarray(counts / counts.sum())
