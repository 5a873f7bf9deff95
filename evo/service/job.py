"""The program that Ray Jobs runs: it takes one folder from wherever it stands to its result."""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from evo.config.settings import ExecutionSettings, RunConfig, amended
from evo.running.folder import RunFolder
from evo.running.observer import Observer
from evo.running.resuming import go_on
from evo.running.start import Launch, start_run
from evo.service.admission import admit
from evo.service.folders import LOG, TABLES, RunRecord, ServedFolder
from evo.service.supervisor import FINAL_ERROR
from evo.storage.store import BusyError, StorageError
from evo.sweep.config import SweepConfig
from evo.sweep.folder import SweepFolder
from evo.sweep.running import run_sweep
from evo_core.errors import UserError, counted
from evo_workers import ClusterLostError, TrainerError

WORTH_A_RETRY, STOPPED = 1, 143  # exit codes
logger = logging.getLogger("evo")


def drive(folder: ServedFolder, record: RunRecord) -> None:
    config = admit(record.submitted, folder.own / TABLES) if record.submitted else None
    if record.kind == "sweep":
        sweep = config if isinstance(config, SweepConfig) else SweepFolder(folder.store).config()
        _drive_sweep(sweep.model_copy(update={"execution": _on_ray(sweep.execution)}), folder)
        return
    stored = RunFolder(folder.store)
    # Once there is a stored config it holds, since a later evo may have other defaults.
    run = config if isinstance(config, RunConfig) and not folder.has_begun() else stored.config()
    execution = _on_ray((config or run).execution).model_dump(include={"backend", "workers", "address"})
    search = (
        {} if record.generations in (None, run.search.generations) else {"generations": record.generations}
    )
    if folder.has_begun():
        result = go_on(stored, search, execution, Observer(), Launch())
    else:
        result = start_run(amended(run, search=search, execution=execution), stored, Observer())
    logger.info("Best of %s: fitness %.4g.", counted(result.evaluations, "trial"), result.best.fitness)


def _drive_sweep(config: SweepConfig, folder: ServedFolder) -> None:
    outcome = run_sweep(config, SweepFolder(folder.store), Observer())
    logger.info("Finished, with %s.", counted(len(outcome.failures), "failed cell"))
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
                time.sleep(30)  # then again, since Python drops an interrupt that strikes a finaliser


def _would_come_again(error: Exception) -> bool:
    if isinstance(error, UserError):  # one with a cause is such as a head that did not answer
        return not (isinstance(error, BusyError) or error.__cause__)
    return isinstance(error, TrainerError)


def main(path: str, job: str) -> None:
    folder = ServedFolder(Path(path))
    if (record := folder.record()) is None:
        sys.exit(f"The cluster's head does not see {path}. Mount the service's --runs there, at that path.")
    if not _wants(record, job):
        sys.exit("The run no longer wants this job.")
    with (folder.own / LOG).open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
    logger.info("%s at %s UTC.", "Resumed" if folder.has_begun() else "Started", now)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the driver hands back its workers
    threading.Thread(target=_leave_when_unwanted, args=(folder, job), daemon=True).start()
    try:
        drive(folder, record)
    except KeyboardInterrupt:
        logger.info("Stopped.")
        sys.exit(STOPPED)
    except (UserError, TrainerError, ClusterLostError, StorageError) as error:
        logger.error("Error: %s", error.render("command") if isinstance(error, UserError) else error)
        sys.exit(FINAL_ERROR if _would_come_again(error) else WORTH_A_RETRY)


if __name__ == "__main__":
    main(*sys.argv[1:])
