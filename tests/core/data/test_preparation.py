"""Rows that are not what they seem: totals, copies, weights, and those without a label."""

import numpy as np
import pandas as pd
import pytest

from evo_core.data.copies import find_copies
from evo_core.data.inference import infer_schema
from evo_core.data.preparation import split_keys, split_table
from evo_core.data.splits import SplitSettings, folds, positions
from evo_core.data.totals import find_totals
from evo_core.errors import Fix, UserError, advice_as
from evo_core.families.interface import Task
from evo_core.io.settings import TableSettings
from evo_core.types import Record


def sales(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    units = rng.integers(5, 90, rows)
    price = rng.uniform(8, 12, rows).round(2)
    year = 2000 + np.arange(rows) // 5
    return pd.DataFrame({"year": year, "units": units, "price": price, "y": (units * price).round(2)})


def total(rows, label="Yhteensä"):
    sums = {
        "units": rows["units"].sum(),
        "price": round(rows["price"].mean(), 2),
        "y": rows["y"].sum().round(2),
    }
    return pd.DataFrame([{"year": label, **sums}])


def blocks(frame, edges):
    return [frame[start:stop] for start, stop in zip([0, *edges], [*edges, None], strict=True)]


PARTS = blocks(SALES := sales(), [7, 20, 21, 24, 40])
WITH_TOTALS = {
    "last": [SALES, total(SALES)],
    "unlabelled": [SALES, total(SALES, None)],
    "first": [total(SALES), SALES],
    "middle": [SALES[:30], total(SALES), SALES[30:]],
    "only the target": [SALES, total(SALES)[["y"]]],
    "rounded": [SALES, total(SALES).assign(y=lambda row: row["y"] + 0.02)],
    "subtotals": [each for part in PARTS for each in (part, total(part))],
    "and a total": [*(each for part in PARTS for each in (part, total(part))), total(SALES)],
    "subtotals above": [total(SALES), *(each for part in PARTS for each in (total(part), part))],
    "subtotals at the end": [SALES, *map(total, PARTS[:2]), total(SALES[20:]), total(SALES)],
}


@pytest.mark.parametrize("way", WITH_TOTALS)
def test_totals_are_found_by_their_arithmetic(way):
    table = infer_schema(pd.concat(WITH_TOTALS[way]), TableSettings(target="y"))
    np.testing.assert_array_equal(table.values, SALES.to_numpy())
    assert "of totals" in table.schema.notes[0]


def test_ordinary_rows_are_no_totals():
    rng, steps = np.random.default_rng(0), np.arange(200.0)[:, None]
    tables = [
        steps * [1, 0.1, 1000, 7],
        steps**2,
        2 ** steps[:25],
        np.cumsum(rng.integers(0, 99, (200, 3)), axis=0),
    ]
    for shape in [(rows, columns) for rows in (12, 100, 1000) for columns in (1, 2, 8)] * 5:
        tables += [
            rng.normal(size=shape).round(2),
            rng.integers(0, 100, shape),
            rng.lognormal(3, 2, shape).round(),
        ]
    assert not any(len(find_totals(table.astype(float))) for table in tables)


def notes(y):
    return " ".join(infer_schema(sales().assign(y=y), TableSettings(target="y")).schema.notes)


def test_a_wild_or_skewed_target_is_pointed_out():
    assert notes(SALES["y"]) == ""
    assert "far from all others, as in row 4" in notes(SALES["y"].mask(SALES.index == 3, -99999))
    skewed = notes(np.random.default_rng(0).lognormal(5, 4, 60))
    assert "model.target_transform: log" in skewed and "far from" not in skewed


def task(split=None, **data):
    return Task(TableSettings(target="y", **data), SplitSettings(**split or {}), Record(), 0)


def copied(times=4):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(100, 3))).add_prefix("x").assign(y=np.arange(100) % 5 == 0)
    frame = rows.loc[rows.index.repeat(times)].sample(frac=1, random_state=0)
    return frame.assign(row_id=np.arange(len(frame)), batch=frame.index % 50, when=np.arange(len(frame)))


@pytest.mark.parametrize("split", [{}, {"stratify": False}, {"time": "when"}, {"group": "when"}])
def test_copies_stay_on_one_side_of_every_split(split):
    frame, asked = copied(), task(split, drop=["batch"] if split.keys() - {"stratify"} else ["batch", "when"])
    table, parts = split_table(asked, frame)
    originals = frame.index.to_numpy()
    assert not set(originals[parts.train]) & set(originals[parts.validation])
    assert "300 duplicate rows" in table.schema.notes[-1] and len(parts.validation) == 80
    position = positions(split_keys(table, asked)[parts.train], asked.split, np.random.default_rng(1))
    for fold in folds(position, 4, "time" in split):
        assert not set(originals[parts.train][fold.train]) & set(originals[parts.train][fold.validation])
    if not split:
        assert table.values[parts.validation, -1].mean() == 0.2


