"""Tiny runs, and what must be equal between two of them."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import evo
from evo.storage.store import Location, open_store
from evo_core.data.output import to_csv

ANSWER_FILES = ("history.csv", "traits.jsonl", "trials.csv", "model.npz", "result.json")
TINY = {
    "paper": "model.epochs=2 model.restarts=1",
    "shallow": "model.steps=4 model.folds=2 model.hidden=[2,8]",
    "default": "search.effort=0.01 model.folds=2 model.ensemble=4 "
    "search.method=guided search.rungs=2 search.lag=1",
}
DAMAGE: dict[str, Callable[[bytes], bytes]] = {
    "torn": lambda content: content[: len(content) // 2],
    "empty": lambda content: b"",
    "zeroed": lambda content: bytes(len(content)),
    "altered": lambda content: content.replace(b'"evaluations":', b'"evaluations":1'),  # still valid JSON
}


def write_table(path: Path, rows: int = 60) -> Path:
    """Numbers, a category and missing values, with the classes in `label`."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, 5)).round(3)
    table = pd.DataFrame(values, columns=list("abcde")).assign(colour=rng.choice(["red", "green"], rows))
    table = table.mask(rng.random(table.shape) < 0.1)
    table["label"] = np.where(values[:, 0] + values[:, 1] + rng.normal(size=rows) > 0, "high", "low")
    table.to_csv(path, index=False)
    return path


def tiny_run(table: Path, out: Location, generations: int, preset: str = "paper") -> list[object]:
    """The words after `evo`."""
    search = ["--population", 6, "--generations", generations]
    settings = [word for setting in TINY[preset].split() for word in ("--set", setting)]
    return ["run", table, "--target", "label", "--out", out, "--preset", preset, *search, *settings]


def newest(folder: Location, name: str) -> str:
    """The file that the search ended with last. An extended run may keep an earlier model in use."""
    result = json.loads(open_store(folder).read("result.json") or "{}")
    if name in ("model.npz", "result.json") and result.get("in_use"):
        return f"models/{result['generations']}-{result['evaluations']}{Path(name).suffix}"
    return name


def answer(folder: Location, table: Path) -> dict[str, bytes | None]:
    predictions = to_csv(evo.load_model(f"{folder}/{newest(folder, 'model.npz')}").predict(table)).encode()
    files = {name: open_store(folder).read(newest(folder, name)) for name in ANSWER_FILES}
    return files | {"predictions": predictions}
