"""What a surrogate learns of each genome: its losses and its constraints, each on one scale."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from evo.search.fronts import objectives
from evo.search.surrogate import warped
from evo.search.trials import Trial
from evo_core.families.interface import Space
from evo_core.types import Floats

STEP = 0.05  # between a genome that skipped a rung and its neighbour in rank, where nothing says more


def loss_targets(genomes: Sequence[Sequence[Trial]], space: Space[Any]) -> Floats:
    """Return each genome's warped loss in each objective, (genomes, objectives), over all budgets."""
    rungs: dict[float, dict[int, tuple[float, ...]]] = defaultdict(dict)
    for at, trials in enumerate(genomes):
        for trial in trials:
            rungs[trial.budget][at] = objectives(trial, space) if trial.is_finite else ()
    width = max([1, *(max(map(len, rung.values())) for rung in rungs.values())])
    targets, latest = np.full((2, len(genomes), width), np.nan)
    for _, rung in sorted(rungs.items()):
        members = np.array(list(rung))
        table = np.array([losses or [np.inf] * width for losses in rung.values()])
        for at in range(width):
            targets[members, at] = _placed(table[:, at], targets[members, at], latest[:, at], targets[:, at])
        latest[members] = table
    targets[[not trials[-1].is_finite for trials in genomes]] = targets.max(axis=0, initial=0)
    return np.asarray(targets)


def _placed(losses: Floats, below: Floats, lower_losses: Floats, lower_targets: Floats) -> Floats:
    """A rung's targets, given those that its genomes had `below` it, which are NaN for newcomers.

    Only the best are promoted, so a rung's own ranks cannot stand alone. The promoted trade the targets that
    they had, in the order that it gives them. A newcomer, such as an initial genome, goes between them.
    """
    is_new, is_scale = np.isnan(below), np.isfinite(lower_losses)
    if not is_scale.any():
        return warped(losses)
    own, targets = np.sort(losses[~is_new]), np.sort(below[~is_new])
    placed = np.empty(len(losses))
    placed[~is_new] = targets[np.searchsorted(own, losses[~is_new])]
    if is_new.any():
        new, known = losses[is_new], np.isfinite(own)
        # A small budget overstates a loss, so on its scale a newcomer is no better than this.
        at_best = np.interp(new, np.sort(lower_losses[is_scale]), np.sort(lower_targets[is_scale]))
        ranks = np.searchsorted(levels := np.unique(new), new)
        if known.any():
            own, targets = own[known], targets[known]
            ahead = np.maximum(np.searchsorted(levels, own[0]) - ranks, 0)
            behind = np.maximum(ranks + 1 - np.searchsorted(levels, own[-1], side="right"), 0)
            between = np.interp(new, own, targets) + STEP * (behind - ahead)
            placed[is_new] = np.where(behind, np.maximum(between, at_best), between)
        else:
            placed[is_new] = at_best + STEP * ranks / len(levels)
    return placed


def constraint_targets(trials: Sequence[Trial]) -> Floats:
    """Return each measured constraint, (trials, constraints): signs as they are, and a spread of about 1."""
    names = sorted({name for trial in trials for name in trial.constraints})
    values = np.array([[trial.constraints.get(name, np.nan) for name in names] for trial in trials])
    for column in values.reshape(len(trials), len(names)).T:
        sizes = np.abs(column[np.isfinite(column) & (column != 0)])
        column[:] = np.arcsinh(column / (np.median(sizes) if len(sizes) else 1)).clip(-5, 5)
        # A trial that measured nothing has either failed or met the constraint.
        column[np.isnan(column)] = np.where([t.is_finite for t in trials], -1, 1)[np.isnan(column)]
        if column.min() == 0:  # it says by how much it is broken, but not how well it is met
            column[column == 0] = -1
    return values.reshape(len(trials), len(names))
