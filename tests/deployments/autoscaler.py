"""Ray's autoscaler, version 2 as on KubeRay, with local nodes: from none to its maximum, and back."""

import os

from tests.deployments.network import require_isolation
from tests.workers.toys import ask, undisturbed, wait_for_workers, wait_until, workload

MOST = 2  # nodes of one CPU


def check(folder):
    require_isolation()  # this cluster's start runs `ray stop`
    os.environ["RAY_TMPDIR"] = str(folder)
    import ray
    from ray.cluster_utils import AutoscalingCluster

    from evo_workers import open_evaluator

    small = {"object_store_memory": 100_000_000}
    workers = {"resources": {"CPU": 1, **small}, "node_config": {}, "min_workers": 0, "max_workers": MOST}
    AutoscalingCluster(
        {"CPU": 0, **small}, {"cpu": workers}, autoscaler_v2=True, idle_timeout_minutes=0.1
    ).start()

    with open_evaluator("ray", address="auto", on_event=lambda event: print(event.message)) as pool:
        assert "CPU" not in ray.cluster_resources()
        assert ask(pool, workload(), 81).results == undisturbed(81)  # far more than it may ever have
        wait_for_workers(pool, MOST)
        assert ray.cluster_resources()["CPU"] == MOST
    ray.init(address="auto")
    wait_until(lambda: "CPU" not in ray.cluster_resources(), 120)
