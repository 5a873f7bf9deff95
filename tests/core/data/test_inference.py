from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from evo_core.data.inference import describe, infer_schema
from evo_core.data.schema import Schema
from evo_core.errors import UserError
from evo_core.io.settings import TableSettings

ROWS = 40
NUMBERS = [f"{row * 7 % 41}.5" for row in range(ROWS)]


def cycle(cells):
    return (list(cells) * ROWS)[:ROWS]


def table_with(columns, aside=(), **settings):
    frame = pd.DataFrame({"base": NUMBERS, "y": cycle("ab"), **columns})
    return infer_schema(frame, TableSettings(**{"target": "y", **settings}), aside=aside)


def column_of(cells, **settings):
    """The column `x`, its first values and the table's notes."""
    table = table_with({"x": cycle(cells)}, **settings)
    return table.schema.features[1], table.values[: len(cells), 1], " ".join(table.schema.notes)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["01", "2e1", " 3 ", "?"], [1, 20, 3, np.nan]),
        (["\u22121", "\uff12", "3-", "1\xa0234.5"], [-1, 2, -3, 1234.5]),
        (["5 kg", "6.5 kg", ""], [5, 6.5, np.nan]),
        (["5%", "6,5%"], [5, 6.5]),
        ([1, "2.5", Decimal("3.5"), None], [1, 2.5, 3.5, np.nan]),
        (["1", "inf", "2", "-Infinity"], [1, np.nan, 2, np.nan]),
        (["1970-01-02", "1970-01-03T13:00:00+01:00", "NA"], [1, 2.5, np.nan]),
        (["02/01/1970", "13/01/1970 12:00"], [1, 12.5]),
        (["1/2/1970", "1/13/1970"], [1, 12]),
        (["02.01.1970", "3 Jan 1970", "January 4, 1970"], [1, 2, 3]),
    ],
)
def test_numbers_and_dates(cells, values):
    column, found, _ = column_of(cells)
    assert column.kind == "numeric"
    np.testing.assert_array_equal(found, values)


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["None", "none", "-", "?", ""], ("-", "None", "none")),
        (["EU", "NA", "APAC"], ("APAC", "EU", "NA")),
        (["YES", "NA", "NO"], ("NO", "YES")),
        (["2", "10", "4", "5more"], ("2", "4", "10", "5more")),
        (["TRUE", "FALSE", "TRUE", True], ("FALSE", "TRUE")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["caf\xe9", "caf\xe9 ", "cafe\u0301", "tea"], ("caf\xe9", "tea")),
        (["yes"] * 20 + ["Yes.", "no"], ("no", "yes")),
        (["1st", "2nd", "3rd"], ("1st", "2nd", "3rd")),
        (["1_2", "3_4"], ("1_2", "3_4")),
        ([[1], [2]], ("[1]", "[2]")),
        (["x", ""], ("x",)),
    ],
)
def test_categories(cells, categories):
    assert column_of(cells)[0].categories == categories


@pytest.mark.parametrize(
    "cells", [[*NUMBERS[:39], "oops"], [*"01" * 19, "1", "oops"], [*NUMBERS[:15], *["oops"] * 25]]
)
def test_a_stray_word_is_an_error_with_two_fixes(cells):
    row = cells.index("oops") + 1
    with pytest.raises(UserError, match=f"Row {row} of column 'x' holds 'oops'.*data.missing.*data.types.x"):
        column_of(cells)
    assert np.isnan(column_of(cells, missing="oops")[1][-1])
    assert "oops" in column_of(cells, types={"x": "categorical"})[0].categories


@pytest.mark.parametrize(
    "cells",
    [
        ["1"] * 38 + ["2-10", "11-100"],
        ["1", "2"] * 19 + ["Over 100", "3 to 5"],
        [*NUMBERS[:15], "V57", "V45.1", "E909", "V10", "E878"],
    ],
)
def test_ranges_and_codes_among_numbers_are_categories(cells):
    assert set(column_of(cells)[0].categories) == set(cells)


def test_a_name_may_differ_in_case_where_only_one_column_fits():
    assert table_with({"SPEND": NUMBERS}, target="spend").schema.targets[0].name == "SPEND"
    with pytest.raises(UserError, match="no column 'spend'"):
        table_with({"SPEND": NUMBERS, "Spend": NUMBERS}, target="spend")


def test_judgements_are_noted():
    assert "mixes numbers with words, as in row 4" in column_of(["0", "1", "2", "3+"])[2]
    assert "'N/A' counts as missing" in column_of(["a", "b", "N/A"])[2]
    assert "infinite" in column_of([1.0, 2.0, np.inf])[2]


def test_markers_can_be_added_and_taken_away():
    np.testing.assert_array_equal(column_of([1, -999.0, 2], missing=-999)[1], [1, np.nan, 2])
    assert column_of(["a", "N/A"], not_missing="N/A")[0].categories == ("a", "N/A")


def test_unclear_dates_need_the_option():
    cells = ["01/02/1970", "01/03/1970"]
    with pytest.raises(UserError, match=r"'01/02/1970'.*data\.day_first"):
        column_of(cells)
    assert [column_of(cells, day_first=first)[1][0] for first in (True, False)] == [31, 1]


