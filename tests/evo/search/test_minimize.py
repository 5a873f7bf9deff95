"""`evo.minimize`, as a user calls it."""

import csv
import functools
import json
import math
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field
from typer.testing import CliRunner

import evo
from evo.cli import app
from tests.evo.search.toys import assert_same


class Point(BaseModel):
    x: float = Field(ge=-5, le=5)
    y: float = Field(ge=-5, le=5)


class Layer(BaseModel):
    width: Annotated[int, Field(ge=8, le=512), evo.Log]


class Network(BaseModel):
    layers: Annotated[list[Layer], Field(min_length=1, max_length=3)]
    fitness: Literal["=1+1", "two\nlines", "NA"]
    seconds: bool


def bowl(point):
    return (point.x - 1) ** 2 + (point.y + 2) ** 2


def raced(point, budget):
    return bowl(point) + (1 - budget) * abs(point.x)


quick = functools.partial(evo.minimize, method="genetic", population=6)


def contents(folder):
    return {name: (folder / name).read_bytes() for name in ("trials.csv", "history.csv", "result.json")}


def test_it_finds_the_minimum_in_the_evaluations_given():
    calls = []
    result = evo.minimize(lambda point: calls.append(point) or bowl(point), Point, evaluations=100)
    assert len(calls) == len(result.trials) == result.evaluations == 100
    assert result.best.fitness == bowl(result.best.genome) == result.trials["fitness"].min() < 0.01
    assert result.stopped_by == "evaluations" and not result.pareto_front
    assert list(result.trials) == [
        "trial",
        "generation",
        "budget",
        "fitness",
        "parents",
        "seconds",
        "failure",
        "x",
        "y",
    ]
    assert list(result.trials["trial"]) == list(range(1, 101)) and any(result.trials["parents"])
    assert all(max(row.parents, default=0) < row.trial for row in result.trials.itertuples())


@pytest.mark.parametrize("lag", [0, 2])
@pytest.mark.parametrize("objective", [bowl, raced])
@pytest.mark.parametrize("method", ["guided", "genetic", "random"])
def test_extended_in_steps_it_is_the_search_that_ran_straight(tmp_path, method, objective, lag):
    search = functools.partial(evo.minimize, objective, Point, method=method, population=6, lag=lag)
    for evaluations in (2, 17, 31, 45):
        result = search(evaluations=evaluations, out=tmp_path / "steps")
        assert len(result.trials) == evaluations
    search(evaluations=45, out=tmp_path / "straight")
    assert contents(tmp_path / "steps") == contents(tmp_path / "straight")
    assert_same(result.trials, search(evaluations=45).trials)


def test_a_race_promotes_the_best_third_and_the_initial_genomes():
    worst = Point(x=-5, y=5)
    trials = quick(raced, Point, population=10, generations=1, initial=[worst]).trials
    rungs = [rung for _, rung in trials.groupby("budget")]
    assert [(len(rung), rung["budget"].max()) for rung in rungs] == [(9, 1 / 9), (3, 1 / 3), (2, 1)]
    assert set(rungs[1]["x"]) == set(rungs[0].nsmallest(3, "fitness")["x"])
    assert set(rungs[2]["x"]) == {worst.x, *rungs[1].nsmallest(1, "fitness")["x"]}


def test_a_budget_can_count_epochs():
    seen = set()

    def objective(point, budget: int):
        seen.add(budget)
        return bowl(point)

    quick(objective, Point, generations=1, max_budget=27)
    assert seen == {3, 9, 27} and {type(budget) for budget in seen} == {int}
    quick(lambda point, budget=90: objective(point, budget), Point, generations=1)
    assert seen == {3, 9, 27, 10, 30, 90}
    with pytest.raises(evo.UserError, match="max_budget=27"):
        quick(objective, Point)
    with pytest.raises(evo.UserError, match="parameter called `budget`"):
        quick(bowl, Point, rungs=3)


