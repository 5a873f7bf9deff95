"""A Ray for this process alone: on loopback, with nothing but what actors need, and gone afterwards."""

import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ray._private import ray_constants, utils
from ray._private.node import Node

from evo_core.threads import ONE_THREAD_ENVIRONMENT
from evo_workers.ray.daemons import Daemons
from evo_workers.ray.driver import connect, disconnect, do_nothing, replaced

LONGEST_FOLDER = 35  # bytes: Ray adds about 70 to make socket paths, which may have 107

_ENVIRONMENT = {
    **ONE_THREAD_ENVIRONMENT,
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: loopback only, and no route lookup
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE": "1",  # a small /dev/shm is no reason to stop
}
SYSTEM_CONFIG = {
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,  # only the dashboard reads them, and they pile up
    "worker_niceness": 0,
}


def usable_cpus() -> int:
    """Ray knows of cgroup quotas but not of `taskset`."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(allowed, int(utils.get_num_cpus(override_docker_cpu_warning=True))))


@contextmanager
def private_ray(cpus: int) -> Iterator[None]:
    daemons = Daemons()
    with scratch_folder() as folder, replaced(ray_constants, "ENABLE_RAY_CLUSTER", False):
        try:
            with daemons.intercepted():
                connect(
                    folder,
                    # A token in the environment keeps Ray from writing one into the user's home.
                    {**_ENVIRONMENT, "RAY_AUTH_TOKEN": secrets.token_hex(32)},
                    address="local",
                    num_cpus=cpus,
                    num_gpus=0,
                    include_dashboard=False,
                    _temp_dir=str(folder),
                    _system_config=dict(SYSTEM_CONFIG),
                )
            yield
        finally:
            try:
                with replaced(Node, "kill_all_processes", do_nothing):
                    disconnect()
            finally:
                daemons.kill()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    short_enough = len(os.fsencode(tempfile.gettempdir())) + len("/evo-12345678") <= LONGEST_FOLDER
    folder = Path(tempfile.mkdtemp(prefix="evo-", dir=None if short_enough else "/tmp"))
    # If this process is killed outright, the pipe closes and the janitor tidies up after it.
    script = 'read -r _; sleep 2; rm -rf -- "$0"'
    with subprocess.Popen(
        ["/bin/sh", "-c", script, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as janitor:
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            janitor.kill()
