"""A sweep's folder: its config, an ordinary run folder for each cell, and the results."""

import hashlib
import json
from contextlib import suppress
from typing import Literal

import numpy as np
from pydantic import Field

from evo.config.documents import parse_document, to_yaml
from evo.config.settings import SearchSettings
from evo.running.folder import CONFIG, TEST, RunFolder
from evo.running.journals import Journals
from evo.search.result import RunResult
from evo.search.state import stop_rule
from evo.storage.formats import FORMAT, check_format
from evo.storage.store import Store
from evo.sweep.config import SweepConfig, cell_name
from evo.sweep.costs import cost_of
from evo.sweep.results import Finished
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.registry import UnknownFamilyError
from evo_core.types import Record

SWEEP, FAILURES, RESULTS, SUMMARY = "sweep.yaml", "failures.json", "results.csv", "summary.md"
LATEX, DIAGRAM = "summary.tex", "critical-difference-"  # a diagram's name goes on with its measure


class CellState(Record):
    """How far one cell of a sweep has come."""

    name: str = Field(description="Its folder under `cells/`.")
    dataset: str = Field(description="The data set's name.")
    missing: float = Field(description="The share of blanked cells.")
    method: str = Field(description="The method's name.")
    repetition: int = Field(description="Its number, from 0.")
    state: Literal["finished", "failed", "started", "pending"] = Field(description="Where it stands.")
    has_run: bool = Field(description="Whether it has a run's folder, which needs data that could be read.")
    cause: str | None = Field(description="Why it failed. Resuming the sweep tries it again.")
    test: dict[str, float] | None = Field(description="The model's measures, once it is finished.")


def split_fingerprint(test: Bundle, family: str, is_blanked: bool) -> str | None:
    """Return a digest that two cells share only if their scores can be paired; None without test data."""
    rows, values = test.arrays.get("rows"), test.arrays.get("values")
    if rows is not None and values is not None and values.ndim == 2 and values.dtype.kind in "fiu":
        target = np.nan_to_num(values[:, -1].astype(np.float32))
        parts = [rows.astype(np.int64).tobytes(), target.tobytes(), np.isnan(values).tobytes() * is_blanked]
    elif test.meta or test.arrays:
        parts = [family.encode(), test.to_bytes()]
    else:
        return None
    # The letter keeps a spreadsheet from reading a number.
    return "s" + hashlib.sha256(b"".join(parts)).hexdigest()[:15]


def is_sweep(store: Store) -> bool:
    """Return whether a `store` holds a sweep."""
    return store.read(SWEEP) is not None and store.read(FAILURES) is not None


class SweepFolder:
    """The files of one sweep."""

    def __init__(self, store: Store) -> None:
        self.store, self.journals = store, Journals(store)

    def check_usable(self) -> None:
        """Refuse a folder that holds anything but a sweep."""
        if set(self.store.names()) - {FAILURES} and not is_sweep(self.store):
            raise UserError(f"{self.store} is not empty and holds no sweep. Choose another --out.")

    def begin(self, config: SweepConfig) -> None:
        """Store the sweep's `config`, and forget earlier failures."""
        self.write_failures({})
        self.store.write(SWEEP, to_yaml(config.model_copy(update={"execution": config.execution.portable()})))
        self.journals.open_log()

    def config(self) -> SweepConfig:
        """Return the sweep's settings."""
        return SweepConfig.parse(parse_document(self.store.read(SWEEP) or b"", f"{self.store}/{SWEEP}"))

    def searches(self) -> dict[str, SearchSettings | None]:
        """Return each cell's search settings by its name; None where its family is not registered."""
        config = self.config()
        try:
            return {cell.name: cell.config.search for cell in config.cells()}
        except UnknownFamilyError:
            return dict.fromkeys(config.cell_names())

    def run_of(self, name: str) -> RunFolder:
        """Return the run of the cell with this `name`."""
        return RunFolder(self.store.child(f"cells/{name}"))

    def final_result(self, name: str, search: SearchSettings | None) -> RunResult | None:
        """Return a cell's result, or None while it has work to do, as under new stopping rules."""
        folder = self.run_of(name)
        if (result := folder.result()) is None or folder.model_fault():
            return None
        search = search or folder.outline()[1]
        if result.generations == search.last_generation:
            return result
        checkpoint = folder.checkpoints.newest(lambda warning: None)
        if checkpoint is None or checkpoint.generation != result.generations:
            return None
        out_of_time = search.time_budget is not None and folder.outline()[1] == search
        return result if stop_rule(checkpoint, search) or out_of_time else None

    def split_of(self, name: str) -> str | None:
        """Return the fingerprint of the split of the cell with this `name`, or None if it cannot be told."""
        folder = self.run_of(name)
        with suppress(UserError):
            if manifest := folder.manifest():
                family, blank = manifest.settings["family"], manifest.settings.get("data.blank")
                return split_fingerprint(folder.data(TEST, manifest), str(family), bool(blank))
        return None

    def finished(self, name: str, result: RunResult) -> Finished:
        """Return all that a cell with this `result` adds to the table of results."""
        return Finished(result, self.split_of(name), cost_of(self.run_of(name).journals.events()))

    def cell_states(self) -> list[CellState]:
        """Return how far each cell has come. This needs no family."""
        searches, failures, states = self.searches(), self.failures(), []
        for dataset, missing, method, repetition in self.config().combinations():
            name, result = cell_name(dataset, missing, method, repetition), None
            cause, has_run = failures.get(name), CONFIG in self.run_of(name).store.names()
            try:
                result = self.final_result(name, searches[name]) if has_run and not cause else None
            except UserError as error:
                cause = str(error)
            states.append(
                CellState(
                    name=name,
                    dataset=dataset,
                    missing=missing,
                    method=method,
                    repetition=repetition,
                    state="failed"
                    if cause
                    else "finished"
                    if result
                    else "started"
                    if has_run
                    else "pending",
                    has_run=has_run,
                    cause=cause,
                    test=result.test if result else None,
                )
            )
        return states

    def write_failures(self, causes: dict[str, str]) -> None:
        """Store the `causes` of the failed cells, by name."""
        self.store.write(FAILURES, json.dumps({"format": FORMAT, "cells": causes}, indent=2).encode())

    def failures(self) -> dict[str, str]:
        """Return the causes of the failed cells, by name."""
        document = json.loads(self.store.read(FAILURES) or b"{}")
        check_format(document.get("format"), f"{self.store}/{FAILURES}")
        return dict(document["cells"])
