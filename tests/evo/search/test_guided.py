import json
import math
from typing import Annotated, Literal

import numpy as np
import pytest
from cmaes import CMA
from pydantic import BaseModel, Field, model_validator

from evo.search.cma import Distribution
from evo.search.settings import SearchSettings
from evo.search.strategies import find_strategy
from evo.search.strategies.guided import REMEMBERED
from evo.search.strategy import Turn
from evo.search.trials import Trial
from evo_core.space.interface import with_defaults
from evo_core.space.kinds import Pick, Scale
from evo_core.space.model_space import ModelSpace
from evo_core.space.space import GeneSpace

Signed = Annotated[float, Field(ge=-5, le=5)]


class Point(BaseModel):
    x: Signed
    y: Signed


def bowl(point):
    return (point.x - 1.234) ** 2 + (point.y + 2.5) ** 2


def guided(space, population=12, seed=0):
    return find_strategy(with_defaults(space), SearchSettings(method="guided", population=population), seed)


def search(strategy, objective, generations, through_json=False, constrain=lambda _: {}, hints=()):
    state, trials = strategy.inform(strategy.start(), hints), []
    for generation in range(generations):
        candidates = strategy.ask(state, Turn(generation, tried={trial.text for trial in trials}))
        assert len(candidates) == strategy.settings.population
        for genome, text, parents, *_ in candidates:
            first, *others = scores = np.atleast_1d(objective(genome)).tolist()
            scores = tuple(scores) if others else ()
            facts = {"parents": parents, "scores": scores, "constraints": constrain(genome)}
            trials.append(Trial(genome, text, first, number=len(trials) + 1, **facts))
        state = strategy.tell(state, trials[-len(candidates) :])
        if through_json:
            state = strategy.load(json.loads(json.dumps(strategy.dump(state))))
    return state, trials


def best(trials):
    return min(trial.fitness for trial in trials)


def test_a_quadratic_is_solved_within_240_evaluations():
    state, trials = search(guided(ModelSpace(Point)), bowl, 20)
    assert best(trials) < 1e-4
    assert len({trial.text for trial in trials}) == 240
    assert len(state.genomes) == REMEMBERED
    assert all(0 < parent < trial.number for trial in trials for parent in trial.parents)


def test_it_learns_to_avoid_failures():
    _, trials = search(guided(ModelSpace(Point)), lambda p: bowl(p) if p.x > 0 > p.y else math.inf, 10)
    assert best(trials) < 0.01
    assert sum(trial.is_finite for trial in trials[-48:]) > 36  # a quarter of the space works


@pytest.mark.parametrize("constant", [math.inf, 1.0])
def test_scores_that_say_nothing_still_give_new_genomes(constant):
    _, trials = search(guided(ModelSpace(Point)), lambda _: constant, 3)
    assert len({trial.text for trial in trials}) == 36


def test_it_finds_an_optimum_on_the_edge_of_a_constraint():
    class Disc(Point):
        @model_validator(mode="after")
        def inside(self):
            assert math.hypot(self.x, self.y) <= 2
            return self

    _, trials = search(guided(ModelSpace(Disc)), lambda point: point.x + point.y, 15)
    assert best(trials) < -2 * math.sqrt(2) + 0.05


class Line(BaseModel):
    x: Signed


class Nested(BaseModel):
    shape: Line | Point | None
    steps: Annotated[list[Literal["a", "b", "c"]], Field(max_length=4)]


def nested_loss(genome):
    shape = bowl(genome.shape) / 10 if isinstance(genome.shape, Point) else 3
    return shape + abs(len(genome.steps) - 3) + sum(step != "b" for step in genome.steps)


def test_conditional_genes_are_solved_and_a_checkpoint_changes_nothing():
    _, trials = search(guided(ModelSpace(Nested)), nested_loss, 18)
    assert best(trials) < 0.05
    assert search(guided(ModelSpace(Nested)), nested_loss, 5, through_json=True)[1] == trials[:60]


def test_several_objectives_spread_along_the_front():
    def distances(point):
        return math.hypot(point.x + 2, point.y), math.hypot(point.x - 2, point.y)

    _, trials = search(guided(ModelSpace(Point)), distances, 10)
    on_front = [trial.genome.x for trial in trials if sum(trial.scores) < 4.1]
    assert np.histogram(on_front, bins=5, range=(-2, 2))[0].min() >= 3


def told(*rungs):
    """Each rung is a budget and some genomes' losses. Returns the genomes' numbers, the best first."""
    strategy = guided(ModelSpace(Point))
    candidates = strategy.ask(strategy.start(), Turn(0))
    trials = [
        Trial(candidates[at].genome, candidates[at].text, loss, budget, number=at)
        for budget, losses in rungs
        for at, loss in losses.items()
    ]
    state = strategy.tell(strategy.start(), trials)
    assert (np.diff(state.targets[:, 0]) >= 0).all()
    return [trial.number for trial in state.trials]


def test_a_higher_budget_reorders_the_promoted_and_leaves_them_ahead():
    low = {at: at for at in range(12)}
    assert told((1 / 3, low), (1, {0: 99, 1: 90, 2: 80})) == [2, 1, 0, *range(3, 12)]
    assert told((1 / 3, low), (1, {0: math.inf, 1: 90, 2: 80})) == [2, 1, *range(3, 12), 0]


