"""The genetic algorithm, with tournaments and elites."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator
from pydantic import Field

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


class Elitist(Strategy[Population]):
    """Each generation is the last one's elites, and new children."""

    elites: int = Field(
        default=1, ge=0, description="The best genomes that pass on unchanged; at most half the population."
    )

    def start(self) -> Population:
        return Population()

    def ask(self, state: Population, turn: Turn) -> list[Candidate]:
        size = self.settings.population
        elites = distinct(state.members)[: min(self.elites, size // 2)]
        kept = [*turn.initial, *(Candidate(elite.genome, elite.text) for elite in elites)][:size]
        return kept + self.children(state, size - len(kept), self.rng(turn))

    def tell(self, state: Population, trials: Sequence[Trial]) -> Population:
        has_raced = any(trial.budget < 1 for trial in trials)
        members = sorted(distinct(trials) if has_raced else trials, key=rank)
        front = front_of([*state.front, *members], self.space)
        return Population(tuple(members[: self.settings.population]), front)

    def dump(self, state: Population) -> Any:
        return {name: [trial.dump() for trial in trials] for name, trials in vars(state).items()}

    def load(self, stored: Any) -> Population:
        return Population(**{name: tuple(Trial.load(t, self.space) for t in stored[name]) for name in stored})

    @abstractmethod
    def children(self, state: Population, count: int, rng: Generator) -> list[Candidate]:
        """Return the new members of a generation."""


class Genetic(Elitist):
    """The children are those of the tournaments' winners."""

    tournament: int = Field(default=3, ge=1, le=100, description="A parent is the best of so many drawn.")
    crossover: float = Field(default=0.7, ge=0, le=1, description="The chance that a child has two parents.")

    def children(self, state: Population, count: int, rng: Generator) -> list[Candidate]:
        if not any(member.is_finite for member in state.members):  # there is nothing to select on
            return list(self.samples(count, rng))
        ranked = (
            best_first(distinct(state.front + state.members), self.space) if state.front else state.members
        )
        # The parents are sorted, so the lowest position drawn wins its tournament.
        winners = rng.integers(len(ranked), size=(count, 2, self.tournament)).min(axis=2)
        crossed = rng.random(count) < self.crossover
        children = []
        for pair, is_crossed in zip(winners.tolist(), crossed.tolist(), strict=True):
            parents = [ranked[at] for at in pair[: 1 + is_crossed]]
            genome = parents[0].genome
            if is_crossed:
                genome = self.space.cross(genome, parents[1].genome, rng)
            children.append(Candidate.of(self.space, self.space.mutate(genome, rng), *parents))
        return children
