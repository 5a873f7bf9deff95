"""How far a run has come, and what it has tried. This only reads, and needs no Ray or family."""

import math
import warnings
from collections import Counter
from typing import TYPE_CHECKING, Literal

from pydantic import Field, JsonValue

from evo.running.findings import trials_table
from evo.running.folder import RunFolder
from evo.search.result import InUse, StopRule
from evo.search.state import stop_rule
from evo.search.trials import Trial
from evo.storage.store import Location, open_store
from evo_core.errors import DataWarning, UserError
from evo_core.types import Record

if TYPE_CHECKING:
    import pandas as pd

Stage = Literal["running", "finished", "interrupted"]


class RunStatus(Record):
    """How far a run has come."""

    kind: Literal["run"] = "run"
    family: str
    state: Stage
    generation: int
    generations: int | None = Field(description="The planned number; null if only other rules stop the run.")
    evaluations: int
    best_fitness: float | None
    test: dict[str, float] | None = Field(description="The measures of the finished model in use.")
    holdouts: JsonValue = Field(default=None, description="Its scores for new entities or for later rows.")
    in_use: InUse | None = Field(default=None, description="After an extension, which model that is.")
    stopped_by: StopRule | None = Field(default=None, description="The rule that ended a finished run.")
    faults: dict[str, int] = Field(description="The faults survived, by kind.")
    warnings: list[str]


def load_trials(folder: Location) -> "pd.DataFrame":
    """Read a run's trials, finished or not.

    Args:
        folder: The run's folder.

    Returns:
        A row for each trial: its number `trial`, its `generation`, `budget` and `fitness`, with several
        objectives `score_0` and so on, its `parents` as a tuple of numbers, its `seconds`, in a noisy
        search its `repeat`, with measured constraints `feasible` and each `constraint_NAME`, what it logged,
        any `failure`, and a column for each gene. A gene that is inactive in a trial is missing there.
    """
    return trials_table(read_trials(folder)[1])


def read_trials(folder: Location) -> tuple[RunFolder, list[Trial]]:
    """Return a run's folder and its trials, with a warning of any that are lost."""
    store = open_store(folder)
    if store.read("sweep.yaml") is not None:
        raise UserError(f"{store} holds a sweep. Each of its cells is a run, under cells/.")
    run = RunFolder(store)
    return run, run.trials(lambda loss: warnings.warn(loss, DataWarning, stacklevel=5))


def run_status(folder: RunFolder) -> RunStatus:
    (family, search), warnings = folder.outline(), list[str]()
    is_running = folder.store.is_locked()
    checkpoint, result = folder.checkpoints.newest(warnings.append), folder.result()
    warnings += folder.losses(checkpoint)
    rule = None
    if checkpoint and result and result.generations == checkpoint.generation:
        # An extension that broke off early still has the shorter run's result.
        by_time: StopRule | None = "time_budget" if search.time_budget else None
        rule = stop_rule(checkpoint, search) or ("callback" if result.stopped_by == "callback" else by_time)
    if result and not is_running and (fault := folder.model_fault()):
        warnings.append(f"{fault} `evo resume` makes it anew.")
        rule = result = None
    best = checkpoint.finalists[0][1] if checkpoint and checkpoint.finalists else math.inf
    kinds = Counter(event["kind"] for event in folder.journals.events())
    return RunStatus(
        family=family,
        state="running" if is_running else "finished" if rule else "interrupted",
        generation=checkpoint.generation if checkpoint else 0,
        generations=search.last_generation,
        evaluations=checkpoint.evaluations if checkpoint else 0,
        best_fitness=best if math.isfinite(best) else None,
        test=result.test if result else None,
        holdouts=result.details.get("holdouts") if result else None,
        in_use=result.in_use if result else None,
        stopped_by=rule,
        faults={kind: kinds[kind] for kind in ("worker_lost", "worker_hung", "item_failed") if kinds[kind]},
        warnings=warnings,
    )
