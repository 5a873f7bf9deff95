import json

import pytest

from evo.service import limits
from tests.evo.service.helpers import awkward_table, tiny, tiny_sweep


@pytest.fixture
def refusal(api):
    def submit(config):
        body = json.dumps({"config": config})
        response = api.post("/api/runs", content=body, headers={"Content-Type": "application/json"})
        assert response.status_code == 422, response.text
        assert api.get("/api/runs").json() == []
        return response.json()["detail"]

    return submit


@pytest.fixture(autouse=True)
def no_fetching(monkeypatch):
    monkeypatch.setattr("evo_core.io.openml.urlopen", lambda *_, **__: pytest.fail("OpenML was asked."))


def test_a_config_names_only_uploaded_or_bundled_data(api, refusal, tmp_path):
    (private := tmp_path / "private.csv").write_bytes(awkward_table())
    sources = [
        str(private),
        "upload:../../private.csv",
        f"upload:{private}",
        f"file://{private}",
        "openml:37",
    ]
    for source in [*sources, "generator:wiering:5000000", "sklearn:iris\n", None, ["sklearn:iris"]]:
        assert "reads only" in refusal(tiny(source))
        assert "reads only" in refusal(tiny_sweep(source))
        assert api.post("/api/columns", json={"source": source}).status_code == 422


def test_a_sweep_has_no_other_way_to_name_a_file(refusal, tmp_path):
    data = {"data": {"source": str(tmp_path / "private.csv")}}
    assert "under `datasets`" in refusal(tiny_sweep(base=data))
    assert "under `datasets`" in refusal(tiny_sweep(methods={"mine": data}))
    assert "`local`" in refusal({"datasets": {"one": {"source": "sklearn:iris", "local": data["data"]}}})
    assert "names a folder" in refusal({"datasets": {"../up": {"source": "sklearn:iris"}}})


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (tiny(execution={"address": "127.0.0.1:1"}), "chooses the cluster"),
        (tiny(execution={"backend": "local"}), "chooses the cluster"),
        (tiny_sweep(execution={"address": "127.0.0.1:1"}), "chooses the cluster"),
        (tiny_sweep(methods={"mine": {"execution": {"address": "127.0.0.1:1"}}}), "at the top"),
        (tiny(family="json:loads"), "runs the families"),
        (tiny_sweep(base={"family": "json:loads"}), "runs the families"),
        (tiny_sweep(methods={"mine": {"family": ["causal"]}}), "runs the families"),
        (tiny(search={"population": 1001}), "limit is 1,000"),
        (tiny(search={"population": 1000, "generations": 10_000}), "limit is 5,000,000"),
        (tiny(model={"epochs": 10**9}), "model.epochs"),
        ({"data": {"source": "sklearn:iris"}, "model": {"steps": [1, 10**6]}}, "model.steps"),
        (tiny_sweep(methods={"mine": {"search": {"generations": 10**6}}}), "search.generations"),
        (tiny_sweep(repetitions=10**12), "cells in the sweep"),
        (tiny(search={"populaton": 5}), "Did you mean"),
        (tiny(data={"target": "nope"}), "nope"),
        (tiny(data={"target": "\ud800"}), "cannot be stored"),
        (tiny(split={"test": float("nan")}), "cannot be stored"),
        (tiny(f"upload:{'0' * 32}.csv"), "no such upload"),
        (tiny(format=99), "Upgrade"),
        (tiny(search=3), "search"),
        ({}, "reads only"),
        ("text", "config"),
    ],
)
def test_a_bad_config_is_refused_at_once_with_the_reason(refusal, config, words):
    assert words in refusal(config)


def test_a_table_with_too_many_cells_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_CELLS", 100)
    assert "cells in the table" in refusal(tiny())


def test_only_so_many_runs_are_under_way(api, finished, monkeypatch):
    monkeypatch.setattr(limits, "ACTIVE_RUNS", 2)
    assert [api.post("/api/runs", json={"config": tiny()}).status_code for _ in range(3)] == [201, 201, 429]
    assert api.post("/api/runs/plain/resume").status_code == 429
