"""Prediction intervals and sets, by conformal prediction on out-of-fold predictions.

An interval is the prediction, plus and minus a multiple of the error that a small model expects for the row
(Papadopoulos, Gammerman and Vovk, 2008). A set holds the classes that are likely enough (Sadinle, Lei and
Wasserman, 2019).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.data.privacy import LEAST_ROWS
from evo_core.data.summaries import group_means, quantiles
from evo_core.errors import UserError
from evo_core.learners.trees.boosting import CODES, Growth, grow
from evo_core.tabular.metrics import Decision, true_probability
from evo_core.types import Floats, Indices, Mask, Record

MOST_ROWS = 5000
BINS = 16  # of each predictor; one more holds its missing values
FOLDS, LEAST_FITTED_ROWS = 3, 40
STUMPS = Growth(trees=100, depth=1, rate=0.2, penalty=20, cuts=32, input_share=1, row_share=1, symmetric=True)
FLOOR = 1.0  # of the mean error, added before the logarithm: a lucky row says little about its scale
STAGE, STRETCHES = 5, (1.0, 1.25, 1.5, 1.75, 2.0)  # validation picks a multiple of these trees, and a factor
# Errors that all lean one way are a single draw, which the next period can well exceed. With this margin, 90%
# intervals for a target that walks at random cover 88% to 92%; without it, 74% to 84%.
BIAS_MARGIN = 1.5
MOST_PREDICTORS = 32
MOST_TARGETS = 8  # with more, all rows get the same widths


class Shift(Record):
    """The scores of rows that are harder than a random split's: of new entities, or later than training."""

    column: int  # the feature that tells such a row
    known: tuple[float, ...] = ()  # of entities: those that enough training rows hold, rising
    end: float | None = None  # of later rows: when training ended
    growth: tuple[float, ...] = (0.0,)  # (targets,) by what share the error grows with each day after that
    scores: tuple[tuple[float, ...], ...] = ()
    rows: int = 0

    @cached_property
    def _known(self) -> Floats:
        return np.array([*self.known, np.inf])

    def applies(self, values: Floats) -> Mask:
        """Which parsed rows are of this kind."""
        cells = values[:, self.column]
        if self.end is not None:
            return np.asarray(~(cells <= self.end))
        return np.asarray(self._known.take(self._known.searchsorted(cells), mode="clip") != cells)

    def horizons(self, values: Floats) -> Floats:
        """How many days after the end of training each row lies."""
        if self.end is None:
            return np.zeros(len(values))
        return np.asarray(np.fmax(values[:, self.column] - self.end, 0))


