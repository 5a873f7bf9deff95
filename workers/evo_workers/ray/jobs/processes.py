"""Ending all the processes of a private Ray, also those whose parents died first."""

import os
from contextlib import suppress

import psutil


def kill_session(session: int) -> None:
    """Kill a session's members and their descendants, apart from the caller."""
    doomed: set[psutil.Process] = set()
    # A suspended process starts no more, so the search comes to an end.
    while found := _members(session) - doomed:
        doomed |= found
        for process in found:
            with suppress(psutil.Error):
                process.suspend()
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()


def _members(session: int) -> set[psutil.Process]:
    members = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == session:
                members |= {process, *process.children(recursive=True)}
    return members - {psutil.Process()}
