"""Running a sweep's cells side by side on one pool."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from evo.running.execution import evaluator_for
from evo.running.fingerprint import fingerprint
from evo.running.folder import CONFIG
from evo.running.observer import Observer
from evo.running.start import Launch, carry_on, prepare, relay
from evo.search.driver import Steps, drive
from evo.search.result import RunResult
from evo.storage.store import StorageError
from evo.sweep.checks import check_comparison, check_methods, check_started
from evo.sweep.config import Cell, SweepConfig, maximised
from evo.sweep.costs import Meter, model_costs
from evo.sweep.figures import diagram_latex, diagram_svg, to_latex
from evo.sweep.folder import DIAGRAM, LATEX, RESULTS, SUMMARY, SweepFolder, is_sweep
from evo.sweep.results import results_table
from evo.sweep.summary import Section, critical_differences, summarise, to_markdown
from evo_core.data.output import to_csv
from evo_core.errors import UserError
from evo_core.families.interface import Model
from evo_core.families.registry import find_family


@dataclass(frozen=True)
class SweepOutcome:
    """A sweep's row for each cell, its summary, and the causes of its failed cells by name."""

    table: pd.DataFrame
    summary: Sequence[Section]
    failures: dict[str, str]


class _CellObserver(Observer):
    """Passes on the warnings, and keeps the final model."""

    def __init__(self, cell: Cell, sweep: Observer) -> None:
        super().__init__()
        self._cell, self._sweep = cell, sweep
        self.model: Model | None = None

    def fitted(self, model: Model) -> None:
        self.model = model

    def warn(self, message: str) -> None:
        self._sweep.warn(f"{self._cell.name}: {message}")


def run_sweep(
    config: SweepConfig, folder: SweepFolder, observer: Observer, allow_changes: bool = False
) -> SweepOutcome:
    """Run every cell that has work to do, and return the summary and the failures."""
    if is_begun := is_sweep(folder.store):
        config = config.continuing(folder.config())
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
    if not is_begun:
        check_comparison(config, cells)
    check_methods(cells, folder, observer)
    with folder.store.locked():
        check_started(cells, folder, allow_changes)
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
            finished = {name: folder.finished(name, result) for name, result in results.items()}
            table = results_table(cells, finished, failures)
            summary = _publish(table, config, maximised(cells), folder)
    return SweepOutcome(table, summary, failures)


def _publish(
    table: pd.DataFrame, config: SweepConfig, highest: set[str], sweep: SweepFolder
) -> list[Section]:
    sweep.store.write(RESULTS, to_csv(table).encode())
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


def _cell_steps(
    cell: Cell, sweep: SweepFolder, observer: _CellObserver, allow_changes: bool
) -> Steps[RunResult]:
    folder, launch, meter = sweep.run_of(cell.name), Launch(allow_changes=allow_changes), Meter()
    start, of_model = time.process_time(), {}
    prepared = None if CONFIG in folder.store.names() else prepare(cell.config)
    with folder.store.locked():
        if prepared is not None:
            folder.create(cell.config, prepared, fingerprint(find_family(cell.config.family)))
        del prepared
        meter.cpu_seconds = time.process_time() - start
        try:
            result = yield from meter.run(carry_on(cell.config, folder, observer, launch))
            is_in_use = result.in_use is None or result.in_use.generation == result.generations
            of_model = model_costs(observer.model, folder) if observer.model and is_in_use else {}
        finally:
            folder.journals.log("cost", cpu_seconds=round(meter.cpu_seconds, 3), **of_model)
    return result
