"""A Ray cluster of several nodes on loopback. Ray must be imported with its outside contacts off."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

import psutil
from ray._private import utils
from ray._private.node import Node
from ray.cluster_utils import Cluster

# Ray takes 15 s by default to declare a node dead.
QUICK_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
}


class QuietCluster:
    """A head without CPUs. Drivers join at `address`, with the RAY_AUTH_TOKEN of this process."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._cluster = Cluster(shutdown_at_exit=False)
        self._processes: dict[Any, list[psutil.Process]] = {}

    @property
    def address(self) -> Any:
        return self._cluster.address

    def start_head(self, **system_config: Any) -> None:
        # The dashboard would contact cloud metadata addresses, and the address file is the whole machine's.
        with patch.object(Node, "start_api_server"), patch.object(utils, "write_ray_address"):
            config = QUICK_HEALTH_CHECKS | system_config
            self.head = self.add_node(
                0,
                include_dashboard=False,
                no_monitor=True,
                memory=1 << 20,
                temp_dir=self._folder,
                _system_config=config,
            )

    def add_node(self, cpus: int, **options: Any) -> Any:
        # As without Ray's extras, whose agent takes seconds to start.
        with patch.object(utils, "get_dashboard_dependency_error", ImportError):
            node = self._cluster.add_node(
                num_cpus=cpus, object_store_memory=80 << 20, include_log_monitor=False, **options
            )
        daemons = [
            psutil.Process(info.process.pid) for infos in node.all_processes.values() for info in infos
        ]
        self._processes[node] = _with_children(daemons)
        return node

    def kill_node(self, node: Any) -> None:
        """As a power cut would."""
        for process in _with_children(self._processes.pop(node)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        node.kill_all_processes(check_alive=False, wait=True)
        self._cluster.worker_nodes.discard(node)

    def close(self) -> None:
        for node in list(self._processes):
            self.kill_node(node)
        with patch("ray._common.utils.reset_ray_address"):
            self._cluster.shutdown()


@contextmanager
def quiet_cluster(*cpus_of_nodes: int, **system_config: Any) -> Iterator[QuietCluster]:
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        cluster = QuietCluster(folder)
        try:
            cluster.start_head(**system_config)
            for cpus in cpus_of_nodes:
                cluster.add_node(cpus)
            yield cluster
        finally:
            cluster.close()


def _with_children(processes: list[psutil.Process]) -> list[psutil.Process]:
    found = list(processes)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += process.children(recursive=True)
    return found
