import io
import json
import os
import shutil
from pathlib import Path
from urllib.parse import quote

import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.service import folders, limits
from tests.evo.service.helpers import MARKUP, awkward_table, tiny


def upload(api, content=None, filename="table.csv"):
    return api.post("/api/uploads", content=content or awkward_table(), params={"filename": filename})


def test_an_upload_is_read_and_its_name_is_no_path(api, runs):
    source = upload(api, filename="../../escaped.csv").json()["source"]
    assert [path.parent for path in runs.parent.rglob("*.csv")] == [runs / ".uploads"]
    found = api.post("/api/columns", json={"source": source, "target": "label", "drop": "größe"}).json()
    assert (found["rows"], found["target"]) == (60, ["label"])
    first, dropped, target = found["columns"]
    assert (first["name"], first["understood_as"], first["examples"]) == (MARKUP, "numeric", ["0", "10", "2"])
    assert dropped["understood_as"] is None
    assert target["understood_as"].startswith("target, 2 classes")


def test_a_workbook_is_read_unless_it_would_fill_the_memory(api):
    def saved(book):
        book.save(buffer := io.BytesIO())
        return buffer.getvalue()

    book = openpyxl.Workbook()
    for row in [["x", "y"], *([i % 5, i * 0.37] for i in range(20))]:
        book.active.append(row)
    source = upload(api, saved(book), "Book.XLSX").json()["source"]
    assert api.post("/api/columns", json={"source": source}).json()["rows"] == 20
    book.active["XFD1000000"] = "a stray note"
    assert upload(api, saved(book), "book.xlsx").status_code == 422


def test_unreadable_uploads_are_explained_without_the_servers_paths(api, runs):
    source = upload(api, bytes(range(128, 256))).json()["source"]
    detail = api.post("/api/columns", json={"source": source}).json()["detail"]
    assert "encoding" in detail and str(runs) not in detail
    assert "empty" in api.post("/api/uploads").json()["detail"]
    assert "not a form" in api.post("/api/uploads", files={"file": b"a,b"}).json()["detail"]


def test_uploads_are_bounded_and_expire_but_a_run_keeps_its_table(api, runs, monkeypatch):
    source = upload(api).json()["source"]
    run = api.post("/api/runs", json={"config": tiny(source, data={"target": "label"})}).json()
    monkeypatch.setattr(limits, "ALL_UPLOADS_BYTES", 100)
    assert upload(api, b"a,b").status_code == 507
    [stored] = (runs / ".uploads").iterdir()
    os.utime(stored, (0, 0))
    assert upload(api, b"a,b").status_code == 201
    assert not stored.exists()
    assert (runs / run["id"] / ".service/tables" / stored.name).read_bytes() == awkward_table()


def test_a_runs_name_is_only_text(api, runs):
    name = f"../$(touch x)\r\n{MARKUP}"
    run = api.post("/api/runs", json={"name": name, "config": tiny()}).json()
    assert (run["name"], run["state"], run["progress"], run["files"]) == (name, "waiting", None, [])
    assert {path.name for path in runs.iterdir()} == {".uploads", run["id"]}
    assert api.get("/api/runs").json() == [run]
    assert api.get(f"/api/runs/{run['id']}/report").status_code == 409
    assert api.post(f"/api/runs/{run['id']}/predictions", content=b"a").status_code == 409
    assert api.post(f"/api/runs/{run['id']}/resume").status_code == 409


def test_only_runs_and_their_listed_files_are_served(api, runs, finished):
    shutil.copy(finished / "config.yaml", runs.parent)
    for run_id in ("%2E%2E", ".uploads", "nothing", "plain%2Fdata", "%00"):
        assert api.get(f"/api/runs/{run_id}/files/config.yaml").status_code == 404
    assert api.get("/api/runs/plain/files/run.json").status_code == 422
    assert api.get("/api/runs/plain/files/results.csv").status_code == 404
    odd = finished.rename(runs / "größe #1?")
    assert api.get(f"/api/runs/{quote(odd.name)}").json()["state"] == "finished"


@pytest.mark.parametrize(("route", "command"), [("predictions", "predict"), ("imputations", "impute")])
def test_the_service_and_its_downloaded_model_answer_alike(api, finished, tmp_path, route, command):
    (tmp_path / "model.npz").write_bytes(api.get("/api/runs/plain/files/model.npz").content)
    (rows := tmp_path / "rows.csv").write_text(f"{MARKUP};größe\n10;\n1;inf\n")
    answer = api.post(f"/api/runs/plain/{route}?separator=semicolon", content=rows.read_bytes())
    printed = CliRunner().invoke(app, [command, str(tmp_path), str(rows), "--set", "data.separator=;"])
    assert answer.text == printed.stdout
    assert len(answer.text.splitlines()) == 3
    assert "\n=" not in answer.text
    assert any("größe" in note for note in json.loads(answer.headers["evo-notes"]))


def test_a_table_that_does_not_fit_the_model_is_explained(api, finished):
    assert "lacks" in api.post("/api/runs/plain/predictions", content=b"a,b\n1,2\n").json()["detail"]
    assert api.post("/api/runs/plain/predictions?encoding=nope", content=b"a").status_code == 422


def test_an_extension_keeps_to_the_limits(api, finished):
    for generations in (1, 10_001):
        assert api.post("/api/runs/plain/resume", json={"generations": generations}).status_code == 422
    assert api.post("/api/runs/plain/resume", json={"generations": 5}).json()["state"] == "waiting"


