"""Trials that go on from a folder, log, constrain, repeat and survive a crash."""

import functools
import json
import math
import os
import time
import uuid
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel, Field
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.cli.verdicts import levelling, standing_out
from evo.search.noise import Leader
from tests.evo.search.toys import assert_same


class Net(BaseModel):
    rate: float = Field(ge=0, le=1)
    width: int = Field(ge=1, le=100)


def train(net, trial):
    """Its checkpoint lists each epoch's genes. The best rate falls as training goes on."""
    file = trial.folder / "checkpoints/epochs.json"
    epochs = json.loads(file.read_text()) if trial.start else []
    assert len(epochs) == trial.start and file.exists() == bool(trial.start)
    epochs += [[net.rate, net.width, trial.seed]] * (trial.budget - trial.start)
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(epochs))
    trial.log(trained=trial.budget - trial.start)
    return float(np.mean([(rate - 1 + at / 27) ** 2 for at, (rate, *_) in enumerate(epochs)]))


def shown(folder):
    return CliRunner().invoke(app, ["trials", str(folder), "--top", "1"], catch_exceptions=False).stdout


def epochs_of(trial):
    return json.loads((trial.folder / "checkpoints/epochs.json").read_text())


def crashing(net, trial):
    """Notes the calls that finish in a file, and interrupts the driver once that has so many lines."""
    calls = Path(os.environ["CALLS"])
    if str(calls.read_text().count("\n")) == os.environ["CRASH_AT"]:
        raise KeyboardInterrupt
    loss = train(net, trial)
    calls.write_text(f"{calls.read_text()}{net} {trial.budget} {loss}\n")
    return loss


raced = functools.partial(evo.minimize, genome=Net, max_budget=27, method="genetic", population=9)
WAYS = {"race": {}, "lag": {"lag": 1}, "pbt": {"method": "pbt", "rungs": 5}, "noisy": {"noisy": True}}


def test_a_promoted_trial_goes_on_and_only_the_winner_s_folder_stays(tmp_path):
    result = raced(train, generations=3, out=tmp_path)
    trained = result.trials.groupby("budget")["trained"].unique()
    assert [list(each) for each in trained] == [[3], [6], [18]]
    assert len(epochs := epochs_of(result.best)) == 27 and len(set(map(tuple, epochs))) == 1
    assert epochs[0][0] == result.best.genome.rate and result.best.folder.is_relative_to(tmp_path)
    assert [stage[:2] for stage in result.schedule] == [(0, 3), (3, 9), (9, 27)]
    assert len(list((tmp_path / "folders").iterdir())) == 1 and not (tmp_path / "finished.jsonl").exists()
    assert (result.trials["seconds"] > 0).all() and "seconds" not in (tmp_path / "trials.csv").read_text()


def test_an_objective_that_saves_nothing_starts_afresh_and_races_only_if_asked():
    def logs(net, trial):
        trial.log(start=trial.start, spent=trial.budget)
        return net.rate

    result = raced(logs, generations=1)
    assert set(result.trials["start"]) == {0} and set(result.trials["spent"]) == {3, 9, 27}
    assert result.best.folder is None
    assert set(evo.minimize(logs, Net, generations=1).trials["budget"]) == {1}
    assert evo.minimize(lambda trial: trial.rate, Net, generations=1).evaluations == 12


@pytest.mark.parametrize("way", WAYS)
def test_a_crash_repeats_no_finished_call_and_an_extension_changes_nothing(tmp_path, way, monkeypatch):
    search, calls = functools.partial(raced, crashing, **WAYS[way]), tmp_path / "calls"
    calls.touch()
    monkeypatch.setenv("CALLS", str(calls))
    for crash_at in (4, 11, 20):
        monkeypatch.setenv("CRASH_AT", str(crash_at))
        with pytest.raises(KeyboardInterrupt):
            search(evaluations=45, out=tmp_path / "crashed")
    monkeypatch.setenv("CRASH_AT", "never")
    crashed = search(evaluations=45, out=tmp_path / "crashed")
    made = calls.read_text().splitlines()
    straight = search(evaluations=45, out=tmp_path / "straight")
    assert sorted(made) == sorted(calls.read_text().splitlines()[len(made) :])
    search(evaluations=22, out=tmp_path / "extended")
    extended = search(evaluations=45, out=tmp_path / "extended")
    for name, result in (("crashed", crashed), ("extended", extended)):
        assert (tmp_path / name / "trials.csv").read_text() == (tmp_path / "straight/trials.csv").read_text()
        assert epochs_of(result.best) == epochs_of(straight.best) and result.trials["seconds"].notna().all()


