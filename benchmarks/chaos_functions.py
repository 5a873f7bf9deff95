"""Searches of a function as commands, so that the chaos benchmark can strike them as it does `evo run`."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from typer import Typer

import evo
from benchmarks.chaos_traps import NOTES, unless_trapped
from evo.cli.endings import watching

WAYS: dict[str, dict[str, Any]] = {
    "race": {"lag": 1},
    "noisy race": {"noisy": True, "method": "genetic"},
    "pbt": {"method": "pbt", "rungs": 9},
}
app = Typer(pretty_exceptions_enable=False)


class Descent(BaseModel):
    rate: float = Field(ge=0, le=1)
    size: int = Field(ge=1, le=9)


def descend(pointer: Path, genome: Descent, trial: evo.RunningTrial) -> float:
    """Gradient descent on a noisy bowl. `pointer` is a file that names the driver's notes."""
    file = trial.folder / "point.json"
    point = np.array(json.loads(file.read_text())) if trial.start else np.ones(genome.size)
    for step in range(trial.start, trial.budget):
        point -= genome.rate * (point + np.random.default_rng([trial.seed, step]).normal(size=len(point)))
    file.write_text(json.dumps(point.tolist()))
    trial.log(first=point[0])
    trial.constrain(small=3 - genome.size)
    return unless_trapped(float(point @ point), Path(pointer.read_text()))


@app.command()
def minimize(
    out: Path,
    way: str,
    generations: int,
    seed: int,
    backend: str = "ray",
    workers: int = 0,
    address: str = "",
) -> None:
    (pointer := out.with_name("notes.txt")).write_text(os.environ.get(NOTES, str(out)))
    where: dict[str, Any] = {"backend": backend, "workers": workers or None, "address": address or None}
    options = {"population": 6, "max_budget": 27, "generations": generations, "seed": seed, "out": out}
    with watching(str(out), {}):
        evo.minimize(partial(descend, pointer), Descent, **options, **where, **WAYS[way])


@app.command()
def tell(out: Path, trials: int) -> None:
    search = evo.Search(Descent, out)
    while (due := search.pending() or search.ask(4))[0].number <= trials:
        search.tell(due[0].number, (due[0].genome.rate - 0.3) ** 2 + due[0].genome.size)


def answer(folder: Path) -> dict[str, bytes]:
    """All that must be equal between two such searches, the winner's folder included."""
    patterns = ("trials.csv", "history.csv", "asked.jsonl", "result.json", "best/*/*")
    return {
        str(path.relative_to(folder)): path.read_bytes() for each in patterns for path in folder.glob(each)
    }
