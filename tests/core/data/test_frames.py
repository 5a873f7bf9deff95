"""Records, and every type of column that other libraries have."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from evo_core.data.frames import to_pandas
from evo_core.data.inference import infer_schema
from evo_core.data.output import fill_holes, to_csv
from evo_core.data.parse import parse_records, parse_rows
from evo_core.errors import UserError
from evo_core.io.settings import ReadOptions, TableSettings
from evo_core.io.sources import read_source

WORDS, WHOLE, DAYS = ["a", "b"], [1, 4], [dt.date(2024, 1, 1), dt.date(2024, 1, 8)]
STAMPS = [dt.datetime(2024, 1, 1, 8, tzinfo=dt.UTC), dt.datetime(2024, 1, 8, 9, 30, tzinfo=dt.UTC)]
NAIVE = [stamp.replace(tzinfo=None) for stamp in STAMPS]
ARROW = [
    ([Decimal("1.25"), Decimal("3.10")], pa.decimal128(5, 2)),
    ([Decimal(1), Decimal(4)], pa.decimal256(50, 0)),
    *((WORDS, kind) for kind in (pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string()))),
    ([b"a", b"b"], pa.binary()),
    *((WHOLE, kind) for kind in (pa.int8(), pa.uint64(), pa.float32())),
    ([True, False], pa.bool_()),
    *((DAYS, kind) for kind in (pa.date32(), pa.date64())),
    (NAIVE, pa.timestamp("s")),
    (STAMPS, pa.timestamp("us", "Europe/Oslo")),
    ([dt.time(8), dt.time(9, 30)], pa.time64("us")),
    ([dt.timedelta(1), dt.timedelta(2, 5)], pa.duration("ms")),
    ([[1], [2, 3]], pa.list_(pa.int8())),
    ([{"k": 1}, {"k": 2}], pa.struct([("k", pa.int8())])),
]
PANDAS = [
    *((WORDS, kind) for kind in ("category", "string", object)),
    *((WHOLE, kind) for kind in ("UInt8", "Float32", "float16", "category", "Sparse[float]", "complex")),
    ([True, False], "boolean"),
    ([Decimal("1.25"), Decimal("3.10")], object),
    (DAYS, object),
    (NAIVE, "category"),
    (["2024-01", "2026-01"], "period[M]"),
    (["2024Q1", "2024Q3"], "period[Q]"),
    ([pd.Interval(0.0, 1.0), pd.Interval(1.0, 2.0)], "interval"),
    ([pd.Interval(0.0, 1.0), pd.Interval(1.0, 2.0)], "category"),
    ([dt.time(8), dt.time(9, 30)], object),
]
POLARS = [
    *((WORDS, kind) for kind in (pl.Categorical, pl.Enum(WORDS), pl.Object, pl.String)),
    *((WHOLE, kind) for kind in (pl.Object, pl.Int128, pl.UInt64)),
    ([Decimal("1.25"), Decimal("3.10")], pl.Decimal(5, 2)),
    (DAYS, pl.Date),
    ([dt.time(8), dt.time(9, 30)], pl.Time),
]
MAKERS = {
    "arrow": lambda cells, kind: pa.record_batch({"x": pa.array(cells, kind)}),
    "arrow-backed": lambda cells, kind: pa.table({"x": pa.array(cells, kind)}).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "pandas": lambda cells, kind: pd.DataFrame({"x": pd.Series(cells, dtype=kind)}),
    "polars": lambda cells, kind: pl.DataFrame({"x": pl.Series(cells, dtype=kind)}).lazy(),
}
CASES = zip(MAKERS, (ARROW, ARROW, PANDAS, POLARS), strict=True)


@pytest.mark.parametrize(
    ("maker", "two", "kind"), [(maker, *case) for maker, cases in CASES for case in cases], ids=str
)
def test_every_column_that_trains_is_also_parsed_and_filled(maker, two, kind):
    frame = to_pandas(MAKERS[maker]([*two * 20, None], kind))
    table = infer_schema(frame, TableSettings(), tidy=False)
    columns, (first, second) = table.schema.features, table.values[:2, 0]
    np.testing.assert_array_equal(table.values[:, 0], [first, second] * 20 + [np.nan])
    assert first != second and (two != WORDS or columns[0].categories == ("a", "b"))
    for rows in (slice(None), slice(-2, None)):
        np.testing.assert_array_equal(parse_rows(frame[rows], columns)[0], table.values[rows])
    guess = first + (second - first) / 3 if columns[0].kind == "numeric" else second
    for part in (frame, frame[-1:]):
        filled = fill_holes(part, columns, np.full((len(part), 1), guess))
        assert parse_rows(filled, columns)[0][-1, 0] == pytest.approx(guess, abs=abs(second - first) / 10)
        assert filled["x"].dtype == frame["x"].dtype or len(part) == 1 or columns[0].clock
        assert len(to_csv(filled).splitlines()) == len(part) + 1


TRAINING = pd.DataFrame(
    {
        "mass": ["1.5 kg", "3 kg"] * 5,
        "count": [1, 70] * 5,
        "day": ["31/01/2024", "02/03/2024"] * 5,
        "home.town": ["Ulm", "Bonn"] * 5,
        "open": [True, False] * 5,
    }
)
RECORD = {"mass": "2 kg", "count": 3, "day": "03/02/2024", "home.town": "ulm", "open": True}
CELLS = [
    None,
    np.nan,
    pd.NA,
    "",
    "?",
    2,
    2.5,
    np.float32(4),
    np.inf,
    True,
    "7",
    " Ulm",
    DAYS[0],
    NAIVE[1],
    10**400,
    [1],
]


def outcome(parse, rows, columns):
    try:
        values, notes = parse(rows, columns)
    except UserError as error:
        return str(error)
    return str(values.tolist()), len(notes)


@pytest.mark.parametrize("name", RECORD)
def test_a_record_is_read_as_a_row_of_a_frame(name):
    columns = infer_schema(TRAINING, TableSettings()).schema.features
    for cell in CELLS:
        record = RECORD | {name: cell}
        frame = pd.DataFrame([record], dtype=object)
        assert outcome(parse_records, [record], columns) == outcome(parse_rows, frame, columns), cell


def test_nested_uneven_and_incomplete_records():
    columns = infer_schema(TRAINING, TableSettings()).schema.features
    nested = {"mass": 2, "Count": 3, "day": "2024-02-03", "home": {"town": "Ulm"}, "open": True}
    expected = [2, 3, 19756, 1, 1]
    assert parse_records([nested], columns)[0].tolist() == [expected]
    np.testing.assert_array_equal(parse_records([RECORD, {}], columns)[0], [expected, [np.nan] * 5])
    with pytest.raises(UserError, match="lacks 4 columns"):
        parse_records([{"mass": 1}], columns)
    assert to_pandas(RECORD).shape == (1, 5) and to_pandas({"a": [1, 2]}).shape == (2, 1)


def test_a_long_id_stays_whole_beside_a_missing_one(tmp_path):
    records = [{"user": {"card": 2**60 + row}} for row in (1, 2)] + [{"user": {}, "x": 1}]
    (path := tmp_path / "table.json").write_text(json.dumps(records))
    schema = infer_schema(read_source(str(path), ReadOptions()), TableSettings(drop="x"), tidy=False).schema
    assert schema.features[0].categories == (str(2**60 + 1), str(2**60 + 2))
