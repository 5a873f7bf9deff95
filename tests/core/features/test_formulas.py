import numpy as np
import pytest

from evo_core.features.formulas import Arithmetic, Effects, Group, Part, Target, Text, parse
from tests.core.features.tables import sales, source_of


@pytest.mark.parametrize("other", ["a", "b, c", "words"])
@pytest.mark.parametrize("name", ["", "8", "words", "rare", "価格", "a:words", 'a "b"\\', ",;:*()\n", " "])
def test_any_column_names_survive_the_string(name, other):
    key = (Part(column=name, how=8), Part(column=other))
    for formula in (
        Text(column=name),
        Text(column=name, only_words=True),
        Target(key=key),
        Group(column=other, statistic="mean", key=key),
        Arithmetic(operator="ratio", operands=(name, other)),
        Effects(keys=(key, key[:1])),
    ):
        assert parse(str(formula)) == formula


def test_the_order_of_a_key_does_not_matter():
    assert {str(parse("target(b:4,a)")), str(parse("target(a,b:4)"))} == {"target(a,b:4)"}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "target()",
        "target(a",
        "median(a)",
        "count(a,b,c,d,e)",
        "count(a:1)",
        "ratio(a)",
        "text(a,b)",
        "mean(a)",
    ],
)
def test_what_is_no_formula_is_refused(text):
    with pytest.raises(ValueError):
        parse(text)


def test_a_formula_knows_which_tables_it_fits():
    schema = source_of(sales(60)[0], np.arange(60) % 2).schema
    fitting = ["text(remark)", 'target("sold on":month,shop:rare)', "mean(price;shop)", "ratio(price,area)"]
    others = [
        "text(shop)",
        "count(gone)",
        "count(price:month)",
        "count(shop:4)",
        "mean(shop;area)",
        "sum(area,shop)",
    ]
    assert [text for text in fitting + others if parse(text).fits(schema)] == fitting
