"""Families on the engine: folds, effort, time budgets, unfinished and damaged runs, and mistakes."""

import re
import shutil
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.family import Bundle, Preset
from evo.running.execution import loop_for
from evo.running.folder import RunFolder
from evo.running.start import run_in_memory
from evo.search.driver import drive
from evo.search.state import State
from evo.storage.store import open_store
from evo_core.families.registry import BUILT_IN, FAMILIES
from evo_workers.local import LocalEvaluator
from tests.evo.search import toys
from tests.evo.search.toys import Clock, Folded, Whole, config

ROW = pd.DataFrame({"x": [0]})


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "whole", Whole)
    monkeypatch.setitem(FAMILIES, "folded", Folded)
    monkeypatch.setattr(Clock, "now", 1.0)


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "events.jsonl")
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def outputs(folder):
    return {name: content for name, content in files(folder).items() if name != "run.json"}


class Crash(evo.Callback):
    def __init__(self, generation):
        self.generation = generation

    def on_generation(self, row):
        if row.generation == self.generation:
            raise KeyboardInterrupt


def command(*words):
    return CliRunner().invoke(app, [str(word) for word in words])


def test_the_best_of_each_kind_are_promoted_and_kept(tmp_path):
    evo.run(config("folded", generations=3, rungs=2, method="random"), tmp_path)
    trials = evo.load_trials(tmp_path)
    assert set(trials["guess"][trials["failure"].notna()]) == set(trials["guess"][trials["guess"] > 1e5])
    first = trials.query("generation == 1")
    leaders = first.query("budget < 1").sort_values("fitness").groupby("kind").head(1)
    assert len(leaders) == 2 and set(leaders["guess"]) < set(first.query("budget == 1")["guess"])

    ranked = trials.sort_values(["budget", "fitness"], ascending=[False, True]).drop_duplicates(
        ["guess", "kind"]
    )
    kept = ranked.groupby("kind").head(2)[["kind", "budget", "fitness"]]
    assert RunFolder(open_store(tmp_path)).model().bundle.meta["seen"] == kept.to_numpy().tolist()
    assert len(list((tmp_path / "predictions").iterdir())) == 4


def test_lost_and_damaged_predictions_are_computed_again(tmp_path):
    raced = config("folded", generations=4, rungs=2, lag=1, method="guided")
    evo.run(raced, tmp_path / "straight")
    with pytest.raises(KeyboardInterrupt):
        evo.run(raced, tmp_path / "run", callbacks=[Crash(3)])
    for at, path in enumerate(sorted((tmp_path / "run/predictions").iterdir())):
        path.write_bytes(path.read_bytes()[:-9]) if at % 2 else path.unlink()
    evo.resume(tmp_path / "run")
    assert outputs(tmp_path / "run") == outputs(tmp_path / "straight")


class Shuffling(LocalEvaluator):
    """Answers whichever open request it likes."""

    def __init__(self, seed):
        super().__init__()
        self.rng, self.most_open = np.random.default_rng(seed), 0

    def collect(self):
        self.most_open = max(self.most_open, len(self._requests))
        self._requests.rotate(int(self.rng.integers(9)))
        return super().collect()


@pytest.mark.parametrize("stop", [{"generations": 6}, {"patience": 2}, {"evaluations": 70}])
def test_with_a_lag_the_order_of_replies_changes_nothing(stop):
    def trials(seed):
        search, told = loop_for(config("folded", rungs=3, lag=2, **stop), Bundle({"truth": 3})), []
        drive([search.evolve(State(), lambda g: told.extend(g.trials))], nullcontext(pool := Shuffling(seed)))
        assert pool.most_open == 3
        return told

    assert trials(0) == trials(1) == trials(2)


def test_trials_are_shown_in_words_and_by_learner(tmp_path, monkeypatch):
    def describe(_, genome):
        return {"learner": genome.kind, "architecture": f"a {genome.kind} guess of {genome.guess:.3g}"}

    monkeypatch.setattr(toys.GeneSpace, "describe", describe)
    best = evo.run(config("folded", generations=2), tmp_path).best.description["architecture"]
    first, _, learners = command("trials", tmp_path, "--top", 1).stdout.partition("learner")
    counts = evo.load_trials(tmp_path)["kind"].value_counts()
    assert best in first and all(re.search(rf"{kind} +{count} ", learners) for kind, count in counts.items())