def test_what_a_crash_left_is_not_taken_for_another_objective_s(tmp_path):
    def search(shift, fatal):
        calls = []

        def objective(net):
            calls.append(net)
            return net.rate + shift + 0 / (len(calls) != fatal)

        return evo.minimize(objective, Net, generations=1, out=tmp_path).trials

    with pytest.raises(evo.TrainerError):
        search(0, 8)
    trials = search(5, 0)
    assert list(trials["fitness"]) == list(trials["rate"] + 5)


@pytest.mark.parametrize("way", ["race", "pbt"])
def test_lost_folders_are_trained_again(tmp_path, way):
    search = functools.partial(raced, train, **WAYS[way])
    search(generations=3, out=tmp_path)
    for _ in range(2):  # the second time the search is complete
        for at, path in enumerate((tmp_path / "folders").iterdir()):
            path.unlink() if at % 2 else path.write_bytes(path.read_bytes().replace(b"[[", b"{{"))
        result = search(generations=5, out=tmp_path)
        assert_same(result.trials, (straight := search(generations=5)).trials)
        assert epochs_of(result.best) == epochs_of(straight.best)


def test_on_ray_and_an_object_store_a_closure_gives_what_it_does_in_process(shared_ray):
    class Local(BaseModel):
        rate: float = Field(ge=0, le=1)

    def objective(net, trial):
        time.sleep(0.02 * (net.rate > 0.8))
        file = trial.folder / "weights"
        file.write_bytes((file.read_bytes() if trial.start else b"") + bytes([trial.budget]) * 100_000)
        trial.log(size=file.stat().st_size)
        return net.rate

    result = raced(objective, genome=Local, generations=2, lag=1, workers=2, out=f"memory://{uuid.uuid4()}")
    assert_same(result.trials, raced(objective, genome=Local, generations=2, lag=1).trials)
    assert (result.best.folder / "weights").read_bytes()[::100_000] == bytes([3, 9, 27])


def test_a_population_finds_a_schedule_that_no_fixed_genome_matches():
    result = evo.minimize(train, Net, method="pbt", max_budget=27, generations=9)
    rates, widths, _ = zip(*epochs_of(result.best), strict=True)
    assert list(rates) == [s.genome.rate for s in result.schedule for _ in range(s.start, s.budget)]
    assert len(set(widths)) == 1 and result.trials["trained"].sum() == 12 * 27
    assert result.best.fitness < np.var(np.arange(27) / 27) / 3
    child = result.trials.iloc[-1]
    assert result.trials["generation"][child["parents"][0] - 1] == 8


@pytest.mark.parametrize(
    ("objective", "options", "cause"),
    [
        (lambda net: 0, {"method": "pbt"}, "parameter called `trial`"),
        (lambda net, trial: 0, {"method": "pbt"}, "must save its state"),
        (train, {"method": "pbt", "lag": 1}, "no effect"),
        (lambda net: (0, 1), {"noisy": True}, "one number"),
        (lambda net, trial: trial.log(curve=[1, 2]), {}, "Log a number"),
        (lambda net, trial: trial.constrain(fits=True), {}, "must be a number"),
        (lambda net, trial: trial.constrain(size=net.width) or 0, {}, "constraint size by"),
    ],
)
def test_mistakes_are_named(objective, options, cause):
    with pytest.raises((evo.UserError, evo.TrainerError), match=cause):
        evo.minimize(objective, Net, generations=2, **options)


def test_only_a_feasible_trial_is_best_and_logged_values_come_back_as_they_were(tmp_path):
    notes = ["=1+1", "12", "true", "two\nlines", "", "plain, text"]

    def objective(net, trial):
        trial.constrain(size=np.int64(net.width) - 30 if net.width < 95 else math.nan)
        trial.log(rate=np.float32(0.5), **{f"note {net.width % 2}": notes[net.width % 6]})
        return -net.width

    result = evo.minimize(objective, Net, evaluations=60, method="genetic", out=tmp_path)
    trials = result.trials
    assert 24 <= result.best.genome.width <= 30 and result.best.constraints["size"] <= 0
    assert trials["feasible"].equals(trials["width"] <= 30) and trials["feasible"][-24:].mean() > 0.5
    assert trials["failure"].notna().equals(trials["width"] >= 95) and set(trials["log.rate"]) == {0.5}
    assert list(trials["note 0"].fillna(trials["note 1"])) == [notes[width % 6] for width in trials["width"]]
    assert f"({trials['feasible'].sum()} feasible)" in shown(tmp_path)
    assert f" {result.best.fitness:g} " in shown(tmp_path)
    assert ",=" not in (tmp_path / "trials.csv").read_text()
    assert_same(trials, evo.minimize(objective, Net, evaluations=60, method="genetic").trials)


