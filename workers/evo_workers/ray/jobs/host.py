"""A program that runs a private Ray with the Jobs API, and prints that API's URL.

It ends that Ray when its own input closes, or when one of Ray's daemons dies.
"""

import os
import signal
import site
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ray._private import ray_constants, services, utils
from ray._private.node import Node
from ray._private.parameter import RayParams

from evo_workers.ray.driver import replaced
from evo_workers.ray.jobs.processes import kill_session
from evo_workers.ray.private import SYSTEM_CONFIG, scratch_folder, usable_cpus


def start_head(folder: Path) -> Node:
    start_process = services.start_ray_process

    def start_quietly(command: list[str], kind: str, **options: Any) -> Any:
        if kind == ray_constants.PROCESS_TYPE_DASHBOARD:
            # The module for usage statistics asks the cloud metadata addresses where it runs, even when
            # switched off. It is not loaded; if it were, this file in its home would keep it from asking.
            command = [*command, "--modules-to-load=JobHead,NodeHead"]  # the second finds the head
            (folder / "ray_bootstrap_config.yaml").write_text("{}")
            options["env_updates"] = {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}
        return start_process(command, kind, **options)

    settings: dict[str, Any] = {
        "node_ip_address": "127.0.0.1",
        "num_cpus": usable_cpus(),
        "num_gpus": 0,
        "include_dashboard": True,
        "dashboard_host": "127.0.0.1",
        "dashboard_port": 0,
        "dashboard_agent_listen_port": 0,
        "include_log_monitor": False,
        "no_monitor": True,
        "temp_dir": str(folder),
        "_system_config": dict(SYSTEM_CONFIG),
    }
    with replaced(services, "start_ray_process", start_quietly):
        node = Node(RayParams(**settings), head=True, shutdown_at_exit=False, spawn_reaper=False)
    # Without this file, a job would join whichever Ray it finds on the machine.
    utils.write_ray_address(node.gcs_address, str(folder))
    return node


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    # Only the URL may reach our reader, and Ray's daemons must not hold its pipe open.
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.environ["DASHBOARD_METRIC_PORT"] = "0"  # the usual one may be another Ray's
    os.environ["RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE"] = "1"  # a small /dev/shm is no reason to stop
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), scratch_folder() as folder:
        try:
            threading.Thread(target=_end_with_input, daemon=True).start()
            os.chdir(folder)  # workers import from here first, where a user's `core/` would shadow ours
            node = start_head(folder)
            print(f"http://{node.webui_url}", file=answer, flush=True)
            while not node.dead_processes():  # type: ignore[no-untyped-call]
                time.sleep(0.5)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            kill_session(os.getpid())


if __name__ == "__main__":
    main()
