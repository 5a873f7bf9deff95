import enum
import math
import pickle
import typing
from collections import Counter
from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import BaseModel, ConfigDict, Field, conint, create_model, field_validator, model_validator

from evo_core.errors import UserError
from evo_core.space.interface import Axis
from evo_core.space.kinds import Log, Pick
from evo_core.space.model_space import ModelSpace

Unit = Annotated[float, Field(ge=0, le=1)]


class Colour(enum.Enum):
    RED = "red"
    PAIR = (1, 2)


class Layer(BaseModel):
    width: Annotated[int, Field(ge=8, le=512), Log]
    activation: Literal["relu", "tanh"]


class Adam(BaseModel):
    rate: Annotated[float, Field(ge=1e-5, le=1), Log]


class Sgd(BaseModel):
    rate: Annotated[float, Field(ge=1e-5, le=1), Log]


class Everything(BaseModel):
    model_config = ConfigDict(strict=True)
    layers: Annotated[list[Layer], Field(min_length=1, max_length=4)]
    optimiser: Adam | Sgd | None
    shift: float = Field(gt=-5, lt=5, alias="Shift")
    pull: Annotated[float, Field(ge=-10, le=-1e-3), Log]
    tenths: float = Field(gt=0, le=0.7, multiple_of=0.1)
    batch: conint(gt=0, lt=40, multiple_of=8)
    dropout: float | None = Field(ge=0, le=0.5)
    colour: Colour
    pair: tuple[bool, Unit]
    grid: Annotated[tuple[Annotated[list[Unit | None], Field(max_length=2)], ...], Field(max_length=2)]
    features: Literal["auto"] | Annotated[int, Field(ge=1, le=3)] | Unit
    flags: frozenset[Literal["a", "b"]]
    note: str = Field("plain", frozen=True)

    @model_validator(mode="after")
    def narrow_enough(self):
        if sum(layer.width for layer in self.layers) > 600:
            raise ValueError("too wide")
        return self


def lineage(space, count=150):
    rng, genomes = np.random.default_rng(0), []
    for _ in range(count):
        mother, father = space.sample(rng), space.sample(rng)
        genomes += [mother, space.mutate(space.cross(mother, father, rng), rng)]
    return genomes


def model(**fields):
    return create_model("Genome", **{n: f if isinstance(f, tuple) else (f, ...) for n, f in fields.items()})


@pytest.fixture(scope="module")
def everything():
    space = ModelSpace(Everything)
    return space, lineage(space)


def test_every_genome_is_valid_and_survives_json(everything):
    space, genomes = everything
    for genome in genomes:
        assert Everything.model_validate(dict(genome), by_name=True) == genome
        assert space.load(space.dump(genome)) == genome


def test_every_kind_of_value_is_reached(everything):
    _, genomes = everything
    assert {type(g.optimiser) for g in genomes} == {Adam, Sgd, type(None)}
    assert {len(g.layers) for g in genomes} == {1, 2, 3, 4}
    assert {g.tenths for g in genomes} == {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7}
    assert {g.batch for g in genomes} == {8, 16, 24, 32}
    assert {g.colour for g in genomes} == set(Colour)
    assert {type(g.features) for g in genomes} == {str, int, float}
    assert len({g.flags for g in genomes}) == 4
    assert len({g.shift for g in genomes}) > 150
    assert -0.3 < np.median([g.pull for g in genomes]) < -0.03


def test_coordinates_are_nan_just_where_genes_are_inactive_and_lead_back(everything):
    space, genomes = everything
    for genome in genomes[:40]:
        row = space.coordinates(genome)
        active = {axis.name: x for axis, x in zip(space.axes, row, strict=True) if not math.isnan(x)}
        assert active.keys() == space.gene_values(genome).keys()
        assert all(0 <= active[axis.name] <= 1 for axis in space.axes if axis.ordered and axis.name in active)
        moved = space.move(genomes[-1], row, np.random.default_rng(0))
        assert space.gene_values(moved) == pytest.approx(space.gene_values(genome))


def test_choices_can_be_tuples_classes_and_functions():
    Solver = enum.Enum("Solver", {"exact": Counter, "rough": dict})
    choices = {"widths": ((8,), (8, 4)), "link": (math.exp, np.tanh), "batch": tuple(np.arange(1, 4))}
    space = ModelSpace(model(solver=Solver, **{name: Literal[each] for name, each in choices.items()}))
    genomes = lineage(space, 20)
    assert all(space.load(space.dump(genome)) == genome for genome in genomes)
    assert all({getattr(g, name) for g in genomes} == set(each) for name, each in choices.items())
    assert space.describe(space.plain()) == {"solver": "exact", "widths": "(8,)", "link": "exp", "batch": 1}
    with pytest.raises(UserError, match=r"Genome\.link cannot be searched: .* Use an Enum"):
        ModelSpace(model(link=Literal[(lambda x: x, lambda x: -x)]))