def test_a_genome_that_skips_the_race_ranks_among_the_promoted():
    low = {at: 10 + at for at in range(8)}
    order = told((1 / 3, low), (1, {0: 2, 1: 4, 8: 1, 9: 3, 10: 5, 11: 50}))
    assert order[:6] == [8, 0, 9, 1, 10, 2] and set(order[-2:]) == {7, 11}


class Cube(BaseModel):
    xs: tuple[Signed, Signed, Signed, Signed]
    kind: Literal["a", "b"]


def test_cma_es_resolves_a_slanted_valley_and_a_checkpoint_changes_nothing(monkeypatch):
    def valley(genome):
        return float(np.cumsum(np.array(genome.xs) - 1) ** 2 @ [1, 2, 3, 4]) + (genome.kind == "a")

    monkeypatch.setattr("evo.search.strategies.guided.WARM_UP", 5)
    _, trials = search(guided(ModelSpace(Cube)), valley, 60)
    assert best(trials) < 3e-5  # the surrogate alone has 2e-4
    assert search(guided(ModelSpace(Cube)), valley, 14, through_json=True)[1] == trials[: 14 * 12]
    assert not trials[13 * 12].parents or not trials[12 * 12].parents  # CMA-ES had begun by then


def test_a_stored_distribution_adapts_as_the_library_s_own_would():
    rng, own = np.random.default_rng(0), Distribution.around(np.full(3, 0.5), [0, 1, 2], 0.05, 8)
    library = CMA(np.full(3, 0.5), 0.05, population_size=8)
    for _ in range(6):
        rows = own.row + own.sigma * rng.uniform(-1, 1, (8, 3)) @ np.linalg.cholesky(own.covariance).T
        own = Distribution.load(json.loads(json.dumps(own.told(rows, [(row[0],) for row in rows]).dump())))
        library.tell([(row, row[0]) for row in rows])
    np.testing.assert_allclose([*own.row, own.sigma], [*library.mean, library._sigma])


def test_cma_es_starts_anew_where_the_loss_is_flat(monkeypatch):
    monkeypatch.setattr("evo.search.strategies.guided.WARM_UP", 1)
    state, trials = search(guided(ModelSpace(Line)), lambda line: round(abs(line.x)), 12)
    assert state.cma.size > 12 and len({trial.text for trial in trials}) == len(trials)


def test_measured_constraints_steer_to_the_edge_of_what_is_feasible():
    def measured(point):
        return {"radius": math.hypot(point.x, point.y) - 2}

    _, trials = search(guided(ModelSpace(Point)), lambda p: p.x + p.y, 5, constrain=measured)
    assert best(trial for trial in trials if trial.is_feasible) < -2 * math.sqrt(2) + 0.01


def test_the_trials_of_another_objective_lead_the_way():
    def ridges(point, shift=0):
        return sum(abs(x - 1 - shift) ** 0.5 for x in point.xs)

    strategy = guided(ModelSpace(Cube), seed=1)
    _, hints = search(guided(ModelSpace(Cube)), lambda point: 9 * ridges(point, 0.1) - 40, 6)
    informed = search(strategy, ridges, 2, through_json=True, hints=hints)[1]
    medians = [np.median([t.fitness for t in run[12:]]) for run in (informed, search(strategy, ridges, 2)[1])]
    assert medians[0] < 0.85 * medians[1]


def test_pending_genomes_are_not_asked_for_again():
    class Grid(BaseModel):
        x: int = Field(ge=-5, le=5)
        y: int = Field(ge=-5, le=5)

    strategy = guided(ModelSpace(Grid))
    state, _ = search(strategy, bowl, 2)
    pending = strategy.ask(state, Turn(2))
    assert not {c.text for c in pending} & {c.text for c in strategy.ask(state, Turn(3, pending=pending))}


def test_a_small_space_is_used_up_before_anything_repeats():
    class Small(BaseModel):
        x: int = Field(ge=0, le=9)
        y: Literal[-3, 0, 3]

    _, trials = search(guided(ModelSpace(Small)), bowl, 4)
    assert len({trial.text for trial in trials[:30]}) == 30


@pytest.mark.parametrize(("population", "generations"), [(2, 30), (400, 2)])
def test_any_population_beats_random_search(population, generations):
    _, trials = search(guided(ModelSpace(Point), population), bowl, generations)
    assert len({trial.text for trial in trials}) == population * generations
    assert best(trials) < 1 / len(trials)  # random search expects 32 times this


def test_a_gene_space_is_guided_too():
    space = GeneSpace(Point, {"x": Scale(0.01, 5), "y": Pick((-5, -2.5, 0, 2.5))})
    assert best(search(guided(space), bowl, 5)[1]) == pytest.approx(0.034**2)


def test_a_space_without_coordinates_is_plainly_bred():
    class Bare:
        genome, inner = Point, ModelSpace(Point)
        sample, cross, mutate = inner.sample, inner.cross, inner.mutate

    _, trials = search(guided(Bare()), bowl, 20)
    assert best(trials) < 0.05
    assert all(trial.parents for trial in trials[12:])
