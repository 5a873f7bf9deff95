import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
import yaml

import evo
from evo.report.sweep import _table
from evo.sweep.config import SweepConfig
from evo.sweep.statistics import compare, holm, mean_ranks
from evo.sweep.summary import summarise
from evo_core.bundle import Bundle
from tests.core.causal.problems import curves, patients
from tests.evo.test_cli import command

BASE = {"preset": "paper", "model": {"epochs": 2}, "search": {"population": 4, "generations": 2}}
SWEEP = {
    "datasets": {
        "ill": {"source": "openml:1", "local": {"source": "ill.csv", "target": "illness"}},
        "curves": {"source": "curves.csv", "target": "gap"},
    },
    "missing": [0, 0.2],
    "base": BASE,
    "methods": {"evolution": None, "random": None},
}


@pytest.fixture
def sweep(tmp_path):
    patients(60).to_csv(tmp_path / "ill.csv", index=False)
    curves(60).to_csv(tmp_path / "curves.csv", index=False)

    def sweep(backend="local", **changes):
        (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(SWEEP | changes, sort_keys=False))
        return command(
            "sweep",
            tmp_path / "sweep.yaml",
            "--out",
            tmp_path / "out",
            "--data",
            tmp_path,
            "--backend",
            backend,
        )

    return sweep


def test_on_one_pool_each_cell_equals_the_same_run_made_alone(sweep, tmp_path):
    outcome = sweep("ray", repetitions=2)
    table = pd.read_csv(tmp_path / "out/results.csv", converters={"error": lambda text: float(text or "nan")})
    assert outcome.exit_code == 0 and len(table) == 16 and set(table["status"]) == {"finished"}
    data = {"source": str(tmp_path / "ill.csv"), "target": "illness", "blank": 0.2}
    alone = evo.run(
        evo.RunConfig(**BASE, seed=1, data=data, execution={"backend": "local"}), tmp_path / "alone"
    )
    for name in ("result.json", "history.csv", "model.npz"):
        cell = tmp_path / "out/cells/ill/0.2/evolution/1" / name
        assert cell.read_bytes() == (tmp_path / "alone" / name).read_bytes()
    errors = table.query("dataset == 'ill' and missing == 0.2 and method == 'evolution'")["error"]
    assert errors.iloc[1] == alone.test["error"]
    for text in (outcome.stdout, (tmp_path / "out/summary.md").read_text()):
        assert all(
            part in text
            for part in ("Test error", "Test rmse", "mean rank", "p (Holm)", f"{errors.mean():.3f}")
        )


def test_methods_share_test_rows_and_blanked_cells_even_across_presets(sweep, tmp_path):
    other = {"preset": "default", "model": {"steps": 8}}
    base = {"preset": "paper", "search": BASE["search"]}
    sweep(base=base, missing=0.2, methods={"old": {"model": {"epochs": 1}}, "new": other})
    old, new = (
        Bundle.from_bytes((tmp_path / f"out/cells/curves/0.2/{method}/0/data/test.npz").read_bytes()).arrays[
            "values"
        ]
        for method in ("old", "new")
    )
    np.testing.assert_array_equal(old, new)
    assert len(old) == 20 and 0.05 < np.isnan(old[:, :-1]).mean() < 0.4 and not np.isnan(old[:, -1]).any()


def test_a_sweep_skips_finished_cells_takes_new_ones_and_outlives_a_failure(sweep, tmp_path):
    sweep(missing=0)
    model = tmp_path / "out/cells/ill/0/random/0/model.npz"
    written = model.stat().st_mtime_ns
    datasets = {"later": {"source": "later.csv", "target": "gap"}} | SWEEP["datasets"]
    outcome = sweep(missing=0, repetitions=2, datasets=datasets)
    assert outcome.exit_code == 1 and "later.csv" in outcome.stdout and model.stat().st_mtime_ns == written
    status = json.loads(command("status", tmp_path / "out", "--json").stdout)
    assert (status["cells"], status["finished"], len(status["failed"])) == (12, 8, 4)

    curves(60).to_csv(tmp_path / "later.csv", index=False)
    assert command("resume", tmp_path / "out").exit_code == 0
    assert command("status", tmp_path / "out").stdout == "finished: 12 of 12 cells finished, 0 failed\n"


