import numpy as np
import pytest

from evo_core.errors import UserError
from tests.core.problems import curves, parts, patients


def offspring(space, count=300):
    rng = np.random.default_rng(0)
    genomes = [space.sample(rng) for _ in range(20)]
    for _ in range(count):
        mother, father = (genomes[at] for at in rng.integers(len(genomes), size=2))
        genomes += [child := space.cross(mother, father, rng), space.mutate(child, rng)]
    return [*space.initial_genomes(), *genomes]


@pytest.mark.parametrize("preset", ["paper", "shallow"])
def test_every_genome_is_valid_and_all_directions_occur(preset):
    space, _ = parts(
        curves(), ["total", "gap"], preset, model={"hidden": [3, 20], "learning_rate": [0.01, 0.1]}
    )
    genomes = offspring(space)
    for genome in genomes:
        assert len(genome.roles) == 2 and set(genome.roles) <= set("io-") and set(genome.sides) <= set("io")
        assert "i" in genome.roles + genome.sides
        assert "o" in genome.roles or "i" not in genome.sides
        assert 3 <= genome.hidden <= 20 and 0.01 <= genome.learning_rate <= 0.1
    assert {genome.sides for genome in genomes} == {"oo", "ii", "io", "oi"}


@pytest.mark.parametrize(("model", "side"), [({}, "i"), ({"direction": "forward"}, "o")])
def test_the_papers_classifiers_all_face_one_way(model, side):
    space, _ = parts(patients(), "illness", "paper", model=model)
    genomes = offspring(space)
    assert {genome.sides for genome in genomes} == {side}
    assert {role for genome in genomes for role in genome.roles} == set("io-")


@pytest.mark.parametrize(
    ("structure", "letters"),
    [("forward", "iioo"), ("backward", "ooii"), ({"x": "output", "total": "input", "gap": "output"}, "o-io")],
)
def test_a_fixed_structure_never_changes(structure, letters):
    space, _ = parts(curves(), ["total", "gap"], "paper", model={"structure": structure})
    assert {genome.roles + genome.sides for genome in [space.plain(), *offspring(space, 30)]} == {letters}


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        ({"totl": "input"}, "Did you mean 'total'"),
        ({"x": "input", "total": "output"}, "target 'gap' an input or an output"),
        ({"x": "input", "total": "input", "gap": "output"}, "at least one feature as an output"),
    ],
)
def test_an_invalid_structure_is_refused(structure, message):
    with pytest.raises(UserError, match=message):
        parts(curves(), ["total", "gap"], "paper", model={"structure": structure})


def test_the_survey_counts_roles_and_measures_diversity():
    space, _ = parts(patients(), "illness", "paper")
    one = space.plain()
    survey = space.survey([one, one.model_copy(update={"roles": "oi-"})])
    assert survey.traits == {"input": [0, 1, 0, 2], "output": [2, 1, 1, 0], "unused": [0, 0, 1, 0]}
    assert survey.diversity == pytest.approx((0.5 + 0.5) / 6)


@pytest.mark.parametrize("preset", ["paper", "shallow"])
def test_a_genome_from_another_table_keeps_its_columns_roles_and_is_moved_into_the_ranges(preset):
    wide, _ = parts(patients(), "illness", preset, model={"hidden": [32, 64], "direction": "forward"})
    space, _ = parts(
        patients().drop(columns="fever"), "illness", preset, model={"hidden": [2, 16], "direction": "forward"}
    )
    old = wide.dump(wide.plain().model_copy(update={"roles": "ii-"}))
    moved = space.carry_over(old, ["fever", "rash", "noise", "illness"])
    assert (moved.roles, moved.sides, moved.hidden) == ("i-", "o", 16)
    assert len(space.coordinates(moved)) == len(space.axes)