@pytest.mark.parametrize("method", ["guided", "genetic"])
def test_several_objectives_give_the_front_of_all_trials(tmp_path, method):
    def both(point):
        return np.array([point.x**2, (point.x - 2) ** 2 if point.x < 4 else math.nan])

    result = evo.minimize(both, Point, evaluations=48, method=method, out=tmp_path)
    scores = result.trials[["score_0", "score_1"]].dropna().to_numpy()
    front = {tuple(a) for a in scores if not ((scores <= a).all(1) & (scores < a).any(1)).any()}
    assert {trial.scores for trial in result.pareto_front} == front and len(front) > 5
    assert all(trial.genome.x**2 == trial.scores[0] for trial in result.pareto_front)
    shown = CliRunner().invoke(app, ["trials", str(tmp_path), "--top", "3"]).stdout
    assert f"3 of the {len(front)} on the Pareto front" in shown and f"{max(front)[0]:.5g}" in shown


def test_more_known_genomes_than_a_generation_holds_are_all_tried_first():
    trials = quick(bowl, Point, generations=2, initial=[{"x": x / 2, "y": 0} for x in range(8)]).trials
    assert list(trials["x"][:8]) == [x / 2 for x in range(8)]


def test_a_small_space_ends_the_search():
    class Switches(BaseModel):
        a: bool
        b: bool

    result = evo.minimize(lambda switches: switches.a - switches.b, Switches, population=2)
    assert (result.stopped_by, result.evaluations, result.best.fitness) == ("exhausted", 4, -1)


def brittle(point):
    if point.x > 3:
        raise KeyError(object())
    return math.nan if point.x < -3 else bowl(point)


def test_a_bug_stops_the_search_until_it_is_caught(tmp_path):
    with pytest.raises(evo.TrainerError, match=r"(?s)objective raised KeyError.*was Point\(x=.*catch="):
        quick(brittle, Point, evaluations=30, method="random", out=tmp_path, catch=ZeroDivisionError)
    trials = quick(brittle, Point, evaluations=30, method="random", out=tmp_path, catch=LookupError).trials
    assert set(trials["failure"][trials["x"] > 3]) == {"KeyError: <object object>"}
    assert set(trials["failure"][trials["x"] < -3]) == {"The score was not finite."}
    assert trials["failure"].notna().equals(trials["fitness"] == math.inf)
    with pytest.raises(evo.UserError, match=r"No trial .* One cause: ZeroDivisionError"):
        quick(lambda point: 1 / 0, Point, evaluations=8, catch=Exception)


@pytest.mark.parametrize("returned", [None, "0.5", {"loss": 1}, [], [[1.0]]])
def test_what_is_no_number_is_named(returned):
    with pytest.raises(evo.TrainerError, match="which is not a number"):
        quick(lambda point: returned, Point)


def test_callbacks_see_each_trial_once_and_can_stop(tmp_path):
    class Two(evo.Callback):
        def on_generation(self, row):
            return row.generation == 2

    seen = []
    result = quick(bowl, Point, evaluations=40, out=tmp_path, callbacks=[seen.append, Two()])
    assert (result.generations, result.stopped_by) == (2, "callback")
    assert (evo.status(tmp_path).state, evo.status(tmp_path).stopped_by) == ("finished", "callback")
    result = quick(bowl, Point, evaluations=40, out=tmp_path, callbacks=[seen.append])
    assert [(t.number, t.genome.x) for t in seen] == list(zip(range(1, 41), result.trials["x"], strict=True))
    quick(bowl, Point, evaluations=50, out=tmp_path, callbacks=[seen.append])
    assert [trial.number for trial in seen] == list(range(1, 51))
    assert quick(bowl, Point, callbacks=[lambda trial: np.float64(trial.fitness) < 99]).generations == 1


