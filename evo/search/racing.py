"""Successive halving (Jamieson and Talwalkar, 2016): many genomes get a small budget, and the best a larger.

A rung is decided once all of it is scored, so who is promoted never depends on who finishes first.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from evo.search.driver import Steps
from evo.search.fronts import best_first
from evo.search.settings import SearchSettings
from evo.search.trials import Candidate, History, Trial
from evo_core.families.interface import Space

Scoring = Callable[[Sequence[Candidate], float], Steps[list[Trial]]]
Identity = tuple[str, History, int]


class Population(NamedTuple):
    """A generation that has been asked for.

    Args:
        candidates: What the strategy proposed.
        exempt: The texts of those that go straight to the top rung: initial genomes, and any that were there.
    """

    candidates: tuple[Candidate, ...]
    exempt: frozenset[str] = frozenset()

    def is_exempt(self, candidate: Candidate) -> bool:
        """Return whether a candidate goes straight to the top rung."""
        return candidate.text in self.exempt or candidate.repeat > 0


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

    def run(self, population: Population, score: Scoring) -> Steps[list[Trial]]:
        """Return each candidate's first trial, and then those of the promoted, rung by rung."""
        first, later = dict[Identity, Trial](), list[Trial]()
        everyone = {_identity(each): each for each in population.candidates[::-1]}
        everyone = {name: everyone[name] for name in map(_identity, population.candidates)}
        exempt = {name for name, each in everyone.items() if population.is_exempt(each)}
        rivals = set(everyone) - exempt
        for budget in self.budgets:
            entrants = [name for name in everyone if name in rivals or (budget == 1 and name in exempt)]
            rung = dict(
                zip(entrants, (yield from score([everyone[n] for n in entrants], budget)), strict=True)
            )
            later += [trial for name, trial in rung.items() if first.setdefault(name, trial) is not trial]
            if budget < 1:
                ranked = best_first([trial for trial in rung.values() if trial.is_finite], self.space)
                promoted = {trial.text for trial in by_turns(ranked, self.kind)[: self._places(len(rivals))]}
                rivals = {name for name, trial in rung.items() if trial.text in promoted}
                for name in rivals:
                    everyone[name] = everyone[name]._replace(history=going_on(rung[name]))
        return [first[_identity(candidate)] for candidate in population.candidates] + later

    def most_trials(
        self, population: Population, is_known: Callable[[Candidate, float], bool] = lambda *_: False
    ) -> int:
        """Return how many new trials a race can take."""
        everyone = {_identity(each): each for each in population.candidates}.values()
        count = sum(not is_known(c, 1.0 if population.is_exempt(c) else self.budgets[0]) for c in everyone)
        rivals = sum(not population.is_exempt(each) for each in everyone)
        for _ in self.budgets[1:]:
            count += (rivals := self._places(rivals))
        return count

    def within(self, trials: int) -> "Race":
        """Return a race of which one entrant takes at most so many trials."""
        return self if trials >= len(self.budgets) else replace(self, budgets=(1.0,))

    def _places(self, rivals: int) -> int:
        return min(rivals, max(1, round(rivals / self.reduction)))


class Relay(Race):
    """For population-based training: a generation takes one step on from its members' parents."""

    def run(self, population: Population, score: Scoring) -> Steps[list[Trial]]:
        everyone = {_identity(each): each for each in population.candidates}
        trials = yield from score(list(everyone.values()), self._budget(population))
        scored = dict(zip(everyone, trials, strict=True))
        return [scored[_identity(candidate)] for candidate in population.candidates]

    def most_trials(
        self, population: Population, is_known: Callable[[Candidate, float], bool] = lambda *_: False
    ) -> int:
        return len({_identity(c) for c in population.candidates if not is_known(c, self._budget(population))})

    def within(self, trials: int) -> Race:
        return self

    def _budget(self, population: Population) -> float:
        reached = max((c.history[-1][1] for c in population.candidates if c.history), default=0.0)
        return next(budget for budget in self.budgets if budget > reached)


def budgets_of(settings: SearchSettings) -> list[float]:
    """Return each rung's share of the full budget."""
    if settings.method == "pbt":
        return [step / settings.rungs for step in range(1, settings.rungs + 1)]
    rungs = 1 if settings.method == "none" else settings.rungs
    return [1 / settings.reduction**below for below in reversed(range(rungs))]


def going_on(trial: Trial) -> History:
    """Return the history of a trial that goes on from this one. Without files, it starts afresh."""
    return (*trial.history, (trial.text, trial.budget)) if trial.has_files else ()


def _identity(candidate: Candidate) -> Identity:
    return candidate.text, candidate.history, candidate.repeat
