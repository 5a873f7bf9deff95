"""A cell has one value, whatever the file's format and whichever rows are around it."""

import datetime as dt
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evo_core.data.inference import infer_schema
from evo_core.data.parse import parse_rows
from evo_core.data.schema import Column
from evo_core.errors import UserError
from evo_core.io.settings import ReadOptions, TableSettings
from evo_core.io.sources import read_source

HOUR = 1 / 24


def learn(cells, **options):
    table = infer_schema(pd.DataFrame({"x": cells}), TableSettings(**options), tidy=False)
    return table.schema, table.values[:, 0]


def parse(cells, schema):
    values, notes = parse_rows(pd.DataFrame({"x": cells}), schema.features)
    return values[:, 0].tolist(), " ".join(notes)


def day(*date):
    return (dt.date(*date) - dt.date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["USD 12.50", "USD 1,200.00", "-USD 3", "USD (4)"], [12.5, 1200, -3, -4]),
        (["12,50 EUR", "1.200,00 EUR"], [12.5, 1200]),
        (["KES 12.50", "KES 7"], [12.5, 7]),
        (["R$ 1.234,50", "R$ 2,00"], [1234.5, 2]),
        (["₹1,23,456.50", "₹12,34,56,789"], [123456.5, 123456789]),
        (["CHF 1'234.50", "CHF 2"], [1234.5, 2]),
        (["1.2K", "950", "3.4M", "2bn"], [1200, 950, 3.4e6, 2e9]),
        (["$1.5M", "$20k"], [1.5e6, 2e4]),
        (["Fr. 12.-", "Fr. 3.50", "Fr. 2-"], [12, 3.5, -2]),
        (["1,5 Mio. €", "900 €"], [1.5e6, 900]),
        (["80 m2", "65.5 m2"], [80, 65.5]),
        (["4.5 x10^9/L", "11 x10^9/L"], [4.5, 11]),
        (["1.5", "90+"], [1.5, 90]),
        (["6h00", "18h00"], [0.25, 0.75]),
        (["02JAN1970", "Sat, 3 Jan 1970 12:00:00 GMT"], [1, 2.5]),
        (["300 K", "310.5 K"], [300, 310.5]),
        (["<0.45", "1.5", "> 90", "≤2"], [0.45, 1.5, 90, 2]),
        (["<0.4 mg/L", "1.5 mg/L"], [0.4, 1.5]),
        (["18:00", "6:00 AM", "12:00 am", "12:00:00"], [0.75, 0.25, 0, 0.5]),
        (["1 days 12:00:00", "-1 days +18:00:00", "2 days, 6:00:00", "36:00"], [1.5, -0.25, 2.25, 1.5]),
        (["1h 30m", "45 min", "PT6H", "P1DT12H", "0"], [1.5 * HOUR, 0.75 * HOUR, 0.25, 1.5, 0]),
        (["45:00", "1:30:00"], [0.75 * HOUR, 1.5 * HOUR]),
        (["Jan 1970", "1st Feb 1970", "Mar 1, 1970 6:00 PM"], [0, 31, 59.75]),
    ],
)
def test_quantities_are_read_and_each_alone_gets_the_same_value(cells, values):
    schema, found = learn(cells)
    np.testing.assert_allclose(found, values, rtol=1e-12)
    assert [parse([cell], schema)[0][0] for cell in cells] == found.tolist()


@pytest.mark.parametrize("cells", [["<=50K", ">50K"], ["0", "1", "2", ">2"], ["INV 1023", "INV 1024"]])
def test_levels_and_codes_stay_categories(cells):
    assert learn(cells * 5)[0].features[0].kind == "categorical"


@pytest.mark.parametrize(
    ("spell", "cause"),
    [
        (lambda n: f"{['USD', 'EUR'][n % 2]} {n}.50", "different units"),
        (lambda n: f"{n}-{n + 5}", "no single number"),
        (lambda n: f"{n // 12 + 3}'{n % 12}\"", "no single number"),
        (lambda n: f"Ann {n}", "as in an ID"),
        (lambda n: f"{n * 37:05}", "leading zeros"),
    ],
)
def test_what_is_no_quantity_gets_its_real_cause(spell, cause):
    frame = pd.DataFrame({"x": [spell(n) for n in range(50)], "z": np.arange(50) % 3})
    assert cause in " ".join(infer_schema(frame, TableSettings()).schema.notes)


