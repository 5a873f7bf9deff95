"""Strikes runs with seeded faults, and compares each with an undisturbed run, byte for byte.

    python -m benchmarks.chaos [--faults 100] [--seed 0]

The runs are of tables, and of a function whose trials go on from their folders. An `evo.Search` follows.
It exits 1 unless every fault struck and every run matched.
"""

import argparse
import os
import random
import re
import secrets
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil

from benchmarks import chaos_functions
from benchmarks.chaos_drivers import Driver, Drivers, Ending, is_gone, wait_until
from benchmarks.chaos_plan import KINDS, PRESETS, SURVIVED, Fault, Leg, Run, plan
from benchmarks.chaos_runs import DAMAGE, answer, tiny_run, write_table
from benchmarks.chaos_traps import HOARD, Trap

LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
}
EXIT_CODES = {"driver SIGTERM": 143, "driver SIGINT": 130, "full disk": 1, "head lost": 1}  # else killed
SYMPTOMS = {  # in the driver's output
    "actor killed": "Worker {pid} .* died",
    "actor out of memory": "Worker {pid} .* ran out of memory",
    "head lost": "Lost the Ray cluster",
    "full disk": "No space left on device",
}


class Cluster(ExitStack):
    """A head and two nodes of one CPU each, on loopback. Whatever a fault takes is replaced."""

    def __init__(self) -> None:
        super().__init__()
        self._cluster: Any = None
        self._nodes: dict[int, Any] = {}  # by the raylet's pid

    def address(self) -> str:
        if self._cluster is None:
            from ray._common.utils import get_system_memory
            from ray._private.utils import get_used_memory

            from benchmarks.chaos_cluster import quiet_cluster

            total, used = get_system_memory(), get_used_memory()  # type: ignore[no-untyped-call]
            limit = used + (1 << 30) + min(HOARD // 2, (total - used) // 3)  # Ray itself takes a gigabyte
            self._cluster = self.enter_context(quiet_cluster(memory_usage_threshold=limit / total))
            self._add_node()
            self._add_node()
        return str(self._cluster.address)

    def lose_node(self, raylet: int) -> None:
        self._cluster.kill_node(self._nodes.pop(raylet))
        self._add_node()

    def lose_head(self, driver: Driver) -> None:
        self._cluster.kill_node(self._cluster.head)
        driver.wait()
        self.close()
        self._cluster, self._nodes = None, {}

    def _add_node(self) -> None:
        node = self._cluster.add_node(1)
        self._nodes[node.all_processes["raylet"][0].process.pid] = node


class Ordeal:
    """One run, from driver to driver."""

    def __init__(self, run: Run, table: Path, drivers: Drivers, cluster: Cluster) -> None:
        self.struck: list[Fault] = []
        self._run, self._table, self._drivers, self._cluster = run, table, drivers, cluster
        self._folder = table.with_name(f"run-{run.seed}")
        self._damaged: Fault | None = None  # it has struck once the next driver notices

    def matches(self) -> bool:
        calm = self._table.with_name(f"calm-{self._run.seed}")
        _expect(self._drivers.start(*self._words(calm), "--backend", "local").wait(), 0)
        for leg in self._run.legs:
            self._live_through(leg)
            self._folder = self._folder.rename(f"{self._folder}+")
        if self._run.preset in chaos_functions.WAYS:
            return chaos_functions.answer(self._folder) == chaos_functions.answer(calm)
        return answer(self._folder, self._table) == answer(calm, self._table)

    def _words(self, folder: Path) -> list[object]:
        run = self._run
        if run.preset in chaos_functions.WAYS:
            return ["minimize", folder, run.preset, run.generations, run.seed]
        return [*tiny_run(self._table, folder, run.generations, run.preset), "--seed", run.seed]

    def _live_through(self, leg: Leg) -> None:
        words = self._words(self._folder)
        if words[0] == "run" and self._folder.exists():
            words = ["resume", self._folder]
        if leg.workers:
            words += ["--workers", leg.workers, "--address", self._cluster.address()]
        else:
            words += ["--backend", "local"]
        traps = [trap for fault in leg.faults for trap in (fault.trap, fault.backstop) if trap]
        driver = self._drivers.start(*words, traps=traps)
        for fault in leg.faults:
            self._strike(fault, driver)
        ending = driver.wait()

        last = leg.faults[-1] if leg.faults and leg.faults[-1].kind not in SURVIVED else None
        _expect(ending, EXIT_CODES.get(last.kind) if last else 0)
        if self._damaged and "is damaged" in ending.errors:
            self.struck.append(self._damaged)
        self._damaged = last if last and last.damage else None
        self.struck += [f for f in leg.faults if not f.damage and _left_its_mark(f, driver, ending)]
        if self._damaged:
            newest = max((self._folder / "checkpoints").glob("[0-9]*"))
            newest.write_bytes(DAMAGE[self._damaged.damage](newest.read_bytes()))

    def _strike(self, fault: Fault, driver: Driver) -> None:
        """The part of a fault that comes from outside."""
        wait_until(lambda: driver.has_sprung(fault.trap) or is_gone(driver.process))
        if not driver.has_sprung(fault.trap):
            return
        if fault.kind == "node lost":
            self._cluster.lose_node(int((driver.notes / fault.trap.name).read_text().split()[1]))
        elif fault.kind == "head lost":
            self._cluster.lose_head(driver)
        elif fault.trap.action == "pause":
            driver.release(fault.trap)
            time.sleep(fault.delay)
            driver.process.send_signal(signal.Signals[KINDS[fault.kind][1]])


def strike_ask_and_tell(drivers: Drivers, scratch: Path, kills: int, seed: int) -> tuple[int, bool]:
    """Kill a user of `evo.Search` at one write after another. Returns the kills, and whether it matched."""
    rng, calm, struck, killed = random.Random(seed), scratch / "calm-told", scratch / "told", 0
    for _ in range(kills):
        trap = Trap("SIGKILL", nth=rng.randint(1, 12), moment=rng.choice(["before", "torn"]))
        killed += drivers.start("tell", struck, 4 * kills, traps=[trap]).wait().code is None
    for folder in (struck, calm):
        _expect(drivers.start("tell", folder, 4 * kills).wait(), 0)
    return killed, chaos_functions.answer(struck) == chaos_functions.answer(calm)


def _expect(ending: Ending, code: int | None) -> None:
    offers_resume = "To continue: evo resume" in ending.errors
    if ending.code != code or "Traceback" in ending.errors or offers_resume != bool(code):
        raise RuntimeError(f"Expected the exit code {code}, and got {ending.code}:\n{ending.errors}")


def _left_its_mark(fault: Fault, driver: Driver, ending: Ending) -> bool:
    if not driver.has_sprung(fault.trap):
        return False
    pid = (driver.notes / fault.trap.name).read_text().partition(" ")[0]
    return bool(re.search(SYMPTOMS.get(fault.kind, "").format(pid=pid), ending.errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=sorted(set(PRESETS)), action="append", help="the runs to strike")
    options = parser.parse_args()
    os.environ.update(LOOPBACK_ONLY, RAY_AUTH_TOKEN=secrets.token_hex(32))  # Ray reads these when imported
    os.environ.pop("RAY_ADDRESS", None)

    runs, matches = plan(options.faults, options.seed, options.only or PRESETS), 0
    planned = Counter(fault.kind for run in runs for leg in run.legs for fault in leg.faults)
    struck, matched = Counter[str](), Counter[str]()
    with tempfile.TemporaryDirectory(prefix="chaos-") as scratch, Drivers() as drivers, Cluster() as cluster:
        table = write_table(Path(scratch, "table.csv"))
        for run in runs:
            ordeal = Ordeal(run, table, drivers, cluster)
            try:
                verdict = "matched" if ordeal.matches() else "DIFFERS"
            except (RuntimeError, TimeoutError, psutil.NoSuchProcess) as error:
                verdict = f"BROKE: {error}"
                drivers.kill_all()
            kinds = [fault.kind for fault in ordeal.struck]
            struck.update(kinds)
            if verdict == "matched":
                matches += 1
                matched.update(kinds)
            print(f"run {run.seed} ({run.preset}, {len(kinds)} faults): {verdict}", file=sys.stderr)
        kills, is_told_alike = strike_ask_and_tell(drivers, Path(scratch), options.faults // 5, options.seed)

    print("| fault | planned | struck | in runs that matched |\n|---|--:|--:|--:|")
    for kind in KINDS:
        print(f"| {kind} | {planned[kind]} | {struck[kind]} | {matched[kind]} |")
    print(f"\n{struck.total()} of {planned.total()} faults struck; {matches} of {len(runs)} runs matched.")
    print(f"An evo.Search was killed {kills} times, and {'matched' if is_told_alike else 'DIFFERS'}.")
    sys.exit(matched != planned or matches < len(runs) or not is_told_alike)


if __name__ == "__main__":
    main()
