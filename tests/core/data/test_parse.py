import numpy as np
import pandas as pd
import pytest

from evo_core.data.inference import infer_schema
from evo_core.data.parse import parse_rows
from evo_core.errors import UserError
from evo_core.io.settings import ReadOptions, TableSettings
from evo_core.io.sources import read_source

TRAINING = pd.DataFrame(
    {"label": ["a", "b"] * 6, "body_mass": np.arange(12) / 2, "flat": 0, "zone": ["01", "2", "NA"] * 4}
)
SETTINGS = TableSettings(target="label", types={"zone": "categorical"}, not_missing="NA", missing="-9")
FEATURES = infer_schema(TRAINING, SETTINGS).schema.features


@pytest.fixture
def parse(tmp_path):
    def parse(content, **options):
        (path := tmp_path / "new.csv").write_text(content)
        return parse_rows(read_source(str(path), ReadOptions(**options)), FEATURES)

    return parse


def test_columns_match_by_name_and_new_categories_are_unknown(parse):
    values, notes = parse("zone,extra,Body Mass\n2,x,1.5\nmoon,x,-9\nNA,x,inf\n")
    np.testing.assert_array_equal(values, [[1.5, 1], [np.nan, np.nan], [np.nan, 2]])
    assert "infinite" in notes[0] and "'moon'" in notes[1]


@pytest.mark.parametrize("zones", [[1, 2], [1.0, 2.0], ["1", "2.0"], pd.Categorical([1, 2]), ["01", 2]])
def test_a_category_is_the_same_in_any_container(zones):
    values, notes = parse_rows(pd.DataFrame({"body_mass": None, "zone": zones}), FEATURES)
    assert (values[:, 1].tolist(), notes) == ([0, 1], [])


@pytest.mark.parametrize("content", ["a,1.5,0,2\n", "?,1.5,0,2\n", "1.5,0,2\n", "1.5,2\n"])
def test_a_headerless_file_may_lack_the_target(parse, content):
    assert parse(content)[0].tolist() == [[1.5, 1]]


def test_no_rows(parse):
    assert parse("body_mass,zone\n")[0].shape == (0, 2)


def test_a_marker_can_be_given_at_prediction(parse):
    assert np.isnan(parse("body_mass,zone\nheavy,2\n", missing="heavy")[0][0, 0])


def test_dates_keep_the_order_of_training():
    columns = infer_schema(
        pd.DataFrame({"day": ["13/01/1970", "01/03/1970"]}), TableSettings(), tidy=False
    ).schema.features
    for day in ["01/02/1970", "1970-02-01", pd.Timestamp("1970-02-01")]:
        assert parse_rows(pd.DataFrame({"day": [day]}), columns)[0].tolist() == [[31]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("mass,zone\n1,2\n", "lacks 1 column: 'body_mass'.*'mass'"),
        ("body_mass,zone\n1,2\nheavy,2\n", "Row 2 of column 'body_mass' holds 'heavy'"),
        ("body_mass,zone\n1,2\n2,2\n3,2\nheavy,\n", "Row 4 of column 'body_mass' holds 'heavy'"),
        ("body_mass,zone\nheavy,x\n1,2\n2,2\n3,2\n", "Row 1 of column 'body_mass' holds 'heavy'"),
        ("body_mass,zone\n1 lb,2\n2 lb,2\n", "'1 lb'"),
        ("5,1,2,7,3\n", "5 columns, but 4 or 3 or 2"),
    ],
)
def test_mistakes_are_named(parse, content, message):
    with pytest.raises(UserError, match=message):
        parse(content)