@dataclass(frozen=True)
class Conformal:
    """How wrong the out-of-fold predictions were, and for values, in which rows.

    The logarithm of the expected error is a sum of step functions of some predictors: the encoded features,
    the number of missing ones, and the predicted values.
    """

    # (1 or targets, groups), rising: each is the mean score of a group of rows
    conformal_scores: Floats = field(default_factory=lambda: np.empty((0, 0)))
    calibration_rows: int | None = None  # in all the groups, if not one in each
    predictors: Indices = field(default_factory=lambda: np.empty(0, np.intp), metadata={"key": "clues"})
    cuts: Floats = field(default_factory=lambda: np.empty((0, BINS - 1)), metadata={"key": "clue_cuts"})
    steps: Floats = field(  # (targets, predictors, bins + 1)
        default_factory=lambda: np.empty((0, 0, BINS + 1)), metadata={"key": "clue_steps"}
    )
    shifts: Sequence[Shift] = ()

    @classmethod
    def of_classes(
        cls, probabilities: Floats, labels: Indices, weights: Floats | None, decision: Decision
    ) -> Self:
        """Calibrate prediction sets."""
        return cls(*_grid(class_scores(probabilities, labels, decision), weights))

    @classmethod
    def of_values(
        cls, units: Floats, predicted: Floats, truth: Floats, weights: Floats | None, rng: Generator
    ) -> Self:
        """Calibrate prediction intervals."""
        predictors, errors = _predictors(units, predicted), np.abs(truth - predicted)
        cuts = np.array([quantiles(each, np.arange(1, BINS) / BINS) for each in predictors.T])
        steps, logs = np.zeros((len(errors), len(cuts), BINS + 1)), np.zeros(errors.shape)
        if len(errors) <= MOST_TARGETS and len(predictors) >= LEAST_FITTED_ROWS:
            codes = _binned(predictors, cuts)
            for target in np.flatnonzero(errors.any(axis=1)):
                steps[target], logs[target] = _fit_errors(codes, errors[target], weights, rng)
        used = np.flatnonzero(steps.any(axis=(0, 2)))
        return cls(*_grid(errors / np.exp(logs), weights), used, cuts[used], steps[:, used])

    def with_shift(self, shift: Shift, scores: Floats, weights: Floats | None) -> Self:
        """Calibrate for one more kind of row, on held-out `scores` (1 or targets, rows) of that kind."""
        grid, rows = _grid(scores, weights)
        found = {"scores": tuple(map(tuple, grid.tolist())), "rows": rows}
        return replace(self, shifts=(*self.shifts, shift.model_copy(update=found)))

    def with_later_errors(
        self, shift: Shift, errors: Floats, horizons: Floats, weights: Floats | None
    ) -> Self:
        """Like `with_shift`, on signed errors (targets, rows) that lie so many days after their training."""
        growth = np.array([_growth(each, horizons) for each in np.abs(errors)])
        errors = errors / (1 + growth[:, None] * horizons)
        bias, size = (np.average(each, 1, weights, keepdims=True) for each in (errors, np.abs(errors)))
        scores = np.abs(errors) * (1 + BIAS_MARGIN * np.square(bias / np.where(size > 0, size, 1)))
        return self.with_shift(shift.model_copy(update={"growth": tuple(growth.tolist())}), scores, weights)

    def sets(self, values: Floats, probabilities: Floats, decision: Decision, coverage: float) -> Mask:
        """Which classes each row's set holds, (classes, rows)."""
        return np.asarray(-_plausibility(probabilities, decision) <= self._limits(values, coverage))

    def half_widths(self, values: Floats, units: Floats, predicted: Floats, coverage: float) -> Floats:
        """How far each interval reaches to either side, (targets, rows)."""
        return np.asarray(self._limits(values, coverage) * self.expected_errors(units, predicted))

    def expected_errors(self, units: Floats, predicted: Floats) -> Floats:
        """(targets, rows), up to a factor."""
        codes = _binned(_predictors(units, predicted)[:, self.predictors], self.cuts)
        return np.asarray(np.exp(self.steps[:, np.arange(len(self.predictors)), codes].sum(axis=2)))

    def _limits(self, values: Floats, coverage: float) -> Floats:
        """The score (1 or targets, rows) that each new row stays within, by the hardest kind that it is."""
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise UserError(f"The coverage is a share between 0 and 1, such as 0.9, not {coverage!r}.")
        rows = self.calibration_rows or self.conformal_scores.shape[1]
        if _rank(rows, coverage) > rows:
            raise UserError(
                f"A coverage of {coverage:g} takes more than the {rows:,} out-of-fold rows that this model "
                f"was calibrated on. They allow up to {math.floor(1e4 * rows / (rows + 1)) / 1e4}."
            )
        limits = np.tile(_quantile(self.conformal_scores, rows, coverage), len(values))
        for shift in self.shifts:
            growth = 1 + np.outer(shift.growth, shift.horizons(values))
            own = _quantile(np.array(shift.scores), shift.rows, coverage) * growth
            limits = np.where(shift.applies(values), np.maximum(limits, own), limits)
        return limits


def class_scores(probabilities: Floats, labels: Indices, decision: Decision) -> Floats:
    """(1, rows): the less likely the true class, the higher."""
    return -true_probability(_plausibility(probabilities, decision), labels)[None]


def _plausibility(probabilities: Floats, decision: Decision) -> Floats:
    """The class that a threshold decides on is in every set, however unlikely it is."""
    if decision.threshold is None:
        return probabilities
    return np.where(np.arange(2)[:, None] == decision.decide(probabilities), np.inf, probabilities).clip(
        max=1
    )


