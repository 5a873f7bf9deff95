"""Drift is found where it was planted, and nowhere else."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from evo_core.data.frames import texts_of
from evo_core.data.inference import infer_schema
from evo_core.data.parse import parse_rows
from evo_core.data.privacy import measured, pooled
from evo_core.io.settings import TableSettings
from evo_core.tabular.drift import compare, summarise

WORDS = np.array([f"w{number}x" for number in range(3000)])


def orders(rows, seed, start=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "serial": start + np.arange(rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(start + np.arange(rows), "h"),
            "amount": rng.lognormal(size=rows),
            "items": rng.poisson(0.5, rows),
            "colour": rng.choice(["red", "green", "blue"], rows, p=[0.7, 0.27, 0.03]),
            "customer": [f"c{number}" for number in rng.integers(1000, size=rows)],
            "remark": [" ".join(each) for each in WORDS[rng.zipf(1.3, (rows, 6)) % 3000]],
            "gappy": np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows)),
        }
    )


@cache
def judge(rows):
    types = {"remark": "text", "customer": "categorical", "serial": "numeric"}
    table, every = infer_schema(orders(rows, 0), TableSettings(types=types), tidy=False), np.arange(rows)
    table = measured(pooled(table, every), every, False)
    columns = table.schema.features
    summaries = summarise(columns, table.values, table.texts, np.random.default_rng(0))

    def drift(new):
        found = compare(summaries, columns, parse_rows(new, columns)[0], texts_of(new, table.schema))
        return pd.DataFrame(found, [column.name for column in columns])

    return drift


@pytest.mark.parametrize("trained", [40, 5000])
@pytest.mark.parametrize("given", [1, 30, 5000])
def test_later_rows_of_the_same_kind_raise_no_alarm(trained, given):
    found = judge(trained)(orders(given, 1, start=trained))
    assert len(found) == 8 and not found["drifted"].any()


CHANGES = {
    "shifted": ("amount", lambda cells: cells * 1.8, "above"),
    "spread": ("gappy", lambda cells: cells * 2, "of rows in training"),
    "below its least value": ("items", lambda cells: cells.replace(0, -1), "below 0: 0% of rows"),
    "newly missing": (
        "amount",
        lambda cells: cells.mask(cells.index % 10 == 0),
        "missing: 0% of rows in training, 10% now",
    ),
    "renamed": ("colour", lambda cells: cells.replace("green", "lime"), "rare or new: 0%"),
    "other shares": ("colour", lambda cells: cells.replace({"red": "green", "green": "red"}), "'green'"),
    "other customers": ("customer", lambda cells: cells + "0000", "rare or new"),
    "another language": ("remark", lambda cells: cells.str.replace("w", "v"), "familiar words"),
    "cut short": ("remark", lambda cells: cells.str[:12], "length"),
    "dates lost": ("day", lambda cells: cells.mask(cells.index % 3 == 0), "missing"),
    "dates reset": ("day", lambda cells: cells - pd.Timedelta(days=9000), "up to 2020-01"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_found_in_its_column_alone(name):
    (column, change, words), new = CHANGES[name], orders(500, 2, start=5000)
    found = judge(5000)(new.assign(**{column: change(new[column])}))
    assert found.index[found["drifted"]].tolist() == [column] and words in found.loc[column, "change"]


def test_the_p_value_is_fishers_times_the_bins_tried():
    before, new = orders(5000, 0)["colour"], orders(200, 3).assign(colour=["red"] * 110 + ["green"] * 90)
    tails = [
        fisher_exact(
            [[(each == colour).sum(), (each != colour).sum()] for each in (before, new["colour"])], side
        )[1]
        for colour in ("red", "green", "blue")
        for side in ("less", "greater")
    ]
    assert judge(5000)(new).loc["colour", "p_value"] == pytest.approx(6 * 2 * min(tails))
