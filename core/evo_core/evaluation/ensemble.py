"""Weighing the finalists by greedy selection (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004)."""

import numpy as np
from numpy.random import Generator

from evo_core.evaluation.calibration import fit_inverse_temperature, logarithm
from evo_core.evaluation.metrics import true_probability
from evo_core.types import Floats, Indices

BAGS = 20
PICKS = 8
MOST_ROWS = 5000
HALF_TRUST_ROWS = 500  # the finalists were chosen on these very rows, which flatters them on a small table


def blend(held_out: Floats, truth: Floats | Indices, rng: Generator) -> tuple[Floats, float]:
    """The members' weights, and the sharpness that calibrates their average."""
    weights = weigh(held_out, truth, rng)
    if truth.ndim > 1:
        return weights, 1.0
    # An average of calibrated members is less sure than it should be.
    average = (weights[:, None, None] * held_out).sum(axis=0)
    trust = len(truth) / (len(truth) + HALF_TRUST_ROWS)
    return weights, fit_inverse_temperature(logarithm(average), truth.astype(np.intp)) ** trust


def weigh(held_out: Floats, truth: Floats | Indices, rng: Generator) -> Floats:
    """A weight per member, from its held-out predictions (members, classes or targets, rows).

    Each bag sees a bootstrap sample of the rows and half of the members. On a small table the bags
    disagree and the weights come out nearly even; on a large one they follow the evidence.
    """
    has_classes = truth.ndim == 1
    # What averages linearly over members: the true class's probability, or the error.
    outcomes = true_probability(held_out, truth.astype(np.intp))[:, None] if has_classes else held_out - truth
    members, _, rows = outcomes.shape
    counts = np.zeros(members)
    for _ in range(BAGS):
        offered = rng.permutation(members)[: -(-members // 2)]
        sample = outcomes[offered][:, :, rng.integers(rows, size=min(rows, MOST_ROWS))]
        total = np.zeros(sample.shape[1:])
        for _ in range(PICKS):
            losses = -np.log(total + sample) if has_classes else np.square(total + sample)
            best = losses.sum(axis=(1, 2)).argmin()
            total += sample[best]
            counts[offered[best]] += 1
    return np.asarray(counts / counts.sum())
