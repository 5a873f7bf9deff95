"""A sweep's results as one tidy table: a row per cell."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from evo.search.result import RunResult
from evo.sweep.config import Cell
from evo.sweep.costs import Cost

KEYS = ["dataset", "missing", "method", "repetition"]
FACTS = ["seed", "status", "generations", "evaluations", "fitness"]
LAST = [*Cost.model_fields, "positive", "split", "cause"]
HOLDOUTS = {"entities": "new entities", "later": "later rows"}  # a column such as `later.rmse` is of these


class Finished(NamedTuple):
    """What the folder of a finished cell tells."""

    result: RunResult
    split: str | None
    cost: Cost


def results_table(
    cells: Sequence[Cell], finished: Mapping[str, Finished], failures: Mapping[str, str]
) -> pd.DataFrame:
    """Return a row for each cell. The columns are KEYS, FACTS, every score that some cell has, and LAST."""
    rows = []
    for cell in cells:
        row: dict[str, object] = {key: getattr(cell, key) for key in KEYS} | dict.fromkeys(FACTS + LAST)
        row |= {"seed": cell.config.seed, "status": "pending"}
        if cell.name in finished:
            row |= _outcome(*finished[cell.name])
        elif cell.name in failures:
            row |= {"status": "failed", "cause": failures[cell.name].strip().splitlines()[0]}
        rows.append(row)
    table = pd.DataFrame(rows).astype(dict.fromkeys(("generations", "evaluations", "model_bytes"), "Int64"))
    table = table.astype(dict.fromkeys(("fitness", "cpu_seconds", "predict_seconds_per_row"), float))
    return table[[*KEYS, *FACTS, *measures_of(table), *filter(_is_of_holdout, table.columns), *LAST]]


def measures_of(table: pd.DataFrame) -> list[str]:
    """Return the names of the test measures among the columns of a sweep's results."""
    return [name for name in table.columns if name not in KEYS + FACTS + LAST and not _is_of_holdout(name)]


def _is_of_holdout(column: str) -> bool:
    return column.startswith(tuple(f"{kind}." for kind in HOLDOUTS))


def _outcome(result: RunResult, split: str | None, cost: Cost) -> dict[str, object]:
    details: dict[str, Any] = result.details
    decision = details.get("decision")
    return {
        "status": "finished",
        "generations": result.generations,
        "evaluations": result.evaluations,
        "fitness": None if details.get("validated") is False else result.best.fitness,
        **result.test,
        **{
            f"{holdout['kind']}.{name}": score
            for holdout in reversed(details.get("holdouts", []))  # of one kind, the first counts
            for name, score in holdout["test"].items()
        },
        **cost.model_dump(),
        "positive": decision.get("positive") if isinstance(decision, dict) else None,
        "split": split,
    }
