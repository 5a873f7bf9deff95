"""`evo.Search`, as a laboratory uses it."""

import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel, Field

import evo
from tests.evo.search.toys import assert_same


class Point(BaseModel):
    x: float = Field(ge=-5, le=5)
    y: float = Field(ge=-5, le=5)


def bowl(point):
    return (point.x - 1) ** 2 + (point.y + 2) ** 2


@pytest.mark.parametrize(("method", "reached"), [("guided", 0.1), ("genetic", 2)])
def test_reopened_and_told_in_any_order_it_is_the_same_search(tmp_path, method, reached):
    straight = evo.Search(Point, method=method)
    evo.Search(Point, tmp_path, method=method)
    for step in range(4):
        for trial in straight.ask(8):
            straight.tell(trial.number, bowl(trial.genome))
        if step == 2:
            shutil.rmtree(tmp_path / "checkpoints")
        evo.Search(Point, tmp_path).ask(8)
        for trial in (search := evo.Search(Point, tmp_path)).pending()[::-1]:
            search.tell(trial.number, bowl(trial.genome))
    result = search.result()
    assert_same(result.trials, straight.result().trials)
    assert_same(result.trials, evo.load_trials(tmp_path))
    assert result.best.fitness == bowl(result.best.genome) == evo.status(tmp_path).best_fitness < reached
    assert result.evaluations == len(result.trials.drop_duplicates(["x", "y"])) == 32


def test_earlier_results_guide_it(tmp_path):
    search = evo.Search(Point, tmp_path)
    for _ in range(2):  # a script that is run again adds nothing
        for x, y in [(x, y) for x in (-4, -1, 2, 5) for y in (-5, -1, 3)]:
            search.add({"x": x, "y": y}, bowl(Point(x=x, y=y)))
    assert search.result().evaluations == 12 and min(bowl(trial.genome) for trial in search.ask(4)) < 2


def test_several_users_of_one_folder_lose_and_double_nothing(tmp_path):
    def work(_):
        search = evo.Search(Point, tmp_path, method="random")
        for trial in [trial for _ in range(3) for trial in search.ask(2)]:
            search.tell(trial.number, bowl(trial.genome))

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work, range(3)))
    trials = evo.load_trials(tmp_path)
    assert list(trials["trial"]) == list(range(1, 19)) and trials["x"].nunique() == 18
    assert list(trials["fitness"]) == [bowl(row) for row in trials.itertuples()]


def test_failures_constraints_and_a_lost_checkpoint(tmp_path):
    search = evo.Search(Point, tmp_path)
    first, second, third, fourth = search.ask(4)
    search.tell(fourth.number, [3, 3], log={"operator": "Ada"})
    search.tell(second.number, [1, 1], constraints={"heat": 2})
    for _ in range(2):
        search.tell(third.number, None)
    assert list(evo.load_trials(tmp_path)["fitness"]) == [1, math.inf, 3]
    shutil.rmtree(tmp_path / "checkpoints")
    assert [trial.genome for trial in search.pending()] == [first.genome] and search.ask()[0].number == 5
    result = search.result()
    assert [(t.number, t.logged) for t in (result.best, *result.pareto_front)] == [
        (4, {"operator": "Ada"})
    ] * 2


def test_a_used_up_space_gives_fewer_trials():
    class Switch(BaseModel):
        on: bool

    search = evo.Search(Switch, method="random")
    assert (len(search.ask(5)), search.ask()) == (2, [])


def test_mistakes_are_named_and_change_nothing(tmp_path):
    class Other(BaseModel):
        z: bool

    search = evo.Search(Point, tmp_path)
    search.ask(2)
    search.tell(1, 1.0)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for mistake, cause in [
        (lambda: search.tell(1, 2.0), "told already"),
        (lambda: search.tell(3, 2.0), "No trial with the number 3"),
        (lambda: search.tell(2, "2.0"), "A score is a number"),
        (lambda: search.tell(2, [1, 2]), "earlier ones have 1"),
        (lambda: search.add({"x": 9, "y": 0}, 1), "not valid"),
        (lambda: search.ask(0), "Ask for 1"),
        (lambda: evo.Search(Point, tmp_path, seed=1), "has the seed 0"),
        (lambda: evo.Search(Point, tmp_path, method="random"), "has the method"),
        (lambda: evo.Search(Other, tmp_path), "does not fit"),
        (lambda: evo.Search(Point, tmp_path / "data"), "something other"),
        (lambda: evo.minimize(bowl, Point, out=tmp_path), "holds an evo.Search"),
    ]:
        with pytest.raises(evo.UserError, match=cause):
            mistake()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
