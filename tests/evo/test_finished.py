"""Nothing finished is lost: not to an extension, a refit, a resume or a crash."""

import json
import shutil

import pandas as pd
import pytest

import evo
from benchmarks.chaos_runs import write_table
from evo.running.folder import RunFolder
from evo.storage.local import LocalStore
from tests.evo.test_cli import command
from tests.evo.test_formats import FIXTURES

TINY = {"folds": 2, "steps": 16, "hidden": 4}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    data = {"source": str(write_table(folder / "table.csv")), "target": "label"}
    search = {"population": 4, "generations": 1}
    config = evo.RunConfig(
        data=data, preset="shallow", model=TINY, search=search, execution={"backend": "local"}
    )
    evo.run(config, folder / "run")
    evo.refit(folder / "run", folder / "refit")
    return folder


@pytest.fixture
def run(stored, tmp_path):
    return shutil.copytree(stored / "run", tmp_path / "run")


@pytest.fixture
def verdict(stored, monkeypatch):
    """Sets what validation says of a new model."""
    kind = type(evo.load_model(stored / "run")._model)
    return lambda answer: monkeypatch.setattr(kind, "improves_on", lambda *_: answer, raising=False)


def pair(folder):
    return (folder / "model.npz").read_bytes(), json.loads((folder / "result.json").read_text())["test"]


def kept(folder, generation):
    [path] = folder.glob(f"models/{generation}-*.npz")
    return path.read_bytes(), json.loads(path.with_suffix(".json").read_text())["test"]


def dying(monkeypatch, after):
    """The process ends at a write or a removal, after so many of them."""
    left = iter(range(after))
    for name in ("write", "remove"):

        def step(*arguments, original=getattr(LocalStore, name)):  # noqa: B008
            if next(left, None) is None:
                raise KeyboardInterrupt
            original(*arguments)

        monkeypatch.setattr(LocalStore, name, step)


def test_each_model_is_kept_and_validation_chooses_among_them(run, verdict):
    first = pair(run)
    verdict(False)
    shown = command("resume", run, "--generations", 3).stdout
    assert pair(run) == kept(run, 1) == first != kept(run, 3)
    status = evo.status(run)
    assert (status.state, status.generation, status.test) == ("finished", 3, first[1])
    for text in (shown, command("status", run).stdout):
        assert "The model of generation 1 is still in use" in text

    verdict(True)
    in_use = evo.resume(run, generations=4).in_use
    assert (in_use.generation, in_use.passed_over) == (4, 1)
    assert pair(run) == kept(run, 4) and kept(run, 1) == first


@pytest.mark.parametrize(("fitness", "generation"), [(1e9, 2), (0.0, 1)])
def test_without_a_paired_test_the_validation_loss_decides_and_never_the_test(
    run, verdict, fitness, generation
):
    result = json.loads((run / "result.json").read_text())
    result["best"]["fitness"], result["test"] = fitness, dict.fromkeys(result["test"], 1e9 - fitness)
    (run / "result.json").write_text(json.dumps(result))
    verdict(None)
    assert evo.resume(run, generations=2).in_use.generation == generation


def test_a_damaged_model_comes_back_as_the_one_that_was_in_use(run, verdict):
    first = pair(run)
    verdict(False)
    before = evo.resume(run, generations=3)
    (run / "model.npz").write_bytes(b"")
    assert evo.resume(run) == before and pair(run) == first


def test_an_extension_that_broke_off_leaves_the_finished_model_in_use(stored, run):
    class Stopping(evo.Callback):
        def on_generation(self, row):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evo.resume(run, generations=3, callbacks=[Stopping()])
    outcome = command("predict", run, stored / "table.csv")
    assert outcome.stdout == command("predict", stored / "run", stored / "table.csv").stdout
    assert "model of generation 1" in outcome.stderr
    assert (evo.status(run).state, evo.status(run).test) == ("interrupted", pair(run)[1])


@pytest.mark.parametrize("is_better", [False, True])
def test_a_crash_while_a_model_is_promoted_loses_none_and_mixes_none(run, verdict, tmp_path, is_better):
    from evo.running.promotion import finish

    verdict(is_better)
    whole = shutil.copytree(run, tmp_path / "whole")
    evo.resume(whole, generations=3)
    [path] = whole.glob("models/3-*.npz")
    new = (
        evo.load_model(path)._model,
        evo.RunResult.model_validate_json(path.with_suffix(".json").read_text()),
    )
    for writes in range(7 if is_better else 5):
        folder = shutil.copytree(run, tmp_path / str(writes))
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            dying(patch, writes)
            finish(RunFolder(LocalStore(folder)), "causal", *new)
        assert (pair(folder) if (folder / "result.json").exists() else kept(folder, 1)) == pair(run)
        finish(RunFolder(LocalStore(folder)), "causal", *new)
        assert pair(folder) == pair(whole) and kept(folder, 1) == pair(run)


