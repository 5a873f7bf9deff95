import numpy as np
import pytest

from evo_core.data.inference import infer_schema
from evo_core.errors import UserError
from evo_core.io import limits
from evo_core.io.settings import ReadOptions, TableSettings
from evo_core.io.sources import read_source

HEADER = ["weight", "city", "income", "label"]
ROWS = [
    [f"{60 + 1.25 * row:.2f}", ["None", "São Paulo"][row % 2], str(1200 * row - 2400), "+-"[row % 3 == 0]]
    for row in range(12)
]
ROWS[4][0] = ""
EXPECTED = np.array([[60 + 1.25 * row, row % 2, 1200 * row - 2400, row % 3 == 0] for row in range(12)])
EXPECTED[4, 0] = np.nan


def text(separator=",", header=HEADER, cell=str, end="\n"):
    rows = [header] * bool(header) + [list(map(cell, row)) for row in ROWS]
    return "".join(separator.join(row) + end for row in rows)


def income(spelling):
    return lambda cell: spelling(int(cell)) if cell.lstrip("-").isdigit() else cell


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_source(str(path), ReadOptions(**options))

    return read


SAVED_AS = {
    "clean": text(),
    "tabs": text("\t"),
    "pipes": text("|"),
    "spaces after commas": text(", "),
    "BOM and CRLF": "\ufeff" + text(end="\r\n"),
    "CR": text(end="\r"),
    "all quoted": text(cell=lambda cell: f'"{cell}"'),
    "decimal commas": text(";", cell=lambda cell: cell.replace(".", ",")),
    "quoted decimal commas": text(cell=lambda cell: f'"{cell.replace(".", ",")}"'),
    "thousands commas": text(cell=income(lambda number: f'"{number:,}"')),
    "thousands points": text(";", cell=income("{:,}".format)).translate(str.maketrans(".,", ",.")),
    "brackets": text(cell=income(lambda number: f"({-number})" if number < 0 else str(number))),
    "currency": text(cell=income(lambda number: f"${number}".replace("$-", "-$"))),
    "separator hint": "sep=;\n" + text(";"),
    "trailing separators": text(end=",\n"),
    "title": "Survey, 2024\n\n" + text(),
    "padded title": "Survey,,,\nRows:,12,,\n,,,\n" + text(),
    "notes across": "Survey of towns,made in May,by Ann Lee,all rows checked\n" + text(),
    "notes in pairs": "Author,Ann,Site,Ulm\nYear,2024,Rows,12\nChecked,yes,By,Bo\n" + text(),
    "notes and a gap": "Author,Ann,Site,Ulm\n\n" + text(),
    "notes and units": "Made by,Ann Lee,on,3 May\nx,y,z,\n"
    + text().replace("label\n", "label\n(kg),,(EUR),\n"),
    "group header": "Body,,Money,\n" + text(),
    "units": text().replace("label\n", "label\n(kg),,(EUR),\n"),
    "units with a dash": text().replace("label\n", "label\nkg,-,EUR,-\n"),
    "unusual units with a dash": text().replace("label\n", "label\nstone,-,florins,\n"),
    "sections": "North\n" + text().replace("\n67.50", "\n\nSouth site\n" + ",".join(HEADER) + "\n67.50"),
    "padded sections with units": text()
    .replace("\n67.50", "\n,,,\nSite:,2,,\n" + ",".join(HEADER) + "\n67.50")
    .replace("label\n", "label\nkg,,EUR,\n"),
    "sections under one header": text().replace("\n67.50", "\nSouth\n67.50"),
    "comments": "# made today\n" + text().replace("\n62.50", "\n# checked\n62.50"),
    "empty rows": text().replace("\n62.50", "\n\n,,,\n62.50") + ",,,\n,,,\n\n",
    "total": text() + "Total,,50400,\n",
    "footer": text() + "\nSource: our survey\n",
    "repeated header": text().replace("\n62.50", "\n" + ",".join(HEADER) + "\n62.50"),
    "question marks": text(cell=lambda cell: cell or "?"),
    "NA": text(cell=lambda cell: cell or "NA"),
    "spreadsheet error": text(cell=lambda cell: cell or "#DIV/0!"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_values(read, way):
    table = infer_schema(read(SAVED_AS[way]), TableSettings(target="label"))
    np.testing.assert_array_equal(table.values, EXPECTED)
    assert [column.name for column in table.schema.columns] == HEADER
    assert table.schema.features[1].categories == ("None", "São Paulo")
    assert table.schema.targets[0].categories == ("+", "-")


@pytest.mark.parametrize("target", ["c4", 4])
def test_headerless_columns_are_numbered(read, target):
    table = infer_schema(read(text(header=[])), TableSettings(target=target))
    np.testing.assert_array_equal(table.values, EXPECTED)
    with pytest.raises(UserError, match="c1 to c4"):
        infer_schema(read(text(header=[])), TableSettings(target="label"))


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("a,b\nx,y\nx,z\n", ["a", "b"], 2),
        ("x,y\nx,z\nw,y\n", ["c1", "c2"], 3),
        ("n,y,n,y\n", ["c1", "c2", "c3", "c4"], 1),
        ("1.5,red\n", ["c1", "c2"], 1),
        ("0,1,2\n0.5,0.1,7\n", ["0", "1", "2"], 1),
        ("land,2019,2020\nPeru,4.5,3.1\n", ["land", "2019", "2020"], 1),
        (",x,x\n0,1,2\n", ["c1", "x", "x_2"], 1),
        ("5,,,\n1,2,3,4\n5,6,7,8\n", ["c1", "c2", "c3", "c4"], 3),
        ("Author,Ann\nRows,2\n\nx,y\n1,2\n3,4\n", ["x", "y"], 2),
        ("  1.5   2  3\n 10.5  20 30\n", ["c1", "c2", "c3"], 2),
        ('1.5  2  ?  4  5\t"a b"\n' * 2, ["c1", "c2", "c3", "c4", "c5", "c6"], 2),
        ("x\n1\n\n3\n", ["x"], 3),
        ("x,y\n1,2\n,\n3,4\n,\n", ["x", "y"], 4),
        ("x,y,z\n1,2,3\n4,5,6\n7,,\n", ["x", "y", "z"], 3),
        ("x,y\ngood,1\npoor,2\ngood,6\naverage,5\n", ["x", "y"], 4),
        ("x,y\ngood,1\npoor,2\ngood,6\nTotal,9\nAverage,3\n", ["x", "y"], 3),
        ("x,y\n", ["x", "y"], 0),
        ("x,y\n,\n", ["x", "y"], 1),
        ("x,y\n" + "1,2\n" * 700 + "\n" * 500 + "Total,3\n", ["x", "y"], 700),
    ],
    ids=lambda value: str(value)[:24],
)
def test_finds_the_table(read, content, names, rows):
    frame = read(content)
    assert (list(frame.columns), len(frame)) == (names, rows)


