"""Choosing the finalists of a search, and weighing them into an ensemble.

The weights come from greedy selection (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004).
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from evo_core.randomness import stream
from evo_core.tabular.calibration import fit_inverse_temperature, logarithm, tempered
from evo_core.tabular.metrics import true_probability
from evo_core.types import Floats, Indices

BAGS = 20
PICKS = 8
MOST_ROWS = 5000
HALF_TRUST_ROWS = 500  # the finalists were chosen on these very rows, which flatters them on a small table

Genome = TypeVar("Genome")


def best_of_each(ranked: Sequence[Genome], kind: Callable[[Genome], Hashable]) -> list[int]:
    """The position of the best genome of each kind, in rising order."""
    firsts: dict[Hashable, int] = {}
    for position, genome in enumerate(ranked):
        firsts.setdefault(kind(genome), position)
    return list(firsts.values())


def shortlist(
    ranked: Sequence[Genome], most: int, *kinds: Callable[[Genome], Hashable], first: Iterable[int] = (0,)
) -> list[int]:
    """Choose finalists. An ensemble gains from variety, so the best of each kind goes before the rest.

    Returns:
        Positions in `ranked`, in rising order.

    >>> shortlist(["relu 64", "relu 32", "relu 16", "tanh 64"], 3, lambda genome: genome[:4])
    [0, 1, 3]
    """
    leaders = [position for kind in kinds for position in best_of_each(ranked, kind)]
    chosen = [at for at in dict.fromkeys([*first, *leaders, *range(len(ranked))]) if at < len(ranked)]
    return sorted(chosen[:most])


class Blend(NamedTuple):
    """The finalists that an ensemble keeps."""

    kept: list[int]  # their positions; the best finalist stays even without a weight, for `Model.best`
    weights: list[float]
    inverse_temperature: float  # calibrates the weighted mean of their probabilities

    def predict(self, out_of_fold: Sequence[Floats]) -> Floats:
        """The ensemble's own out-of-fold predictions, (classes or targets, rows)."""
        average = np.einsum("e,eor->or", self.weights, np.array([out_of_fold[at] for at in self.kept]))
        return np.asarray(
            average if self.inverse_temperature == 1 else tempered(average, self.inverse_temperature)
        )


def blend(
    out_of_fold: Sequence[Floats], truth: Floats | Indices, seed: int, row_weights: Floats | None = None
) -> Blend:
    """Weigh the finalists, and calibrate their average."""
    held_out = np.array(out_of_fold)
    weights = weigh(held_out, truth, stream(seed, "ensemble"), row_weights=row_weights)
    kept = [0, *(np.flatnonzero(weights[1:]) + 1).tolist()]
    average = (weights[:, None, None] * held_out).sum(axis=0)
    return Blend(kept, weights[kept].tolist(), calibrate(average, truth, row_weights))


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
    thorough: bool = False,
    row_weights: Floats | None = None,
) -> Floats:
    """Bagged greedy selection.

    Each bag sees a bootstrap sample of the rows and half of the estimators. On a small table the bags
    disagree and the weights come out nearly even; on a large one they follow the evidence.

    Returns:
        (estimators,) weights that sum to 1.
    """
    has_classes = truth.ndim == 1
    # What averages linearly over estimators: the true class's probability, or the error.
    outcomes = true_probability(held_out, truth.astype(np.intp))[:, None] if has_classes else held_out - truth
    estimators, _, rows = outcomes.shape
    counts = np.zeros(estimators)
    share = 0.5 + thorough * 0.5 * rows / (rows + HALF_TRUST_ROWS)
    chances = None if row_weights is None else row_weights.astype(float) / row_weights.sum(dtype=float)
    for _ in range(BAGS):
        offered = rng.permutation(estimators)[: math.ceil(share * estimators)]
        sample = outcomes[:, :, rng.choice(rows, min(rows, MOST_ROWS), p=chances)][offered]
        total = np.zeros(sample.shape[1:])
        for _ in range(PICKS * (1 + thorough)):
            losses = -np.log(total + sample) if has_classes else np.square(total + sample)
            best = losses.sum(axis=(1, 2)).argmin()
            total += sample[best]
            counts[offered[best]] += 1
    return np.asarray(counts / counts.sum())
