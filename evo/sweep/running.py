"""Running a sweep's cells side by side on one pool."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from evo.running.changes import check_code
from evo.running.execution import evaluator_for
from evo.running.fingerprint import fingerprint
from evo.running.folder import CONFIG
from evo.running.manifest import source_checksum
from evo.running.observer import Observer
from evo.running.start import Launch, carry_on, prepare, relay
from evo.search.driver import Steps, drive
from evo.search.result import RunResult
from evo.storage.store import StorageError
from evo.sweep.config import Cell, SweepConfig, maximised
from evo.sweep.figures import diagram_latex, diagram_svg, to_latex
from evo.sweep.folder import DIAGRAM, LATEX, RESULTS, SUMMARY, SweepFolder, is_sweep
from evo.sweep.results import results_csv, results_table
from evo.sweep.summary import Section, critical_differences, summarise, to_markdown
from evo_core.errors import UserError
from evo_core.families.estimator.family import check_estimators
from evo_core.families.registry import BUILT_IN, ESTIMATOR, find_family
from evo_core.families.table import TableFamily


@dataclass(frozen=True)
class SweepOutcome:
    """A sweep's row for each cell, its summary, and the causes of its failed cells by name."""

    table: pd.DataFrame
    summary: Sequence[Section]
    failures: dict[str, str]


class _CellObserver(Observer):
    """Passes on the warnings, and nothing else."""

    def __init__(self, cell: Cell, sweep: Observer) -> None:
        self._cell, self._sweep = cell, sweep

    def warn(self, message: str) -> None:
        self._sweep.warn(f"{self._cell.name}: {message}")


def run_sweep(
    config: SweepConfig, folder: SweepFolder, observer: Observer, allow_changes: bool = False
) -> SweepOutcome:
    """Run every cell that has work to do, and return the summary and the failures."""
    if is_sweep(folder.store):  # a sweep keeps the defaults of the format that it began in
        config = config.model_copy(update={"format": min(config.format, folder.config().format)})
    cells = config.cells()
    results: dict[str, RunResult] = {}
    failures: dict[str, str] = {}

    def attempt(cell: Cell) -> Steps[None]:
        try:
            results[cell.name] = yield from _cell_steps(
                cell, folder, _CellObserver(cell, observer), allow_changes
            )
        except StorageError:
            raise  # a full disk would fail every other cell too
        except Exception as error:
            failures[cell.name] = (
                str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            )
            folder.write_failures(failures)
            observer.warn(f"Cell {cell.name} failed. {failures[cell.name]}")
        observer.cell_ended(cell.name)

    folder.check_usable()
    _check_methods(cells, folder, observer)
    with folder.store.locked():
        _check_started(cells, folder, allow_changes)
        folder.begin(config)
        results |= {
            cell.name: result
            for cell in cells
            if (result := folder.final_result(cell.name, cell.config.search))
        }
        due = [cell for cell in cells if cell.name not in results]
        observer.planned(len(results), len(cells))
        try:
            drive(map(attempt, due), evaluator_for(config.execution, relay(observer, folder.journals)))
        finally:
            table = results_table(cells, results, failures, {name: folder.split_of(name) for name in results})
            summary = _publish(table, config, maximised(cells), folder)
    return SweepOutcome(table, summary, failures)


def _publish(
    table: pd.DataFrame, config: SweepConfig, highest: set[str], sweep: SweepFolder
) -> list[Section]:
    sweep.store.write(RESULTS, results_csv(table, config.format).encode())
    summary = summarise(table, config.compared, highest)
    files = {SUMMARY: to_markdown(summary), LATEX: to_latex(summary)}
    for diagram in critical_differences(table, config.compared, highest):
        stem = DIAGRAM + re.sub(r"\W", "_", diagram.measure, flags=re.ASCII)
        files |= {f"{stem}.svg": diagram_svg(diagram), f"{stem}.tex": diagram_latex(diagram)}
    for name in sweep.store.names():
        if re.fullmatch(rf"{DIAGRAM}\w+\.(svg|tex)", name) and name not in files:
            sweep.store.remove(name)  # it shows an earlier set of methods
    for name, text in files.items():
        sweep.store.write(name, text.encode())
    return summary


def _check_methods(cells: Sequence[Cell], sweep: SweepFolder, observer: Observer) -> None:
    """A misspelt estimator would otherwise fail in every cell."""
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


def _check_started(cells: Sequence[Cell], sweep: SweepFolder, allow_changes: bool) -> None:
    """Results of other settings or other data must not end up in one table with the new ones."""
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


def _cell_steps(cell: Cell, sweep: SweepFolder, observer: Observer, allow_changes: bool) -> Steps[RunResult]:
    folder, launch = sweep.run_of(cell.name), Launch(allow_changes=allow_changes)
    prepared = None if CONFIG in folder.store.names() else prepare(cell.config)
    with folder.store.locked():
        if prepared is not None:
            folder.create(cell.config, prepared, fingerprint(find_family(cell.config.family)))
        del prepared
        return (yield from carry_on(cell.config, folder, observer, launch))