def test_a_trainer_without_a_budget_cannot_race(tmp_path):
    with pytest.raises(evo.UserError, match="cannot race"):
        evo.run(config("whole", rungs=2), tmp_path)
    assert not files(tmp_path)


@pytest.mark.parametrize("effort", [0.1, 1, 10, 100])
def test_work_is_in_proportion_to_effort(effort):
    search = evo.RunConfig(preset="paper", search={"effort": effort}).search
    assert search.population * search.generations == pytest.approx(30 * 50 * effort, rel=0.03)
    given = evo.RunConfig(preset="paper", search={"effort": effort, "population": 7}).search
    assert (given.population, given.generations) == (7, search.generations)


def test_a_preset_can_scale_itself(monkeypatch):
    scaled = Preset(
        scaled=lambda effort: {"search": {"lag": round(effort), "rungs": 2}},
    )
    monkeypatch.setattr(Whole, "presets", {"default": scaled})
    search = config("whole", effort=3, rungs=1).search
    assert (search.lag, search.rungs) == (3, 1)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("evo.search.pace.time", Clock)
    monkeypatch.setattr("evo.search.loop.time", Clock)


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize(
    ("family", "fit_seconds"), [("whole", 0), ("whole", 9), ("whole", 40), ("folded", 15)]
)
def test_a_time_budget_is_spent_final_fit_included(clock, monkeypatch, family, fit_seconds, lag):
    monkeypatch.setattr(Clock, "fit_seconds", fit_seconds)
    launch = evo.running.start.Launch(since=Clock.now)
    _, result, _ = run_in_memory(
        config(family, time_budget=300, method="random", lag=lag), None, None, launch
    )
    assert result.stopped_by == "time_budget" and Clock.now - launch.since == pytest.approx(300, rel=0.1)


def test_a_stored_budget_gives_way(tmp_path):
    def rules():
        search = RunFolder(open_store(tmp_path)).config().search
        return search.generations, search.time_budget

    assert evo.run(config("whole", time_budget=1e-6), tmp_path).generations == 1
    assert rules() == (None, 1e-6) and evo.status(tmp_path).generations is None
    assert evo.status(tmp_path).stopped_by == "time_budget"
    resumed = command("resume", tmp_path, "--generations", 4)
    assert "time_budget is cleared" in resumed.stderr and rules() == (4, None)
    assert (evo.status(tmp_path).generation, evo.status(tmp_path).stopped_by) == (4, "generations")
    assert evo.resume(tmp_path, time_budget=1e-6).generations == 5 and rules() == (None, 1e-6)
    assert command("resume", tmp_path, "--time-budget", "none", "--patience", 1).exit_code == 0
    assert rules() == (50, None) and evo.status(tmp_path).stopped_by == "patience"
    with pytest.raises(evo.UserError, match="never stop"):
        config("whole", generations=None)


@pytest.mark.parametrize("family", ["whole", "folded"])
def test_an_unfinished_run_predicts_from_its_best_so_far(tmp_path, family):
    with pytest.raises(KeyboardInterrupt):
        evo.run(config(family, generations=9), tmp_path, callbacks=[Crash(5)])
    shutil.rmtree(tmp_path / "predictions", ignore_errors=True)
    before, trials = files(tmp_path), evo.load_trials(tmp_path)
    best = trials.loc[trials["fitness"].idxmin()]
    with pytest.warns(evo.DataWarning, match="as of generation 5"):
        assert evo.load_model(tmp_path).predict(ROW)["y"].item() == best["guess"]
    assert best["generation"] > 1 and files(tmp_path) == before


@pytest.mark.parametrize("stop", [{"generations": 2}, {"time_budget": 1e-6}])
@pytest.mark.parametrize("size", [0, 100, -1, None])
def test_a_truncated_or_deleted_model_is_noticed_and_mended(tmp_path, size, stop):
    evo.run(config("whole", **stop), tmp_path)
    before, model = outputs(tmp_path), tmp_path / "model.npz"
    model.unlink() if size is None else model.write_bytes(before["model.npz"][:size])
    status = evo.status(tmp_path)
    assert (status.state, status.test) == ("interrupted", None) and "model.npz is" in status.warnings[0]
    assert "It is made anew" in command("resume", tmp_path).stderr
    assert outputs(tmp_path) == before and evo.status(tmp_path).state == "finished"


