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


def visits():
    """A text, a repeated ID, a date, a unit and weights, with a ratio that decides."""
    rng, count = np.random.default_rng(0), 400
    cost, size, mood = (
        rng.uniform(1, 9, count).round(2),
        rng.uniform(1, 9, count).round(2),
        rng.integers(2, size=count),
    )
    words = [f"w{number}x" for number in range(40)]
    remarks = [f"the visit was {('awful', 'lovely')[m]} and {' '.join(rng.choice(words, 4))}" for m in mood]
    customers = rng.integers(100, size=count)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(700, size=count), "D")
    amount = cost / size + 2 * mood + rng.normal(size=100)[customers] + (days - days.min()).days / 200
    return pd.DataFrame(
        {
            "customer_id": [f"C{number:04d}" for number in customers],
            "day": days.strftime("%Y-%m-%d"),
            "remark": remarks,
            "cost": [f"${each:.2f}" for each in cost],
            "size": size,
            "weight": rng.integers(1, 4, count),
            "amount": np.round(amount, 2),
        }
    )


def table_runs():
    """Each preset of the causal family, and the default one with each learner."""
    label = {"data": {"target": ["label"], "drop": ["amount"]}}
    amount = {"data": {"target": ["amount"], "drop": ["label"]}}

    def default(**model):
        return {"model": {"folds": 2, "ensemble": 3, **model}, "search": {"effort": 0.02}}

    return {
        "default": label | default(kinds="shallow", steps=32, hidden=4),
        "embeddings": amount | default(**DEEP, embedding="periodic", target_transform="log"),
        "neighbours": label | default(**DEEP | {"neighbours": True}, embedding="piecewise"),
        "trees": label | default(kinds="trees"),
        "linear": amount | default(kinds="linear"),
        "shallow": label | {"preset": "shallow", "model": SHALLOW},
        "paper": amount | {"preset": "paper", "model": {"epochs": 2}},
        "completion": {"data": {"task": "completion"}, "preset": "shallow", "model": SHALLOW},
    }


def store(name, config, data=None):
    """A run, and its model's answers to the rows in NAME-rows.csv."""
    evo.run(evo.RunConfig(**merged(config, SMALL)), name, data=data)
    model, rows = evo.load_model(name), f"{name}-rows.csv"
    answers = model.impute(pd.read_csv(rows)) if name == "completion" else model.predict(rows)
    answers.to_csv(f"{name}-answers.csv", index=False)


def store_visits():
    """Constructed columns and holdouts, in a run that is extended and then refitted."""
    model = {"folds": 2, "ensemble": 3, "kinds": ["trees", "linear"]}
    config = {"data": {"target": "amount", "weight": "weight"}, "model": model}
    search = {"effort": 0.1, "population": 4, "generations": 1}
    evo.run(evo.RunConfig(**merged(SMALL, config, {"search": search})), "visits", data=visits())
    evo.resume("visits", effort=0.2, generations=2)
    evo.refit("visits", "refit")
    Path("refit/refit.json").write_text(Path("refit/refit.json").read_text().replace(f"{Path.cwd()}/", ""))
    for name in ("visits", "refit"):
        visits().head(4).to_csv(rows := f"{name}-rows.csv", index=False)
        model = evo.load_model(name)
        model.predict(rows).to_csv(f"{name}-answers.csv", index=False)
        model.predict_interval(rows, 0.8).to_csv(f"{name}-uncertainty.csv", index=False)
        model.explain(rows).to_csv(f"{name}-explanations.csv", index=False)
        model.importances().to_csv(f"{name}-importances.csv")


def main():
    store_visits()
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