@pytest.mark.parametrize(
    "years", [range(1935, 2006), range(1940, 1966), range(1995, 2021), range(2015, 2033)]
)
def test_two_digit_years_are_settled_by_their_column(years):
    schema, values = learn([f"06/15/{year % 100:02}" for year in years])
    assert values.tolist() == [day(year, 6, 15) for year in years]
    assert f"{years[0]} to {years[-1]}" in schema.notes[0]
    assert parse([f"06/07/{years[0] % 100:02}"], schema)[0] == [day(years[0], 6, 7)]


def test_the_century_does_not_depend_on_the_clock(monkeypatch):
    class Later(dt.date):
        today = classmethod(lambda cls: cls(2071, 1, 1))

    cells = [f"06/15/{year}" for year in range(50, 66)]
    expected = learn(cells)[0]
    monkeypatch.setattr(dt, "date", Later)
    assert learn(cells)[0] == expected and "1950 to 1965" in expected.notes[0]


def test_the_century_can_be_given_or_come_from_four_digit_years():
    assert learn(["15.06.10", "15.06.12"], last_year=1950)[1][0] == day(1910, 6, 15)
    assert parse(["15.06.50"], learn(["1945-01-01", "1990-01-01"])[0])[0] == [day(1950, 6, 15)]


def test_a_file_that_plainly_differs_is_read_its_own_way(tmp_path):
    schema, _ = learn(["1.000,5", "0,25", "9.000"])
    (path := tmp_path / "new.tsv").write_text("x\tversion\n7.500\t1.2\n")
    assert parse_rows(read_source(str(path), ReadOptions()), schema.features)[0].tolist() == [[7500]]
    path.write_text("x\tversion\n7.500\t1\n0.25\t1\n")
    assert parse_rows(read_source(str(path), ReadOptions()), schema.features)[0].tolist() == [[7.5], [0.25]]
    values, note = parse(["01/02/1970", "01/13/1970"], learn(["13/01/1970", "01/03/1970"])[0])
    assert values == [1, 12] and "month comes first" in note


def test_percentages_and_fractions():
    percent, fractions = learn(["5%", "95%"])[0], learn([0.05, 0.95])[0]
    assert parse(["80%"], fractions) == ([0.8], "")
    assert parse([80], percent) == ([80], "")
    assert "multiply them by 100" in parse([0.8], percent)[1]
    with pytest.raises(UserError, match="'80%', which is not a number without a unit"):
        parse(["80%"], learn([5, 95])[0])


def test_an_opendocument_percentage(tmp_path):
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    cells = [
        '"string"><text:p>x</text:p>',
        '"percentage" office:value="0.8">',
        '"percentage" office:value="0.07">',
    ]
    row = "<table:table-row><table:table-cell office:value-type={}</table:table-cell></table:table-row>"
    sheet = f'<table:table table:name="S">{"".join(map(row.format, cells))}</table:table>'
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        body = f"<office:body><office:spreadsheet>{sheet}</office:spreadsheet></office:body>"
        book.writestr("content.xml", f"<office:document-content {spaces}>{body}</office:document-content>")
    assert read_source(str(path), ReadOptions())["x"].tolist() == ["80%", "7%"]


def test_values_far_outside_the_training_range_get_a_note():
    schema, _ = learn([10, 20])
    assert parse([1, 29], schema)[1] == ""
    assert "Row 2 of 'x' holds 31, and training went from 10 to 20" in parse([15, 31], schema)[1]


@pytest.mark.parametrize("cells", [[3, 3], ["a", "a"]])
def test_a_constant_column_is_not_looked_at(cells):
    schema, values = learn(cells)
    assert parse([900, None], schema) == (values.tolist(), "")


