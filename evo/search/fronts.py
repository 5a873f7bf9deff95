"""Ranking by several objectives at once, after NSGA-II (Deb, Pratap, Agarwal and Meyarivan, 2002)."""

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from evo.search.trials import Trial, distinct, rank
from evo_core.families.interface import Space

LARGEST_FRONT = 256  # real-valued scores can make a front of any size, and a checkpoint must stay small


def objectives(trial: Trial, space: Space[Any]) -> tuple[float, ...]:
    """Return all that is minimised: the trial's scores, or its fitness with any second objective."""
    return trial.scores or (trial.fitness, *([space.size(trial.genome)] if space.second_objective else []))


def layers(trials: Iterable[Trial], space: Space[Any]) -> list[list[Trial]]:
    """Return the Pareto front, then the front of the rest, and so on, each ordered by the last objective.

    A trial that is not feasible is in none. Of two equal trials, the later falls to the next layer.
    """
    points = [(objectives(trial, space), trial) for trial in trials if trial.is_feasible]
    points.sort(key=lambda point: point[0][::-1])  # now only an earlier point can dominate a later one
    values = np.array([point for point, _ in points])  # (trials, objectives)
    fronts: list[list[int]] = []
    for at, (point, _) in enumerate(points):
        if len(point) <= 2:
            depth = bisect_right(fronts, point[0], key=lambda front: points[front[-1]][0][0])
        else:
            depth = bisect_right(fronts, False, key=lambda front: not (values[front] <= point).all(1).any())
        if depth == len(fronts):
            fronts.append([])
        fronts[depth].append(at)
    return [[points[at][1] for at in front] for front in fronts]


def best_first(trials: Sequence[Trial], space: Space[Any]) -> list[Trial]:
    """Return trials from the best to the worst, for any number of objectives and budgets.

    Higher budgets come first. Within one, it goes by fitness or by Pareto layer, and then come those that
    break a constraint, the least first (Deb, 2000). The failed come last.
    """
    if not space.second_objective and not any(trial.scores for trial in trials):
        return sorted(trials, key=rank)
    ranked = []
    for budget in sorted({trial.budget for trial in trials}, reverse=True):
        rung = [trial for trial in trials if trial.budget == budget]
        for layer in layers(rung, space):
            if not layer[0].scores:
                ranked += layer[::-1]
            else:  # a race promotes only a few, which by crowding would always be the ends of the front
                ranked += _loneliest_first(layer) if budget == 1 else sorted(layer, key=_lot)
        ranked += sorted((trial for trial in rung if trial.is_finite and trial.violation), key=rank)
    return ranked + [trial for trial in trials if not trial.is_finite]


def front_of(trials: Iterable[Trial], space: Space[Any]) -> tuple[Trial, ...]:
    """Return the Pareto front of the trials at the full budget, thinned if large. One objective has none."""
    full = [trial for trial in trials if trial.budget == 1 and (trial.scores or space.second_objective)]
    front = next(iter(layers(distinct(full), space)), [])
    if len(front) > LARGEST_FRONT and front[0].scores:
        spread = {trial.text for trial in _loneliest_first(front)[:LARGEST_FRONT]}
        front = [trial for trial in front if trial.text in spread]
    return tuple(front)


def _loneliest_first(layer: Sequence[Trial]) -> list[Trial]:
    """By crowding distance: the sides of the box between a trial's neighbours, infinite at the ends."""
    crowding = np.zeros(len(layer))
    for scores in np.array([trial.scores for trial in layer]).T:
        order = np.argsort(scores, kind="stable")
        crowding[order[1:-1]] += (scores[order[2:]] - scores[order[:-2]]) / (np.ptp(scores) or 1)
        crowding[order[[0, -1]]] = np.inf
    return [layer[at] for at in np.lexsort((np.array([_lot(trial) for trial in layer]), -crowding))]


def _lot(trial: Trial) -> int:
    """An order that favours no objective."""
    return zlib.crc32(trial.text.encode())
