"""Stores tiny runs in today's format, once, before its first release. `test_formats.py` opens them.

python -m tests.evo.make_fixtures [FOLDER]     # by default tests/evo/fixtures/format-N
"""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import yaml
from pydantic import BaseModel, Field

import evo
from evo.config.documents import merged
from evo.storage.formats import FORMAT

TESTS = Path(__file__).absolute().parents[1]
FIRST = TESTS / "evo/fixtures/format-1"
SMALL = {"search": {"population": 4, "generations": 2}, "execution": {"backend": "local"}}
SHALLOW = {"steps": 32, "hidden": 4, "folds": 2, "ensemble": 2}
DEEP = {"kinds": "deep", "layers": [1, 2], "width": [4, 8], "epochs": 4, "neighbours": False}
SWEEP = {
    "datasets": {"wiering": {"source": "generator:wiering:30"}},
    "methods": {"random": {"search": {"method": "random"}}},
    "missing": [0],
    "repetitions": 1,
    "base": {"preset": "paper", "model": {"epochs": 2}, "search": {"population": 2, "generations": 1}},
    "execution": {"backend": "local"},
}


class Layer(BaseModel):
    width: Annotated[int, Field(ge=8, le=512), evo.Log]
    activation: Literal["relu", "tanh"]


class Network(BaseModel):
    layers: list[Layer] = Field(min_length=1, max_length=2)
    dropout: float | None = Field(ge=0, le=0.5)


def loss_and_size(network, budget):
    size = sum(layer.width for layer in network.layers)
    if size > 400:
        raise MemoryError("too wide")
    return (network.dropout or 0) + 1 / (size * budget), size


def minimize(out, generations):
    """Guided, raced, with a lag, two objectives and failures. Nothing here may change once it is stored."""
    options = {"population": 6, "lag": 1, "rungs": 2, "reduction": 3, "catch": MemoryError}
    return evo.minimize(loss_and_size, Network, generations=generations, out=out, **options)


def table():
    """Numbers, categories and missing values, with a class and an amount to predict."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(80, 2)).round(2), columns=["a", "b"])
    rows = rows.assign(colour=rng.choice(["red", "green"], 80), town=rng.choice(list("klmnopqrstuv"), 80))
    signal = rows["a"] + rows["b"] * (rows["colour"] == "red")
    rows = rows.mask(rng.random(rows.shape) < 0.1)
    return rows.assign(label=np.where(signal > 0, "high", "low"), amount=np.exp(signal).round(2))


def table_runs():
    """Each preset of the causal family, and the default one with each kind of body."""
    label = {"data": {"target": ["label"], "drop": ["amount"]}}
    amount = {"data": {"target": ["amount"], "drop": ["label"]}}

    def default(**model):
        return {"model": {"folds": 2, "ensemble": 3, **model}, "search": {"effort": 0.02}}

    return {
        "default": label | default(kinds="shallow", steps=32, hidden=4),
        "embeddings": amount | default(**DEEP, embedding="periodic", target_transform="log"),
        "neighbours": label | default(**DEEP | {"neighbours": True}, embedding="piecewise"),
        "steps": label | default(kinds="steps"),
        "shallow": label | {"preset": "shallow", "model": SHALLOW},
        "paper": amount | {"preset": "paper", "model": {"epochs": 2}},
        "completion": {"data": {"task": "completion"}, "model": SHALLOW},
    }


def store(name, config, data=None):
    """A run, and its model's answers to the rows in NAME-rows.csv."""
    evo.run(evo.RunConfig(**merged(config, SMALL)), name, data=data)
    model, rows = evo.load_model(name), f"{name}-rows.csv"
    answers = model.impute(pd.read_csv(rows)) if name == "completion" else model.predict(rows)
    answers.to_csv(f"{name}-answers.csv", index=False)


def main():
    for name, config in table_runs().items():
        table().head(6).to_csv(f"{name}-rows.csv", index=False)
        store(name, config, table())
    shutil.copy(FIRST / "crf-scene.png", ".")
    for name in ("interventions", "carving", "crf"):
        shutil.copy(FIRST / f"{name}-rows.csv", ".")
        store(name, yaml.safe_load((TESTS / "core" / name / "tiny.yaml").read_text()))
    minimize("minimize", generations=3)
    (config := Path("sweep.yaml")).write_text(yaml.safe_dump(SWEEP))
    subprocess.run([sys.executable, "-m", "evo", "sweep", config, "--out", "sweep"], check=True)
    for leftover in [config, *Path().rglob(".lock")]:
        leftover.unlink()


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else FIRST.with_name(f"format-{FORMAT}")
    folder.mkdir()  # fails if it exists: a stored fixture is never made anew
    with contextlib.chdir(folder):
        main()