def _grid(scores: Floats, weights: Floats | None) -> tuple[Floats, int]:
    """The means of groups of the sorted scores, and the rows that they are worth in all (Kish, 1965)."""
    count = scores.shape[1]
    worth = count if weights is None else round(weights.sum() ** 2 / np.square(weights).sum())
    grid = []
    for each in scores:
        ordered = each[order := np.argsort(each, kind="stable")]
        if weights is not None:  # rows are drawn by weight, and a heavy one must not fill a group by itself
            totals, groups = weights[order].cumsum(), max(1, count // LEAST_ROWS)
            means = group_means(ordered * weights[order], groups) / group_means(weights[order], groups)
            drawn = totals.searchsorted((np.arange(worth) + 0.5) / worth * totals[-1])
            ordered = means[((drawn + 1) * groups - 1) // count]
        grid.append(group_means(ordered, max(1, worth // LEAST_ROWS)))
    return np.array(grid), worth


def _rank(rows: int, coverage: float) -> int:
    return max(1, math.ceil((rows + 1) * coverage - 1e-9))


def _quantile(grid: Floats, rows: int, coverage: float) -> Floats:
    """The score (1 or targets, 1) of the conformal rank.

    Between the groups and beyond the last, scores are taken to rise as those of an exponential tail do.
    """
    expected = np.cumsum(1 / np.arange(rows, 0, -1))  # an exponential's order statistics
    levels, wanted = group_means(expected, grid.shape[1]), expected[min(_rank(rows, coverage), rows) - 1]
    if len(levels) == 1:  # scores of values start at 0, and those of classes at -1
        levels, grid = np.append(0, levels), np.hstack([np.where(grid < 0, -1, 0), grid])
    below = int(np.clip(levels.searchsorted(wanted, "right") - 1, 0, len(levels) - 1))
    step = min(below, len(levels) - 2)
    slope = (grid[:, step + 1] - grid[:, step]) / (levels[step + 1] - levels[step])
    return np.asarray(grid[:, below] + slope * max(0, wanted - levels[below]))[:, None]


def _growth(scores: Floats, horizons: Floats) -> float:
    """The g in score = a (1 + g horizon), less twice its standard error, so that chance widens nothing."""
    offsets = horizons - horizons.mean()
    if not (spread := offsets @ offsets) or not scores.any():
        return 0.0
    slope = offsets @ scores / spread
    slope = max(0, slope - 2 * np.std(scores - slope * offsets) / np.sqrt(spread))
    return float(slope / max(scores.mean() - slope * horizons.mean(), 0.1 * scores.mean()))


def _predictors(units: Floats, predicted: Floats) -> Floats:
    return np.column_stack([units, np.isnan(units).sum(axis=1), predicted.T])


def _binned(predictors: Floats, cuts: Floats) -> Indices:
    codes = BINS * np.isnan(predictors).astype(np.intp)
    for cut in cuts.T:
        codes += predictors > cut
    return codes


def _fit_errors(
    codes: Indices, errors: Floats, weights: Floats | None, rng: Generator
) -> tuple[Floats, Floats]:
    """Boosted stumps as steps (predictors, bins + 1), and each row's sum of those fitted without it.

    As many are kept as make the rows that they were not fitted on likeliest under a Laplace distribution.
    """
    weights = np.ones(len(errors)) if weights is None else weights / weights.mean()
    errors = errors / np.average(errors, weights=weights)
    y = np.log(errors + FLOOR)
    y -= np.average(y, weights=weights)
    explained = [
        np.sum(np.bincount(each, y * weights) ** 2 / (np.bincount(each, weights) + STUMPS.penalty))
        for each in codes.T
    ]
    chosen = np.argsort(explained, kind="stable")[-MOST_PREDICTORS:]
    stride, folds = CODES // STUMPS.cuts, rng.permutation(len(y)) % FOLDS
    inputs = (stride * codes[:, chosen].T).astype(np.uint8)
    sources, changes = np.empty((FOLDS, STUMPS.trees), np.intp), np.empty((FOLDS, STUMPS.trees, BINS + 1))
    for fold in range(FOLDS):
        rest = folds != fold
        trees = grow(
            inputs[:, rest], y[None, rest], np.zeros((1, rest.sum())), weights[rest], False, STUMPS, rng
        )
        sources[fold], is_above = (
            chosen[trees.tests[:, 0] // CODES],
            stride * np.arange(BINS + 1) > trees.tests % CODES,
        )
        changes[fold] = np.where(is_above, trees.weights[:, 1], trees.weights[:, 0])
    rounds, rows = np.arange(STUMPS.trees)[:, None], np.arange(len(y))
    staged = np.vstack([0 * y, changes[folds, rounds, codes[rows, sources[folds].T]].cumsum(axis=0)])
    # The floor flattens the logarithm, so the sums may have to be stretched.
    staged, stretches = staged[::STAGE], np.array(STRETCHES)
    logs = stretches[:, None, None] * staged
    losses = logs @ weights / weights.sum() + np.log((errors * np.exp(-logs)) @ weights)
    stretch, stage = np.unravel_index(losses.argmin(), losses.shape)
    steps, kept = np.zeros((codes.shape[1], BINS + 1)), slice(STAGE * int(stage))
    np.add.at(steps, sources[:, kept], changes[:, kept] * stretches[stretch] / FOLDS)
    return steps, logs[stretch, stage]
