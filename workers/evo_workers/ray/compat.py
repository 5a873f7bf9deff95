"""All that we need of Ray beyond its public interface.

Each part is looked up by name when it is used. If a release of Ray lacks it, we do without, at the cost
that its comment states. `missing()` lists those, and a test keeps that list empty for the Ray at hand.
"""

import logging
import os
import site
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import ray
from ray.exceptions import RayError

from evo_workers.environment import temporary_environment

CALL_TIMEOUT = 2.0  # seconds that the head has to answer

# The dashboard starts, and all of a private Ray gets the home folder that keeps it off the network.
START_DASHBOARD = "ray._private.node:Node.start_api_server"
# A private Ray also listens for Ray Client, behind its token.
START_CLIENT_SERVER = "ray._private.node:Node.start_ray_client_server"
# Ray prints a page for each dead worker.
PRINT_ERRORS = "ray._private.worker:listen_error_messages"
# A SIGTERM while we connect is a plain exit.
TAKE_SIGTERM = "ray._private.utils:set_sigterm_handler"
# A process keeps the token and the mode of its first cluster.
TOKENS = "ray._raylet:AuthenticationTokenLoader.instance"
READ_CONFIG = "ray._raylet:Config.initialize"
# A frozen head blocks us until Ray itself gives up, and drivers do not share a cluster's CPUs.
HEAD_CLIENT = "ray.experimental.internal_kv:internal_kv_get_gcs_client"
DRIVER = "ray._private.worker:global_worker"
# A container's CPU quota goes unseen.
COUNT_CPUS = "ray._private.utils:get_num_cpus"
# `--address` of the service must be the dashboard's URL.
NEW_HEAD_CLIENT = "ray._raylet:GcsClient"
FIND_HEAD = "ray._private.services:canonicalize_bootstrap_address"
# Ray reads these variables once, at its import, which may have come before us.
CONSTANTS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "ray._private.ray_constants:ENABLE_RAY_CLUSTER",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "ray._private.ray_constants:RAY_ENABLE_UV_RUN_RUNTIME_ENV",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "ray._private.ray_constants:RAY_DISABLE_FAILURE_SIGNAL_HANDLER",
    "RAY_NUM_REDIS_GET_RETRIES": "ray._private.ray_constants:NUM_REDIS_GET_RETRIES",
}


def missing() -> list[str]:
    names = [START_DASHBOARD, START_CLIENT_SERVER, PRINT_ERRORS, TAKE_SIGTERM, TOKENS, READ_CONFIG]
    names += [HEAD_CLIENT, DRIVER, COUNT_CPUS, NEW_HEAD_CLIENT, FIND_HEAD, *CONSTANTS.values()]
    names.remove(CONSTANTS["RAY_DISABLE_FAILURE_SIGNAL_HANDLER"])  # in older releases, we put ours back
    return [name for name in names if _find(name) is None]


def init(variables: Mapping[str, str], **options: Any) -> None:
    """`ray.init`, as if the process had started with `variables`, and without Ray's printing."""
    with ExitStack() as stack:
        stack.enter_context(temporary_environment(variables))
        for variable in CONSTANTS.keys() & variables.keys():
            stack.enter_context(_replaced(CONSTANTS[variable], int(variables[variable])))
        stack.enter_context(_replaced(TAKE_SIGTERM, _do_nothing))
        stack.enter_context(_replaced(PRINT_ERRORS, _do_nothing))
        _reread_authentication()
        ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    # Nothing reads these two, and closing them would wait for ever on a head that has frozen.
    for subscriber in ("gcs_error_subscriber", "gcs_log_subscriber"):
        with suppress(AttributeError):
            delattr(_find(DRIVER), subscriber)


def shutdown() -> None:
    with temporary_environment({}):
        ray.shutdown()
    _reread_authentication()


