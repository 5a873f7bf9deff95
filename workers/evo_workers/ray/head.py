"""What the cluster's head knows and is told, asked so that a dead head cannot block the driver."""

import socket
import time
from contextlib import suppress

import ray
from ray._private.worker import global_worker
from ray.core.generated.gcs_pb2 import GcsNodeInfo  # type: ignore[attr-defined]
from ray.exceptions import RayError
from ray.experimental.internal_kv import internal_kv_get_gcs_client

from evo_workers.contract import ClusterLostError

CALL_TIMEOUT = 0.8  # seconds; signals wait for the call
# Ray ends the whole process after 60 s without a head, so we must notice well before.
LOST_AFTER = 15.0
LOST_AFTER_CALLS = 5  # a driver that was busy or suspended has seen too little to judge

_OWN_NODE_LOST = "Lost the Ray cluster: the node that the driver runs on is gone."


def live_nodes() -> dict[str, int] | None:
    """The CPUs of each live node, or None if the head does not answer. `ray.nodes` has no timeout."""
    client = internal_kv_get_gcs_client()  # type: ignore[no-untyped-call]
    try:
        nodes = client.get_all_node_info(timeout=CALL_TIMEOUT)
    except RayError:
        return None
    return {
        node.node_id.hex(): int(node.resources_total.get("CPU", 0))
        for node in nodes.values()
        if node.state == GcsNodeInfo.ALIVE
    }


class Head:
    def __init__(self) -> None:
        self.nodes: dict[str, int] = {}
        self._own_node = ray.get_runtime_context().get_node_id()
        self._missed_calls: list[float] = []
        self._cpus_requested = 0
        self._raylet = socket.socket(socket.AF_UNIX)  # never spoken on: it closes when the raylet dies
        self._raylet.connect(global_worker.node.raylet_socket_name)  # type: ignore[union-attr]
        self._raylet.setblocking(False)

    @property
    def answers(self) -> bool:
        return not self._missed_calls

    def check_own_node(self) -> None:
        """Ray exits the process without a word if it touches the object store of a dead node."""
        with suppress(BlockingIOError):
            with suppress(ConnectionError):
                self._raylet.recv(1)
            raise ClusterLostError(_OWN_NODE_LOST)

    def close(self) -> None:
        self._raylet.close()

    def refresh(self) -> None:
        self.check_own_node()
        nodes, now = live_nodes(), time.monotonic()
        if nodes is None:
            self._missed_calls.append(now)
            if len(self._missed_calls) >= LOST_AFTER_CALLS and now - self._missed_calls[0] > LOST_AFTER:
                raise ClusterLostError(f"Lost the Ray cluster: its head was silent for {LOST_AFTER:.0f} s.")
            return
        self.nodes = nodes
        self._missed_calls.clear()
        if self._own_node not in nodes:
            raise ClusterLostError(_OWN_NODE_LOST)

    def still_has(self, node: str) -> bool:
        if node in self.nodes and self.answers:
            self.refresh()
        return node in self.nodes and self.answers

    def request_cpus(self, count: int) -> None:
        """Tell the autoscaler, if there is one. A request stands until the next replaces it."""
        if count == self._cpus_requested:
            return
        from ray.autoscaler.sdk import request_resources  # a private Ray never needs it

        with suppress(RayError):  # the next call tries again
            request_resources(num_cpus=count)
            self._cpus_requested = count