def test_nor_is_an_empty_column_or_the_value_of_a_flag():
    np.testing.assert_array_equal(parse(["red", 7], learn([None, None])[0])[0], [np.nan] * 2)
    np.testing.assert_array_equal(parse([900, None], learn([1, None])[0])[0], [1, np.nan])


def test_a_date_that_a_spreadsheet_saved_as_a_number():
    schema, _ = learn(["2020-01-01", "2023-01-01"])
    values, note = parse([44683], schema)
    assert values == [day(2022, 5, 2)] and "spreadsheet" in note
    with pytest.raises(UserError, match="not a date"):
        parse([12345], schema)


@pytest.mark.parametrize("rows", [1, 50])
def test_the_training_range_settles_a_comma(rows):
    values, note = parse(["7,500"] * rows, learn(["7000,5", "8000,5"])[0])
    assert values == [7500] * rows and "data.decimal" in note


def test_a_format_1_column_reads_a_workbooks_percent_as_it_did(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x"], [0.8]):
        book.active.append(row)
    book.active["A2"].number_format = "0%"
    book.save(path := tmp_path / "new.xlsx")
    columns = [Column(name="x", kind="numeric")]
    assert parse_rows(read_source(str(path), ReadOptions()), columns)[0].tolist() == [[0.8]]


RNG, ROWS = np.random.default_rng(0), 40
TYPED = pd.DataFrame(
    {
        "grams": RNG.integers(1000, 9999, ROWS),
        "ratio": RNG.integers(1000, 9999, ROWS) / RNG.choice([100, 1000], ROWS),
        "share": RNG.integers(1, 99, ROWS),
        "born": pd.Timestamp("1940-01-01") + pd.to_timedelta(RNG.integers(0, 20000, ROWS), "D"),
        "wait": pd.to_timedelta(RNG.integers(1, 1400, ROWS), "min"),
        "town": RNG.choice(["Köln", "Bonn", "Ulm"], ROWS),
    }
)
GERMAN = TYPED.assign(
    grams=TYPED["grams"].map("{:,}".format).str.replace(",", "."),
    ratio=TYPED["ratio"].astype(str).str.replace(".", ","),
    share=TYPED["share"].map("{} %".format),
    born=TYPED["born"].dt.strftime("%d/%m/%y"),
    wait=(pd.Timestamp(0) + TYPED["wait"]).dt.strftime("%H:%M"),
)


def save_workbook(rows, path):
    with pd.ExcelWriter(path) as writer:
        rows.assign(share=rows["share"] / 100, wait=(pd.Timestamp(0) + rows["wait"]).dt.time).to_excel(
            writer, index=False
        )
        for cell in writer.book.active["C"]:
            cell.number_format = "0%"


SAVED = {
    "as trained.csv": lambda rows, path: GERMAN.iloc[rows].to_csv(
        path, sep=";", index=False, encoding="cp1252"
    ),
    "utf-8.tsv.gz": lambda rows, path: GERMAN.iloc[rows].to_csv(path, sep="\t", index=False),
    "plain.csv": lambda rows, path: TYPED.iloc[rows].to_csv(path, index=False),
    "typed.parquet": lambda rows, path: TYPED.iloc[rows].to_parquet(path),
    "typed.jsonl": lambda rows, path: TYPED.iloc[rows].to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "typed.xlsx": lambda rows, path: save_workbook(TYPED.iloc[rows], path),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    SAVED["as trained.csv"](slice(None), path := tmp_path_factory.mktemp("formats") / "train.csv")
    table = infer_schema(read_source(str(path), ReadOptions(encoding="cp1252")), TableSettings())
    np.testing.assert_array_equal(table.values, infer_schema(TYPED, TableSettings()).values)
    return table, path.parent


@pytest.mark.parametrize("name", SAVED)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(rows=st.lists(st.integers(0, ROWS - 1), min_size=1, max_size=3) | st.just(list(range(ROWS))))
def test_any_rows_in_any_format_get_the_values_of_training(trained, name, rows):
    table, folder = trained
    SAVED[name](rows, folder / name)
    frame = read_source(str(folder / name), ReadOptions(), like=table.schema.dialect)
    np.testing.assert_array_equal(parse_rows(frame, table.schema.features)[0], table.values[rows])
