import math
from collections import Counter

import numpy as np
import pytest

from evo_core.errors import UserError
from evo_core.space.kinds import Number, Pick, Scale
from evo_core.space.space import GeneSpace
from evo_core.types import Record


def draws(gene, count):
    rng = np.random.default_rng(0)
    return [gene.mutate(gene.sample(rng), rng) for _ in range(count)]


@pytest.mark.parametrize(
    ("gene", "released"),
    [
        (Scale(0.03, 30), [0.95, 1.9, 0.048, 15.0]),
        (Scale(0.9, 0.99), [0.94, 0.96, 0.9, 0.98]),
        (Scale(5, 5), [5, 5, 5, 5]),
        (Scale(1, 7, "whole"), [3, 3, 1, 6]),
        (Scale(3, 100, "doubling"), [24, 12, 6, 96]),
        (Pick(("a", "b", "c")), ["a", "a", "b", "b"]),
    ],
)
def test_a_valid_gene_draws_what_the_first_release_drew(gene, released):
    assert [gene.middle(), *draws(gene, 3)] == released


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (Scale, (-5, 5), "positive"),
        (Scale, (0, 5), "positive"),
        (Scale, (1, math.inf), "finite"),
        (Scale, (math.nan, 1), "finite"),
        (Scale, (5, 0.1), "wrong way round"),
        (Scale, (1.2, 1.8, "whole"), "no whole number"),
        (Scale, (1, 2, "int"), "the rounding is"),
        (Pick, ((),), "at least one"),
        (Pick, ({1, 2},), "a tuple"),
        (Pick, ((1, 2), (1,)), "weight for each"),
    ],
)
def test_a_bad_gene_is_refused(kind, arguments, message):
    with pytest.raises(UserError, match=message):
        kind(*arguments)


@pytest.mark.parametrize("bounds", [(0.99, 0.9999), (0.98, 0.999), (1000, 1010), (1, 1 + 1e-9)])
def test_a_narrow_scale_tries_what_lies_between_its_ends(bounds):
    values = set(draws(Scale(*bounds), 200))
    assert len(values) > 20
    assert bounds[0] <= min(values) < max(values) <= bounds[1]


def test_a_whole_scale_gives_integers_whatever_its_bounds():
    assert set(draws(Scale(0.5, 3.5, "whole"), 200)) == {1, 2, 3}


def test_integers_are_drawn_evenly_and_always_mutate():
    gene, rng = Number(-1, 2, step=1), np.random.default_rng(0)
    counts = Counter(gene.sample(rng) for _ in range(2000))
    assert all(430 < counts[value] < 570 for value in (-1, 0, 1, 2))
    assert all(gene.mutate(value, rng) != value for value in [-1, 0, 1, 2] * 20)


@pytest.mark.parametrize(
    "gene", [Number(-1e308, 1e308), Number(0, 2**70, step=1), Number(1e-300, 1e300, True)]
)
def test_extreme_ranges_do_not_overflow(gene):
    assert all(gene.low <= x <= gene.high and 0 <= gene.coordinates(x)[0] <= 1 for x in draws(gene, 50))


class Genome(Record):
    width: int
    kind: str


def test_a_gene_space_has_coordinates_and_adopts_genomes():
    space = GeneSpace(Genome, {"width": Scale(1, 16, "doubling"), "kind": Pick(("a", "b", "c"))})
    assert [(axis.name, axis.ordered) for axis in space.axes] == [("width", True), ("kind", False)]
    assert space.coordinates(Genome(width=4, kind="c")) == [0.5, 2]
    assert space.move(space.plain(), [0.7, 1], None) == Genome(width=8, kind="b")
    assert space.adopt(Genome(width=99, kind="z")) == Genome(width=16, kind="a")


def test_the_first_initial_genome_is_the_plain_one():
    known = Genome(width=3, kind="b")
    kind = type("Space", (GeneSpace,), {"initial_genomes": lambda self: [known]})
    space = kind(Genome, {"width": Scale(1, 16, "whole"), "kind": Pick(("a", "b"))})
    assert (space.plain(), space.initial_genomes()) == (known, [known])


@pytest.mark.parametrize(
    ("genes", "message"),
    [
        ({"widht": Pick((1,)), "kind": Pick(("a",))}, "Did you mean 'width'"),
        ({"width": Pick((1,))}, "'kind' of Genome has neither"),
        ({"width": (1, 8), "kind": Pick(("a",))}, "'width' must be a Scale or a Pick"),
        ({"width": Scale(1, 8), "kind": Pick(("a",))}, "rounding='whole'"),
    ],
)
def test_genes_that_do_not_fit_the_genome_are_named(genes, message):
    with pytest.raises(UserError, match=message):
        GeneSpace(Genome, genes)
