"""Prediction intervals and sets, by conformal prediction on out-of-fold predictions.

An interval is the prediction, plus and minus a multiple of the error that a small model expects for the row
(Papadopoulos, Gammerman and Vovk, 2008). A set holds the classes that are likely enough (Sadinle, Lei and
Wasserman, 2019).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Real
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.errors import UserError
from evo_core.tabular.metrics import true_probability
from evo_core.types import Floats, Indices, Mask

MOST_ROWS = 5000
BINS = 16  # of each clue; one more holds its missing values
FOLDS, ROUNDS, PATIENCE, RATE = 3, 120, 15, 0.2
PRIOR_ROWS = 20  # pull each leaf towards no change
LARGEST_GRADIENT = 5.0  # one wild error must not widen all the rows like it
MOST_CLUES = 32
MOST_TARGETS = 8  # with more, all rows get the same widths


@dataclass(frozen=True)
class Conformal:
    """How wrong the out-of-fold predictions were, and for values, in which rows.

    A *clue* is an encoded feature, the number of missing ones, or a predicted value. The logarithm of the
    expected error is a sum of step functions of the clues.
    """

    conformal_scores: Floats = field(default_factory=lambda: np.empty((0, 0)))  # (1 or targets, rows), rising
    clues: Indices = field(default_factory=lambda: np.empty(0, np.intp))  # (clues,) those that are used
    clue_cuts: Floats = field(default_factory=lambda: np.empty((0, BINS - 1)))  # (clues, bins - 1)
    clue_steps: Floats = field(
        default_factory=lambda: np.empty((0, 0, BINS + 1))
    )  # (targets, clues, bins + 1)

    @classmethod
    def of_classes(cls, probabilities: Floats, labels: Indices, weights: Floats | None) -> Self:
        """Calibrate prediction sets."""
        return cls(_ranked(-true_probability(probabilities, labels), weights)[None])

    @classmethod
    def of_values(
        cls, units: Floats, predicted: Floats, truth: Floats, weights: Floats | None, rng: Generator
    ) -> Self:
        """Calibrate prediction intervals."""
        clues, errors = _clues(units, predicted), np.abs(truth - predicted)
        places = np.arange(1, BINS)[:, None] * (~np.isnan(clues)).sum(axis=0) // BINS
        cuts = np.take_along_axis(np.sort(clues, axis=0), places, axis=0).T
        codes, folds = _binned(clues, cuts), rng.permutation(len(clues)) % FOLDS
        rounds = ROUNDS if len(errors) <= MOST_TARGETS and len(clues) >= 2 * PRIOR_ROWS else 0
        fits = [_fit_errors(codes, each, folds, rounds) for each in errors]
        steps = np.array([table for table, _ in fits])
        used = np.flatnonzero(steps.any(axis=(0, 2)))
        scores = [_ranked(each / np.exp(logs), weights) for each, (_, logs) in zip(errors, fits, strict=True)]
        return cls(np.array(scores), used, cuts[used], steps[:, used])

    def sets(self, probabilities: Floats, coverage: float) -> Mask:
        """Which classes each row's set holds, (classes, rows)."""
        return np.asarray(-probabilities <= self.quantile(coverage))

    def half_widths(self, units: Floats, predicted: Floats, coverage: float) -> Floats:
        """How far each interval reaches to either side, (targets, rows)."""
        codes = _binned(_clues(units, predicted)[:, self.clues], self.clue_cuts)
        logs = self.clue_steps[:, np.arange(len(self.clues)), codes].sum(axis=2)
        return np.asarray(self.quantile(coverage) * np.exp(logs))

    def quantile(self, coverage: float) -> Floats:
        """The score (1 or targets, 1) that a new row stays within."""
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise UserError(f"The coverage is a share between 0 and 1, such as 0.9, not {coverage!r}.")
        count = self.conformal_scores.shape[1]
        if (rank := max(1, math.ceil((count + 1) * coverage - 1e-9))) > count:
            raise UserError(
                f"A coverage of {coverage:g} takes more than the {count:,} out-of-fold rows that this model "
                f"was calibrated on. They allow up to {math.floor(1e4 * count / (count + 1)) / 1e4}."
            )
        return self.conformal_scores[:, rank - 1 : rank]


