"""The contract of every strategy, and the genetic algorithm on a space with nothing of networks in it."""

import copy
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from pydantic import BaseModel, Field

from evo.config.settings import RunConfig
from evo.running.execution import evaluator_for, loop_for
from evo.search.driver import drive
from evo.search.fronts import LARGEST_FRONT, best_first, front_of, layers
from evo.search.loop import LEAST_CACHE
from evo.search.settings import SearchSettings
from evo.search.state import State, stop_rule
from evo.search.strategies import STRATEGIES, find_strategy
from evo.search.strategy import Turn
from evo.search.trials import Candidate, Trial
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.objective import ObjectiveFamily
from evo_core.families.serving import Caught
from evo_core.space.interface import with_defaults
from evo_core.space.model_space import ModelSpace
from evo_core.types import Record


class Bits(Record):
    bits: tuple[bool, ...]


class BitSpace:
    """It has only what a space must have."""

    genome = Bits

    def sample(self, rng):
        return Bits(bits=(rng.random(40) < 0.5).tolist())

    def cross(self, mother, father, rng):
        return Bits(bits=np.where(rng.random(40) < 0.5, mother.bits, father.bits).tolist())

    def mutate(self, genome, rng):
        return Bits(bits=(np.array(genome.bits) ^ (rng.random(40) < 1 / 40)).tolist())


class Point(BaseModel):
    x: float = Field(ge=-1, le=1)
    y: float = Field(ge=-1, le=1)


SPACES = {"bare": with_defaults(BitSpace()), "model": ModelSpace(Point)}
SCORES = {
    "one": lambda value: {"fitness": value},
    "two": lambda value: {"fitness": value, "scores": (value, math.cos(9 * value))},
    "diverged": lambda value: {"fitness": math.inf},
}


@pytest.fixture(params=[name for name in STRATEGIES if name != "none"])
def method(request):
    return request.param


def scored(candidates, generation, scores, budgets=(1.0,)):
    trials = []
    for rung, budget in enumerate(budgets):
        for genome, text, parents, *_ in candidates[: len(candidates) >> rung]:
            value = sum(genome.bits) if isinstance(genome, Bits) else genome.x**2 + genome.y**2
            facts = {"number": 100 * generation + len(trials) + 1, "parents": parents, "budget": budget}
            trials.append(Trial(genome, text, **SCORES[scores](float(value)), **facts))
    return trials


@pytest.mark.parametrize("budgets", [(1.0,), (0.25, 1.0)])
@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("space", SPACES)
def test_a_strategy_is_pure_and_goes_on_alike_from_its_json(method, space, scores, budgets):
    strategy = find_strategy(SPACES[space], SearchSettings(method=method, population=6), 0)
    state, numbers = strategy.start(), set()
    if (method, space) == ("pbt", "bare"):
        with pytest.raises(UserError, match="real-valued genes"):
            strategy.ask(state, Turn(0))
        return
    for generation in range(3):
        stored, turn = json.dumps(strategy.dump(state)), Turn(generation)
        candidates = strategy.ask(state, turn)
        assert len(candidates) == 6 and all(set(each.parents) <= numbers for each in candidates)
        assert all(strategy.space.load(each.text) == each.genome for each in candidates)
        assert strategy.ask(strategy.load(json.loads(stored)), turn) == candidates
        assert find_strategy(strategy.space, strategy.settings, 1).ask(state, turn) != candidates

        trials = scored(candidates, generation, scores, budgets)
        told, again = strategy.tell(state, trials), strategy.tell(strategy.load(json.loads(stored)), trials)
        assert json.dumps(strategy.dump(state)) == stored
        assert json.dumps(strategy.dump(told)) == json.dumps(strategy.dump(again))
        state, numbers = told, numbers | {trial.number for trial in trials}


def test_a_strategy_opens_with_the_initial_genomes_and_copes_with_a_lag(method):
    space = SPACES["model"]
    strategy = find_strategy(space, SearchSettings(method=method, population=6), 0)
    initial = [Candidate.of(space, Point(x=0.5, y=y)) for y in (0, 1)]
    first = strategy.ask(strategy.start(), Turn(0, initial))
    second = strategy.ask(strategy.start(), Turn(1, pending=first))
    assert first[:2] == initial and len({each.text for each in first + second}) == 12


@pytest.mark.parametrize("scores", ["one", "two"])
def test_a_strategy_breeds_from_feasible_trials_before_better_ones(method, scores):
    space, rng = SPACES["model"], np.random.default_rng(0)
    strategy = find_strategy(space, SearchSettings(method=method, population=24), 0)
    trials = [
        Trial(
            genome, text, x := genome.x, 1.0, at, 1, (), (x, x) * (scores == "two"), None, {"least": 0.5 - x}
        )
        for at, (genome, text, *_) in enumerate(strategy.samples(24, rng), 1)
    ]
    children = strategy.ask(strategy.tell(strategy.start(), trials), Turn(1))
    feasible = [trial.genome.x for trial in trials if trial.is_feasible]
    if method == "random":
        assert children[0].genome.x == min(feasible)
    else:
        assert sum(child.genome.x > 0.3 for child in children) >= 12 > len(feasible)


