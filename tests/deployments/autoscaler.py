"""Ray's autoscaler, version 2 as on KubeRay, with local nodes: from none to its maximum, and back."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.deployments.network import require_isolation, shell
from tests.workers.toys import ask, undisturbed, wait_for_workers, wait_until, workload

MOST = 2  # nodes of one CPU
STORE = 100_000_000  # bytes
COMMANDS = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")


def start_head(folder):
    from ray.autoscaler._private.fake_multi_node import node_provider
    from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig

    # Ray's wheel lacks the file with this provider's defaults. The mount shows only in our namespace.
    provider, head = Path(node_provider.__file__).parent, node_provider.FAKE_HEAD_NODE_ID
    shutil.copytree(provider, folder / "provider")
    (folder / "provider/example.yaml").write_text("{}")
    shell(f"mount --bind {folder}/provider {provider}")

    worker = {"resources": {"CPU": 1, "object_store_memory": STORE}, "min_workers": 0, "max_workers": MOST}
    config = {
        "cluster_name": "test",
        "max_workers": MOST,
        "idle_timeout_minutes": 0.25,
        "upscaling_speed": 1.0,
        "provider": {
            "type": "fake_multinode",  # it starts real raylets, on this machine
            "head_node_id": head,
            **dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "launch_multiple"], True),
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "max_workers": 0, "node_config": {}},
            "cpu": worker | {"node_config": {}},
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{name}_commands": [] for name in COMMANDS},
    }
    (folder / "autoscaling.yaml").write_text(json.dumps(config))
    AutoscalingConfig(config)  # the autoscaler itself would die of a bad one in silence
    variables = {
        "RAY_enable_autoscaler_v2": "1",
        "RAY_FAKE_CLUSTER": "1",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    variables |= dict.fromkeys(["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], head)
    start = ["ray", "start", "--head", "--num-cpus=0", "--include-dashboard=false"]
    start += [f"--object-store-memory={STORE}", f"--autoscaling-config={folder}/autoscaling.yaml"]
    subprocess.run(start, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)


def check(folder):
    require_isolation()
    os.environ["RAY_TMPDIR"] = str(folder)
    import ray

    from evo_workers import open_evaluator

    start_head(folder)
    with open_evaluator("ray", address="auto", on_event=lambda event: print(event.message)) as pool:
        assert "CPU" not in ray.cluster_resources()
        assert ask(pool, workload(), 81).results == undisturbed(81)  # far more than it may ever have
        wait_for_workers(pool, MOST)
        assert ray.cluster_resources()["CPU"] == MOST
    ray.init(address="auto")
    wait_until(lambda: "CPU" not in ray.cluster_resources(), 120)