def _ranked(scores: Floats, weights: Floats | None) -> Floats:
    """Sorted scores. Weighted rows become as many plain ones as they are worth (Kish, 1965)."""
    order = np.argsort(scores, kind="stable")
    if weights is None:
        return scores[order]
    count, totals = round(weights.sum() ** 2 / np.square(weights).sum()), weights[order].cumsum()
    quantiles: Floats = scores[order[np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1])]]
    return quantiles


def _clues(units: Floats, predicted: Floats) -> Floats:
    return np.column_stack([units, np.isnan(units).sum(axis=1), predicted.T])


def _binned(clues: Floats, cuts: Floats) -> Indices:
    codes = BINS * np.isnan(clues).astype(np.intp)
    for cut in cuts.T:
        codes += clues > cut
    return codes


def _fit_errors(codes: Indices, errors: Floats, folds: Indices, rounds: int) -> tuple[Floats, Floats]:
    """The steps (clues, bins + 1), and each row's sum (rows,) of those that were fitted without it.

    They grow for as long as the rows that they were not fitted on grow likelier under a Laplace distribution.
    """
    steps, logs = np.zeros((codes.shape[1], BINS + 1)), np.zeros(len(codes))
    best, least, best_round = (steps.copy(), logs.copy()), 1.0, 0
    if not rounds or not errors.any():
        return best
    errors, held = errors / errors.mean(), [folds == fold for fold in range(FOLDS)]
    boosters = [_stumps(codes[~rows], errors[~rows]) for rows in held]
    for number in range(rounds):
        for rows, booster in zip(held, boosters, strict=True):
            clue, change = next(booster)
            steps[clue] += change / FOLDS
            logs[rows] += change[codes[rows, clue]]
        if (loss := float((logs + errors * np.exp(-logs)).mean())) < least:
            best, least, best_round = (steps.copy(), logs.copy()), loss, number
        elif number - best_round >= PATIENCE:
            break
    return best


def _stumps(codes: Indices, errors: Floats) -> Iterator[tuple[int, Floats]]:
    """Gradient boosting of the errors' log scale. A round gives a clue and a change for each bin."""
    clues, logs = np.arange(codes.shape[1]), np.zeros(len(codes))
    places = codes + (BINS + 1) * clues
    sizes = _leaves(places, np.ones(len(codes))) + PRIOR_ROWS
    while True:
        sums = _leaves(places, np.minimum(errors * np.exp(-logs) - 1, LARGEST_GRADIENT))
        gains = (np.square(sums) / sizes).sum(axis=0)
        at, cut = np.unravel_index(gains.argmax(), gains.shape)
        change = np.repeat(RATE * sums[:, at, cut] / sizes[:, at, cut], [cut + 1, BINS - cut - 1, 1])
        logs += change[codes[:, clues[at]]]
        yield int(clues[at]), change
        if len(clues) > MOST_CLUES:
            clues = np.argsort(-gains.max(axis=1), kind="stable")[:MOST_CLUES]
            places, sizes = codes[:, clues] + (BINS + 1) * np.arange(MOST_CLUES), sizes[:, clues]


def _leaves(places: Indices, values: Floats) -> Floats:
    """(3, clues, cuts): the rows' values summed below each cut, above it, and with the clue missing."""
    clues = places.shape[1]
    sums = np.bincount(places.ravel(), values.repeat(clues), clues * (BINS + 1)).reshape(clues, -1)
    below = sums[:, :BINS].cumsum(axis=1)
    return np.array([below, below[:, -1:] - below, sums[:, BINS:] + 0 * below])
