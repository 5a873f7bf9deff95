"""A sweep's folder: its config, an ordinary run folder for each cell, and the results."""

import json

from evo.config import SearchSettings
from evo.documents import parse_document, to_yaml
from evo.formats import FORMAT, check_format
from evo.result import RunResult
from evo.search.state import stop_rule
from evo.storage.journals import Journals
from evo.storage.run_folder import RunFolder
from evo.storage.store import Store
from evo.sweep.config import SweepConfig
from evo_core.errors import UserError
from evo_core.families.registry import UnknownFamilyError

SWEEP, FAILURES, RESULTS, SUMMARY = "sweep.yaml", "failures.json", "results.csv", "summary.md"


def is_sweep(store: Store) -> bool:
    """Return whether a `store` holds a sweep."""
    return store.read(SWEEP) is not None and store.read(FAILURES) is not None


class SweepFolder:
    """The files of one sweep.

    Args:
        store: Where they are.
    """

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
        """Return a cell's result, or None while it has work to do, as after a change of its stopping rules.

        Args:
            name: The cell's name.
            search: Its search settings; by default those that it last ran with.
        """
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

    def write_failures(self, causes: dict[str, str]) -> None:
        """Store the `causes` of the failed cells, by name."""
        self.store.write(FAILURES, json.dumps({"format": FORMAT, "cells": causes}, indent=2).encode())

    def failures(self) -> dict[str, str]:
        """Return the causes of the failed cells, by name."""
        document = json.loads(self.store.read(FAILURES) or b"{}")
        check_format(document.get("format"), f"{self.store}/{FAILURES}")
        return dict(document["cells"])
