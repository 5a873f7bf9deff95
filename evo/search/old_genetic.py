"""Ask for a generation, have the new genomes scored, and tell the scores.

candidates = ga.ask(state)
scores = {c.text: score(c.genome) for c in ga.unscored(state, candidates)}
state = ga.tell(state, candidates, scores)
"""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import Any

from numpy.random import Generator

from evo.config import SearchSettings
from evo.search.pareto import layers
from evo.search.state import Candidate, Individual, Population, State
from evo_core.families.interface import Fitness, Space
from evo_core.families.searching import with_defaults
from evo_core.randomness import stream
from evo_core.types import Record

LEAST_CACHE = 1024  # the cache is bounded, so that memory and checkpoints stay flat over a long run
FAILURES_KEPT = 100


@dataclass(frozen=True)
class GeneticAlgorithm:
    space: Space[Any]
    settings: SearchSettings
    seed: int

    def ask(self, state: State) -> list[Candidate]:
        if self.settings.method == "none":
            return [Candidate.of(self.space.plain())]
        rng, size = stream(self.seed, "generation", state.generation), self.settings.population
        if state.generation == 0:
            kept = [Candidate.of(genome) for genome in with_defaults(self.space).initial_genomes()[:size]]
        else:
            elites = _distinct(state.population)[: min(self.settings.elites, size // 2)]
            kept = [Candidate(elite.genome, elite.text) for elite in elites]
        # Where no genome has a finite fitness, there is nothing to select on.
        if self.settings.method == "random" or not any(math.isfinite(i.fitness) for i in state.population):
            fresh = [self.space.sample(rng) for _ in range(size - len(kept))]
        else:
            fresh = self._breed(self._parents(state), size - len(kept), rng)
        return kept + [Candidate.of(genome) for genome in fresh]

    def _parents(self, state: State) -> Sequence[Individual]:
        if self.space.second_objective is None:
            return state.population
        ranked = layers(_distinct(state.front + state.population), self.space.size)
        return [individual for layer in ranked for individual in reversed(layer)]

    def _breed(self, ranked: Sequence[Individual], count: int, rng: Generator) -> list[Record]:
        # The parents are sorted, so the lowest position drawn wins its tournament.
        winners = rng.integers(len(ranked), size=(count, 2, self.settings.tournament)).min(axis=2)
        crossed = rng.random(count) < self.settings.crossover
        children = []
        for (mother, father), is_crossed in zip(winners.tolist(), crossed.tolist(), strict=True):
            genome = ranked[mother].genome
            if is_crossed:
                genome = self.space.cross(genome, ranked[father].genome, rng)
            children.append(self.space.mutate(genome, rng))
        return children

    def unscored(self, state: State, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Each genome that the cache lacks, once."""
        return list({c.text: c for c in candidates if _digest(c.text) not in state.cache}.values())

    def tell(
        self, state: State, candidates: Sequence[Candidate], scores: Mapping[str, Fitness | None]
    ) -> State:
        """`scores` has the unscored candidates by their text; None marks one that failed."""
        cache, population = dict(state.cache), []
        for genome, text in candidates:
            digest = _digest(text)
            fitness = cache[digest] = cache.pop(digest) if digest in cache else _checked(scores[text])
            population.append(Individual(genome, text, fitness))
        population.sort(key=attrgetter("fitness"))
        excess = max(0, len(cache) - max(LEAST_CACHE, 2 * len(candidates)))

        sound = [individual for individual in population if math.isfinite(individual.fitness)]
        finalists = self._shortlist([*state.finalists, *sound])
        improved = bool(sound) and not (state.finalists and state.finalists[0].fitness <= sound[0].fitness)
        fronts = layers([*state.front, *sound], self.space.size) if self.space.second_objective else []
        failed = state.failed + tuple(text for text, score in scores.items() if score is None)
        return State(
            generation=state.generation + 1,
            population=tuple(population),
            finalists=finalists,
            front=tuple(fronts[0]) if fronts else (),
            cache=dict(islice(cache.items(), excess, None)),
            evaluations=state.evaluations + len(scores),
            improved_at=state.generation + 1 if improved else state.improved_at,
            failed=failed[-FAILURES_KEPT:],
        )

    def _shortlist(self, individuals: Iterable[Individual]) -> Population:
        ranked = sorted(_distinct(individuals), key=attrgetter("fitness"))
        return (
            tuple(ranked[at] for at in self.space.shortlist([each.genome for each in ranked]))
            if ranked
            else ()
        )


def is_complete(state: State, settings: SearchSettings) -> bool:
    """Whether a stopping rule holds that time has no part in."""
    on_plateau = settings.patience is not None and state.generation - state.improved_at >= settings.patience
    return on_plateau or state.generation >= (1 if settings.method == "none" else settings.generations)


def _distinct(individuals: Iterable[Individual]) -> list[Individual]:
    return list({individual.text: individual for individual in individuals}.values())


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


def _checked(score: Fitness | None) -> Fitness:
    return math.inf if score is None or not math.isfinite(score) else float(score)