def test_the_folder_s_trials_open_without_the_objective(tmp_path):
    result = quick(
        lambda network: network.layers[0].width, Network, evaluations=60, method="random", out=tmp_path
    )
    trials = evo.load_trials(tmp_path)
    pd.testing.assert_frame_equal(trials, result.trials)
    assert set(trials["genome.fitness"]) == {"=1+1", "two\nlines", "NA"}
    assert trials["fitness"].equals(trials["layers.0.width"].astype(float))
    assert trials["seconds"].dtype == bool and trials["trial.seconds"].dtype == float
    rows = list(csv.DictReader((tmp_path / "trials.csv").read_text().splitlines()))
    assert {row["genome.fitness"] for row in rows} == {"'=1+1", "two lines", "NA"}

    shown = CliRunner().invoke(app, ["trials", str(tmp_path), "--top", "3"]).stdout
    assert "The best 3 of 60 trials" in shown
    assert shown.partition("importance")[2].split()[1] == "layers.0.width"
    assert (
        json.loads(CliRunner().invoke(app, ["status", str(tmp_path), "--json"]).stdout)["state"] == "finished"
    )
    assert "call `evo.minimize` again" in CliRunner().invoke(app, ["resume", str(tmp_path)]).stderr
    with pytest.raises(evo.UserError, match="makes no model"):
        evo.load_model(tmp_path)


SCRIPT = """
import numpy as np
from pydantic import BaseModel, Field
class Genome(BaseModel):
    x: float = Field(ge=-5, le=5)
SHIFT, DATA, calls = {"by": 1}, np.arange(3), []
def helper(x):
    return x ** 2
def objective(genome):
    calls.append(genome)
    return helper(genome.x - SHIFT["by"]) + DATA.sum()
"""


def script(old="", new=""):
    assert old in SCRIPT
    exec(SCRIPT.replace(old, new), names := {"__name__": "script"})
    return names


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("+ DATA", "- DATA", "objective"),
        ("** 2", "** 4", "helper"),
        ('"by": 1', '"by": 2', "SHIFT"),
        ("arange(3)", "arange(4)", "DATA"),
        ("le=5", "le=6", "Genome"),
    ],
)
def test_a_resume_notices_a_changed_objective(tmp_path, old, new, named):
    def search(names, evaluations, **options):
        return quick(names["objective"], names["Genome"], evaluations=evaluations, out=tmp_path, **options)

    search(first := script(), 6)
    search(first, 9)
    search(harmless := script("    calls.a", '    """Now documented."""\n\n    # and noted\n    calls.a'), 12)
    assert len(harmless["calls"]) == 3
    with pytest.raises(evo.UserError, match=f"has changed.*{named}"):
        search(script(old, new), 18)
    search(script(old, new), 18, allow_changes=True)
    assert search(script(old, new), 24).evaluations == 24


def test_a_new_search_reuses_scores_only_where_they_hold(tmp_path):
    def search(names, **options):
        return quick(names["objective"], names["Genome"], evaluations=12, **options).trials

    first = search(script(), out=tmp_path / "first")
    narrower = script("le=5", "le=0")
    trials = search(narrower, start_from=tmp_path / "first", out=tmp_path / "second")
    assert list(trials["x"][trials["generation"] == 0]) == [x for x in first["x"] if x <= 0]
    assert len(narrower["calls"]) == 12 and not {genome.x for genome in narrower["calls"]} & set(first["x"])
    assert evo.status(tmp_path / "second").warnings == []

    trials = search(script('"by": 1', '"by": 2'), start_from=tmp_path / "first")
    assert list(trials["x"][:3]) == list(first.nsmallest(3, "fitness")["x"])
    np.testing.assert_allclose(trials["fitness"], (trials["x"] - 2) ** 2 + 3)


def test_a_new_search_starts_from_genomes_with_other_genes(tmp_path):
    class Raised(BaseModel):
        x: float = Field(ge=2, le=5)
        y: float = Field(ge=-5, le=5)
        z: bool

    best = quick(bowl, Point, evaluations=30, out=tmp_path).best.genome
    first = quick(bowl, Raised, generations=1, start_from=tmp_path).trials.iloc[0]
    assert (first["generation"], first["x"], first["y"]) == (1, max(2, best.x), best.y)
    with pytest.raises(evo.UserError, match="None of the genomes"):
        quick(lambda layer: layer.width, Layer, start_from=tmp_path)