def test_what_was_skipped_or_padded_is_said(read):
    content = "Survey\n" + text().replace(",-2400,-", ",-2400") + "Total,,1,\n"
    notes = " ".join(infer_schema(read(content), TableSettings()).schema.notes)
    assert all(
        said in notes
        for said in ("above the table, from line 1", "below the table, from line 15", "on line 3")
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (text().encode("cp1252"), "data.encoding"),
        (text().encode("utf-16"), "data.encoding"),
        ("x,y\n1,2\n".encode("utf-16-le"), "data.encoding"),
        (text().replace("62.50", "62,50"), "Line 4 has 5 cells"),
        (text().replace("62.50", '"62.50'), "line 4.*quote"),
        ("x;y\n1.234;a\n2.345;b\n", "'1.234'.*data.decimal"),
        ("oops,5,2,7\n1,2,3,4\n5,6,7,8\n", "data.header"),
    ],
    ids=range(8),
)
def test_unreadable_files_name_the_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_an_option(read, encoding):
    assert read(text().encode(encoding), encoding=encoding)["city"][1] == "São Paulo"


@pytest.mark.parametrize(("decimal", "first"), [(",", 1.234), (".", 1234)])
def test_an_unclear_comma_needs_the_option(read, decimal, first):
    content = "x\ty\n1,234\ta\n2,345\tb\n"
    with pytest.raises(UserError, match=r"Row 1 of column 'x' holds '1,234'.*data\.decimal"):
        infer_schema(read(content), TableSettings(), tidy=False)
    assert infer_schema(read(content, decimal=decimal), TableSettings(), tidy=False).values[0, 0] == first


def test_a_long_cell(read):
    assert len(read(text().replace("None", "word " * 30_000 + "end", 1))["city"][0]) == 150_003


def test_options_overrule_guesses(read):
    assert list(read("5:3\n1:2\n", separator=":", header=True).columns) == ["5", "3"]
    assert len(read("a,b\nx,y\n", header=False)) == 2


def test_numbers_are_read_exactly(read):
    values = np.random.default_rng(0).normal(size=(450, 2)) * [1, 1e-20]
    frame = read("x,y\n" + "".join(f"{x!r},{y!r}\n" for x, y in values.tolist()))
    for container in (frame, frame.astype(object)):
        np.testing.assert_array_equal(infer_schema(container, TableSettings()).values, values)


def test_too_large_a_file_is_refused_before_it_is_read(read):
    with pytest.raises(UserError, match="rows; the limit is 5,000,000"):
        read("x,y\n" + "1,2\n" * (limits.MAX_ROWS + 1))
    with pytest.raises(UserError, match="columns; the limit is 2,000"):
        read("1," * limits.MAX_COLUMNS + "1\n")