def test_a_setting_lets_copies_part():
    frame = copied()
    table, parts = split_table(task({"copies": "ignore"}, drop=["batch", "when"]), frame)
    assert table.copies is None and set(frame.index[parts.train]) & set(frame.index[parts.validation])


def test_rows_that_are_equal_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    party = rng.integers(0, 2, (500, 1))
    votes = party ^ (rng.random((500, 16)) < 0.1)
    one_hot = np.eye(4)[rng.integers(0, 4, (400, 4))].reshape(400, -1)
    mostly_zero = rng.normal(size=(300, 4)) * (rng.random((300, 1)) < 0.6)
    for table in (rng.integers(0, 3, (5000, 5)), rng.random((3000, 12)) < 0.05, votes, one_hot, mostly_zero):
        assert find_copies(table.astype(float)) is None
    for table in (np.tile(votes, (2, 1)), np.tile(rng.integers(0, 3, (200, 10)), (3, 1))):
        assert find_copies(table.astype(float)) is not None


def test_the_test_rows_do_not_shape_the_columns():
    frame = sales().astype(float)
    table, parts = split_table(task(), frame)
    frame.iloc[parts.validation] = frame.iloc[parts.validation] * 1.37
    assert split_table(task(), frame)[0].schema.columns == table.schema.columns


def test_weights_and_unlabelled_rows():
    frame = sales().assign(w=[0, *[2.5] * 59]).astype({"units": object})
    frame.loc[[5, 6], "y"], frame.loc[6, "units"] = np.nan, "many"
    table = infer_schema(frame, TableSettings(target="y", weight="w"))
    assert [column.name for column in table.schema.features] == ["year", "units", "price"]
    assert table.weights.tolist() == [2.5] * 57 and table.rows[:5].tolist() == [1, 2, 3, 4, 7]
    expected = SALES.iloc[5:7, :3].to_numpy()
    expected[1, 1] = np.nan
    np.testing.assert_array_equal(table.unlabelled, expected)


@pytest.mark.parametrize("bad", [-1, np.inf, None, "heavy"])
def test_a_bad_weight_is_named(bad):
    with pytest.raises(UserError, match=r"Row 2 of column 'w'.*needs a weight"):
        infer_schema(sales().assign(w=[1, bad, *[1] * 58]), TableSettings(target="y", weight="w"))


def test_missing_values_by_column():
    frame = pd.DataFrame({"glucose": [0, 90, -9], "births": [0, 1, -9]})
    table = infer_schema(frame, TableSettings(missing={"glucose": 0, "*": -9}), tidy=False)
    np.testing.assert_array_equal(table.values, [[np.nan, 0], [90, 1], [np.nan, np.nan]])
    with pytest.raises(UserError, match="Did you mean 'glucose'"):
        infer_schema(frame, TableSettings(missing={"glucos": 0}), tidy=False)


def test_an_empty_column_is_not_left_out_on_request():
    found = infer_schema(sales().assign(void=None), TableSettings(drop=["void", "year"])).schema.notes
    assert found == ("Left out on request: 'year'.", "Column 'void' is ignored: it is empty.")


def test_the_test_rows_may_come_from_another_file(tmp_path):
    later = sales(10, seed=1).assign(w=np.arange(10))
    later.iloc[:, ::-1].to_csv(path := tmp_path / "test.csv", sep=";", decimal=",", index=False)
    table, parts = split_table(task({"test_source": str(path)}, weight="w"), SALES.assign(w=1))
    np.testing.assert_array_equal(table.values[parts.train], SALES)
    np.testing.assert_array_equal(table.values[parts.validation], later.iloc[1:, :4])
    assert (
        table.weights[parts.validation].tolist() == table.rows[parts.validation].tolist() == [*range(1, 10)]
    )


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_other_dataframes(library):
    frame = SALES.assign(town=["Ulm", None, "Bonn"] * 20, open=[True, False, None] * 20)
    module, columns = (
        pytest.importorskip(library),
        frame.astype(object).where(frame.notna(), None).to_dict("list"),
    )
    given = module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    np.testing.assert_array_equal(split_table(task(), given)[0].values, split_table(task(), frame)[0].values)


@pytest.mark.parametrize(
    ("style", "advice"),
    [
        ("command", "--set 'data.types.a b=numeric'"),
        ("config", "data={'types': {'a b': 'numeric'}}"),
        ("settings", "settings={'data.types.a b': 'numeric'}"),
        ("keyword", "use types={'a b': 'numeric'}"),
    ],
)
def test_advice_fits_where_it_is_read(style, advice):
    fix = Fix("keep it", "data.types.a b", ("numeric",))
    with pytest.raises(UserError) as raised, advice_as(style):
        raise UserError("It is an ID.", fix)
    assert advice in str(raised.value) and (raised.value.cause, raised.value.fixes) == (
        "It is an ID.",
        (fix,),
    )
