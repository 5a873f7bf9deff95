"""Hosts on a bridge, each with a network, processes, a name and a disk of its own."""

import os
import subprocess
from pathlib import Path

import psutil

from tests.workers.toys import wait_until

NAMES = ("head", "worker1", "worker2")
ADDRESSES = {name: f"10.99.0.{number}" for number, name in enumerate(NAMES, 1)}


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def require_isolation():
    assert list(psutil.net_if_addrs()) == ["lo"], "Run this through `python -m tests.deployments`."


def build_network(folder):
    require_isolation()
    names = "".join(f"{address} {name}\n" for name, address in ADDRESSES.items())
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
    (folder / "disk").mkdir()
    shell(f"mount --bind {folder}/hosts /etc/hosts; ip link add switch type bridge; ip link set switch up")


class Host:
    def __init__(self, name, folder, hidden=()):
        """`hidden` are folders that it does not see. `folder`/disk is its own."""
        self.name, self.address, self.disk = name, ADDRESSES[name], folder / "disk"
        # Stock nodes: Ray's loopback switch would keep them from each other.
        self.environment = os.environ | {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "RAY_TMPDIR": str(self.disk),
        }
        init = ["sh", "-c", "sleep infinity; exit"]
        unshare = psutil.Popen(["unshare", "--net", "--pid", "--uts", "--fork", "--mount-proc", *init])
        wait_until(lambda: len(unshare.children(recursive=True)) == 2)
        [self._init] = unshare.children()
        shell(f"ip link add {name} type veth peer name eth0 netns {self._init.pid}")
        shell(f"ip link set {name} master switch up")
        script = [f"hostname {name}", "ip link set lo up", "ip link set eth0 up"]
        script += [f"ip address add {self.address}/24 dev eth0"]
        script += [f"mount -t tmpfs none {path}" for path in (self.disk, "/dev/shm", *hidden)]
        self.run("sh", "-ec", "; ".join(script))

    def start(self, *command, **options):
        enter = ["nsenter", f"--target={self._init.pid}", "--net", "--pid", "--uts", "--mount"]
        return subprocess.Popen([*enter, *map(str, command)], env=self.environment, text=True, **options)

    def run(self, *command):
        process = self.start(*command, stdout=subprocess.PIPE)
        output = process.communicate()[0]
        assert process.returncode == 0, (command, output)
        return output

    def file(self, name):
        """A file on its disk, as seen from outside."""
        return Path(f"/proc/{self._init.pid}/root{self.disk}/{name}")

    def set_cable(self, state):
        shell(f"ip link set {self.name} {state}")

    def power_off(self):
        self.set_cable("down")  # or its kernel would close the connections in good order
        self._init.kill()