def test_a_space_can_be_pickled(everything):
    space, genomes = everything
    assert lineage(pickle.loads(pickle.dumps(space)), 3) == genomes[:6]


def test_mutation_changes_the_child_and_spares_the_parent(everything):
    space, genomes = everything
    rng = np.random.default_rng(1)
    for genome in genomes[:40]:
        text = space.dump(genome)
        assert space.dump(space.mutate(genome, rng)) != text == space.dump(genome)


def test_a_list_loses_items_at_any_position():
    space = ModelSpace(model(xs=Annotated[list[Unit], Field(max_length=3)]))
    parent, rng = space.genome(xs=[0.1, 0.2, 0.3]), np.random.default_rng(0)
    children = {tuple(space.mutate(parent, rng).xs) for _ in range(200)}
    assert {(0.1, 0.2), (0.1, 0.3), (0.2, 0.3)} <= children


def test_a_member_of_a_union_is_inherited_with_its_own_genes():
    space, rng = ModelSpace(model(by=Adam | Sgd)), np.random.default_rng(0)
    parents = [space.genome(by=Adam(rate=0.1)), space.genome(by=Sgd(rate=0.2))]
    assert {repr(space.cross(*parents, rng)) for _ in range(30)} == set(map(repr, parents))


class Tree(BaseModel):
    left: "Tree | None"


@pytest.mark.parametrize(
    ("annotation", "reason"),
    [
        (float, "both bounds"),
        (Annotated[int, Field(ge=0)], "both bounds"),
        (Annotated[float, Field(ge=0, le=math.inf)], "both bounds"),
        (str, "its type is str"),
        (dict[str, int], "its type is dict"),
        (list[Unit], "greatest length"),
        (typing.Tuple, "its type is Tuple"),  # noqa: UP006
        (typing.Set, "its type is Set"),  # noqa: UP006
        (Annotated[list[str], Field(max_length=2)], r"\.0 cannot"),
        (Annotated[float, Field(ge=0, le=1), Log], "zero"),
        (Annotated[float, Field(gt=0, le=1), Log], "zero"),
        (Annotated[float, Field(ge=2, le=1)], "low to high"),
        (Annotated[int, Field(ge=1, le=7, multiple_of=8)], "no multiple"),
        (Tree, "contains itself"),
    ],
)
def test_a_field_that_cannot_be_searched_is_named(annotation, reason):
    with pytest.raises(UserError, match=rf"Genome\.odd.*{reason}"):
        ModelSpace(model(fine=bool, odd=annotation))


def test_a_huge_space_is_refused():
    with pytest.raises(UserError, match="over 10,000 genes"):
        ModelSpace(model(xs=Annotated[list[bool], Field(max_length=10**9)]))


def test_an_unbounded_field_with_a_default_is_named_and_kept():
    with pytest.warns(UserWarning, match="keep their defaults: rate"):
        space = ModelSpace(model(x=Unit, rate=(float, 0.1)), initial=[{"x": 0, "rate": 0.5}])
    assert {genome.rate for genome in lineage(space, 5)} == {0.1}
    assert space.load(space.dump(space.plain())).rate == 0.5


def test_a_validator_that_keeps_changing_a_value_is_refused():
    class Halved(BaseModel):
        x: Unit
        halve = field_validator("x")(lambda x: x / 2)

    with pytest.raises(UserError, match=r"changes each time.*\(x\)"):
        ModelSpace(Halved)


def test_rare_valid_genomes_need_an_initial_one(monkeypatch):
    monkeypatch.setattr("evo_core.space.model_space.SAMPLING_TRIES", 200)

    class Needle(BaseModel):
        x: Unit
        y: Unit

        @field_validator("x")
        @classmethod
        def exact(cls, x):
            assert x == 0.25, "missed"
            return x

    with pytest.raises(UserError, match=r"x: .*missed"):
        ModelSpace(Needle).sample(np.random.default_rng(0))
    assert len({g.y for g in lineage(ModelSpace(Needle, [{"x": 0.25, "y": 0.5}]), 5)}) > 5
    with pytest.raises(UserError, match=r"initial genome.*y: Field required"):
        ModelSpace(Needle, [{"x": 0.25}])


def test_overrides_narrow_fix_and_weigh():
    genes = {
        "layers.length": (2, 3),
        "layers.*.width": (16, 32),
        "layers.0.width": 100,
        "layers.*.activation": {"relu": 9, "tanh": 1},
        "optimiser": (Sgd, None),
        "dropout": None,
        "colour": Colour.PAIR,
        "pair": (True, 0.5),
        "shift": Pick((-1.0, 1.0)),
    }
    space = ModelSpace(Everything, genes=genes)
    genomes = lineage(space, 60)
    assert {len(g.layers) for g in genomes} == {2, 3}
    assert all(g.layers[0].width == 100 and 16 <= g.layers[-1].width <= 32 for g in genomes)
    assert 0.8 < Counter(g.layers[1].activation for g in genomes[::2])["relu"] / 60 < 1
    assert {type(g.optimiser) for g in genomes} == {Sgd, type(None)}
    assert {(g.dropout, g.colour, g.pair, abs(g.shift)) for g in genomes} == {
        (None, Colour.PAIR, (True, 0.5), 1)
    }
    assert all(space.load(space.dump(genome)) == genome for genome in genomes)