def start_head(arguments: list[str], folder: Path, *, dashboard: bool) -> None:
    """Run `ray start --head` in this process, without any contact with the outside.

    Even when it is switched off, the dashboard asks the cloud metadata addresses where it runs, unless its
    home folder holds a cluster config. So it is left out or, where we need it, given such a home.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    home = {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}
    original = _find(START_DASHBOARD)

    def start_dashboard(*args: Any, **kwargs: Any) -> None:
        if dashboard:
            with temporary_environment(home):
                original(*args, **kwargs)

    if not dashboard:
        # Ray then acts as if it lacked its extras, and its agent starts seconds sooner and opens no port.
        sys.modules.update(dict.fromkeys(["aiohttp", "grpc"]))  # type: ignore[arg-type]
    with (
        temporary_environment({} if original else home),
        _replaced(START_DASHBOARD, start_dashboard),
        _replaced(START_CLIENT_SERVER, _do_nothing),
    ):
        sys.argv = ["ray", "start", "--head", *arguments]
        entry_points(group="console_scripts")["ray"].load()()


def usable_cpus() -> int:
    """Ray knows of cgroup quotas but not of `taskset`."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(TypeError):
        allowed = min(allowed, int(_find(COUNT_CPUS)(override_docker_cpu_warning=True)))
    return max(1, allowed)


def live_nodes() -> dict[str, Mapping[str, float]] | None:
    """The resources of each live node, or None if the head does not answer. `ray.nodes` has no timeout."""
    try:
        nodes = _find(HEAD_CLIENT)().get_all_node_info(timeout=CALL_TIMEOUT).values()
        return {node.node_id.hex(): dict(node.resources_total) for node in nodes if node.state == node.ALIVE}
    except RayError:
        return None
    except (AttributeError, TypeError):
        return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call]


def raylet_socket() -> str | None:
    return getattr(getattr(_find(DRIVER), "node", None), "raylet_socket_name", None)


def exchange(namespace: bytes, key: bytes, value: bytes | None) -> dict[bytes, bytes] | None:
    """Set or remove an entry in the head's key-value store, and return the others; None if it fails."""
    with suppress(RayError, AttributeError, TypeError):
        store = _find(HEAD_CLIENT)()
        if value is None:
            store.internal_kv_del(key, False, namespace, CALL_TIMEOUT)
        else:
            store.internal_kv_put(key, value, True, namespace, CALL_TIMEOUT)
        others = [other for other in store.internal_kv_keys(b"", namespace, CALL_TIMEOUT) if other != key]
        return dict(store.internal_kv_multi_get(others, namespace, CALL_TIMEOUT)) if others else {}
    return None


def find_head() -> str:
    """The address of the cluster that runs on this machine. Raises `ConnectionError` if there is none."""
    find = _find(FIND_HEAD)
    return str(find("auto")) if find else "auto"


def dashboard_address(head: str) -> str | None:
    with suppress(AttributeError, TypeError):
        client = _find(NEW_HEAD_CLIENT)(address=head)
        if found := client.internal_kv_get(b"dashboard", b"dashboard", 5 * CALL_TIMEOUT):
            return str(found.decode())
    return None


def _reread_authentication() -> None:
    with suppress(AttributeError, TypeError):
        _find(READ_CONFIG)("")
    with suppress(AttributeError, TypeError):
        _find(TOKENS)().reset_cache()


def _find(name: str) -> Any:
    with suppress(ImportError, AttributeError):
        return resolve_name(name)
    return None


@contextmanager
def _replaced(name: str, value: int | Callable[..., None]) -> Iterator[None]:
    if (original := _find(name)) is None:
        yield
        return
    attribute = name.replace(":", ".").rpartition(".")[2]
    owner = resolve_name(name[: -len(attribute) - 1])
    setattr(owner, attribute, value)
    try:
        yield
    finally:
        setattr(owner, attribute, original)


def _do_nothing(*args: object, **kwargs: object) -> None:
    """Takes the place of a part of Ray that has no switch."""
