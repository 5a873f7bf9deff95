"""What is handed on holds nothing row by row, nothing of the test rows' cells, and no rare cell."""

import base64
import io
import pickle
import re
import zipfile

import numpy as np
import onnx
import pandas as pd
import pytest
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.export import to_onnx
from evo_core.bundle import Bundle

pytestmark = pytest.mark.filterwarnings("ignore::evo.DataWarning")
ROWS, TESTED = 588, 147
EXPORTED = ["target", "count", "group", "arithmetic", "effects"]


def visits(seed):
    """Every cell that starts with `zq` is in fewer than five rows, and so is every number with decimals."""
    rng = np.random.default_rng(seed)

    def rare(times):
        names = np.array(["zq" + "".join(rng.choice(list("bcdfghjklm"), 8)) for _ in range(ROWS)])
        return rng.permutation(names[np.arange(ROWS) // times])

    a, b = rng.normal(50, 10, (2, ROWS))
    words = rng.choice(["calm", "sore", "pale", "tired", "well"], (ROWS, 4))
    table = pd.DataFrame({"a": a, "b": b, "patient_id": rare(4)})
    table["ward"] = np.where(np.arange(ROWS) % 9, rng.choice(["north", "south"], ROWS), rare(1))
    table["note"] = [f"{' '.join(each)} says {name}" for each, name in zip(words, rare(2), strict=True)]
    table["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=ROWS), "s")
    return table.assign(
        y=np.sin(a / 4) * b / 9 + 4 * (words == "sore").any(axis=1) + rng.normal(0, 0.05, ROWS)
    )


def run(table, folder, **model):
    sections = {"search": {"effort": 0.06}, "execution": {"backend": "local"}, "model": model}
    evo.run(evo.RunConfig(data={"target": "y"}, split={"test": 0.25}, **sections), folder, data=table)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return run(visits(0), tmp_path_factory.mktemp("visits"))


def in_model_file(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        text = b"".join(map(archive.read, archive.namelist()))
    bundle = Bundle.from_bytes(content)
    return text, [*bundle.arrays.values(), numbers_in(str(bundle.meta))]


def numbers_in(text):
    return np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text), float)


def check(text, arrays, table):
    assert b"north" in text and not re.search(rb"(?i)zq[b-m]{8}", text)  # so the scan can read cells
    floats = [array for array in arrays if array.dtype.kind == "f"]
    stored = np.concatenate([array.ravel() for array in floats], dtype=float)
    days = (table["seen"] - pd.Timestamp(0)) / pd.Timedelta(days=1)
    assert len(stored) > 500 and not np.isin(stored, [table["a"], table["b"], table["y"], days]).any()
    # In 32 bits, one number in ten thousand or so equals some cell by chance.
    assert np.isin(stored.astype(np.float32), table[["a", "b"]].to_numpy(np.float32)).sum() <= 2
    counts = {ROWS, ROWS - TESTED, TESTED}
    assert not [array.shape for array in floats if counts & set(array.shape)]


def test_the_model_file(folder):
    text, arrays = in_model_file((folder / "model.npz").read_bytes())
    check(text, arrays, visits(0))
    assert "note" in " ".join(evo.load_model(folder).features["formula"])


def test_no_scaled_cell_is_stored_either(folder):
    model = evo.load_model(folder)._model
    scaled = model.rows(*model._parsed(visits(0))).x[:, :2]
    _, arrays = in_model_file((folder / "model.npz").read_bytes())
    counts = [np.isin(array, scaled).sum() for array in arrays if array.dtype == np.float32]
    assert max(counts) <= 2


def test_the_report(folder):
    assert CliRunner().invoke(app, ["report", str(folder)]).exit_code == 0
    page = (folder / "report.html").read_text()
    packed = re.findall(r'"dtype":"(\w+)","bdata":"([^"]*)"', page.replace("\\u002f", "/"))
    arrays = [np.frombuffer(base64.b64decode(cells), kind) for kind, cells in packed]
    check(page.encode() + b"north", [*arrays, numbers_in(page)], visits(0))


def test_the_test_rows_leave_no_trace_in_the_model(folder, tmp_path):
    table, tested = visits(0), Bundle.from_bytes((folder / "data/test.npz").read_bytes()).arrays["rows"]
    table.loc[tested] = (
        visits(1).loc[tested].assign(a=lambda rows: 9 * rows["a"], y=lambda rows: -9 * rows["y"])
    )
    assert (run(table, tmp_path) / "model.npz").read_bytes() == (folder / "model.npz").read_bytes()


def test_a_pickled_estimator_and_its_onnx_file():
    table, settings = visits(0), {"model.features": EXPORTED, "model.kinds": ["deep", "trees"]}
    regressor = evo.CausalNetRegressor(effort=0.06, settings=settings, random_state=0)
    pickled = pickle.dumps(regressor.fit(table.drop(columns="y"), table["y"]))
    text, arrays = in_model_file(model_file := regressor.model_.__getstate__()["file"])
    check(text + pickled, arrays, table)
    assert len(pickled) - len(model_file) < 8 * ROWS  # the rest has no room for a column

    content = to_onnx(regressor.model_._model)
    check(
        content,
        list(map(onnx.numpy_helper.to_array, onnx.load_from_string(content).graph.initializer)),
        table,
    )
