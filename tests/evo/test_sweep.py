import io
import json

import numpy as np
import pandas as pd
import pytest
import yaml

import evo
from evo.storage.store import open_store
from evo.sweep.config import SweepConfig
from evo.sweep.costs import cost_of
from evo.sweep.folder import SweepFolder
from evo_core.bundle import Bundle
from tests.core.problems import curves, patients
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
SMALL = {"missing": 0, "datasets": {"curves": SWEEP["datasets"]["curves"]}}


def untimed(results):
    """The content of `results.csv` without the columns that depend on the machine."""
    table = pd.read_csv(io.BytesIO(results), dtype=str)
    return table.drop(columns=["cpu_seconds", "predict_seconds_per_row"]).to_csv()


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
    other = {"preset": "shallow", "model": {"steps": 8}}
    base = {"preset": "paper", "search": BASE["search"]}
    sweep(**SMALL | {"missing": 0.2}, base=base, methods={"old": {"model": {"epochs": 1}}, "new": other})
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
    cells = SweepFolder(open_store(tmp_path / "out")).cell_states()
    assert {(c.dataset == "later", c.state, c.has_run, bool(c.cause), bool(c.test)) for c in cells} == {
        (True, "failed", False, True, False),
        (False, "finished", True, False, True),
    }
    diagram = tmp_path / "out/critical-difference-rmse.svg"
    assert not diagram.exists()

    curves(60).to_csv(tmp_path / "later.csv", index=False)
    assert command("resume", tmp_path / "out").exit_code == 0
    assert command("status", tmp_path / "out").stdout == "finished: 12 of 12 cells finished, 0 failed\n"
    assert "Over 2 data sets" in diagram.read_text() and diagram.with_suffix(".tex").exists()
    assert sweep(missing=0).exit_code == 0 and not diagram.exists()


def test_results_of_other_settings_or_data_are_never_mixed_in(sweep, tmp_path):
    sweep(**SMALL)
    outcome = sweep(**SMALL, base=BASE | {"model": {"epochs": 3}})
    assert outcome.exit_code == 2 and "model.epochs = 2" in outcome.stderr
    curves(61).to_csv(tmp_path / "curves.csv", index=False)
    outcome = sweep(**SMALL)
    assert outcome.exit_code == 2 and "curves.csv is not the data" in outcome.stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": ["randm"]}, "Did you mean 'random'"),
        ({"methods": {"../up": {}}}, "names a folder"),
        ({"methods": {"wide": {"model": {"hiden": 9}}}}, "Method 'wide'"),
        ({"base": {"data": {"blank": 0.3}}}, "go in `missing`"),
        ({"measure": "log_los"}, "Did you mean 'log_loss'"),
        ({"base": BASE | {"search": {"generations": 1}}}, "would be the same run"),
        ({"repetitons": 3}, "Did you mean 'repetitions'"),
        ({"repetitions": 10**9}, "the limit is"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(sweep, tmp_path, changes, message):
    outcome = sweep(**changes)
    assert outcome.exit_code == 2 and message in outcome.stderr and not (tmp_path / "out").exists()


def test_a_cell_that_used_up_its_time_is_finished_until_it_gets_more(sweep, tmp_path):
    def generations(budget):
        sweep(**SMALL, base=BASE | {"search": {"population": 4, "generations": 9, "time_budget": budget}})
        return set(pd.read_csv(tmp_path / "out/results.csv")["generations"])

    assert [generations(1e-6), generations(1e-6), generations(2e-6)] == [{1}, {1}, {2}]
    outcome = sweep(**SMALL, base=BASE | {"search": {"population": 4, "generations": 1}})
    assert outcome.exit_code == 2 and "at generation 2 already" in outcome.stderr


def test_an_interruption_keeps_the_finished_cells_in_the_results(sweep, tmp_path, monkeypatch):
    def interrupt(config):
        raise KeyboardInterrupt

    sweep(**SMALL)
    monkeypatch.setattr("evo.sweep.running.prepare", interrupt)
    assert sweep(**SMALL, methods={"new": {}} | SWEEP["methods"]).exit_code == 130
    assert pd.read_csv(tmp_path / "out/results.csv")["status"].tolist() == ["pending", "finished", "finished"]


@pytest.mark.parametrize("preset", ["default", "shallow", "paper"])
@pytest.mark.parametrize("effort", [0.3, 0.5])
def test_at_a_low_effort_evolution_gets_to_differ_from_its_control(preset, effort):
    base = {"preset": preset, "search": {"effort": effort}}
    config = SweepConfig.parse(SWEEP | {"datasets": {"a": {}}, "base": base})
    assert all(cell.config.search.generations > 1 for cell in config.cells())


def test_a_cells_cpu_time_adds_up_over_calls_that_were_stopped_or_killed():
    started, generation = {"kind": "started"}, {"kind": "generation", "cpu_seconds": 2}
    stopped = [started, generation, {"kind": "cost", "cpu_seconds": 3}]
    killed = [started, generation, generation]
    assert cost_of(stopped + killed).cpu_seconds is None
    cost = cost_of([*stopped, *killed, started, {"kind": "cost", "cpu_seconds": 10, "model_bytes": 5}])
    assert (cost.cpu_seconds, cost.model_bytes) == (17, 5)


def test_the_random_method_stays_random_with_settings_of_its_own():
    config = SweepConfig.parse(
        SWEEP | {"datasets": {"a": {}}, "methods": {"random": {"search": {"population": 5}}}}
    )
    assert (config.cells()[0].config.search.method, config.cells()[0].config.search.population) == (
        "random",
        5,
    )


def test_a_fingerprint_changes_with_the_test_rows_and_the_blanks_alone(sweep, tmp_path):
    methods = {
        "plain": {},
        "fewer": {"data": {"drop": patients(60).columns[0]}},
        "half": {"split": {"test": 0.5}},
    }
    base = BASE | {"search": {"method": "none"}}
    sweep(datasets={"ill": SWEEP["datasets"]["ill"]}, base=base, methods=methods, repetitions=2)
    splits = pd.read_csv(tmp_path / "out/results.csv").set_index(["missing", "method", "repetition"])["split"]
    splits = splits.sort_index()
    assert splits[0, "plain"].tolist() == splits[0, "fewer"].tolist() and splits.nunique() == len(splits) - 2
