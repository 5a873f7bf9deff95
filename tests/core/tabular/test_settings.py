"""Every key of the section `model` takes effect, or is refused by name."""

import json

import numpy as np
import pytest

from evo import RunConfig
from evo.running.start import prepare
from evo_core.errors import UserError
from evo_core.families.registry import find_family
from evo_core.tabular.settings import PIPELINE_KEYS, CarvingPreset, DefaultPreset, ShallowPreset
from tests.core.problems import FAMILY, config_for, default_config, parts, patients, pipeline_of, scores

# Values off the genes' own grids, so that rounding would show.
FIXED = {
    **{"learning_rate": 0.0078, "weight_decay": 1.1, "dropout": 0.37, "batch_size": 24, "hidden": 21},
    **{
        "steps": 77,
        "sparsity": 0.123,
        "noise": 0.21,
        "activation": "sigmoid",
        "indicators": True,
        "bins": True,
    },
    **{"layers": 5, "width": 37, "epochs": 3.3, "embedding": "periodic", "neighbours": False},
    **{
        "depth": 2,
        "taper": 0.7,
        "components": 3,
        "start": "ridge",
        "grouping": "neighbours",
        "supervised": False,
    },
    **{"group_share": 0.123, "carving_penalty": 1.23, "gain": 1.23, "pretraining": "autoencoder"},
    **{"pretraining_steps": 77, "shift": 0, "growth": True},
}
PRESETS = [
    ("causal", "default", DefaultPreset),
    ("causal", "shallow", ShallowPreset),
    ("carving", "default", CarvingPreset),
]


@pytest.mark.parametrize(("family", "preset", "settings"), PRESETS)
def test_a_fixed_gene_has_its_value_in_every_genome(family, preset, settings):
    fixed = {key: FIXED[key] for key in set(settings.model_fields) - PIPELINE_KEYS}
    config = RunConfig(
        family=family, preset=preset, data={"target": "illness"}, model=fixed | {"direction": "forward"}
    )
    space, rng = find_family(family).space(prepare(config, patients()).search), np.random.default_rng(0)
    genomes = [*space.initial_genomes(), *(space.sample(rng) for _ in range(30))]
    genomes += [space.mutate(genome, rng) for genome in genomes]
    seen = {key: set() for key in fixed}
    for genome in genomes:
        for path, value in json.loads(space.dump(genome)).items():
            seen.get(path.removesuffix(".length").rpartition(".")[2], set()).add(value)
    sizes = {getattr(each, "_batch_size", 24) for each in space.plan.learners.values()}
    assert config.preset == preset and sizes == {24}
    assert seen | {"batch_size": seen["batch_size"] or sizes} == {
        key: {value} for key, value in fixed.items()
    }


@pytest.mark.parametrize("key", sorted(set(DefaultPreset.model_fields) - PIPELINE_KEYS))
def test_a_gene_that_no_learner_in_use_has_is_refused(key):
    with pytest.raises(UserError, match=f"model.{key} would have no effect on the learners in use: trees"):
        prepare(default_config("illness", kinds="trees", **{key: FIXED[key]}), patients())


def test_a_learner_that_cannot_serve_is_left_out_and_if_none_can_the_run_is_refused():
    assert list(pipeline_of(patients(), default_config("illness", direction="backward")).plan.learners) == [
        "deep",
        "shallow",
    ]
    assert list(pipeline_of(patients(), default_config([], data={"task": "completion"})).plan.learners) == [
        "shallow"
    ]
    assert list(pipeline_of(patients(), default_config("illness", kinds="steps")).plan.learners) == ["trees"]
    with pytest.raises(UserError, match="can have a target as an input"):
        prepare(default_config("illness", kinds="trees", structure="backward"), patients())
    with pytest.raises(UserError, match="Did you mean 'trees'"):
        prepare(default_config("illness", kinds="tree"), patients())


def score_of_one_column(**model):
    search = prepare(config_for("illness", model=model), patients()).search
    return scores(FAMILY, search, [FAMILY.space(search).plain().model_copy(update={"roles": "i--"})])[0]


@pytest.mark.parametrize("metric", ["log_loss", "error"])
def test_each_departure_from_the_plain_roles_is_charged(metric):
    free, charged = (score_of_one_column(role_cost=cost, metric=metric) for cost in (0, 3))
    assert charged - free == pytest.approx(2 * 3 / 120)
    assert (free * 120 == pytest.approx(round(free * 120))) == (metric == "error")


@pytest.mark.parametrize("model", [{"pareto": True}, {"structure": {"fever": "input", "illness": "output"}}])
def test_unused_columns_are_free_where_the_user_asked_for_them(model):
    assert score_of_one_column(**model) == score_of_one_column(role_cost=0)


def test_one_group_is_never_both_learned_and_validated():
    sites = patients().assign(site=np.arange(150) % 3)
    [fold] = parts(sites, "illness", split={"group": "site"}, model={"folds": 1})[1].plan.folds
    assert len(fold.train) == len(fold.validation) == 50 and not set(fold.train) & set(fold.validation)
    with pytest.raises(UserError, match="too few distinct values in 'site'"):
        parts(sites.assign(site=np.arange(150) % 2), "illness", split={"group": "site"})
