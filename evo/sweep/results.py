"""A sweep's results as one tidy table: a row per cell."""

from collections.abc import Mapping, Sequence

import pandas as pd

from evo.search.result import RunResult
from evo.sweep.config import Cell
from evo_core.data.output import to_csv

KEYS = ["dataset", "missing", "method", "repetition"]
FACTS = ["seed", "status", "generations", "evaluations", "fitness", "split", "cause"]


def results_table(
    cells: Sequence[Cell],
    results: Mapping[str, RunResult],
    failures: Mapping[str, str],
    splits: Mapping[str, str | None] | None = None,
) -> pd.DataFrame:
    """Return a row for each cell. The columns are KEYS, FACTS, and every test measure that some cell has."""
    rows = []
    for cell in cells:
        row: dict[str, object] = {key: getattr(cell, key) for key in KEYS} | dict.fromkeys(FACTS)
        row |= {"seed": cell.config.seed, "status": "pending"}
        if result := results.get(cell.name):
            row |= {"status": "finished", "split": (splits or {}).get(cell.name)}
            row |= {"generations": result.generations, "evaluations": result.evaluations}
            row |= {"fitness": result.best.fitness, **result.test}
        elif cell.name in failures:
            row |= {"status": "failed", "cause": failures[cell.name].strip().splitlines()[0]}
        rows.append(row)
    table = pd.DataFrame(rows).astype({"generations": "Int64", "evaluations": "Int64"})
    return table[[*table.columns.drop(["split", "cause"]), "split", "cause"]]


def results_csv(table: pd.DataFrame, version: int) -> str:
    """Return the text of `results.csv`."""
    return to_csv(table.drop(columns="split") if version == 1 else table)
