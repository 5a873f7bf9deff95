"""Stock `ray start` nodes on three hosts, which share no disk. The workers lack our packages.

One is cut off until Ray gives it up, and comes back. Then the other loses its power.
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.chaos_runs import answer, tiny_run, write_table
from tests.deployments.network import Host, build_network
from tests.workers.toys import wait_until

ROOT = Path(__file__).parents[2]
# Ray then gives a silent node up after about 15 s, not 60.
SOONER = {"RAY_health_check_timeout_ms": "3000", "RAY_health_check_failure_threshold": "3"}
SEARCH = """
import os, socket, sys, time
from typing import Annotated
import evo, pydantic

class Point(pydantic.BaseModel):
    x: Annotated[float, pydantic.Field(ge=-5, le=5)]
    y: Annotated[float, pydantic.Field(ge=-5, le=5)]

def objective(point):
    if socket.gethostname().startswith("worker"):
        with open(os.environ["RAY_TMPDIR"] + "/calls", "a") as calls:
            calls.write(".")
        time.sleep(0 if os.path.exists(os.environ["RAY_TMPDIR"] + "/hurry") else 1)
    return (point.x - 1) ** 2 + abs(point.y)

result = evo.minimize(objective, Point, evaluations=360, population=12, seed=0, backend=sys.argv[1])
print(result.best.genome, result.best.fitness)
print(result.trials.drop(columns="seconds", errors="ignore").to_csv())
"""
UNTIL_A_NODE_IS_DEAD = """
import ray, time
ray.init(logging_level="CRITICAL", log_to_driver=False)
while all(node["Alive"] for node in ray.nodes()):
    time.sleep(1)
"""


def wait_for_work(host):
    def calls():
        return host.file("calls").stat().st_size if host.file("calls").exists() else 0

    before = calls()
    wait_until(lambda: calls() > before + 1, 240)


def check(folder):
    build_network(folder)
    (folder / "project").mkdir()
    table = write_table(folder / "project/table.csv")
    ours = [folder / "project", *(ROOT / name for name in ("evo", "core", "workers"))]
    head, first, second = Host("head", folder), Host("worker1", folder, ours), Host("worker2", folder, ours)
    assert first.start(sys.executable, "-c", "import evo_workers", stderr=subprocess.DEVNULL).wait()

    address, store = f"{head.address}:6379", "--object-store-memory=100000000"
    head.environment |= SOONER
    head.run("ray", "start", "--head", "--num-cpus=0", "--include-dashboard=false", store)
    for host in (first, second):  # started again when it ends, as by Compose or Kubernetes
        node = f"ray start --block --address={address} --num-cpus=1 {store}"
        host.start("sh", "-c", f"while :; do {node}; sleep 1; done >/dev/null")

    head.environment["RAY_ADDRESS"] = address
    search = head.start(sys.executable, "-c", SEARCH, "ray", stdout=subprocess.PIPE)
    wait_for_work(first)
    wait_for_work(second)
    print("Both work. Cutting one off.")
    first.set_cable("down")
    head.run("timeout", 300, sys.executable, "-c", UNTIL_A_NODE_IS_DEAD)
    wait_for_work(second)
    print("Ray has given it up, and the other works on. Healing it.")
    first.set_cable("up")
    wait_for_work(first)
    print("It works again. Killing the other.")
    second.power_off()
    wait_for_work(first)
    assert search.poll() is None
    first.file("hurry").touch()
    disturbed = search.communicate(timeout=300)[0]
    assert search.returncode == 0
    assert disturbed == subprocess.check_output([sys.executable, "-c", SEARCH, "local"], text=True)

    print("The same answer. Now a table, which only the head has.")
    head.run("evo", *tiny_run(table, folder / "project/ray", 3))
    head.run("evo", *tiny_run(table, folder / "project/local", 3), "--backend", "local")
    assert answer(folder / "project/ray", table) == answer(folder / "project/local", table)