def test_a_noisy_search_reports_a_mean_and_its_standard_error(tmp_path):
    def objective(net, trial):
        return (net.rate - 0.5) ** 2 + np.random.default_rng(trial.seed).normal(0, 0.1)

    result = evo.minimize(objective, Net, evaluations=150, noisy=True, method="genetic", out=tmp_path)
    best, trials = result.best, result.trials
    own = trials["fitness"][(trials["rate"] == best.genome.rate) & (trials["width"] == best.genome.width)]
    assert len(own) == own.nunique() >= 4 and best.fitness == pytest.approx(own.mean())
    assert best.standard_error == pytest.approx(0.1 / len(own) ** 0.5, rel=0.4)
    assert trials["fitness"].min() < best.fitness - 0.1
    assert f" {best.fitness:.5g} " in (text := shown(tmp_path)) and "does not stand out" in text


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([3, 2, 1], "too early"),
        ([100 / 1.2**at for at in range(60)], "still improving"),
        ([1 + 100 / 1.5**at for at in range(60)], "levelled off"),
        ([(at % 5, 5 - at % 5) for at in range(30)], "levelled off"),
        ([(at % 5, 5 - at % 5 - at / 10) for at in range(30)], "still improving"),
    ],
)
def test_whether_a_search_has_levelled_off(scores, verdict):
    trials = [
        evo.Trial(None, str(at), np.ravel(score)[0], number=at, scores=score if np.ndim(score) else ())
        for at, score in enumerate(scores)
    ]
    assert verdict in levelling(trials, [])


@pytest.mark.parametrize(("lead", "verdict"), [(1.3, "does not stand out"), (1.5, "best stands out")])
def test_a_lead_must_exceed_two_standard_errors_of_the_difference(lead, verdict):
    leaders = [Leader(evo.Trial(None, "", mean), scores=4, squares=3.0) for mean in (0, lead)]
    assert verdict in standing_out(leaders)  # a deviation of 1, and so 2 * sqrt(1/4 + 1/4) = 1.41


def test_a_timeout_fails_a_hung_call_on_the_local_backend():
    class Local(BaseModel):
        hangs: bool

    result = evo.minimize(
        lambda genome: time.sleep(600 * genome.hangs) or 1, Local, generations=1, timeout=1.5
    )
    assert not result.best.genome.hangs and "hung" in result.trials["failure"].dropna().item()


@pytest.mark.parametrize("seed", range(3))
def test_failures_at_the_top_rung_steer_the_search(seed):
    def objective(net, budget):
        return math.nan if net.width * budget > 30 else 1 / net.width

    assert evo.minimize(objective, Net, evaluations=68, seed=seed).best.genome.width >= 20


def test_rounded_budgets_repeat_no_call():
    calls = []
    raced(
        lambda net, budget: calls.append((net.rate, net.width, budget)) or 0,
        max_budget=np.int64(4),
        generations=2,
    )
    assert len(set(calls)) == len(calls) and {repr(call[2]) for call in calls} == {"1", "4"}


def test_of_trials_that_tie_in_the_first_objective_the_best_is_on_the_front():
    result = evo.minimize(lambda net: (0, net.width), Net, evaluations=30, method="random")
    assert result.best.scores == (0, result.trials["width"].min())


@pytest.mark.parametrize("evaluations", [12, 17])
def test_a_resume_tries_new_initial_genomes_and_keeps_every_trial(tmp_path, evaluations):
    search = functools.partial(evo.minimize, lambda net: float(net.rate != 0.123), Net, out=tmp_path)
    before, known = search(evaluations=evaluations).trials, [Net(rate=0.123, width=1)]
    with pytest.raises(evo.UserError, match="extend it too"):
        search(evaluations=evaluations, initial=known)
    for _ in range(2):
        result = search(evaluations=24, initial=known)
        assert result.best.number == evaluations + 1 and result.evaluations == 24
    assert_same(result.trials[:evaluations], before)