@pytest.mark.parametrize("name", ["history.csv", "traits.jsonl", "trials.csv"])
def test_rows_lost_from_a_journal_get_a_warning(tmp_path, name):
    evo.run(config("whole", generations=3), tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-5])
    [warning] = evo.status(tmp_path).warnings
    assert f"{name} has lost rows: 1 of them" in warning and warning in command("resume", tmp_path).stderr


def test_status_needs_no_family_for_a_run_or_a_sweep(tmp_path, monkeypatch):
    sweep = "{datasets: {d: {source: none}}, base: {family: whole, search: {generations: 2}}, repetitions: 2}"
    (tmp_path / "sweep.yaml").write_text(sweep)
    assert (
        command("sweep", tmp_path / "sweep.yaml", "--out", tmp_path / "out", "--backend", "local").exit_code
        == 0
    )
    cell = tmp_path / "out/cells/d/0/evolution/1"
    with monkeypatch.context() as patch:
        patch.delitem(FAMILIES, "whole")
        assert (evo.status(tmp_path / "out").finished, evo.status(cell).state) == (2, "finished")
        (cell / "model.npz").write_bytes(b"")
        assert (evo.status(tmp_path / "out").finished, evo.status(tmp_path / "out").state) == (
            1,
            "interrupted",
        )
    resumed = command("resume", tmp_path / "out")
    assert resumed.exit_code == 0 and evo.status(cell).state == "finished", resumed.stderr


def test_a_resume_notices_a_changed_family(tmp_path, monkeypatch):
    evo.run(config("whole", generations=1), tmp_path)
    monkeypatch.setattr(toys, "loss", lambda genome, truth: genome.guess)
    refused = command("resume", tmp_path, "--generations", 2)
    assert refused.exit_code == 2 and "has changed" in refused.stderr and "loss" in refused.stderr
    assert command("resume", tmp_path, "--generations", 2, "--allow-changes").exit_code == 0


@pytest.mark.parametrize(
    ("method", "wrong", "named"),
    [
        ("prepare", lambda *_: (Bundle({}), Bundle({})), "`prepare` must give a Prepared"),
        ("score", lambda *_: 0.5, "`score` must return a list"),
        ("fit", lambda _, genomes: [{"guess": 1}], "`fit` must give a Bundle"),
        ("fit", lambda _, genomes: [Bundle({"guess": np.ones(2)})], "must hold JSON values"),
        ("load", lambda _, bundle: bundle, "must give a Model"),
        ("assess", lambda *_: {"rmse": 1.0}, "must give `test` and `baseline`"),
        ("assess", lambda *_: {"test": 1.0, "baseline": 2.0}, "is no result"),
    ],
)
def test_a_wrong_return_type_shows_in_the_first_generation(tmp_path, monkeypatch, method, wrong, named):
    assert "whole" not in BUILT_IN
    with monkeypatch.context() as patch, pytest.raises(evo.TrainerError, match=named):
        patch.setattr(Whole, method, wrong)
        evo.run(config("whole", generations=50), tmp_path)
    assert Clock.now <= 1 + 9 + 1


def test_a_run_starts_from_another_s_trials(tmp_path):
    first = evo.run(config("folded", generations=3), tmp_path / "first")
    before = files(tmp_path / "first")
    words = ["run", "none", "--family", "folded", "--backend", "local", "--generations", 1, "--population", 4]
    same = command(*words, "--from", tmp_path / "first", "--out", tmp_path / "same")
    assert f"from {first.evaluations} trials" in same.stderr
    assert evo.status(tmp_path / "same").best_fitness <= first.best.fitness
    assert 0 < evo.status(tmp_path / "same").evaluations < 4

    evo.run(config("folded", generations=1), tmp_path / "other", data=30.0, start_from=tmp_path / "first")
    opening = evo.load_trials(tmp_path / "other").iloc[0]
    assert (opening["generation"], opening["guess"]) == (1, first.best.genome["guess"])
    assert opening["fitness"] == pytest.approx(abs(np.log(opening["guess"] / 30)) + 0.5)
    assert files(tmp_path / "first") == before
    with pytest.raises(evo.UserError, match="of the family 'folded'"):
        evo.run(config("whole"), tmp_path / "wrong", start_from=tmp_path / "first")
