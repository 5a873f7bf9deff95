from pathlib import Path

import pytest

from evo import RunConfig, UserError
from evo.config.documents import from_assignments, to_yaml
from evo.config.settings import amended, layered, task_of
from evo.sweep.config import SweepConfig


def test_the_paper_preset_is_the_papers_protocol():
    config = RunConfig(preset="paper")
    assert (config.search.population, config.search.generations, config.search.tournament) == (30, 50, 3)
    assert config.split.test == 1 / 3 and config.model["batch_size"] == 1


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("search.populaton=3", "'search.populaton'. Did you mean 'population'"),
        ("serch.population=3", "Did you mean 'search'"),
        ("generations=3", "Did you mean 'search.generations'"),
        ("model.hiden=3", "'model.hiden'. Did you mean 'hidden'"),
        ("model.hidden=[9, 2]", r"model.hidden .* a range is \[low, high\]"),
        ("model.hidden=wide", "model.hidden cannot be 'wide'"),
        ("model=3", "model cannot be '3'"),
        ("preset=papr", "Did you mean 'paper'"),
        ("family=casual", "Did you mean 'causal'"),
        ("search.time_budget=soon", "like 90s, 10m"),
        ("search.population=1000000", "less than or equal to 100000"),
        ("search.elites=2", "search.elites has no effect with the method .guided"),
        ("format=4", "Upgrade evo"),
        ("seed", "dotted.key=value"),
    ],
)
def test_a_mistake_is_named(assignment, message):
    with pytest.raises(UserError, match=message):
        RunConfig(**from_assignments([assignment]))


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("10m", 600), ("1h30m", 5400), ("1.5 d", 129600)])
def test_durations(text, seconds):
    assert RunConfig(search={"time_budget": text}).search.time_budget == seconds


def test_a_column_name_may_hold_dots():
    config = RunConfig(**from_assignments(["data.types.Sepal.Length=categorical", "data.decimal=,"]))
    assert config.data.types == {"Sepal.Length": "categorical"} and config.data.decimal == ","


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    text = "data:\r\n  source: größe.csv\r\n  target: no\r\n  drop: [010, 1.50]\r\n"
    text += "model:\r\nsearch: {crossover: 5e-1}\r\n"
    (tmp_path / "run.yaml").write_bytes(text.encode(encoding))
    config = RunConfig.load(tmp_path / "run.yaml")
    assert (config.data.source, config.search.crossover) == (str(tmp_path / "größe.csv"), 0.5)
    assert (config.data.target, config.data.drop) == (("no",), ("010", "1.50"))
    (tmp_path / "again.yaml").write_bytes(to_yaml(config))
    assert RunConfig.load(tmp_path / "again.yaml") == config


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\nseed: 2\n", "line 2 .* 'seed' is given twice"),
        (b"data:\n\ttarget: a\n", "line 2 is not valid YAML"),
        (b"", "must hold settings"),
        (b"data: {target: gr\xf6sse}", "Save it as UTF-8"),
    ],
)
def test_a_broken_file_is_named(tmp_path, content, message):
    (tmp_path / "run.yaml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        RunConfig.load(tmp_path / "run.yaml")


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("configs/*.yaml")), ids=lambda p: p.name
)
def test_the_shipped_configs_are_valid(path):
    if "datasets:" in path.read_text():
        assert SweepConfig.load(path, None, {}).cells()
    else:
        assert RunConfig.load(path).data.source or f"evo run configs/{path.name} --data" in path.read_text()


def test_a_time_budget_leaves_an_explicit_effort_in_force():
    for effort in (1, 3):
        config = RunConfig(search={"effort": effort, "time_budget": "1h"})
        assert config.search.generations == RunConfig(search={"effort": effort}).search.generations
        assert (task_of(config).effort, task_of(config).time_budget) == (effort, None)
        assert RunConfig(**config.model_dump()) == config
    config = RunConfig(search={"time_budget": "1h"})
    assert (config.search.generations, task_of(config).time_budget) == (None, 3600)


def test_shared_settings_go_only_to_the_methods_that_use_them():
    base = {"preset": "paper", "search": {"elites": 3, "crossover": 0.5}}
    own = [RunConfig(**layered(base, {"search": {"method": m}})).search.own for m in ("guided", "random")]
    assert own == [{"crossover": 0.5}, {"elites": 3}]
    assert amended(RunConfig(**base), search={"method": "random"}).search.own == {"elites": 3}
    with pytest.raises(UserError, match="Did you mean 'elites'"):
        RunConfig(**layered({"preset": "paper", "search": {"elitse": 3}}, {}))


@pytest.mark.parametrize(
    ("old", "preset"),
    [
        ({"model": {"dropout": 0.1}}, "shallow"),
        ({"data": {"task": "completion"}}, "shallow"),
        ({"model": {"folds": 2}, "search": {"elites": 2, "tournament": 5}}, "default"),
    ],
)
def test_a_format_2_config_keeps_its_meaning(old, preset):
    config = RunConfig(format=2, **old)
    assert config.preset == preset and RunConfig(**config.model_dump()) == config


def test_only_a_stored_config_has_its_preset_switched_or_its_old_defaults_dropped():
    assert RunConfig(model={"dropout": 0.1}).preset == "default"
    stored = RunConfig.load(Path(__file__).parent / "fixtures/format-2/default/config.yaml")
    assert (stored.preset, stored.model["learning_rate"], stored.model["dropout"]) == ("default", None, None)
