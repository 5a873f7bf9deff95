"""The processes of a private Ray: only those that actors need, and all of them ended at the close.

Ray has no switches for most of this, so we stand in for a few of its internal functions as it starts.
"""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import psutil
from ray._private import services, utils
from ray._private.node import Node

from evo_workers.ray.driver import do_nothing, replaced

# Lives exactly as long as the raylet, which would stop if it did.
_IDLE_AGENT = """/bin/sh -c 'trap "" INT; while kill -0 $PPID; do sleep 1; done'"""
_AGENT_COMMANDS = ("--dashboard_agent_command", "--runtime_env_agent_command")
_AGENT_PORTS = (
    "--dashboard_agent_listen_port",
    "--metrics-agent-port",
    "--metrics_export_port",
    "--runtime_env_agent_port",
)


class Daemons:
    def __init__(self) -> None:
        self._start_process = services.start_ray_process
        self._started: list[psutil.Process] = []
        self._closed_port = socket.socket()  # bound and never listening, so that nobody else has it
        self._closed_port.bind(("127.0.0.1", 0))

    @contextmanager
    def intercepted(self) -> Iterator[None]:
        with (
            replaced(services, "start_ray_process", self._start),
            # The dashboard asks the cloud metadata addresses where it runs, even when switched off.
            replaced(Node, "start_api_server", do_nothing),
            replaced(Node, "start_monitor", do_nothing),
            replaced(Node, "start_log_monitor", do_nothing),
            # To choose a flag for an agent, this imports all of the dashboard's libraries.
            replaced(utils, "get_dashboard_dependency_error", do_nothing),
        ):
            yield

    def kill(self) -> None:
        """Works after half a start too. They hold nothing worth a graceful exit, which is slow."""
        doomed = list(self._started)
        for daemon in self._started:
            with suppress(psutil.NoSuchProcess):
                daemon.suspend()  # or it could start a worker after we have listed them
                doomed += daemon.children(recursive=True)
        for process in doomed:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(self._started, timeout=5)
        self._closed_port.close()

    def _start(self, command: list[str], *args: Any, **kwargs: Any) -> Any:
        if command[0] == services.RAYLET_EXECUTABLE:
            command = self._without_agents(command)
        # A signal to the driver's process group must not take Ray from under it. Where the kernel
        # cannot end them with the driver (`fate_share`), Ray needs the shared group to do that.
        popen = partial(services.ConsolePopen, start_new_session=bool(kwargs.get("fate_share")))
        with replaced(services, "ConsolePopen", popen):
            info = self._start_process(command, *args, **kwargs)
        self._started.append(psutil.Process(info.process.pid))
        return info

    def _without_agents(self, raylet_command: list[str]) -> list[str]:
        """The two agents serve metrics and runtime environments, and take seconds to start.

        The raylet insists on a command for each, and waits for any port that it was not told.
        """
        flags = dict.fromkeys(_AGENT_COMMANDS, _IDLE_AGENT)
        flags |= dict.fromkeys(_AGENT_PORTS, str(self._closed_port.getsockname()[1]))
        kept = [argument for argument in raylet_command if argument.partition("=")[0] not in flags]
        return [*kept, *(f"{flag}={value}" for flag, value in flags.items())]