@pytest.mark.parametrize(("content", "words"), [("{", "damaged"), ('{"format": 99}', "Upgrade")])
def test_an_unreadable_record_hides_no_other_run(api, runs, finished, content, words):
    run_id = api.post("/api/runs", json={"config": tiny()}).json()["id"]
    (runs / run_id / ".service/ticket.json").write_text(content)
    found = {run["id"]: run for run in api.get("/api/runs").json()}
    assert found["plain"]["state"] == "finished"
    assert found[run_id]["state"] == "failed" and words in found[run_id]["message"]


def test_a_record_of_format_1_is_read(api, runs):
    (own := runs / "old/.service").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("ticket-format-1.json"), own / "ticket.json")
    assert api.get("/api/runs/old").json()["name"] == "wine"
    assert api.post("/api/runs/old/resume", json={"generations": 9}).json()["state"] == "waiting"


def test_a_config_that_0_2_took_still_resumes_and_starts_again(api, runs):
    run_id = api.post("/api/runs", json={"config": tiny()}).json()["id"]
    ticket = json.loads((path := runs / run_id / ".service/ticket.json").read_text())
    config = tiny(search={"method": "guided", "elites": 1})  # it ignored `elites`, which is refused now
    assert api.post("/api/runs", json={"config": config}).status_code == 422
    path.write_text(json.dumps(ticket | {"format": 2, "state": "stopped", "config": config}))
    again = api.post(f"/api/runs/{run_id}/submission").json()
    assert api.post("/api/runs", json=again).status_code == 201
    assert api.post(f"/api/runs/{run_id}/resume", json={"generations": 3}).json()["state"] == "waiting"


def test_a_long_log_is_cut_to_its_end(api, finished, monkeypatch):
    monkeypatch.setattr(folders, "LOG_TAIL", 12)
    (finished / ".service").mkdir()
    (finished / ".service/log.txt").write_text("first\nsecond\nthird\n")
    assert api.get("/api/runs/plain/log").text == "...\nthird\n"


@pytest.mark.parametrize(("name", "rows"), [("neighbours", 64), ("paper", 0)])
def test_the_page_learns_whether_a_model_holds_training_rows(api, runs, name, rows):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-2" / name, runs / name)
    assert api.get(f"/api/runs/{name}/details").json()["held_rows"] == rows


def test_a_deleted_run_is_restored_whole_until_it_expires(api, runs, finished, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in finished.rglob("*") if path.is_file()}

    def delete():
        assert api.delete("/api/runs/plain").status_code == 204
        return api.get("/api/deleted").json()[0]["id"]

    before, deleted = contents(), delete()
    folders.Folders(runs).trash.erase_expired()
    assert api.get("/api/runs").json() == []
    assert api.post(f"/api/deleted/{deleted}/restore").json()["state"] == "finished"
    assert contents() == before
    assert api.post(f"/api/deleted/{deleted}/restore").status_code == 404

    shutil.copytree(finished, runs / "twin")
    deleted = delete()
    (runs / "twin").rename(finished)
    other = api.post(f"/api/deleted/{deleted}/restore").json()["id"]
    assert {run["id"] for run in api.get("/api/runs").json()} == {"plain", other} != {"plain"}

    assert api.delete("/api/deleted/%2E%2E").status_code == 404
    assert api.delete(f"/api/deleted/{delete()}").status_code == 204
    monkeypatch.setattr(limits, "DELETED_DAYS", -1)
    api.delete(f"/api/runs/{other}")
    folders.Folders(runs).trash.erase_expired()
    assert not list(runs.rglob("*.*/*"))


def test_json_records_are_answered_as_their_table_is(api, finished):
    rows = pd.read_csv(io.BytesIO(awkward_table(3))).astype({"größe": object})
    rows.loc[1, "größe"] = None
    records = rows.to_dict("records")
    expected = evo.load_model(finished).predict(rows).to_dict("records")
    assert api.post("/api/runs/plain/predictions", json=records).json() == expected
    [one] = api.post("/api/runs/plain/predictions?id=label", json=records[0]).json()
    assert one == pytest.approx({"label (given)": MARKUP, **expected[0]})
    as_file = api.post("/api/runs/plain/predictions?filename=rows.json", json=records)
    assert as_file.headers["content-type"].startswith("text/csv")


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("predictions", "[{", "not valid JSON"),
        ("predictions", "[]", "one record or a list"),
        ("predictions", "[1, 2]", "one record or a list"),
        ("predictions", '{"a": 1}', "lacks"),
        ("predictions?decimal=,", '{"a": 1}', "describes a file"),
        ("intervals?coverage=100", '{"a": 1}', "`coverage` cannot be '100': it should be less than 1."),
        (
            "resume",
            '{"generations": 0}',
            "`generations` cannot be '0': it should be greater than or equal to 1.",
        ),
    ],
)
def test_a_bad_request_is_refused_in_plain_words(api, finished, route, body, words):
    answer = api.post(f"/api/runs/plain/{route}", content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code == 422 and words in answer.json()["detail"]


def test_a_name_cannot_be_blank(api, finished):
    assert (
        api.patch("/api/runs/plain", json={"name": " "}).json()["detail"] == "A run's name cannot be blank."
    )


def test_the_list_tells_at_a_glance_what_each_runs_own_route_does(api, runs, finished, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-2", runs, dirs_exist_ok=True)
    config = shutil.copytree(finished, runs / "longer") / "config.yaml"
    config.write_text(config.read_text().replace("generations: 2", "generations: 3"))
    checked = []
    monkeypatch.setattr(
        folders, "status", lambda path, check=folders.status: checked.append(path.name) or check(path)
    )
    listed = api.get("/api/runs").json()
    assert checked and sorted(checked) == sorted(run["id"] for run in listed if run["state"] != "finished")
    assert listed == [api.get(f"/api/runs/{run['id']}").json() for run in listed]
    assert {api.get(f"/api/runs/{run['id']}/details").status_code for run in listed} == {200}
