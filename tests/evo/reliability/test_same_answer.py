"""What must not change the answer, and where a run stops."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import evo
from benchmarks.chaos_runs import answer, tiny_run
from benchmarks.chaos_traps import at_checkpoint
from evo_core.families.registry import FAMILIES
from tests.evo.reliability.toys import registered


@pytest.mark.usefixtures("shared_ray")
@pytest.mark.parametrize("preset", ["paper", pytest.param("default", marks=pytest.mark.slow)])
def test_two_actors_and_then_one_in_a_moved_folder(command, table, out, check_undisturbed, preset):
    command(*tiny_run(table, out, 2, preset), "--workers", 2)
    check_undisturbed(out, 2, preset)
    moved = out.rename(out.with_name("moved"))
    assert "Running on 1 worker" in command("resume", moved, "--generations", 5, "--workers", 1)
    check_undisturbed(moved, 5, preset)


@pytest.mark.slow
def test_the_installed_command_in_a_folder_with_clashing_packages(table, out, tmp_path, check_undisturbed):
    for package in ("core", "workers"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise ImportError('the wrong package')")
    words = [Path(sys.executable).with_name("evo"), *tiny_run(table, out.name, 5), "--workers", 1]
    environment = os.environ | {"PYTHONHASHSEED": "2"}  # the undisturbed run has 1
    subprocess.run([str(word) for word in words], cwd=tmp_path, env=environment, check=True)
    check_undisturbed(out, 5)


@pytest.mark.parametrize("preset", ["paper", "shallow", "default"])
def test_extended_step_by_step_from_python(finished_run, out, check_undisturbed, preset):
    shutil.copytree(finished_run(2, preset), out)
    for generations in (3, 4, 5):
        assert evo.resume(out, generations=generations).generations == generations
    check_undisturbed(out, 5, preset)


def test_zero_is_a_seed_like_any_other(command, table, tmp_path, check_undisturbed, finished_run):
    for seed in "01":
        command(*tiny_run(table, tmp_path / seed, 2), "--backend", "local", "--seed", seed)
    check_undisturbed(tmp_path / "0", 2)
    assert answer(tmp_path / "1", table)["model.npz"] != answer(finished_run(2), table)["model.npz"]


@pytest.fixture
def tied(command, monkeypatch):
    monkeypatch.setitem(FAMILIES, "toy", registered("Tied")["toy"])
    toy = ["--set", "family=toy", "--backend", "local"]
    return lambda *words, **options: command(*words, *toy, families=registered("Tied"), **options)


def test_tied_fitness_across_a_resume_in_another_process(tied, table, out, tmp_path):
    tied(*tiny_run(table, tmp_path / "straight", 5))
    tied(*tiny_run(table, out, 5), traps=[at_checkpoint("SIGKILL", 3)], code=None)
    evo.resume(out)
    assert answer(out, table) == answer(tmp_path / "straight", table)


def test_a_plateau_stops_a_run_and_more_patience_extends_it(tied, table, out, tmp_path):
    tied(*tiny_run(table, out, 50), "--patience", 2, traps=[at_checkpoint("SIGKILL", 3)], code=None)
    assert evo.resume(out).generations == 3
    assert evo.status(out).state == "finished"
    assert evo.resume(out, patience=4).generations == 5
    assert evo.status(out).stopped_by == "patience"
    tied(*tiny_run(table, tmp_path / "straight", 50), "--patience", 4)
    assert answer(out, table) == answer(tmp_path / "straight", table)


def test_a_time_budget_decides_only_where_a_run_stops(
    command, local_run, out, table, finished_run, check_undisturbed
):
    command(*local_run(5), "--time-budget", "0.000001s")
    assert (evo.status(out).state, evo.status(out).generation) == ("finished", 1)
    assert evo.resume(out).stopped_by == evo.status(out).stopped_by == "time_budget"
    stopped, planned = answer(out, table), answer(finished_run(2), table)
    assert stopped.pop("result.json") == planned.pop("result.json").replace(
        b'by": "generations', b'by": "time_budget'
    )
    assert stopped == planned
    evo.resume(out, time_budget="1h")
    check_undisturbed(out, 5)


def test_a_set_number_of_checkpoints_is_kept(command, local_run, out, finished_run, check_undisturbed):
    command(*local_run(5), "--set", "execution.keep_checkpoints=2")
    assert sorted(int(path.stem) for path in (out / "checkpoints").iterdir()) == [4, 5]
    assert sorted(int(path.stem) for path in (finished_run(5) / "checkpoints").iterdir()) == [3, 4, 5]
    assert list(pd.read_csv(out / "history.csv").generation) == [1, 2, 3, 4, 5]
    check_undisturbed(out, 5)


def test_resuming_a_finished_run_changes_nothing_and_starts_no_cluster(command, finished_run, out):
    shutil.copytree(finished_run(2), out)
    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    assert "is complete" in command("resume", out, "--address", "not-an-address")
    assert {path: path.read_bytes() for path in out.rglob("*.*")} == before
    assert json.loads(before[out / "result.json"])["generations"] == 2
