import datetime
import gzip
import hashlib
import json
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import openpyxl
import pandas as pd
import pytest

from evo_core.data.inference import infer_schema
from evo_core.errors import UserError
from evo_core.io.settings import ReadOptions, TableSettings
from evo_core.io.sources import default_targets, read_source

FRAME = pd.DataFrame(
    {
        "size": [np.nan, *(1.125 * np.arange(11))],
        "day": [datetime.datetime(2024, 1, 1 + row) for row in range(12)],
        "smokes": [True, False] * 6,
        "label": ["01", "02", "10"] * 4,
    }
)


def read(source, seed=0, **options):
    return read_source(str(source), ReadOptions(**options), seed)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_formats_agree_with_the_frame(tmp_path, suffix):
    path = tmp_path / f"table{suffix}"
    {".csv": FRAME.to_csv, ".xlsx": FRAME.to_excel, ".parquet": FRAME.to_parquet}[suffix](path, index=False)
    table = infer_schema(read(path), TableSettings(target="label"))
    np.testing.assert_array_equal(table.values[:2], [[np.nan, 19723, 1, 0], [0, 19724, 0, 1]])
    np.testing.assert_array_equal(table.values, infer_schema(FRAME, TableSettings(target="label")).values)
    assert table.schema.targets[0].categories == ("01", "02", "10")
    assert default_targets(str(path), read(path)) == ()


def test_workbook_with_a_cover_a_title_and_numbers_typed_as_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [[], [None, "Survey"], [], [None, "x", "y", "z"], *[[None, "1,5", "3.493", 2.125]] * 3]:
        sheet.append(row)
    book.save(path := tmp_path / "book.XLSX")
    table = infer_schema(read(path), TableSettings(), tidy=False)
    np.testing.assert_array_equal(table.values, [[1.5, 3493, 2.125]] * 3)
    assert "data.sheet" in table.schema.notes[0]
    assert list(read(path, sheet="Sheet").columns) == ["Read me"]
    with pytest.raises(UserError, match="Did you mean 'Data'"):
        read(path, sheet="Dat")


ARFF = """% a comment
@RELATION demo
@attribute 'body mass' real
@attribute grade {1, 2}
@attribute job {'a, b', none, 'it\\'s 5%'}  % a remark
@data
1.5, 2, 'a, b'
?,1,none
{0 3, 2 "it's 5%"}
"""


def test_arff(tmp_path):
    (path := tmp_path / "table.arff").write_text(ARFF)
    table = infer_schema(read(path), TableSettings(), tidy=False)
    np.testing.assert_array_equal(table.values, [[1.5, 1, 0], [np.nan, 0, 2], [3, 0, 1]])
    assert [column.categories for column in table.schema.features] == [
        (),
        ("1", "2"),
        ("a, b", "it's 5%", "none"),
    ]
    path.write_text(ARFF + "1,2\n")
    with pytest.raises(UserError, match="Line 10 has 2 values"):
        read(path)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".arff"])
def test_a_damaged_file_is_the_users_to_fix(tmp_path, suffix):
    (path := tmp_path / f"table{suffix}").write_text("x,y\n1,2\n")
    with pytest.raises(UserError):
        read(path)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(UserError, match="the extra `files`"):
        read("book.xlsx")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.csv", "no file absent.csv"),
        (".", "is a folder, not a table"),
        ("sklearn:irs", "Did you mean 'iris'"),
        ("openml:diabetes", "by number"),
        ("generator:weiring", "Did you mean 'wiering'"),
        ("generator:wiering:many", "number of rows"),
    ],
)
def test_unknown_sources(source, message):
    with pytest.raises(UserError, match=message):
        read(source)


def test_bundled_classes_are_spelt_out():
    frame = read("sklearn:breast_cancer")
    assert default_targets("sklearn:breast_cancer", frame) == ("target",)
    assert frame["target"].value_counts().to_dict() == {"benign": 357, "malignant": 212}


