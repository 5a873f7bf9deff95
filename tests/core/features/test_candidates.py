import numpy as np
import pandas as pd
import pytest

from evo_core.features.candidates import obvious, propose
from evo_core.features.formulas import KINDS, NOT_EXPORTED, parse
from evo_core.features.screening import choose, screen
from tests.core.features.tables import sales, source_of


def derivatives(y):
    """Of the squared error, about the mean."""
    return np.arange(len(y)), (y.mean() - y)[:, None], np.ones((len(y), 1))


def test_ids_texts_and_dates_are_obvious_and_quantities_are_not():
    frame, signal = sales(2500)
    age = np.random.default_rng(0).integers(18, 90, 2500)
    source = source_of(frame.assign(age=age), signal + age / 20)
    found = {str(formula).replace(":rare", "") for formula in obvious(source)}
    assert {"text(remark)", "target(shop)", "target(item)", 'target("sold on":weekday)'} <= found
    assert "target(age)" not in found
    assert obvious(source_of(frame[["price", "area"]].assign(age=age), signal + age / 20)) == []


def test_a_quantity_of_few_values_is_no_id_however_much_it_tells():
    rng = np.random.default_rng(0)
    pixel = rng.integers(50, size=3000)
    source = source_of(pd.DataFrame({"pixel": pixel}), (pixel + 2.5 * rng.normal(size=3000) > 21) * 1)
    assert obvious(source) == []


def test_rare_cells_are_hashed_only_where_they_matter_and_are_allowed():
    rng = np.random.default_rng(0)
    thin, thick = (
        source_of(
            pd.DataFrame({"shop": [f"s{each}" for each in rng.integers(shops, size=1500)]}), rng.random(1500)
        )
        for shops in (500, 150)
    )
    assert parse("target(shop:rare)") in obvious(thin)
    assert parse("target(shop)") in obvious(thick)
    assert parse("target(shop)") in obvious(thin, set(KINDS) - NOT_EXPORTED)


@pytest.mark.parametrize("kinds", [set(KINDS), {"count", "group"}])
def test_proposals_are_new_varied_allowed_and_repeatable(kinds):
    source = source_of(*sales(400))
    parents = [*obvious(source), parse("ratio(price,area)"), parse("deviation(price;shop)")]
    first = propose(source, parents, [], 40, np.random.default_rng(0), kinds)
    assert first == propose(source, parents, [], 40, np.random.default_rng(0), kinds)
    second = propose(source, parents, first, 40, np.random.default_rng(0), kinds)
    assert len({*first, *second} - {*parents}) == 80
    assert {each.kind for each in first + second} == kinds - {"text", "effects", "rare"}
    assert all(
        each.fits(source.schema) and each.kinds <= kinds and parse(str(each)) == each for each in first
    )
    assert np.isfinite(screen(first, source, *derivatives(source.y))).all()


def test_screening_finds_what_was_planted_and_how_much_it_saves():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(1, 7, (6000, 4)), columns=list("abcd"))
    pair, triple = (
        rng.normal(size=(7, 7))[frame.a, frame.b],
        rng.normal(0, 0.5, (7, 7, 7))[frame.a, frame.b, frame.c],
    )
    y = (pair + triple + rng.normal(size=6000)).astype(float)
    source, formulas = (
        source_of(frame, y),
        [*map(parse, ["target(a,b)", "target(a,b:4)", "target(c,d)", "count(d)"])],
    )
    explained = pd.Series(y).groupby([frame.a, frame.b]).transform("mean").var() / 2
    assert screen(formulas, source, *derivatives(y))[[0, 3]] == pytest.approx([explained, 0], abs=0.02)
    chosen = choose(formulas, source, *derivatives(y), 5)
    assert [str(formula) for formula, _ in chosen] == ["target(a,b)", "target(a,b,c)"]


def test_nothing_is_chosen_for_a_target_of_noise():
    y = np.random.default_rng(0).normal(size=1500)
    source = source_of(sales(1500)[0], y)
    assert "target(item)" not in map(str, obvious(source))
    assert choose(propose(source, [], [], 80, np.random.default_rng(0)), source, *derivatives(y), 5) == []