def test_ids_and_flat_columns_are_ignored_but_real_features_are_not():
    counter = np.arange(ROWS)
    useless = {"id": counter * 3, "PassengerId": counter, "Unnamed: 0": counter, "index": counter + 1}
    useless |= {"name": [f"Ann {row}" for row in counter], "flat": 1, "void": None}
    real = {"year": 1980 + counter, "age": counter, "lipid": counter * 3, "price_index": counter + 100}
    real |= {"shop_id": counter % 3, "day": pd.date_range("2024-01-01", periods=ROWS)}
    schema = table_with(useless | real).schema
    assert [column.name for column in schema.features] == ["base", *real]
    assert all(f"{name!r} is ignored" in " ".join(schema.notes) for name in useless)
    assert len(table_with({"id": counter}, types={"id": "numeric"}).schema.features) == 2


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (["01", "1", "02"], "auto", ("01", "1", "02")),
        (["1.0", "0.0"], "auto", ("0.0", "1.0")),
        ([0.0, 1.0, np.inf], "auto", ("0", "1")),
        ([0.5, 1.5], "classification", ("0.5", "1.5")),
        ([0.5, 1.5], "auto", ()),
        (range(15), "auto", ()),
        ([0, 1], "regression", ()),
    ],
)
def test_task(labels, task, classes):
    schema = table_with({"y": cycle(labels)}, task=task).schema
    assert schema.targets[0].categories == classes
    assert schema.task == ("classification" if classes else "regression")


def test_several_targets_or_none():
    assert (
        table_with({"y": cycle([0, 1]), "z": cycle([1, 2, 3])}, target=["y", "z"]).schema.task == "regression"
    )
    assert table_with({}, target=()).schema.task == "completion"


def test_unlabelled_rows_go_and_rare_classes_stay():
    table = table_with({"y": ["?", "rare", *"ab" * 19]})
    assert table.rows.tolist() == list(range(1, ROWS))
    assert "1 row with no 'y'" in table.schema.notes[0] and "'rare'" in table.schema.notes[1]


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({}, {"target": "bass"}, "Did you mean 'base'"),
        ({}, {"types": {"bse": "numeric"}}, "data.types.*Did you mean 'base'"),
        ({}, {"drop": "base"}, "no usable feature"),
        ({}, {"drop": "y"}, "both"),
        ({}, {"target": ["y", "base"]}, "Several targets"),
        ({}, {"task": "regression"}, "not a number"),
        ({"y": "a"}, {}, "only one class"),
        ({"y": 1.5}, {}, "nothing to learn"),
        ({"y": [*"ab" * 4, *[""] * 32]}, {}, "8 labelled rows"),
        ({"y": NUMBERS}, {"task": "classification"}, "class of its own"),
    ],
)
def test_hopeless_tables(columns, settings, message):
    with pytest.raises(UserError, match=message):
        table_with(columns, **settings)


def test_too_many_classes():
    frame = pd.DataFrame({"x": range(202), "y": [f"k{row // 2}" for row in range(202)]})
    with pytest.raises(UserError, match="101 classes; the limit is 100"):
        infer_schema(frame, TableSettings(target="y"))


def test_aside_columns_become_ranks():
    columns = {"n": cycle(["10", "9"]), "t": cycle(["01.02.2024", "15.01.2024"]), "g": cycle(["b", "7", "a"])}
    table = table_with(columns, aside=list(columns))
    assert [ranks[:3].tolist() for ranks in table.aside.values()] == [[1, 0, 1], [1, 0, 1], [2, 0, 1]]
    assert len(table.schema.features) == 1
    with pytest.raises(UserError, match="Row 2 of column 'g'"):
        table_with({"g": cycle(["a", ""])}, aside=["g"])


def test_any_dtypes_and_the_frame_stays_as_it_was():
    frame = pd.DataFrame(
        {
            0: pd.array([1, None, 3], dtype="Int64"),
            ("a", 1): pd.array([True, None, False], dtype="boolean"),
            "kind": pd.Categorical([10, None, 9], categories=[11, 10, 9]),
            "when": pd.to_datetime(["1970-01-02 01:00", None, "1970-01-03 01:00"]).tz_localize("Etc/GMT-1"),
            "wait": pd.to_timedelta([24, None, 12], unit="h"),
            "text": pd.array(["b", None, "a"], dtype="string"),
            "void": np.nan,
        }
    ).set_axis([7, 7, 2])
    before = frame.copy()
    table = infer_schema(frame, TableSettings(), tidy=False)
    expected = [[1, 1, 1, 1, 1, 1, np.nan], [np.nan] * 7, [3, 0, 0, 2, 0.5, 0, np.nan]]
    np.testing.assert_array_equal(table.values, expected)
    pd.testing.assert_frame_equal(frame, before)
    assert not frame.attrs
    assert Schema.model_validate_json(table.schema.model_dump_json()) == table.schema


def test_row_order_does_not_change_the_columns():
    frame = pd.DataFrame({"x": cycle(["b", "a", "B"]), "y": cycle(["1.0", "1", "2", "2"])})
    forward, backward = (infer_schema(rows, TableSettings(target="y")) for rows in (frame, frame[::-1]))
    assert forward.schema.columns == backward.schema.columns


def test_describe():
    assert describe(table_with({}).schema) == [("base", "numeric"), ("y", "target, 2 classes: 'a', 'b'")]


@pytest.mark.parametrize("setting", [{"encoding": "klingon"}, {"separator": ";;"}, {"blank": 1}])
def test_bad_settings(setting):
    with pytest.raises(ValidationError):
        TableSettings(**setting)
