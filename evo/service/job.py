"""The program that Ray Jobs runs: it takes one folder from wherever it stands to its result."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from typer import Exit

from evo.cli.endings import plain_endings
from evo.cli.progress import TerminalProgress
from evo.cli.summaries import show_run, show_sweep
from evo.cli.terminal import say
from evo.config.settings import ExecutionSettings, RunConfig, amended
from evo.running.changes import steered
from evo.running.folder import RunFolder
from evo.running.start import resume_run, start_run
from evo.service.admission import admit
from evo.service.folders import LOG, TABLES, RunRecord, ServedFolder
from evo.storage.store import BusyError, StorageError
from evo.sweep.config import SweepConfig
from evo.sweep.folder import SweepFolder
from evo.sweep.running import run_sweep
from evo_core.errors import UserError
from evo_workers import TrainerError


def drive(folder: ServedFolder, record: RunRecord) -> None:
    config = admit(record.config, folder.own / TABLES) if record.config else None
    if record.kind == "sweep":
        sweep = config if isinstance(config, SweepConfig) else SweepFolder(folder.store).config()
        _drive_sweep(sweep.model_copy(update={"execution": _on_ray(sweep.execution)}), folder)
        return
    run_folder, has_begun = RunFolder(folder.store), folder.has_begun()
    # Once there is a stored config it holds, since a later evo may have other defaults.
    run = config if isinstance(config, RunConfig) and not has_begun else run_folder.config()
    execution, progress = _on_ray((config or run).execution), TerminalProgress()
    if has_begun and record.generations not in (None, run.search.generations):
        run = steered(run_folder, progress, generations=record.generations)
    search = {"generations": record.generations or run.search.generations}
    run = amended(run, search=search, execution=execution.model_dump())
    show_run((resume_run if has_begun else start_run)(run, run_folder, progress), folder.path.name)


def _drive_sweep(config: SweepConfig, folder: ServedFolder) -> None:
    outcome = run_sweep(config, SweepFolder(folder.store), TerminalProgress())
    show_sweep(outcome.summary, folder.path.name)
    if len(outcome.failures) == len(config.cells()):
        raise UserError(f"Every cell failed. The first: {next(iter(outcome.failures.values()))}")


def _on_ray(execution: ExecutionSettings) -> ExecutionSettings:
    """Ray Jobs gives the address, in RAY_ADDRESS."""
    return execution.model_copy(update={"backend": "ray", "address": None})


def _wants(record: RunRecord, job: str) -> bool:
    return record.job == job and record.state in ("waiting", "running")


def _leave_when_unwanted(folder: ServedFolder, job: str) -> None:
    """Stopping must work even when the service cannot reach this job through Ray."""
    while True:
        time.sleep(2)
        with suppress(UserError, StorageError):
            if (record := folder.record()) is None or not _wants(record, job):
                os.kill(os.getpid(), signal.SIGTERM)
                return


def main(path: str, job: str) -> None:
    folder = ServedFolder(Path(path))
    if (record := folder.record()) is None:
        sys.exit(f"The cluster's head does not see {path}. Mount the service's --runs there, at that path.")
    if not _wants(record, job):
        sys.exit("The run no longer wants this job.")
    with (folder.own / LOG).open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    say(f"{'Resumed' if folder.has_begun() else 'Started'} at {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC.")
    try:
        with plain_endings():
            threading.Thread(target=_leave_when_unwanted, args=(folder, job), daemon=True).start()
            try:
                drive(folder, record)
            except UserError as error:
                if isinstance(error, BusyError) or error.__cause__:  # such as a head that did not answer
                    raise StorageError(str(error)) from None  # exits with 1: worth another try
                raise
            except TrainerError as error:  # exits with 2: it would only come again
                raise UserError(str(error)) from None
    except Exit as end:
        sys.exit(end.exit_code)


if __name__ == "__main__":
    main(*sys.argv[1:])