def test_results_of_other_settings_or_data_are_never_mixed_in(sweep, tmp_path):
    sweep(missing=0)
    outcome = sweep(missing=0, base=BASE | {"model": {"epochs": 3}})
    assert outcome.exit_code == 2 and "model.epochs = 2" in outcome.stderr
    curves(61).to_csv(tmp_path / "curves.csv", index=False)
    outcome = sweep(missing=0)
    assert outcome.exit_code == 2 and "curves.csv is not the data" in outcome.stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": ["randm"]}, "Did you mean 'random'"),
        ({"methods": {"../up": {}}}, "names a folder"),
        ({"methods": {"wide": {"model": {"hiden": 9}}}}, "Method 'wide'"),
        ({"base": {"data": {"blank": 0.3}}}, "go in `missing`"),
        ({"repetitons": 3}, "Did you mean 'repetitions'"),
        ({"repetitions": 10**9}, "the limit is"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(sweep, tmp_path, changes, message):
    outcome = sweep(**changes)
    assert outcome.exit_code == 2 and message in outcome.stderr and not (tmp_path / "out").exists()


def test_the_paired_test_against_all_sign_flips():
    gaps = np.array([1.0, -2, 3, 4, 5, 6, -7, 8])
    sums = np.array([np.abs(gaps) @ signs for signs in product([-1, 1], repeat=8)])
    [comparison] = compare(pd.DataFrame({"a": [*gaps, 0, np.nan], "b": 0.0}))
    assert comparison.p == pytest.approx(np.mean(np.abs(sums) >= abs(gaps.sum())))
    assert (comparison.wins, comparison.ties, comparison.losses) == (2, 1, 6)


def test_holm_and_ranks_by_hand():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert mean_ranks(pd.DataFrame({"a": [1, 1, 5], "b": [2, 1, np.nan]})).tolist() == [1.25, 1.75]


def test_a_cell_that_used_up_its_time_is_finished_until_it_gets_more(sweep, tmp_path):
    def generations(budget):
        sweep(missing=0, base=BASE | {"search": {"population": 4, "generations": 9, "time_budget": budget}})
        return set(pd.read_csv(tmp_path / "out/results.csv")["generations"])

    assert [generations(1e-6), generations(1e-6), generations(2e-6)] == [{1}, {1}, {2}]
    outcome = sweep(missing=0, base=BASE | {"search": {"population": 4, "generations": 1}})
    assert outcome.exit_code == 2 and "at generation 2 already" in outcome.stderr


def test_an_interruption_keeps_the_finished_cells_in_the_results(sweep, tmp_path, monkeypatch):
    def interrupt(config):
        raise KeyboardInterrupt

    sweep(missing=0)
    monkeypatch.setattr("evo.sweep.running.prepare", interrupt)
    assert sweep(missing=0, methods={"new": {}} | SWEEP["methods"]).exit_code == 130
    assert (
        pd.read_csv(tmp_path / "out/results.csv")["status"].tolist()
        == ["pending", "finished", "finished"] * 2
    )


def test_the_random_method_stays_random_with_settings_of_its_own():
    config = SweepConfig.parse(
        SWEEP | {"datasets": {"a": {}}, "methods": {"random": {"search": {"population": 5}}}}
    )
    assert (config.cells()[0].config.search.method, config.cells()[0].config.search.population) == (
        "random",
        5,
    )


def test_a_measure_of_which_more_is_better_is_ranked_and_marked_that_way():
    table = pd.DataFrame({"method": ["good", "poor"], "hits": [0.9, 0.2]})
    table = table.assign(dataset="one", missing=0, repetition=0, status="finished")
    means, tests = summarise(table, None, maximised={"hits"})
    assert means.rows[-1] == ["mean rank", "", "1.00", "2.00"]
    assert tests.rows[0][:3] == ["good", "poor", "1 / 0 / 0"]
    assert _table(means, ["good", "poor"]).marked == {(0, 2), (1, 2), (2, 2)}
