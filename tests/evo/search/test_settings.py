"""Every setting of the search, beside every strategy, takes effect or is refused by name."""

import json

import pytest
from pydantic import BaseModel, Field

import evo
from evo.config.settings import ExecutionSettings, RunConfig
from evo.running.start import Launch, run_in_memory
from evo.search.settings import SearchSettings
from evo.search.strategies import STRATEGIES, _given, strategy_class
from evo_core.families.objective import ObjectiveFamily

USUAL = {"population": 4, "generations": 3, "rungs": 2}
CHANGES = {
    "population": 5,
    "rungs": 3,
    "reduction": 2,
    "lag": 1,
    "noisy": True,
    "generations": 4,
    "evaluations": 2,
    "time_budget": 1e-9,
    "patience": 1,
    "tournament": 1,
    "elites": 0,
    "crossover": 0,
    "replaced": 0.2,
    "perturbation": 0.5,
}
LIMITS = {"generations", "evaluations", "time_budget", "patience"}  # one trial is within any of them


class Point(BaseModel):
    x: float = Field(ge=-1, le=1)
    y: float = Field(ge=-1, le=1)


def flat(point, trial):
    (trial.folder / "weights").touch()
    return 1.0


def course(objective=flat, **search):
    config = RunConfig(family="evo.minimize", search=search, execution={"backend": "local"})
    trials, launch = [], Launch(ObjectiveFamily(objective, Point))
    run_in_memory(config, None, None, launch, trials)
    return [(trial.text, trial.budget, trial.repeat) for trial in trials]


def test_every_setting_is_tried():
    own = {name for method in STRATEGIES for name in strategy_class(method).model_fields}
    assert {*SearchSettings.model_fields, *own} == {*CHANGES, "method", "effort", "catch"}


@pytest.mark.parametrize("method", STRATEGIES)
def test_a_setting_takes_effect_or_is_refused(method):
    usual = {"method": method} | ({} if method == "none" else USUAL)
    usual |= {"generations": 6} if method == "pbt" else {}
    before = course(**usual)
    for name, value in CHANGES.items():
        try:
            after = course(**usual | {name: value})
        except evo.UserError as error:
            assert f"search.{name} has no effect" in str(error)
        else:
            assert after != before or (method == "none" and name in LIMITS), name


def test_effort_and_catch_take_effect():
    def fragile(point):
        return 1 / (point.x > 0)

    small, large = (course(fragile, effort=effort, catch="ZeroDivisionError") for effort in (0.01, 0.04))
    assert len(large) > 2 * len(small)
    with pytest.raises(Exception, match="division by zero"):
        course(fragile, effort=0.01)


def test_the_settings_of_a_cluster_are_refused_without_one(tmp_path):
    with pytest.raises(evo.UserError, match=r"execution\.workers cannot be 4"):
        RunConfig(execution={"backend": "local", "workers": 4})
    with pytest.raises(evo.UserError, match="ray backend"):
        evo.minimize(flat, Point, backend="local", address="127.0.0.1:1")
    assert ExecutionSettings(workers=4).changed("local", None, None).workers is None
    (tmp_path / "run.yaml").write_text("{search: {population: 9}, execution: {workers: 4}}")
    config = RunConfig.load(tmp_path / "run.yaml", search={"method": "none"}, execution={"backend": "local"})
    assert (config.search.method, config.execution.workers) == ("none", None)


class Climbing(evo.Strategy):
    steps: int = 1

    def start(self):
        return None

    def ask(self, state, turn):
        rng, children = self.rng(turn), list(turn.initial)
        while len(children) < self.settings.population:
            genome = self.space.load(state["text"]) if state else self.space.sample(rng)
            for _ in range(self.steps):
                genome = self.space.mutate(genome, rng)
            children.append(evo.Candidate.of(self.space, genome))
        return children

    def tell(self, state, trials):
        told = [{"text": trial.text, "fitness": trial.fitness} for trial in trials]
        return min([state, *told] if state else told, key=lambda each: each["fitness"])


def test_a_strategy_of_one_s_own_runs_resumes_and_is_read_without_its_class(tmp_path):
    def search(evaluations, steps=2, **options):
        options |= {"evaluations": evaluations, "method": Climbing(steps=steps), "population": 4}
        return evo.minimize(lambda point: point.x**2 + point.y**2, Point, **options)

    search(20, out=tmp_path)
    resumed, whole = search(60, out=tmp_path), search(60)
    assert resumed.best.genome == whole.best.genome != search(60, steps=1).best.genome
    assert whole.best.fitness < 0.005
    with pytest.raises(evo.UserError, match=r"began with search\.steps = 2"):
        search(80, steps=3, out=tmp_path)
    _given.clear()
    assert evo.status(tmp_path).evaluations == len(evo.load_trials(tmp_path)) == 60
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["search.method"] == "own:Climbing"
    with pytest.raises(evo.UserError, match="needs your strategy Climbing"):
        evo.minimize(flat, Point, method="own:Climbing")
    with pytest.raises(evo.UserError, match="give an instance"):
        evo.minimize(flat, Point, method=Climbing)
