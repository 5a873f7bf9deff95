"""A sweep's folder: its config, an ordinary run folder for each cell, and the results."""

import json

from evo.documents import parse_document, to_yaml
from evo.formats import FORMAT, check_format
from evo.result import RunResult
from evo.search.old_genetic import is_complete
from evo.search.state import State
from evo.storage.journals import Journals
from evo.storage.run_folder import RunFolder
from evo.storage.store import Store
from evo.sweep.config import Cell, SweepConfig
from evo_core.errors import UserError

SWEEP, FAILURES, RESULTS, SUMMARY = "sweep.yaml", "failures.json", "results.csv", "summary.md"


def is_sweep(store: Store) -> bool:
    return store.read(SWEEP) is not None and store.read(FAILURES) is not None


class SweepFolder:
    def __init__(self, store: Store) -> None:
        self.store, self.journals = store, Journals(store)

    def check_usable(self) -> None:
        if set(self.store.names()) - {FAILURES} and not is_sweep(self.store):
            raise UserError(f"{self.store} is not empty and holds no sweep. Choose another --out.")

    def begin(self, config: SweepConfig) -> None:
        self.write_failures({})
        self.store.write(SWEEP, to_yaml(config.model_copy(update={"execution": config.execution.portable()})))
        self.journals.open_log()

    def config(self) -> SweepConfig:
        return SweepConfig.parse(parse_document(self.store.read(SWEEP) or b"", f"{self.store}/{SWEEP}"))

    def run_of(self, cell: Cell) -> RunFolder:
        return RunFolder(self.store.child(f"cells/{cell.name}"))

    def final_result(self, cell: Cell) -> RunResult | None:
        """None while the cell has work to do, which a change of its stopping rules can bring about."""
        folder, search = self.run_of(cell), cell.config.search
        if (result := folder.result()) is None:
            return None
        if search.method == "none" or result.generations == search.generations:
            return result
        checkpoint = folder.checkpoints.newest(lambda warning: None)
        if checkpoint is None or checkpoint.generation != result.generations:
            return None
        on_plateau = is_complete(State(checkpoint.generation, improved_at=checkpoint.improved_at), search)
        out_of_time = search.time_budget is not None and folder.config().search == search
        return result if on_plateau or out_of_time else None

    def write_failures(self, causes: dict[str, str]) -> None:
        self.store.write(FAILURES, json.dumps({"format": FORMAT, "cells": causes}, indent=2).encode())

    def failures(self) -> dict[str, str]:
        document = json.loads(self.store.read(FAILURES) or b"{}")
        check_format(document.get("format"), f"{self.store}/{FAILURES}")
        return dict(document["cells"])
