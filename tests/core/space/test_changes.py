"""Genomes of one version of a class, read by the space of another."""

from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import BaseModel, Field, create_model

from evo_core.space.model_space import ModelSpace

Unit = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=4)]


class Adam(BaseModel):
    rate: Unit


class Sgd(BaseModel):
    rate: Unit


class Newton(BaseModel):
    damping: Unit | None


def space(**fields):
    fields = {name: f if isinstance(f, tuple) else (f, ...) for name, f in fields.items()}
    return ModelSpace(create_model("Genome", x=(Unit, ...), **fields))


def up_to(most, item=Unit):
    return Annotated[list[item], Field(max_length=most)]


@pytest.mark.parametrize(
    ("old", "new", "holds"),
    [
        (Adam | Sgd, Adam, lambda v: isinstance(v, Adam)),
        (Adam | Sgd | Newton, Newton | Sgd, lambda v: not isinstance(v, Adam)),
        (Adam | Sgd | None, Sgd | None, lambda v: not isinstance(v, Adam)),
        (Adam | None, Adam, lambda v: v is not None),
        (Adam | None, Newton | Adam | None, lambda v: True),
        (Adam, Adam | Sgd, lambda v: False),  # the genes do not say which it was
        (Unit, Unit | None, lambda v: True),
        (Count, Literal["auto"] | Count, lambda v: True),
        (Literal["auto"] | Count, Count, lambda v: v != "auto"),
        (Count, Annotated[int, Field(ge=3, le=9)], lambda v: v >= 3),
        (Literal["a", "b", "c"], Literal["c", "a", "z"], lambda v: v != "b"),
        (up_to(3), up_to(2), lambda v: len(v) <= 2),
        (up_to(2, Adam | Sgd), up_to(3, Adam), lambda v: all(isinstance(each, Adam) for each in v)),
        (set[Literal["a", "b"]], set[Literal["b", "c"]], lambda v: "a" not in v),
        (Unit, Literal["a", "b"], lambda v: False),
    ],
)
def test_just_the_genomes_that_the_new_class_has_keep_their_scores(old, new, holds):
    old, new, rng = space(field=old), space(field=new), np.random.default_rng(0)
    for genome in [old.sample(rng) for _ in range(25)]:
        same, near = new.equivalent(old.dump(genome)), new.carry_over(old.dump(genome), [])
        assert (same and dict(same)) == (dict(genome) if holds(genome.field) else None)
        assert near.x == genome.x and same in (None, near)


def test_a_new_gene_takes_its_default_and_a_lost_one_ends_the_score():
    text = '{"x":0.25}'
    assert dict(space(y=(Adam | Sgd, Sgd(rate=0.5))).equivalent(text)) == {"x": 0.25, "y": Sgd(rate=0.5)}
    assert space(y=Unit).equivalent(text) is None and space(y=Unit).carry_over(text, []).x == 0.25
    assert space().equivalent('{"x":0.25,"y":1}') is None
    assert space().carry_over('{"y":1}', []) is None


def test_a_gene_that_is_now_frozen_keeps_the_scores_at_its_value():
    frozen = space(depth=(Count, Field(3, frozen=True)))
    assert frozen.equivalent('{"x":0.25,"depth":3}').depth == 3
    assert frozen.equivalent('{"x":0.25,"depth":2}') is None
