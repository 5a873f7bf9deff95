"""How far a run or a sweep has come. It only reads, and needs no Ray."""

import math
from collections import Counter
from typing import Literal

from evo.search.old_genetic import is_complete
from evo.search.state import State
from evo.storage.run_folder import MODEL, RunFolder
from evo.storage.store import Location, open_store
from evo.sweep.folder import SweepFolder, is_sweep
from evo_core.types import Record

Stage = Literal["running", "finished", "interrupted"]


class RunStatus(Record):
    kind: Literal["run"] = "run"
    family: str
    state: Stage
    generation: int
    generations: int  # planned
    evaluations: int
    best_fitness: float | None
    test: dict[str, float] | None  # once it is finished
    faults: dict[str, int]  # survived, by kind
    warnings: list[str]


class SweepStatus(Record):
    kind: Literal["sweep"] = "sweep"
    state: Stage
    cells: int
    finished: int
    failed: dict[str, str]  # the cause, by cell


def status(folder: Location) -> RunStatus | SweepStatus:
    store = open_store(folder)
    return _of_sweep(SweepFolder(store)) if is_sweep(store) else _of_run(RunFolder(store))


def _of_run(folder: RunFolder) -> RunStatus:
    config, warnings = folder.config(), list[str]()
    is_running = folder.store.is_locked()
    checkpoint, result = folder.checkpoints.newest(warnings.append), folder.result()
    generation = checkpoint.generation if checkpoint else 0
    reached = State(generation, improved_at=checkpoint.improved_at if checkpoint else 0)
    # An extension that broke off early still has the shorter run's result.
    has_ended = config.search.time_budget is not None or is_complete(reached, config.search)
    has_model = has_ended and MODEL in folder.store.names()
    test = result.test if has_model and result and result.generations == generation else None
    best = checkpoint.finalists[0][1] if checkpoint and checkpoint.finalists else math.inf
    kinds = Counter(event["kind"] for event in folder.journals.events())
    return RunStatus(
        family=config.family,
        state="running" if is_running else "interrupted" if test is None else "finished",
        generation=generation,
        generations=1 if config.search.method == "none" else config.search.generations,
        evaluations=checkpoint.evaluations if checkpoint else 0,
        best_fitness=best if math.isfinite(best) else None,
        test=test,
        faults={kind: kinds[kind] for kind in ("worker_lost", "worker_hung", "item_failed") if kinds[kind]},
        warnings=warnings,
    )


def _of_sweep(folder: SweepFolder) -> SweepStatus:
    is_running, cells = folder.store.is_locked(), folder.config().cells()
    failed = {name: cause for name, cause in folder.failures().items() if name in {c.name for c in cells}}
    finished = sum(cell.name not in failed and bool(folder.final_result(cell)) for cell in cells)
    is_over = finished + len(failed) == len(cells)
    state: Stage = "running" if is_running else "finished" if is_over else "interrupted"
    return SweepStatus(state=state, cells=len(cells), finished=finished, failed=failed)
