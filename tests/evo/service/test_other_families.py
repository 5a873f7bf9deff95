"""What differs in the service for the families beside `causal`."""

from pathlib import Path

import numpy as np
import pytest

import evo
from evo.service import limits
from tests.evo.service.helpers import MARKUP, arrays, experiments
from tests.evo.service.test_routes import upload


def start(api, family, source, **sections):
    config = {"family": family, "data": {"source": source}, **sections}
    return api.post("/api/runs", json={"config": config})


def test_columns_are_read_as_the_family_would(api, runs):
    data = {"source": upload(api, experiments()).json()["source"], "actions": ["heat", "salt"]}
    found = api.post("/api/columns?family=interventions", json=data | {"drop": "condition"}).json()
    meanings = {column["name"]: column["understood_as"] for column in found["columns"]}
    assert "action" in meanings["heat"] and "bins" in meanings[MARKUP] and meanings["condition"] is None
    misspelt = api.post("/api/columns?family=interventions", json=data | {"actions": "haet"}).json()
    assert "heat" in misspelt["detail"] and str(runs) not in misspelt["detail"]
    assert "runs the families" in api.post("/api/columns?family=mine", json=data).json()["detail"]


def test_arrays_are_tried_before_they_are_accepted(api, runs):
    source = upload(api, arrays(), "images.npz").json()["source"]
    assert start(api, "carving", source).status_code == 201
    assert "model.width" in start(api, "carving", source, model={"width": [8, 4096]}).json()["detail"]
    assert "carving" in start(api, "causal", source).json()["detail"]
    config = {"family": "carving", "data": {"source": source, "target": "ill"}}
    assert api.post("/api/preview", json=config).json()["absent"] == ["ill"]
    assert "Only a table" in api.post("/api/columns", json={"source": source}).json()["detail"]
    for content in (arrays(x=np.zeros((30, 2)), y=np.zeros(20)), b"no archive"):
        refusal = start(api, "carving", upload(api, content, "bad.npz").json()["source"])
        assert refusal.status_code == 422 and str(runs) not in refusal.text


@pytest.mark.parametrize("filename", ["zeros.npz", "zeros.npy"])
def test_arrays_that_unpack_past_the_limit_are_refused(api, monkeypatch, filename):
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 100_000)
    assert "unpack" in upload(api, arrays(x=np.zeros((1000, 100))), filename).json()["detail"]


def test_a_run_on_images_is_shown_but_names_no_file_for_the_service_to_read(api, runs):
    tiny = Path(__file__).parents[2] / "core/crf/tiny.yaml"
    config = evo.RunConfig.load(tiny, search={"method": "none"}, execution={"backend": "local"})
    evo.run(config, runs / "scenes")
    assert api.get("/api/runs/scenes").json()["progress"]["family"] == "crf"
    assert api.get("/api/runs/scenes/report").status_code == 200
    assert api.post("/api/runs/scenes/predictions", content=b"image\nscene.png\n").status_code == 409
    assert api.post("/api/runs/scenes/predictions", json={"image": "scene.png"}).status_code == 409
