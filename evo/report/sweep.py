"""The page of a sweep, from the cells that are finished by now."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

from evo.report.operation import faults
from evo.report.page import Page
from evo.report.privacy import config_listing, folder_name, strings_in, without_cells, without_paths
from evo.sweep.config import Cell, maximised
from evo.sweep.folder import SWEEP, SweepFolder
from evo.sweep.results import measures_of, results_table
from evo.sweep.statistics import CriticalDifference
from evo.sweep.summary import Section, critical_differences, summarise
from evo_core.errors import UserError
from evo_core.plots import Axis, Chart, Plot, Ranks, Series, Table, Topic

READERS = 8  # an object store takes long over each small file
MOST_CHARTS = 40
MOST_FAILURES = 200


def sweep_page(folder: SweepFolder) -> Page:
    config, is_running = folder.config(), folder.store.is_locked()
    table = _results(folder, cells := config.cells())
    finished, failed, pending = (table[table["status"] == s] for s in ("finished", "failed", "pending"))
    sections = summarise(finished, config.compared, maximised(cells))
    diagrams = critical_differences(finished, config.compared, maximised(cells))
    notices = [f"{each.title}. {each.caption}" for each in sections if not each.header]
    if len(pending):
        notices.append(f"{len(pending):,} of {len(table):,} cells are unfinished and left out.")
    if len(failed):
        notices.append(f"{len(failed):,} of {len(table):,} cells failed and are left out.")
    curves = list(_curves(finished, config.compared, list(config.methods))) if len(config.missing) > 1 else []
    lead = "Means over repetitions, with a bar of one standard error to each side."
    if len(curves) > MOST_CHARTS:
        lead += f" These are the first {MOST_CHARTS} of {len(curves):,} charts."
    return Page(
        kind="sweep",
        name=folder_name(folder.store),
        state="running" if is_running else "interrupted" if len(pending) else "finished",
        facts=[
            ("cells finished", f"{len(finished):,} of {len(table):,}"),
            ("data sets", f"{len(config.datasets):,}"),
            ("missing", ", ".join(f"{rate * 100:g}%" for rate in config.missing)),
            ("methods", ", ".join(config.methods)),
            ("repetitions", f"{config.repetitions:,}"),
            ("genomes trained", f"{finished['evaluations'].sum():,}"),
        ],
        notices=notices,
        topics=[
            Topic("Results", [*(_table(each) for each in sections if each.header), *map(_ranks, diagrams)]),
            Topic("Score against missing rate", curves[:MOST_CHARTS], lead),
            Topic("Faults", [*_failures(failed), *faults(folder.journals.events())]),
            Topic("Config", [config_listing(SWEEP, config)]),
        ],
    )


def _results(folder: SweepFolder, cells: list[Cell]) -> pd.DataFrame:
    """From the cells, since results.csv is written only when a call of `evo sweep` ends."""
    results, failures = {}, folder.failures()

    def read(cell: Cell) -> None:
        try:
            if cell.name not in failures and (result := folder.run_of(cell.name).result()):
                results[cell.name] = folder.finished(cell.name, result)
        except UserError as error:
            failures[cell.name] = str(error)
        if cell.name in failures:
            cause = without_paths(failures[cell.name], [cell.config.data.source, folder.store])
            failures[cell.name] = without_cells(cause, strings_in(cell.config))

    with ThreadPoolExecutor(READERS) as readers:
        list(readers.map(read, cells))
    return results_table(cells, results, failures)


def _table(section: Section) -> Table:
    return Table(section.title, section.header, section.rows, set(section.marked), caption=section.caption)


def _ranks(found: CriticalDifference) -> Ranks:
    title = f"Mean rank by {found.measure}"
    caption = f"Over {found.datasets} data sets. A bar joins methods that the tests cannot tell apart."
    return Ranks(title, found.methods, found.ranks, found.difference, found.groups, caption=caption)


def _curves(finished: pd.DataFrame, preferred: str | None, methods: list[str]) -> Iterator[Chart]:
    measures = sorted(measures_of(finished), key=lambda name: name != preferred)
    for dataset, cells in finished.groupby("dataset", sort=False):
        if measure := next((name for name in measures if cells[name].notna().any()), None):
            series = []
            for method in methods:  # also those without a result, so that each keeps its colour
                by_rate = cells[cells["method"] == method].groupby("missing")[measure]
                mean, error = by_rate.mean(), by_rate.sem()
                series.append(Series(method, mean.index, mean, interval=(mean - error, mean + error)))
            yield Chart(
                str(dataset),
                Axis("cells blanked", "share", ticks=sorted(cells["missing"].unique())),
                Axis(f"test {measure}"),
                series,
            )


def _failures(failed: pd.DataFrame) -> list[Plot]:
    """Cells of one data set that failed alike share a row."""
    rows: list[tuple[str, list[str], int, str]] = [
        (str(dataset), list(cells["method"].unique()), len(cells), str(cause))
        for (dataset, cause), cells in failed.groupby(["dataset", "cause"], sort=False)
    ]
    caption = f"The first {MOST_FAILURES} of {len(rows):,} causes." if len(rows) > MOST_FAILURES else ""
    header = ["data", "methods", "cells", "cause"]
    return [Table("Failed cells", header, rows[:MOST_FAILURES], caption=caption)] if rows else []
