"""Running a sweep's cells side by side on one pool."""

from collections.abc import Sequence
from dataclasses import dataclass

from evo.observer import Observer
from evo.result import RunResult
from evo.running import carry_on, check_settings, prepare, relay
from evo.search.driver import Steps, drive, evaluator_for
from evo.storage.manifest import source_checksum
from evo.storage.run_folder import CONFIG
from evo.storage.store import StorageError
from evo.sweep.config import Cell, SweepConfig, maximised
from evo.sweep.folder import RESULTS, SUMMARY, SweepFolder
from evo.sweep.results import results_csv, results_table
from evo.sweep.summary import Section, summarise, to_markdown
from evo_core.errors import UserError


@dataclass(frozen=True)
class SweepOutcome:
    summary: Sequence[Section]
    failures: dict[str, str]


class _CellObserver(Observer):
    """Passes on the warnings, and nothing else."""

    def __init__(self, cell: Cell, sweep: Observer) -> None:
        self._cell, self._sweep = cell, sweep

    def warn(self, message: str) -> None:
        self._sweep.warn(f"{self._cell.name}: {message}")


def run_sweep(config: SweepConfig, folder: SweepFolder, observer: Observer) -> SweepOutcome:
    cells = config.cells()
    results: dict[str, RunResult] = {}
    failures: dict[str, str] = {}

    def attempt(cell: Cell) -> Steps[None]:
        try:
            results[cell.name] = yield from _cell_steps(cell, folder, _CellObserver(cell, observer))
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
    with folder.store.locked():
        _check_started(cells, folder)
        folder.begin(config)
        results |= {cell.name: result for cell in cells if (result := folder.final_result(cell))}
        due = [cell for cell in cells if cell.name not in results]
        observer.planned(len(results), len(cells))
        try:
            drive(map(attempt, due), evaluator_for(config.execution, relay(observer, folder.journals)))
        finally:
            table = results_table(cells, results, failures)
            summary = summarise(table, config.measure, maximised(cells))
            folder.store.write(RESULTS, results_csv(table).encode())
            folder.store.write(SUMMARY, to_markdown(summary).encode())
    return SweepOutcome(summary, failures)


def _check_started(cells: Sequence[Cell], sweep: SweepFolder) -> None:
    """Results of other settings or other data must not end up in one table with the new ones."""
    checksums: dict[tuple[str, str | None], str | None] = {}  # many cells read the same files
    for cell in cells:
        folder, source = sweep.run_of(cell), cell.config.data.source
        if manifest := folder.manifest():
            check_settings(cell.config, manifest, folder)
            if (result := folder.result()) and result.generations > cell.config.search.generations:
                raise UserError(f"Cell {cell.name} is at generation {result.generations} already.")
            if (key := (cell.config.family, source)) not in checksums:
                checksums[key] = source_checksum(cell.config)
            if checksums[key] not in (None, manifest.source_checksum):
                raise UserError(
                    f"{source} is not the data that cell {cell.name} ran on. "
                    "Restore it, or give the data set a new name."
                )


def _cell_steps(cell: Cell, sweep: SweepFolder, observer: Observer) -> Steps[RunResult]:
    folder = sweep.run_of(cell)
    prepared = None if CONFIG in folder.store.names() else prepare(cell.config)
    with folder.store.locked():
        if prepared is not None:
            folder.create(cell.config, prepared)
        del prepared
        return (yield from carry_on(cell.config, folder, observer))
