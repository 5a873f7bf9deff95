"""How far a sweep, or whatever else a folder holds, has come."""

from typing import Literal

from pydantic import Field

from evo.running.folder import RunFolder
from evo.running.inspection import RunStatus, Stage, run_status
from evo.storage.store import Location, open_store
from evo.sweep.folder import SweepFolder, is_sweep
from evo_core.types import Record


class SweepStatus(Record):
    """How far a sweep has come."""

    kind: Literal["sweep"] = "sweep"
    state: Stage
    cells: int
    finished: int
    failed: dict[str, str] = Field(description="The cause, by cell.")


def status(folder: Location) -> RunStatus | SweepStatus:
    """Return how far a run or a sweep has come, and whether it is running, finished or interrupted.

    Args:
        folder: Its folder.
    """
    store = open_store(folder)
    return _of_sweep(SweepFolder(store)) if is_sweep(store) else run_status(RunFolder(store))


def _of_sweep(folder: SweepFolder) -> SweepStatus:
    is_running, cells = folder.store.is_locked(), folder.searches()
    failed = {name: cause for name, cause in folder.failures().items() if name in cells}
    finished = sum(name not in failed and bool(folder.final_result(name, cells[name])) for name in cells)
    is_over = finished + len(failed) == len(cells)
    state: Stage = "running" if is_running else "finished" if is_over else "interrupted"
    return SweepStatus(state=state, cells=len(cells), finished=finished, failed=failed)