@pytest.mark.parametrize("lost", [None, "model.npz", "result.json"])
def test_resuming_a_refit_never_brings_back_the_model_from_before(stored, tmp_path, lost):
    folder = shutil.copytree(stored / "refit", tmp_path / "refit")
    if lost:
        (folder / lost).unlink()
    extending = command("resume", folder, "--generations", 3)
    assert extending.exit_code == 2 and "is a refit" in extending.stderr
    assert command("resume", folder).exit_code == 0
    assert pair(folder) == pair(stored / "refit") != pair(stored / "run")


@pytest.mark.parametrize("writes", [1, 9, 13])
def test_either_command_finishes_a_refit_that_broke_off(stored, tmp_path, writes):
    with pytest.MonkeyPatch.context() as patch:
        dying(patch, writes)
        stopped = command("refit", stored / "run", "--out", tmp_path / "one")
    assert stopped.exit_code == 130 and "To continue: evo resume" in stopped.stderr
    assert "has not finished" in command("status", tmp_path / "one").stderr
    shutil.copytree(tmp_path / "one", tmp_path / "other")
    assert command("resume", tmp_path / "one").exit_code == 0
    assert command("refit", stored / "run", "--out", tmp_path / "other").exit_code == 0
    assert pair(tmp_path / "one") == pair(tmp_path / "other") == pair(stored / "refit")
    assert command("refit", stored / "run", "--out", tmp_path / "one").exit_code == 2


def test_a_refit_on_new_data_learns_from_that_alone(stored, tmp_path):
    table = pd.read_csv(write_table(tmp_path / "next.csv", 300))
    table["label"] = table["label"].map({"high": "low", "low": "high"})
    table.to_csv(tmp_path / "next.csv", index=False, sep=";", encoding="utf-16")
    words = ["--data", tmp_path / "next.csv", "--encoding", "utf-16", "--out", tmp_path / "next"]
    assert "all 300 rows" in command("refit", stored / "refit", *words).stdout
    evo.refit(stored / "run", tmp_path / "frame", data=table)
    old, new, twin = (evo.load_model(f) for f in (stored / "run", tmp_path / "next", tmp_path / "frame"))
    assert new.evaluate(table)["test"]["auc"] > 0.6 > 0.4 > old.evaluate(table)["test"]["auc"]
    pd.testing.assert_frame_equal(new.predict(table), twin.predict(table))
    assert evo.status(tmp_path / "next").state == "finished"
    assert command("report", tmp_path / "next").exit_code == 0


def test_a_higher_effort_adds_to_a_run_and_trains_nothing_again(stored, tmp_path):
    settings = {
        "data": evo.RunConfig.load(stored / "run/config.yaml").data.model_dump(),
        "model": {"folds": 2},
    }
    config = evo.RunConfig(**settings, search={"effort": 0.01, "lag": 1}, execution={"backend": "local"})
    evo.run(config, run := tmp_path / "run")
    before, first = evo.load_trials(run), pair(run)
    assert command("resume", run, "--effort", 0.2).exit_code == 0
    after, search = evo.load_trials(run), evo.RunConfig.load(run / "config.yaml").search
    assert (search.effort, search.lag) == (0.2, 1) and search.population > config.search.population
    pd.testing.assert_frame_equal(after[list(before)][: len(before)], before, check_dtype=False)
    assert len(after) > len(before) and kept(run, 1) == first and evo.status(run).state == "finished"
    assert "is complete" in command("resume", run, "--effort", 0.2).stderr
    assert "can only be raised" in command("resume", run, "--effort", 0.1).stderr
    assert evo.refit(run, tmp_path / "final").details["rows"]["test"] == 0


@pytest.mark.parametrize("name", ["paper", "crf"])
def test_an_effort_that_cannot_be_raised_is_refused(name, tmp_path):
    run = shutil.copytree(FIXTURES / "format-2" / name, tmp_path / "run")
    config, outcome = (run / "config.yaml").read_bytes(), command("resume", run, "--effort", 10)
    assert outcome.exit_code == 2 and "generations" in outcome.stderr
    assert (run / "config.yaml").read_bytes() == config