def test_the_order_of_the_objectives_does_not_matter():
    for budget in (0.5, 1.0):
        trials = [Trial(None, str(n), 0.0, budget, scores=(n, 1 / n)) for n in range(1, 30)]
        swapped = [replace(trial, scores=trial.scores[::-1]) for trial in trials]
        orders = [[t.text for t in best_first(each, SPACES["model"])] for each in (trials, swapped)]
        assert orders[0] == orders[1]


def test_a_strategy_s_state_stays_bounded(method):
    space, rng = SPACES["model"], np.random.default_rng(0)
    strategy = find_strategy(space, SearchSettings(method=method, population=6), 0)
    state, sizes = strategy.start(), []
    for generation in range(4):
        candidates = [Candidate.of(space, space.sample(rng)) for _ in range(400)]
        state = strategy.tell(state, scored(candidates, generation, "one"))
        sizes.append(len(json.dumps(strategy.dump(state))))
    assert sizes[-1] < 1.1 * sizes[0]


class BitFamily(ObjectiveFamily):
    def space(self, search):
        return BitSpace()


def evolve(generations, fitness=lambda genome: sum(genome.bits), seed=0, **settings):
    search = {"generations": generations, **settings}
    config = RunConfig(family="evo.minimize", seed=seed, search=search, execution={"backend": "local"})
    told, calls = [], []
    family = BitFamily(lambda genome: calls.append(genome) or fitness(genome))
    steps = loop_for(config, Bundle({}), family).evolve(State(), told.append)
    drive([steps], evaluator_for(config.execution, print))
    return [generation.state for generation in told], calls


def test_evolution_solves_what_random_search_does_not():
    assert evolve(30)[0][-1].finalists[0].fitness == 0
    assert evolve(30, method="random")[0][-1].finalists[0].fitness > 5


def test_the_elite_survives_and_no_genome_is_scored_twice():
    states, calls = evolve(25)
    bests = [state.strategy.members[0].fitness for state in states]
    assert bests == sorted(bests, reverse=True) and {len(state.strategy.members) for state in states} == {30}
    assert len(set(calls)) == len(calls) == states[-1].evaluations < 25 * 29


def test_a_later_generation_leaves_an_earlier_state_as_it_was():
    assert evolve(3)[0][:2] == copy.deepcopy(evolve(2)[0]) != evolve(2, seed=1)[0]


def test_the_cache_is_bounded():
    assert len(evolve(50, method="random")[0][-1].cache) == LEAST_CACHE


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, Caught("It broke.")])
def test_the_search_outlives_a_generation_without_any_finite_fitness(bad):
    calls = iter(range(10**6))
    states, _ = evolve(3, lambda genome: bad if next(calls) < 30 else sum(genome.bits))
    assert {member.fitness for member in states[0].strategy.members} == {math.inf}
    assert not states[0].finalists and states[2].finalists[0].fitness < 20
    assert len(states[2].failed) == (30 if isinstance(bad, Caught) else 0)


def test_a_tie_is_no_improvement_and_keeps_the_elder():
    states, _ = evolve(4, lambda genome: 1.0)
    assert states[-1].finalists == states[0].finalists
    rules = [stop_rule(state, SearchSettings(patience=2)) for state in states]
    assert rules == [None, None, "patience", "patience"]


class Sized:
    second_objective = "columns"

    def size(self, genome):
        return genome


@pytest.mark.parametrize("objectives", [2, 3, 4])
def test_each_pareto_layer_is_what_nothing_left_dominates(objectives):
    points = np.random.default_rng(0).random((60, objectives))
    points[:, -1] = (8 * points[:, -1]).round()
    left = [Trial(None, str(at), row[0], scores=tuple(row)) for at, row in enumerate(points.tolist())]
    for layer in layers(left, SPACES["model"]):
        beaten = [a for a in left if any(a != b and np.less_equal(b.scores, a.scores).all() for b in left)]
        assert set(layer) == set(left) - set(beaten)
        left = beaten
    assert not left


def test_a_diverged_genome_comes_last_however_small_it_is():
    trials = [Trial(size, str(size), fitness) for size, fitness in enumerate([math.inf, 0.5, 0.4, 0.6])]
    assert [[trial.genome for trial in layer] for layer in layers(trials, Sized())] == [[1, 2], [3]]
    assert [trial.genome for trial in best_first(trials, Sized())] == [2, 1, 3, 0]


def test_a_large_front_is_thinned_and_keeps_its_ends():
    trials = [Trial(None, str(at), at, scores=(at, -(at**2))) for at in range(1000)]
    front = front_of(trials, SPACES["model"])
    assert len(front) == LARGEST_FRONT and {trials[0], trials[-1]} <= set(front)
