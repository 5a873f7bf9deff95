import csv
import io

import numpy as np
import pandas as pd
import pytest

from evo_core.data.frames import prediction_frame
from evo_core.data.inference import infer_schema
from evo_core.data.output import fill_holes, to_csv
from evo_core.data.schema import Column, Schema
from evo_core.io.settings import ReadOptions, TableSettings
from evo_core.io.sources import read_source


def test_only_holes_change(tmp_path):
    (path := tmp_path / "holes.csv").write_text(
        "id;mass;zone;day\n007;1,50;moon;13.01.1970\n?;NA;?;\n009;2;01;14.01.1970\n"
    )
    columns = [
        Column(name="day", kind="numeric", date_format="%Y-%m-%d"),
        Column(name="mass", kind="numeric"),
        Column(name="zone", kind="categorical", categories=("01", "02")),
    ]
    frame = read_source(str(path), ReadOptions())
    assert fill_holes(frame, columns, np.tile([1.8, 2.25, 1], (3, 1))).to_numpy().tolist() == [
        ["007", "1,50", "moon", "13.01.1970"],
        ["?", "2,25", "02", "03.01.1970"],
        ["009", "2", "01", "14.01.1970"],
    ]
    assert frame["mass"][1] == "NA"


def test_a_users_frame_keeps_its_dtypes_and_index():
    def frame(last):
        return pd.DataFrame(
            {
                "float": np.array([0.5, last and 1], dtype=np.float32),
                "int": pd.array([5, last and 1], dtype="Int64"),
                "flag": pd.array([False, last and True], dtype="boolean"),
                "kind": pd.Categorical([3, last and 4], categories=[3, 4]),
                "text": ["a", last and "b"],
                "day": pd.to_datetime(["1970-01-05", last and "1970-01-02"]),
            }
        ).set_axis([9, 9])

    table = infer_schema(frame(True), TableSettings(), tidy=False)
    pd.testing.assert_frame_equal(fill_holes(frame(None), table.schema.features, table.values), frame(True))


def test_a_fraction_is_not_cut_to_fit_an_integer_column():
    frame = pd.DataFrame({"x": pd.array([1, None], dtype="Int64")})
    assert fill_holes(frame, [Column(name="x", kind="numeric")], np.full((2, 1), 2.5))["x"].tolist() == [
        1,
        2.5,
    ]


def written(cell):
    return list(csv.reader(io.StringIO(to_csv(pd.DataFrame({cell: [cell], "n": [-1.5]})))))


@pytest.mark.parametrize("cell", ["+", "-", "+/-", "-1", "+1", "-1,5", "-2e-3", "-5%", "<=50K", "01", "a=b"])
def test_labels_come_out_as_spelt(cell):
    assert written(cell) == [[cell, "n"], [cell, "-1.5"]]


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=A1", "=A1\nb"])
def test_formulas_stay_text(cell):
    assert written(cell) == [["'" + cell, "n"], ["'" + cell, "-1.5"]]


def test_a_carriage_return_starts_no_row():
    assert written("a\r=1")[1] == ["a\n=1", "-1.5"]


TRAINED = pd.DataFrame({"flag": [0, 1], "visits": [2, 9], "cost": [0.0, 9.5], "ill": [False, True]})


@pytest.mark.parametrize("nothing", [None, np.nan])
def test_filled_cells_are_possible_values_even_in_one_row(nothing):
    columns = infer_schema(TRAINED, TableSettings(), tidy=False).schema.features
    filled = fill_holes(
        pd.DataFrame([dict.fromkeys(TRAINED, nothing)]), columns, np.array([[1.3, 4.4, -0.2, 1]])
    )
    assert filled.iloc[0].tolist() == [1, 4, 0, True]
    assert filled["ill"].dtype == bool and all(dtype.kind in "if" for dtype in filled.dtypes.iloc[:3])


@pytest.mark.parametrize("labels", [[False, True], [3, 7], [0.0, 1.0], ["0", "1"], pd.Categorical([3, 7])])
def test_labels_come_back_in_their_type(labels):
    frame = pd.DataFrame({"x": [1, 2], "y": labels})
    schema = infer_schema(frame, TableSettings(target="y"), tidy=False).schema
    predicted = prediction_frame(schema, frame, np.eye(2), np.arange(2))["y"].tolist()
    assert [(type(label), label) for label in predicted] == [
        (type(label), label) for label in frame["y"].tolist()
    ]


@pytest.mark.parametrize(
    ("spelt", "labels"),
    [(("0", "1"), [0, 1]), (("FALSE", "TRUE"), [False, True]), (("01", "2"), ["01", "2"])],
)
def test_a_text_files_labels_are_typed_by_their_spelling_and_written_as_spelt(spelt, labels):
    target = Column(name="y", kind="categorical", categories=spelt)
    schema = Schema(features=(Column(name="x", kind="numeric"),), targets=(target,))
    predicted = prediction_frame(schema, pd.DataFrame({"x": [1, 2]}), np.eye(2), np.arange(2))
    assert predicted["y"].tolist() == labels
    assert tuple(line.split(",")[0] for line in to_csv(predicted).splitlines()[1:]) == spelt


def test_a_filled_file_keeps_its_separator_and_decimal_mark(tmp_path):
    columns = [Column(name=name, kind="numeric", decimal=".") for name in "ab"]
    (path := tmp_path / "rows.csv").write_text("a;b\n1,5;\n;3\n")
    filled = fill_holes(read_source(str(path), ReadOptions()), columns, np.full((2, 2), 2.5))
    assert to_csv(filled) == "a;b\n1,5;2,5\n2,5;3\n"
