"""Whole runs on Ray while actors, nodes and the head fail."""

import json
import shlex

import pandas as pd
import pytest

import evo
from benchmarks.chaos_cluster import quiet_cluster
from benchmarks.chaos_runs import tiny_run
from benchmarks.chaos_traps import at_checkpoint
from tests.evo.reliability.toys import registered

pytestmark = pytest.mark.slow


def test_an_actor_killed_and_one_hung(drivers, table, out, check_undisturbed):
    traps = [at_checkpoint("die", 1), at_checkpoint("freeze", 3)]
    driver = drivers.start(*tiny_run(table, out, 5), "--workers", 2, traps=traps)
    ending = driver.wait()
    assert ending.code == 0, ending.errors
    assert all(map(driver.has_sprung, traps))
    assert evo.status(out).faults["worker_lost"] == 1
    check_undisturbed(out, 5)


def test_a_node_lost_and_then_the_head(drivers, command, table, out, check_undisturbed):
    on_first_node, on_second_node = at_checkpoint("stall", 1), at_checkpoint("stall", 3)
    with quiet_cluster() as cluster:
        node = cluster.add_node(1)
        words = [*tiny_run(table, out, 5), "--address", cluster.address]
        driver = drivers.start(*words, traps=[on_first_node, on_second_node])
        driver.wait_for(on_first_node)
        cluster.kill_node(node)
        cluster.add_node(1)
        driver.wait_for(on_second_node)
        cluster.kill_node(cluster.head)
        ending = driver.wait()
    assert ending.code == 1
    assert "Error: Lost the Ray cluster" in ending.errors
    assert "Traceback" not in ending.errors
    assert ending.errors.endswith(f"To continue: evo resume {shlex.quote(str(out))} --address {words[-1]}\n")
    assert evo.status(out).faults == {"worker_lost": 1}
    assert "Resuming after generation 3" in command("resume", out, "--backend", "local")
    check_undisturbed(out, 5)


def test_a_genome_that_always_kills_is_reported_and_counts_as_the_worst(command, table, out, tmp_path):
    toy, calm = ["--set", "family=toy"], tmp_path / "calm"
    said = command(*tiny_run(table, out, 3), *toy, "--workers", 1, families=registered("Poisonous"))
    command(*tiny_run(table, calm, 3), *toy, "--backend", "local", families=registered("Diverging"))

    result, expected = (json.loads((folder / "result.json").read_text()) for folder in (out, calm))
    [failed] = result["failed"]
    assert f"Gave up on the genome {json.dumps(failed, separators=(',', ':'))}" in said
    assert result == expected | {"failed": [failed]}
    history, expected = (pd.read_csv(folder / "history.csv") for folder in (out, calm))
    assert history.equals(expected.assign(failed=[1, 0, 0]))
    assert (out / "model.npz").read_bytes() == (calm / "model.npz").read_bytes()


@pytest.mark.parametrize("backend", ["local", "ray"])
def test_a_bug_in_a_trainer_stops_the_run_with_its_cause(command, table, out, backend):
    words = [*tiny_run(table, out, 3), "--set", "family=toy", "--backend", backend, "--workers", 1]
    said = command(*words, families=registered("Buggy"), code=1)
    assert "ZeroDivisionError" in said
    assert "len(genomes) / 0" in said
    assert len(pd.read_csv(out / "history.csv")) == 0
    assert not (out / "result.json").exists()
