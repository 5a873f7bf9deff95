"""What a sweep refuses before any of its cells runs."""

import math
from collections.abc import Sequence
from itertools import combinations

from evo.running.changes import check_code
from evo.running.folder import CONFIG
from evo.running.manifest import source_checksum
from evo.running.observer import Observer
from evo.sweep.config import Cell, SweepConfig
from evo.sweep.folder import SweepFolder
from evo_core.errors import UserError, suggest
from evo_core.families.estimator.family import check_estimators
from evo_core.families.registry import BUILT_IN, ESTIMATOR, find_family
from evo_core.families.table import TableFamily
from evo_core.tabular.metrics import MEASURES


def check_comparison(config: SweepConfig, cells: Sequence[Cell]) -> None:
    """Refuse a measure that no method has, and strategies that never get to differ."""
    runs = {cell.method: cell.config for cell in cells}
    is_known = all(run.family in (*BUILT_IN, ESTIMATOR) for run in runs.values())
    if is_known and config.compared not in (None, *MEASURES):
        raise UserError(f"There is no measure {config.compared!r}. {suggest(str(config.compared), MEASURES)}")
    unbred = {
        name: run for name, run in runs.items() if run.search.generations == 1 and run.search.method != "none"
    }
    for (name, run), (other, rival) in combinations(unbred.items(), 2):
        is_alike = run.model_copy(update={"search": rival.search}) == rival and all(
            getattr(run.search, key) == getattr(rival.search, key)
            for key in ("population", "rungs", "effort")
        )
        if is_alike and run.search.method != rival.search.method:
            raise UserError(
                f"The methods {name!r} and {other!r} would be the same run: strategies differ only from the "
                "second generation on, and these have one. Raise search.generations or search.effort."
            )


def check_methods(cells: Sequence[Cell], sweep: SweepFolder, observer: Observer) -> None:
    """Refuse a misspelt estimator, which would otherwise fail in every cell."""
    is_blanked = any(cell.missing for cell in cells)
    for method, cell in {cell.method: cell for cell in cells}.items():
        family = cell.config.family
        if family == ESTIMATOR and CONFIG not in sweep.run_of(cell.name).store.names():
            try:
                check_estimators(cell.config.model)
            except UserError as error:
                raise UserError(f"Method {method!r}: {error.cause}") from None
        if is_blanked and family not in BUILT_IN and not isinstance(find_family(family), TableFamily):
            observer.warn(
                f"The family {family!r} prepares its own data, so method {method!r} has blanked cells only "
                "if it applies `data.blank` itself. A subclass of evo.family.TableFamily gets them from evo."
            )


def check_started(cells: Sequence[Cell], sweep: SweepFolder, allow_changes: bool) -> None:
    """Refuse to put results of other settings or other data into one table with the new ones."""
    checksums: dict[tuple[str, str | None], str | None] = {}  # many cells read the same files
    for cell in cells:
        folder, source = sweep.run_of(cell.name), cell.config.data.source
        if manifest := folder.manifest():
            manifest.check_settings(cell.config, folder)
            if folder.checkpoints.exist() and not allow_changes:
                check_code(manifest, find_family(cell.config.family), folder)
            if (result := folder.result()) and result.generations > (
                cell.config.search.generations or math.inf
            ):
                raise UserError(f"Cell {cell.name} is at generation {result.generations} already.")
            if (key := (cell.config.family, source)) not in checksums:
                checksums[key] = source_checksum(cell.config)
            if checksums[key] not in (None, manifest.source_checksum):
                raise UserError(
                    f"{source} is not the data that cell {cell.name} ran on. "
                    "Restore it, or give the data set a new name."
                )
