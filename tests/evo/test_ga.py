"""The GA on a space that has nothing to do with networks."""

import copy
import math

import numpy as np
import pytest

from evo.config import SearchSettings
from evo.search.old_genetic import LEAST_CACHE, GeneticAlgorithm, is_complete
from evo.search.pareto import layers
from evo.search.state import Individual, State
from evo_core.types import Record


class Bits(Record):
    bits: tuple[bool, ...]


class BitSpace:
    genome, second_objective = Bits, None

    def founders(self):
        return ()

    def sample(self, rng):
        return Bits(bits=(rng.random(40) < 0.5).tolist())

    def cross(self, mother, father, rng):
        return Bits(bits=np.where(rng.random(40) < 0.5, mother.bits, father.bits).tolist())

    def mutate(self, genome, rng):
        return Bits(bits=(np.array(genome.bits) ^ (rng.random(40) < 1 / 40)).tolist())

    def shortlist(self, ranked):
        return [0]


def evolve(generations, fitness=lambda genome: sum(genome.bits), seed=0, **settings):
    ga, states, scored = GeneticAlgorithm(BitSpace(), SearchSettings(**settings), seed), [State()], []
    for _ in range(generations):
        candidates = ga.ask(states[-1])
        new = ga.unscored(states[-1], candidates)
        scored += [candidate.text for candidate in new]
        states.append(ga.tell(states[-1], candidates, {text: fitness(genome) for genome, text in new}))
    return ga, states[1:], scored


def test_evolution_solves_what_random_search_does_not():
    assert evolve(30)[1][-1].finalists[0].fitness == 0
    assert evolve(30, method="random")[1][-1].finalists[0].fitness > 5


def test_the_elite_survives_and_no_genome_is_scored_twice():
    _, states, scored = evolve(25)
    bests = [state.population[0].fitness for state in states]
    assert bests == sorted(bests, reverse=True) and {len(state.population) for state in states} == {30}
    assert len(set(scored)) == len(scored) == states[-1].evaluations < 25 * 29


def test_ask_and_tell_are_pure():
    ga, states, _ = evolve(3)
    before = copy.deepcopy(states[1])
    candidates = ga.ask(states[1])
    scores = {text: sum(genome.bits) for genome, text in ga.unscored(states[1], candidates)}
    assert ga.tell(states[1], candidates, scores) == states[2] and states[1] == before
    assert evolve(3, seed=1)[1] != states


def test_the_cache_is_bounded():
    assert len(evolve(50, method="random")[1][-1].cache) == LEAST_CACHE


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, None])
def test_the_search_outlives_a_generation_without_any_finite_fitness(bad):
    calls = iter(range(10**6))
    _, states, _ = evolve(3, lambda genome: bad if next(calls) < 30 else sum(genome.bits))
    assert {individual.fitness for individual in states[0].population} == {math.inf}
    assert not states[0].finalists and states[2].finalists[0].fitness < 20
    assert len(states[2].failed) == (30 if bad is None else 0)


def test_a_tie_is_no_improvement_and_keeps_the_elder():
    _, states, _ = evolve(4, lambda genome: 1.0)
    assert states[-1].finalists == states[0].finalists
    assert [is_complete(state, SearchSettings(patience=2)) for state in states] == [False, False, True, True]


def test_each_pareto_layer_is_what_nothing_left_dominates():
    rng = np.random.default_rng(0)
    left = [Individual(int(size), str(at), rng.random()) for at, size in enumerate(rng.integers(8, size=60))]
    for layer in layers(left, size=lambda genome: genome):
        undominated = [
            a for a in left if not any(b.genome <= a.genome and b.fitness < a.fitness for b in left)
        ]
        assert set(layer) == set(undominated)
        left = [individual for individual in left if individual not in layer]
    assert not left
