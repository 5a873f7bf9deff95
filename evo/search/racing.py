"""Successive halving (Jamieson and Talwalkar, 2016): many genomes get a small budget, and the best a larger.

A rung is decided once all of it is scored, so who is promoted never depends on who finishes first.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from evo.search.driver import Steps
from evo.search.fronts import best_first
from evo.search.settings import SearchSettings
from evo.search.trials import Candidate, Trial
from evo_core.families.interface import Space


class Lineup(NamedTuple):
    """A generation that has been asked for.

    Args:
        candidates: What the strategy proposed.
        exempt: The texts of those that go straight to the top rung: initial genomes, and any that were there.
    """

    candidates: tuple[Candidate, ...]
    exempt: frozenset[str] = frozenset()


def by_turns(ranked: Sequence[Trial], kind: Callable[[Any], str]) -> list[Trial]:
    """Return the best trial of each kind, then the second best of each, and so on."""
    seen, turns = Counter[str](), []
    for trial in ranked:
        seen[name := kind(trial.genome)] += 1
        turns.append(seen[name])
    return [ranked[at] for at in sorted(range(len(ranked)), key=turns.__getitem__)]


@dataclass(frozen=True)
class Race:
    """The rules of a generation's race. With one budget, it simply scores the generation.

    Args:
        budgets: Each rung's, rising to 1.
        reduction: One genome in so many is promoted.
        space: The genomes.
        kind: Gives a genome's kind. Small budgets flatter some kinds, so they are promoted by turns.
    """

    budgets: tuple[float, ...]
    reduction: float
    space: Space[Any]
    kind: Callable[[Any], str]

    @classmethod
    def of(cls, settings: SearchSettings, space: Space[Any], kind: Callable[[Any], str]) -> "Race":
        """Return the race that the settings ask for."""
        rungs = 1 if settings.method == "none" else settings.rungs
        budgets = tuple(1 / settings.reduction**below for below in reversed(range(rungs)))
        return cls(budgets, settings.reduction, space, kind)

    def run(
        self, lineup: Lineup, score: Callable[[Sequence[Candidate], float], Steps[list[Trial]]]
    ) -> Steps[list[Trial]]:
        """Return each candidate's first trial, and then those of the promoted, rung by rung."""
        everyone, first, later = _distinct(lineup.candidates), dict[str, Trial](), list[Trial]()
        rivals = {candidate.text for candidate in everyone} - lineup.exempt
        for budget in self.budgets:
            entrants = rivals | lineup.exempt if budget == 1 else rivals
            rung = yield from score([each for each in everyone if each.text in entrants], budget)
            later += [trial for trial in rung if first.setdefault(trial.text, trial) is not trial]
            if budget < 1:
                ranked = by_turns(
                    best_first([trial for trial in rung if trial.is_finite], self.space), self.kind
                )
                rivals = {trial.text for trial in ranked[: self._places(len(rivals))]}
        return [first[candidate.text] for candidate in lineup.candidates] + later

    def most_trials(self, lineup: Lineup, is_known: Callable[[str, float], bool] = lambda *_: False) -> int:
        """Return how many new trials a race can take."""
        texts = {candidate.text for candidate in lineup.candidates}
        count = sum(not is_known(text, 1.0 if text in lineup.exempt else self.budgets[0]) for text in texts)
        rivals = len(texts - lineup.exempt)
        for _ in self.budgets[1:]:
            count += (rivals := self._places(rivals))
        return count

    def _places(self, rivals: int) -> int:
        return min(rivals, max(1, round(rivals / self.reduction)))


def _distinct(candidates: Sequence[Candidate]) -> list[Candidate]:
    first: dict[str, Candidate] = {}
    for candidate in candidates:
        first.setdefault(candidate.text, candidate)
    return list(first.values())
