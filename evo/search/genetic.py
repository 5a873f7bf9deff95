"""The genetic algorithm, with tournaments and elites, and the two baselines that breed nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from evo.search.fronts import best_first, front_of
from evo.search.strategy import Strategy, Turn
from evo.search.trials import Candidate, Trial, distinct, rank


@dataclass(frozen=True)
class Population:
    """The state of the genetic algorithm.

    Args:
        members: The last generation, best first; the elder wins a tie.
        front: With several objectives, the best trade-offs so far, which breed too.
    """

    members: tuple[Trial, ...] = ()
    front: tuple[Trial, ...] = ()


class Genetic(Strategy[Population]):
    """Each generation is the last one's elites, and children of its tournaments' winners."""

    def start(self) -> Population:
        return Population()

    def ask(self, state: Population, turn: Turn) -> list[Candidate]:
        size = self.settings.population
        elites = distinct(state.members)[: min(self.settings.elites, size // 2)]
        kept = [*turn.initial, *(Candidate(elite.genome, elite.text) for elite in elites)][:size]
        return kept + self._children(state, size - len(kept), self.rng(turn))

    def tell(self, state: Population, trials: Sequence[Trial]) -> Population:
        has_raced = any(trial.budget < 1 for trial in trials)
        members = sorted(distinct(trials) if has_raced else trials, key=rank)
        front = front_of([*state.front, *members], self.space)
        return Population(tuple(members[: self.settings.population]), front)

    def dump(self, state: Population) -> Any:
        return {name: [trial.dump() for trial in trials] for name, trials in vars(state).items()}

    def load(self, stored: Any) -> Population:
        return Population(**{name: tuple(Trial.load(t, self.space) for t in stored[name]) for name in stored})

    def _children(self, state: Population, count: int, rng: Generator) -> list[Candidate]:
        if not any(member.is_finite for member in state.members):  # there is nothing to select on
            return self._samples(count, rng)
        ranked = (
            best_first(distinct(state.front + state.members), self.space) if state.front else state.members
        )
        # The parents are sorted, so the lowest position drawn wins its tournament.
        winners = rng.integers(len(ranked), size=(count, 2, self.settings.tournament)).min(axis=2)
        crossed = rng.random(count) < self.settings.crossover
        children = []
        for pair, is_crossed in zip(winners.tolist(), crossed.tolist(), strict=True):
            parents = [ranked[at] for at in pair[: 1 + is_crossed]]
            genome = parents[0].genome
            if is_crossed:
                genome = self.space.cross(genome, parents[1].genome, rng)
            children.append(Candidate.of(self.space, self.space.mutate(genome, rng), *parents))
        return children

    def _samples(self, count: int, rng: Generator) -> list[Candidate]:
        return [Candidate.of(self.space, self.space.sample(rng)) for _ in range(count)]


class Random(Genetic):
    """Random search. The elites stay, at no cost, so that its history compares with the GA's."""

    def _children(self, state: Population, count: int, rng: Generator) -> list[Candidate]:
        return self._samples(count, rng)


class Plain(Genetic):
    """No search: one generation, of the space's plain genome."""

    def ask(self, state: Population, turn: Turn) -> list[Candidate]:
        return [Candidate.of(self.space, self.space.plain())]