@pytest.fixture
def openml(monkeypatch, tmp_path):
    """Publishes the table above on a local server, with the given description."""
    pages = {"/table": ARFF.encode()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in pages else 412)
            self.send_header("Content-Encoding", "gzip")
            self.end_headers()
            self.wfile.write(gzip.compress(pages.get(self.path, b"")))

    def publish(number, **about):
        about = {"url": f"{address}/table", "md5_checksum": hashlib.md5(pages["/table"]).hexdigest()} | about
        pages[f"/{number}"] = json.dumps({"data_set_description": about}).encode()
        return pages

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setattr("evo_core.io.openml.API", address := f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield publish
        server.shutdown()


def test_openml_is_read_as_arff_and_kept(openml):
    pages = openml(37, default_target_attribute="grade,body mass")
    frame = read("openml:37")
    assert frame["job"].tolist() == ["a, b", "none", "it's 5%"]
    assert default_targets("openml:37", frame) == ("grade", "body mass")
    pages.clear()
    assert read("openml:37").equals(frame)


def test_openml_without_a_target_and_with_ignored_columns(openml):
    openml(8, ignore_attribute=['"grade"'], row_id_attribute="body mass")
    assert list(frame := read("openml:8")) == ["job"] and default_targets("openml:8", frame) == ()
    assert list(read_source("openml:8", ReadOptions(), targets=["Grade"])) == ["grade", "job"]


def test_a_failed_download_is_named_and_not_kept(openml):
    openml(1, md5_checksum="0")
    for number, cause in ((1, "damaged"), (2, "412")):
        with pytest.raises(UserError, match=cause):
            read(f"openml:{number}")
    openml(1)
    assert len(read("openml:1")) == 3


def test_the_papers_generator():
    frame = read("generator:wiering", seed=1)
    assert default_targets("generator:wiering", frame) == ("Y1", "Y2", "Y3")
    x1, x2, x3, y1, y2, y3 = frame.to_numpy().T
    assert len(frame) == 300 and 0.32 < x1.max() < 0.33
    sigmoid = lambda x: 1 / (1 + np.exp(-x))  # noqa: E731
    np.testing.assert_allclose(10 * sigmoid(y1), sigmoid(x1) + sigmoid(x2) + x3)
    np.testing.assert_allclose([y2 / y1, y3 / y1], [x1**2 + x2**2, x1**0.5 + x2**0.5])
    assert frame.equals(read("generator:wiering", seed=1)) and not frame.equals(read("generator:wiering"))
    assert len(read("generator:wiering:40")) == 40


def test_settings_and_schemas_need_no_heavy_library():
    code = "import sys, evo_core.data.schema; assert not {'pandas', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


CSV = FRAME.to_csv(index=False).encode()


def values(frame):
    return infer_schema(frame, TableSettings(target="label")).values


@pytest.mark.parametrize(
    "name", ["t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.zip", "t.jsonl", "t.jsonl.gz", "t.json"]
)
def test_archives_and_json(tmp_path, name):
    if "json" in name:
        FRAME.to_json(tmp_path / name, orient="records", lines="jsonl" in name, date_format="iso")
    else:
        FRAME.to_csv(tmp_path / name, index=False)
    np.testing.assert_array_equal(values(read(tmp_path / name)), values(FRAME))


def test_a_zip_holds_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        for name in ("data/a.csv", "__MACOSX/._a.csv", "README.md"):
            archive.writestr(name, CSV)
    assert len(read(path)) == 12
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", CSV)
    with pytest.raises(UserError, match=r"one table.*'b\.csv'"):
        read(path)


def test_an_archive_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("evo_core.io.limits.MAX_UNPACKED_BYTES", 100)
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(CSV))
    with pytest.raises(UserError, match="limit"):
        read(path)


def test_a_folder_of_parquet_parts(tmp_path):
    (folder := tmp_path / "site=north").mkdir()
    for part, rows in ((1, FRAME[:1].assign(size=None)), (2, FRAME[1:6]), (10, FRAME[6:])):
        rows.to_parquet(folder / f"part-{part}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    frame = read(tmp_path)
    assert set(frame.pop("site")) == {"north"}
    np.testing.assert_array_equal(values(frame), values(FRAME))


def test_hidden_sheets_are_skipped(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        for name, rows in (("Old", FRAME), ("New", FRAME[:5])):
            rows.to_excel(writer, sheet_name=name, index=False)
        writer.book["Old"].sheet_state, writer.book.active = "hidden", 1
    assert (len(read(path)), len(read(path, sheet="Old"))) == (5, 12)


def test_arff_with_weights_tabs_dates_and_a_level_like_a_marker(tmp_path):
    (path := tmp_path / "table.arff").write_text(
        "@relation r\n@attribute job {'a b', N/A}\n"
        "@attribute seen date \"dd/MM/yyyy'T'HH\"\n@attribute n real\n"
        "@data\n'a b'\t'02/01/1970T12'\t1\nN/A, ?, 2, {0.5}\n{0 N/A, 1 01/02/1970T00}, {3}\n"
    )
    table = infer_schema(read(path), TableSettings(), tidy=False)
    np.testing.assert_array_equal(table.values, [[0, 1.5, 1], [1, np.nan, 2], [1, 31, 0]])
    assert table.weights.tolist() == [1, 0.5, 3]


@pytest.mark.parametrize(
    "start", [b'%PDF-1.4\n"', b"\x89PNG\r\n", b"\xff\xd8\xff\xe0", b"RIFF\x10\x02\0\0WEBP"]
)
def test_a_document_or_an_image_is_not_a_table(tmp_path, start):
    (path := tmp_path / "table.csv").write_bytes(start + CSV)
    with pytest.raises(UserError, match="not a table"):
        read(path)
