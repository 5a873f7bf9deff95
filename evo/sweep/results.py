"""A sweep's results as one tidy table: a row per cell."""

from collections.abc import Mapping, Sequence

import pandas as pd

from evo.result import RunResult
from evo.sweep.config import Cell
from evo_core.data.output import to_csv

KEYS = ["dataset", "missing", "method", "repetition"]
FACTS = ["seed", "status", "generations", "evaluations", "fitness", "cause"]


def results_table(
    cells: Sequence[Cell], results: Mapping[str, RunResult], failures: Mapping[str, str]
) -> pd.DataFrame:
    """Return a row for each cell. The columns are KEYS, FACTS, and every test measure that some cell has.

    Args:
        cells: The sweep's cells.
        results: Those of the finished cells, by name.
        failures: The causes of the failed ones, by name.
    """
    rows = []
    for cell in cells:
        row: dict[str, object] = {key: getattr(cell, key) for key in KEYS} | dict.fromkeys(FACTS)
        row |= {"seed": cell.config.seed, "status": "pending"}
        if result := results.get(cell.name):
            row |= {
                "status": "finished",
                "generations": result.generations,
                "evaluations": result.evaluations,
            }
            row |= {"fitness": result.best.fitness, **result.test}
        elif cell.name in failures:
            row |= {"status": "failed", "cause": failures[cell.name].strip().splitlines()[0]}
        rows.append(row)
    return pd.DataFrame(rows).astype({"generations": "Int64", "evaluations": "Int64"})


def results_csv(table: pd.DataFrame) -> str:
    """Return the `table` of `results_table` as the text of `results.csv`."""
    return to_csv(table[[*table.columns.drop("cause"), "cause"]])
