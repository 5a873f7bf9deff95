"""Keeps a Ray job going for each ticket that wants one. It remembers nothing, so a restart is no event."""

import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from evo.inspection import RunStatus, SweepStatus
from evo.service.folders import Folders, ServedFolder, Ticket
from evo.service.schemas import ACTIVE
from evo_core.errors import UserError
from evo_workers.ray.jobs import Job, Jobs, JobsUnavailableError

PATROL_EVERY = 0.5  # seconds
MOST_CRASHES = 3
FINAL_ERROR = 2  # the exit code of a job that would only fail again

logger = logging.getLogger("evo")


class Keeper:
    def __init__(self, folders: Folders, jobs: Jobs) -> None:
        self._folders, self._jobs = folders, jobs

    @contextmanager
    def patrolling(self) -> Iterator[None]:
        ending = threading.Event()

        def keep_on() -> None:
            while not ending.wait(PATROL_EVERY):
                self.patrol()

        thread = threading.Thread(target=keep_on, name="keeper", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ending.set()
            thread.join()

    def patrol(self) -> None:
        with _logged():
            outage = None
            for folder in self._folders.all():
                with _logged(), suppress(UserError):  # a damaged ticket, which the run's page tells of
                    if (ticket := folder.ticket()) and ticket.state in ACTIVE:
                        outage = outage or self._try_tending(folder, ticket)
                        if outage:
                            _wait_out(outage, folder)

    def _try_tending(self, folder: ServedFolder, ticket: Ticket) -> JobsUnavailableError | None:
        try:
            self._tend(folder, ticket)
        except JobsUnavailableError as outage:
            return outage
        except UserError as error:
            _set(folder, ticket, state="failed", message=str(error))
        return None

    def _tend(self, folder: ServedFolder, ticket: Ticket) -> None:
        job = self._jobs.find(ticket.job) if ticket.job else None
        if job and job.is_alive:
            if ticket.state == "stopping":
                self._jobs.stop(str(ticket.job))
            elif ticket.state == "waiting" and folder.store.is_locked():
                _set(folder, ticket, state="running", message=None)
        elif job and job.status == "SUCCEEDED":
            _set(folder, ticket, state="finished", message=None)
        elif folder.store.is_locked():
            pass  # a driver has outlived its cluster, and is about to notice
        elif ticket.state == "stopping" or (job and job.status == "STOPPED"):
            _set(folder, ticket, state="stopped", message=None)
        elif job and job.exit_code == FINAL_ERROR:
            _, found, cause = folder.log().rpartition("\nError: ")
            _set(folder, ticket, state="failed", message=cause.strip() if found else job.message)
        else:
            self._start(folder, ticket, crashed=job)

    def _start(self, folder: ServedFolder, ticket: Ticket, crashed: Job | None) -> None:
        """A job that the cluster has forgotten is no crash: the run was not to blame."""
        progress = folder.progress()
        steps = _steps(progress)
        crashes = 0 if steps > ticket.steps else ticket.crashes + (crashed is not None)
        if ticket.job and steps > ticket.steps and progress and progress.state == "finished":
            _set(folder, ticket, state="finished", message=None)
        elif crashed and crashes >= MOST_CRASHES:
            cause = f"Its driver died {crashes} times without progress; see the log. {crashed.message}"
            _set(folder, ticket, state="failed", message=cause.strip())
        else:
            self._jobs.check()
            job = f"evo-{secrets.token_hex(8)}"
            # The ticket first: a job that it does not name leaves at once.
            if _set(folder, ticket, state="waiting", message=None, job=job, steps=steps, crashes=crashes):
                self._jobs.submit(job, "evo.service.job", [str(folder.path), job])


def _wait_out(outage: JobsUnavailableError, folder: ServedFolder) -> None:
    if (ticket := folder.ticket()) is None or ticket.state not in ACTIVE or folder.store.is_locked():
        return
    if ticket.state == "stopping":
        _set(folder, ticket, state="stopped", message=None)
    else:
        _set(folder, ticket, state="waiting", message=str(outage))


def _set(folder: ServedFolder, ticket: Ticket, **changes: object) -> bool:
    return folder.change(ticket, ticket.model_copy(update=changes))


def _steps(progress: RunStatus | SweepStatus | None) -> int:
    if progress is None:
        return 0
    return progress.generation if isinstance(progress, RunStatus) else progress.finished


@contextmanager
def _logged() -> Iterator[None]:
    """Whatever goes wrong, the keeper must live on for the other runs."""
    try:
        yield
    except Exception:
        logger.exception("The service could not look after a run, and will try again.")
