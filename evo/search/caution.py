"""Steering clear of genomes that look good at a small budget and fail at a larger.

A race alone promotes them again and again, and few trials reach the top to teach a strategy otherwise. So
while such failures are common, a genome counts as doomed if it is nearer to one than to any success.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from evo.search.trials import Candidate, Trial
from evo_core.families.interface import Space
from evo_core.types import Floats

REMEMBERED = 24  # verdicts
RECENT, COMMON = 6, 1 / 3  # failures are common if they are this share of the last so many verdicts
PROBES = 3  # genomes that skip the lower rungs, to find where the failures begin


def verdicts(before: Sequence[Trial], trials: Sequence[Trial], lowest: float) -> tuple[Trial, ...]:
    """Return the latest successes at the full budget, and failures that the lowest rung gave no sign of."""
    foreseen = {trial.text for trial in trials if trial.budget == lowest and not trial.is_feasible}
    new = [
        trial
        for trial in trials
        if trial.budget > lowest
        and trial.text not in foreseen
        and (trial.budget == 1 or not trial.is_feasible)
    ]
    return (*before, *new)[-REMEMBERED:]


def cautious(
    candidates: Sequence[Candidate], fixed: set[str], seen: Sequence[Trial], space: Space[Any], rng: Generator
) -> tuple[list[Candidate], list[str]]:
    """Return the candidates with the doomed replaced, apart from the `fixed`, and the texts of the probes."""
    recent = [not trial.is_feasible for trial in seen[-RECENT:]]
    if not (recent and np.mean(recent) >= COMMON and space.axes):
        return list(candidates), []
    chart, chosen = _Chart(space, seen), list(candidates)
    doomed = [at for at, c in enumerate(chosen) if c.text not in fixed and chart.is_doomed(chart.row(c))]
    if chart.successes:
        for at in doomed:
            chosen[at] = chart.pulled_back(chosen[at], rng)
        probes = sorted(doomed, key=lambda at: chart.distances(chart.row(chosen[at]), chart.bad).min())[
            :PROBES
        ]
    else:
        for at in (probes := doomed[::-1][:PROBES]):
            chosen[at] = chart.explore([Candidate.of(space, space.sample(rng)) for _ in range(30)])
    return chosen, [chosen[at].text for at in probes]


class _Chart:
    """The successes and the failures, in the space's coordinates."""

    def __init__(self, space: Space[Any], seen: Sequence[Trial]) -> None:
        self._space, self._ordered = space, np.array([axis.ordered for axis in space.axes])
        self.successes = [trial for trial in seen if trial.is_feasible]
        self.good = [self.row(trial) for trial in self.successes]
        self.bad = [self.row(trial) for trial in seen if not trial.is_feasible]

    def row(self, entry: Candidate | Trial) -> Floats:
        return np.array(self._space.coordinates(entry.genome), float)

    def distances(self, row: Floats, others: Sequence[Floats]) -> Floats:
        rows = np.array(others)  # (others, axes); an inactive gene is NaN
        gaps = np.where(self._ordered, np.abs(rows - row), rows != row)
        gaps = np.where(np.isnan(rows) | np.isnan(row), np.isnan(rows) != np.isnan(row), gaps)
        return np.asarray(np.linalg.norm(gaps, axis=1))

    def is_doomed(self, row: Floats) -> bool:
        return not self.good or bool(
            self.distances(row, self.bad).min() < self.distances(row, self.good).min()
        )

    def explore(self, samples: Sequence[Candidate]) -> Candidate:
        """Return the sample that is farthest from all that failed or was explored."""
        farthest = max(samples, key=lambda sample: self.distances(self.row(sample), self.bad).min())
        self.bad.append(self.row(farthest))
        return farthest

    def pulled_back(self, candidate: Candidate, rng: Generator) -> Candidate:
        """Return a genome on the way to the nearest success that is no longer doomed."""
        row = self.row(candidate)
        nearest = int(self.distances(row, self.good).argmin())
        safe, anchor = self.good[nearest], self.successes[nearest]
        for share in np.arange(1 - rng.random() / 4, 0, -1 / 8):
            mixed = np.where(self._ordered, safe + share * (row - safe), row if share > 0.5 else safe)
            if not self.is_doomed(mixed := np.where(np.isnan(mixed), safe, mixed)):
                genome = self._space.move(anchor.genome, mixed.tolist(), rng)
                return candidate if genome is None else Candidate.of(self._space, genome, anchor)
        return Candidate.of(self._space, self._space.mutate(anchor.genome, rng), anchor)
