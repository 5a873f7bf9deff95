"""What every family promises. Each keeps a config of a second's work in tests/core/NAME/tiny.yaml."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import evo
from benchmarks.chaos_runs import newest
from evo.cli import app
from evo.config.documents import to_yaml
from evo.config.settings import amended
from evo.running.folder import RunFolder
from evo.running.start import prepare, run_in_memory
from evo.storage.store import open_store
from evo.sweep.config import SweepConfig
from evo_core.bundle import Bundle
from evo_core.families.registry import BUILT_IN, find_family
from evo_core.tabular.metrics import find_measure
from evo_core.threads import one_blas_thread
from tests.core.problems import scores

pytestmark = pytest.mark.parametrize("name", BUILT_IN)


def tiny(name, generations=2, backend="local"):
    path = Path(__file__).parent / "core" / name / "tiny.yaml"
    return evo.RunConfig.load(path, search={"generations": generations}, execution={"backend": backend})


def answer(folder):
    return {
        file: (folder / newest(folder, file)).read_bytes()
        for file in ("result.json", "history.csv", "trials.csv", "model.npz")
    }


def command(*words):
    outcome = CliRunner().invoke(app, [str(word) for word in words])
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


@pytest.fixture(scope="module")
def run_once(tmp_path_factory):
    @cache
    def run(name):
        evo.run(tiny(name), folder := tmp_path_factory.mktemp(name))
        return folder

    return run


@pytest.fixture
def finished(run_once, name):
    return run_once(name)


def test_scores_ignore_their_neighbours_and_what_came_before(name):
    family, search, rng = find_family(name), prepare(tiny(name)).search, np.random.default_rng(0)
    genomes = [family.space(search).sample(rng) for _ in range(6)]
    with one_blas_thread():
        together = scores(family, search, genomes)
        backwards = scores(family, search, genomes[::-1])
    assert together == backwards[::-1]
    assert len(set(together)) > 1


def test_bred_genomes_are_valid_and_survive_json(name):
    space, rng = find_family(name).space(prepare(tiny(name)).search), np.random.default_rng(0)
    population = [space.plain(), *space.initial_genomes(), *(space.sample(rng) for _ in range(20))]
    for _ in range(200):
        mother, father = (population[at] for at in rng.integers(len(population), size=2))
        population.append(space.mutate(space.cross(mother, father, rng), rng))
    assert [space.load(space.dump(each)) for each in population] == population
    assert all(cost > 0 for _, cost in sorted(map(space.workload, population)))
    assert 0 < space.survey(population).diversity < 1


def test_a_resumed_run_equals_a_straight_one(name, finished, tmp_path):
    evo.run(tiny(name, generations=1), tmp_path)
    evo.resume(tmp_path, generations=2)
    assert answer(tmp_path) == answer(finished)


def test_a_saved_model_is_the_trained_one_and_needs_no_other_file(name, finished, tmp_path):
    trained, result, _ = run_in_memory(tiny(name), None)
    shutil.copy(finished / "model.npz", tmp_path)
    loaded, source = RunFolder(open_store(tmp_path)).model(), tiny(name).data.source
    assert loaded.to_bundle().to_bytes() == trained.to_bundle().to_bytes()
    predicted = evo.load_model(tmp_path).predict(source)
    pd.testing.assert_frame_equal(predicted, evo.Model(trained, name).predict(source), check_exact=True)
    assert len(command("predict", tmp_path, source).splitlines()) == len(predicted) + 1
    data = [Bundle.from_bytes((finished / "data" / file).read_bytes()) for file in ("search.npz", "test.npz")]
    assert find_family(name).assess(loaded, *data)["test"] == result.test


def test_the_model_beats_its_baseline(name, finished):
    result = RunFolder(open_store(finished)).result()
    measure = next(iter(result.test))
    sign = -1 if find_measure(measure, find_family(name).maximised).is_maximised else 1
    assert sign * result.test[measure] < sign * result.baseline[measure]


def test_a_sweeps_cell_equals_the_run_alone(name, finished, tmp_path):
    base = tiny(name).model_dump(mode="json", exclude={"seed", "execution", "format"})
    data = base.pop("data")
    sweep = {"datasets": {"one": data}, "missing": data.pop("blank", 0), "base": base}
    config = SweepConfig(**sweep, seed=tiny(name).seed, execution={"backend": "local"})
    (tmp_path / "sweep.yaml").write_bytes(to_yaml(config))
    command("sweep", tmp_path / "sweep.yaml", "--out", tmp_path / "out")
    assert answer(tmp_path / "out/cells" / config.cells()[0].name) == answer(finished)


def test_a_report_is_whole_with_and_without_a_model(name, finished, tmp_path):
    folder, figures = shutil.copytree(finished, tmp_path / "run"), []
    for lost in ("result.json", "model.npz"):
        command("report", folder)
        page = (folder / "report.html").read_text()
        assert "Some plots are left out" not in page
        figures.append(page.count("<figure"))
        (folder / lost).unlink()
    assert figures[0] > figures[1] > 0


def test_all_rows_may_go_into_learning(name, tmp_path):
    result = evo.run(amended(tiny(name, generations=1), split={"test": 0}), tmp_path)
    assert result.test == result.baseline == {}
    command("report", tmp_path)


def test_workers_import_nothing_that_only_the_driver_needs(name):
    code = f"import sys, evo_workers.runner, {BUILT_IN[name].partition(':')[0]}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "jinja2", "sklearn", "skimage"} & set(loaded)


def test_ray_gives_the_same_answer(shared_ray, name, finished, tmp_path):
    evo.run(tiny(name, backend="ray"), tmp_path)
    assert answer(tmp_path) == answer(finished)
