"""How much of a model's residual a candidate explains, as in OpenFE (Zhang and others, 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evo_core.features.fitting import fit_sample
from evo_core.features.formulas import MOST_PARTS, Count, Formula, Target
from evo_core.features.keys import Hasher, Hashes
from evo_core.features.profile import Profile
from evo_core.features.slots import Levels
from evo_core.features.source import Sample, Source
from evo_core.features.statistics import MOST_CLASSES
from evo_core.types import Floats, Indices

BINS = 16
SMOOTHING = 20.0  # rows; what a model has left is mostly noise
MOST_EXTENSIONS = 16
SURE = 3.0  # standard errors


@dataclass(frozen=True, eq=False)
class Step:
    """The change to the scores that one candidate suggests."""

    change: Floats  # (rows, outputs)
    gain: float  # the mean loss that it saves; negative if it points the wrong way
    errors: float  # the gain's distance from none, in standard errors


@dataclass(frozen=True, eq=False)
class Residuals:
    """The loss to second order about a model's scores, with the weights in it."""

    source: Source
    sample: Sample
    gradients: Floats  # (rows, outputs)
    hessians: Floats  # (rows,)

    @classmethod
    def of(cls, source: Source, rows: Indices, gradients: Floats, hessians: Floats) -> Self:
        sample, kept = source.sample(rows), source.has_weight[rows]
        g, h = (each.reshape(len(rows), -1)[kept].astype(float) for each in (gradients, hessians))
        outputs = np.argsort(-h.sum(axis=0), kind="stable")[: min(source.width, MOST_CLASSES)]
        g, h = g[:, outputs] * sample.weights[:, None], (h[:, outputs].mean(axis=1) + 1e-12) * sample.weights
        return cls(source, sample, g - np.outer(h, g.sum(axis=0) / h.sum()), h)

    def after(self, step: Step) -> Self:
        return replace(self, gradients=self.gradients + self.hessians[:, None] * step.change)

    def step(self, formula: Formula) -> Step:
        if isinstance(formula, Target | Count):
            hashes = Hasher.of([formula.key], self.source)(self.source.values, self.sample.rows)
            by_key, counts = self._by(Levels.of(hashes[:, 0]))
            by_count, _ = self._by(Levels.of((2 * np.log2(1 + counts)).astype(np.int64)))
            steps = [by_count] if isinstance(formula, Count) else [by_key, by_count]
        else:
            bins = [_binned(each, BINS) for each in fit_sample(formula, self.source, self.sample)[1].T]
            # What trees have left of a ratio or a deviation shows only beside the numbers in it.
            for name in formula.columns[: {"arithmetic": 2, "group": 1}.get(formula.kind, 0)]:
                operand = self.source.values[self.sample.rows, self.source.indices[name]]
                bins.append(bins[0] + (BINS + 1) * _binned(operand, BINS // 2))
            steps = [self._by(Levels.of(each))[0] for each in bins]
        return max(steps, key=lambda step: step.gain)

    def _by(self, levels: Levels) -> tuple[Step, Indices]:
        """A Newton step for each slot, out of fold and scaled to its best length. Also each row's count."""
        change, counts = np.zeros_like(self.gradients), np.zeros(len(self.hessians), np.intp)
        smoothing = SMOOTHING * self.hessians.mean()
        for fold in self.sample.folds:
            placement, held = levels.place(fold.train), levels.codes[fold.validation]
            slots, found = placement.slots[levels.codes[fold.train]], placement.slots[held]
            totals = np.bincount(slots, self.hessians[fold.train], placement.size) + smoothing
            totals[0] = np.inf
            for output, gradients in enumerate(self.gradients.T):
                sums = np.bincount(slots, gradients[fold.train], placement.size)
                change[fold.validation, output] = -(sums / totals)[found]
            counts[fold.validation] = placement.counts[held]
        savings = -(self.gradients * change).sum(axis=1)
        saved, curvature = savings.sum(), self.hessians @ (change**2).sum(axis=1) + 1e-300
        # Two rows of one key each vouch for the other, which doubles the variance.
        errors = saved / np.sqrt(2 * savings @ savings + 1e-300)
        gain = saved * abs(saved) / (2 * curvature) / len(change)
        return Step(change * (saved / curvature), float(gain), float(errors)), counts


def _binned(column: Floats, bins: int) -> Hashes:
    known = np.sort(column[~np.isnan(column)])
    edges = known[np.arange(1, bins) * len(known) // bins] if len(known) else known
    return np.where(np.isnan(column), bins, edges.searchsorted(column))


def screen(
    formulas: Sequence[Formula], source: Source, rows: Indices, gradients: Floats, hessians: Floats
) -> Floats:
    """The mean loss that each would save. The derivatives are unweighted, and of out-of-fold scores."""
    residuals = Residuals.of(source, rows, gradients, hessians)
    return np.array([residuals.step(formula).gain for formula in formulas])


def choose(
    formulas: Sequence[Formula], source: Source, rows: Indices, gradients: Floats, hessians: Floats, most: int
) -> list[tuple[Formula, float]]:
    """Up to `most` that surely help, with their gains. Each is judged on what those before it have left.

    A key that is chosen brings in its extensions by one column, so a long key can be found in one round.
    """
    residuals, chosen = Residuals.of(source, rows, gradients, hessians), dict[Formula, float]()
    gains = dict.fromkeys(formulas, np.inf)  # as last found; they seldom grow, so only the leader is redone
    tried, profile = set(formulas), Profile.of(source, may_hash_cells=False)
    while gains and len(chosen) < most:
        step = residuals.step(leader := max(gains, key=gains.__getitem__))
        del gains[leader]
        if step.errors <= SURE:
            continue
        if step.gain < max(gains.values(), default=0):
            gains[leader] = step.gain
            continue
        chosen[leader], residuals = step.gain, residuals.after(step)
        if isinstance(leader, Target) and len(leader.key) < MOST_PARTS and step.errors > 2 * SURE:
            others = [part for part in profile.plain if part.column not in leader.columns][:MOST_EXTENSIONS]
            longer = [Target(key=(*leader.key, part)) for part in others]
            gains |= dict.fromkeys([each for each in longer if each not in tried], np.inf)
            tried.update(longer)
    return list(chosen.items())
