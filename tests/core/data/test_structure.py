"""Entities and dates: found unasked, and split by on request."""

import numpy as np
import pandas as pd
import pytest

from evo_core.data.preparation import split_keys, split_table
from evo_core.data.splits import SplitSettings, apart, folds, groups_in, positions, times_in
from evo_core.data.task import Task
from evo_core.io.settings import TableSettings
from evo_core.types import Record

ROWS = 1000


def task(**split):
    return Task(TableSettings(target="y"), SplitSettings(**split), Record(), 0)


def visits(**columns):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, ROWS)
    usual = {"age": age, "town": rng.choice(list("abcdefgh"), ROWS), "x": rng.normal(size=ROWS)}
    return pd.DataFrame({**usual, "y": age + rng.normal(size=ROWS), **columns})


def days(numbers):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(numbers, "D")


WHO = np.random.default_rng(1).integers(0, 150, ROWS)
OWN = np.random.default_rng(2).normal(size=150)[WHO]


@pytest.mark.parametrize(
    ("columns", "entity"),
    [
        ({}, None),
        ({"customer_id": WHO}, "customer_id"),
        ({"Kunde": WHO, "y": OWN > 0}, "Kunde"),
        ({"Kunde": [f"K{who}" for who in WHO], "y": OWN + visits()["x"]}, "Kunde"),
        ({"Kunde": WHO, "height": OWN}, "Kunde"),
        ({"price": WHO, "y": WHO > 70}, None),
        ({"status_id": WHO % 4}, None),
    ],
)
def test_a_repeated_entity_is_found(columns, entity):
    table, _ = split_table(task(), visits(**columns))
    assert (table.entity and table.schema.features[table.entity].name) == entity


def test_the_date_of_a_row_is_found_under_a_random_split():
    frame = visits(joined=days(WHO - 900), day=days(WHO), birthday=days(WHO + 1))
    assert split_table(task(), frame)[0].moment == 4
    assert split_table(task(), visits())[0].moment is None
    table, _ = split_table(task(time="day"), frame)
    assert table.moment is None and table.schema.features[4].name == "day"


@pytest.mark.parametrize(("day", "kept"), [(np.arange(ROWS) % 100, 0.6), (WHO + np.arange(ROWS) % 9, 0.95)])
def test_held_out_rows_are_both_later_and_of_other_groups(day, kept):
    asked = task(group="shop", time="day")
    table, parts = split_table(asked, visits(shop=WHO, day=days(day)))
    keys = split_keys(table, asked)[parts.train]
    assert len(parts.train) + len(parts.validation) > kept * ROWS
    assert (
        np.argsort(times_in(keys, asked.split), stable=True) == np.argsort(day[parts.train], stable=True)
    ).all()
    assert len(set(groups_in(keys, asked.split))) == len(set(WHO[parts.train]))
    position = positions(keys, asked.split, np.random.default_rng(0))
    inner = [apart(fold, keys, asked.split) for fold in folds(position, 3, in_time=True)]
    pairs = [(parts.train[fold.train], parts.train[fold.validation]) for fold in inner]
    for train, held in [(parts.train, parts.validation), *pairs]:
        assert day[train].max() < day[held].min() and not set(WHO[train]) & set(WHO[held])
