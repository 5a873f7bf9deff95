"""Runs each deployment in namespaces of its own, where it has no route out and sees no other process.

    python -m tests.deployments [hosts] [autoscaler] [slurm] [image]

It needs root, and Debian's iproute2, slurmctld, slurmd, slurm-client, munge, buildah and mmdebstrap.
"""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from evo_workers.ray.private import OFFLINE

NAMES = ("hosts", "autoscaler", "slurm", "image")
ISOLATED = ["unshare", "--net", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"]
# On a busy machine, Ray's niceness starves its workers, and its agents start too late for its patience.
PATIENT = {
    "RAY_worker_niceness": "0",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_enable_metrics_collection": "0",
}


def run_isolated(name):
    with tempfile.TemporaryDirectory(prefix="evo-", dir="/tmp") as folder:
        if fetch := getattr(import_module(f"tests.deployments.{name}"), "fetch", None):
            fetch(Path(folder))  # packages, while there is a network
        environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        environment.pop("RAY_ADDRESS", None)
        environment |= OFFLINE | PATIENT
        environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        environment |= {"HOME": folder, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")  # no questions to a cloud's metadata
        inside = f"import pathlib, tests.deployments.{name} as test; test.check(pathlib.Path({folder!r}))"
        # The shell stays as process 1, to reap orphans.
        command = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh", sys.executable, "-u", "-c", inside]
        return subprocess.run([*ISOLATED, *command], env=environment).returncode


if __name__ == "__main__":
    if set(sys.argv[1:]) - set(NAMES):
        sys.exit(__doc__)
    failed = False
    for name in sys.argv[1:] or NAMES:
        started, code = time.monotonic(), run_isolated(name)
        print(f"{name}: {'FAILED' if code else 'passed'} in {time.monotonic() - started:.0f} s", flush=True)
        failed |= bool(code)
    sys.exit(failed)
