"""Keeps a Ray job going for each record that wants one. It remembers nothing, so a restart is no event."""

import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from evo.running.inspection import RunStatus
from evo.service.folders import Folders, RunRecord, ServedFolder
from evo.service.schemas import ACTIVE
from evo.sweep.status import SweepStatus
from evo_core.errors import UserError
from evo_workers.ray.jobs import Job, Jobs, JobsUnavailableError

PATROL_EVERY, ERASE_EVERY = 0.5, 600  # seconds
MOST_CRASHES = 3
FINAL_ERROR = 2  # the exit code of a job that would only fail again

logger = logging.getLogger("evo")


class JobSupervisor:
    def __init__(self, folders: Folders, jobs: Jobs) -> None:
        self._folders, self._jobs = folders, jobs

    @contextmanager
    def patrolling(self) -> Iterator[None]:
        ending = threading.Event()

        def keep_on() -> None:
            for turn in count():
                if ending.wait(PATROL_EVERY):
                    return
                self.patrol()
                if turn % (ERASE_EVERY / PATROL_EVERY) == 0:
                    with _logged():
                        self._folders.trash.erase_expired()

        thread = threading.Thread(target=keep_on, name="supervisor", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ending.set()
            thread.join()

    def patrol(self) -> None:
        with _logged():
            outage = None
            for folder in self._folders.under_way():
                with _logged(), suppress(UserError):  # a damaged record, which the run's page tells of
                    if (record := folder.record()) and record.state in ACTIVE:
                        outage = outage or self._try_tending(folder, record)
                        if outage:
                            _wait_out(outage, folder)

    def _try_tending(self, folder: ServedFolder, record: RunRecord) -> JobsUnavailableError | None:
        try:
            self._tend(folder, record)
        except JobsUnavailableError as outage:
            return outage
        except UserError as error:
            _set(folder, record, state="failed", message=str(error))
        return None

    def _tend(self, folder: ServedFolder, record: RunRecord) -> None:
        job = self._jobs.find(record.job) if record.job else None
        if job and job.is_alive:
            if record.state == "stopping":
                self._jobs.stop(str(record.job))
            elif record.state == "waiting" and folder.store.is_locked():
                _set(folder, record, state="running", message=None)
        elif job and job.status == "SUCCEEDED":
            _set(folder, record, state="finished", message=None)
        elif folder.store.is_locked():
            pass  # a driver has outlived its cluster, and is about to notice
        elif record.state == "stopping" or (job and job.status == "STOPPED"):
            _set(folder, record, state="stopped", message=None)
        elif job and job.exit_code == FINAL_ERROR:
            _, found, cause = folder.log().rpartition("\nError: ")
            _set(folder, record, state="failed", message=cause.strip() if found else job.message)
        else:
            self._start(folder, record, crashed=job)

    def _start(self, folder: ServedFolder, record: RunRecord, crashed: Job | None) -> None:
        """A job that the cluster has forgotten is no crash: the run was not to blame."""
        progress = folder.progress()
        steps = _steps(progress)
        crashes = 0 if steps > record.steps else record.crashes + (crashed is not None)
        if record.job and steps > record.steps and progress and progress.state == "finished":
            _set(folder, record, state="finished", message=None)
        elif crashed and crashes >= MOST_CRASHES:
            cause = f"Its driver died {crashes} times without progress; see the log. {crashed.message}"
            _set(folder, record, state="failed", message=cause.strip())
        else:
            self._jobs.check()
            job = f"evo-{secrets.token_hex(8)}"
            # The record first: a job that it does not name leaves at once.
            if _set(folder, record, state="waiting", message=None, job=job, steps=steps, crashes=crashes):
                self._jobs.submit(job, "evo.service.job", [str(folder.path), job])


def _wait_out(outage: JobsUnavailableError, folder: ServedFolder) -> None:
    if (record := folder.record()) is None or record.state not in ACTIVE or folder.store.is_locked():
        return
    if record.state == "stopping":
        _set(folder, record, state="stopped", message=None)
    else:
        _set(folder, record, state="waiting", message=str(outage))


def _set(folder: ServedFolder, record: RunRecord, **changes: object) -> bool:
    return folder.change(record, record.model_copy(update=changes))


def _steps(progress: RunStatus | SweepStatus | None) -> int:
    if progress is None:
        return 0
    return progress.generation if isinstance(progress, RunStatus) else progress.finished


@contextmanager
def _logged() -> Iterator[None]:
    """Whatever goes wrong, the supervisor must live on for the other runs."""
    try:
        yield
    except Exception:
        logger.exception("The service could not look after a run, and will try again.")