@pytest.mark.parametrize(
    ("genes", "message"),
    [
        ({"shfit": 1}, "Did you mean 'shift'"),
        ({"shift": (0, 9)}, "within -5 to 5"),
        ({"shift": 9}, "cannot be 9"),
        ({"optimiser": "Adan"}, "Did you mean 'Adam'"),
        ({"colour": ()}, "no choice"),
    ],
)
def test_a_bad_override_is_named(genes, message):
    with pytest.raises(UserError, match=message):
        ModelSpace(Everything, genes=genes)


def test_a_subclass_plugs_in_a_gene_and_mends():
    class Letters:
        def middle(self):
            return "aa"

        def sample(self, rng):
            return "".join(rng.choice(["a", "b"], 2))

        def mutate(self, value, rng):
            return value[::-1]

        def axes(self, name):
            return [Axis(f"{name}.{at}", ordered=False) for at in range(2)]

        def coordinates(self, value):
            return [ord(letter) for letter in value]

    class Capped(ModelSpace):
        def mend(self, genome, rng):
            return genome.model_copy(update={"x": min(genome.x, 0.3)})

    space = Capped(model(roles=str, x=Unit), genes={"roles": Letters()})
    genomes = lineage(space, 20)
    assert {g.roles for g in genomes} == {"aa", "ab", "ba", "bb"}
    assert max(g.x for g in genomes) == 0.3
    assert space.coordinates(space.plain()) == [97, 97, 0.3]


def test_a_frozen_field_is_no_gene_unless_it_is_asked_for():
    genome = model(x=Unit, depth=(int, Field(3, ge=1, le=9, frozen=True)), by=(Adam, Field(frozen=True)))
    assert list(ModelSpace(genome).genes) == ["x", "by.rate"]
    assert {g.depth for g in lineage(ModelSpace(genome, genes={"depth": (1, 2)}), 9)} == {1, 2}


def test_a_nested_default_gives_the_fields_that_are_not_searched():
    class Step(BaseModel):
        rate: Unit
        name: str = Field(frozen=True)
        seed: int = Field(0, frozen=True)

    given = Step(rate=0.5, name="warm", seed=7)
    space = ModelSpace(model(one=(Step | None, given), pair=(tuple[bool, Step], (True, given))))
    genomes = [space.load(space.dump(genome)) for genome in lineage(space, 9)]
    steps = [step for g in genomes for step in (g.one, g.pair[1]) if step]
    assert {(step.name, step.seed) for step in steps} == {("warm", 7)} and len({s.rate for s in steps}) > 9


def test_log_reaches_into_a_tuple():
    rate = Annotated[float, Field(ge=1e-6, le=1)]
    space = ModelSpace(model(rates=Annotated[tuple[rate, rate], Log]))
    assert space.plain().rates == pytest.approx((1e-3, 1e-3))


@pytest.mark.parametrize(("least", "most"), [(0, 2), (38, 40), (3, 3)])
def test_a_set_is_built_to_its_length(least, most):
    held = Annotated[set[Annotated[int, Field(ge=1, le=40)]], Field(min_length=least, max_length=most)]
    genomes = lineage(ModelSpace(model(held=held)), 60)
    assert {len(g.held) for g in genomes} == set(range(least, most + 1))
    assert len(set().union(*(g.held for g in genomes))) > 30


@pytest.mark.parametrize("config", [{}, {"use_enum_values": True}])
def test_every_combination_of_flags_is_reached(config):
    Use = enum.Flag("Use", "BIAS NORM SKIP")
    genome = create_model("Genome", __config__=config, use=(Use, ...), colour=(Colour, ...))
    space = ModelSpace(genome, [{"use": Use.BIAS | Use.SKIP, "colour": Colour.PAIR}])
    genomes = [space.plain(), *lineage(space, 30)]
    assert Use(genomes[0].use).value == 5 and {Use(g.use).value for g in genomes} == set(range(8))
    assert all(space.load(space.dump(each)) == each for each in genomes)
    assert Use(space.load('{"use":2,"colour":"red"}').use) == Use.NORM


def test_random_genomes_spread_through_a_narrow_constraint():
    def is_a_share(self):
        assert sum(self.shares) <= 1
        return self

    validators = {"check": model_validator(mode="after")(is_a_share)}
    genome = create_model("Shares", __validators__=validators, shares=(tuple[(Unit,) * 10], ...))
    space, rng = ModelSpace(genome), np.random.default_rng(0)
    space.anchor([genome(shares=[0.05] * 10)])
    assert np.std([space.sample(rng).shares for _ in range(12)], axis=0).min() > 0.02
