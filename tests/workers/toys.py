"""A toy trainer that misbehaves on cue, and shorthands for driving an evaluator."""

import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from evo_core.bundle import Bundle
from evo_core.tasks import WorkerTask
from evo_workers import Request, Workload, open_evaluator

ALWAYS = 10**9


def workload(folder=None, traps=None, scale=1.0, threaded=False):
    """`traps` maps an item, "build" or "*" to (what it does, how many times). `folder` keeps count."""
    meta = {"folder": str(folder), "traps": traps or {}}
    return Workload(ToyTrainer, Bundle(meta, {"x": scale * np.linspace(0, 1, 50_000)}), threaded)


def request(load, count=8, operation="score", independent=False):
    return Request(load, [Toy(operation, str(item)) for item in range(count)], [1.0] * count, independent)


def ask(evaluator, load, count=8, operation="score", independent=False):
    evaluator.submit(request(load, count, operation, independent))
    [reply] = evaluator.collect()
    return reply


def undisturbed(count=8, scale=1.0):
    with open_evaluator("local") as evaluator:
        return list(ask(evaluator, workload(scale=scale), count).results)


def wait_for_workers(evaluator, count):
    """Returns the pids, once `count` workers take part."""
    load, deadline = workload(), time.monotonic() + 60
    while time.monotonic() < deadline:
        pids = {report["pid"] for report in ask(evaluator, load, count, "describe").results}
        if evaluator.workers == len(pids) == count:
            evaluator.release(load)
            return pids
        time.sleep(0.05)
    raise TimeoutError(f"{evaluator.workers} workers, not {count}")


def wait_until(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def times_sprung(folder, trigger):
    return len(list(Path(folder).glob(f"{trigger.replace('*', 'any')}.*")))


@dataclass(frozen=True)
class Toy(WorkerTask):
    operation: str
    item: str

    @property
    def kind(self):
        return self.operation

    def run(self, host):
        raise NotImplementedError

    @classmethod
    def run_together(cls, tasks, host):
        return host(tasks[0].operation, [task.item for task in tasks])


class ToyTrainer:
    alive = 0  # in this process

    def __init__(self, data):
        ToyTrainer.alive += 1
        self.data, self.name = data, os.urandom(8).hex()
        self.spring("build")

    def __del__(self):
        ToyTrainer.alive -= 1

    def __call__(self, operation, items):
        for trigger in ["*", *items]:
            self.spring(trigger)
        return getattr(self, operation)(items)

    def score(self, items):
        x = self.data.arrays["x"]
        return [float(np.sin(x * int(item)) @ x) for item in items]

    def describe(self, items):
        x = self.data.arrays["x"]
        report = {
            "pid": os.getpid(),
            "trainer": self.name,
            "trainers_alive": ToyTrainer.alive,
            "batch": list(items),
            "threads": {library["num_threads"] for library in threadpool_info()},
            "copied": x.flags.owndata or x.flags.writeable,
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "code": sys.modules["evo_workers"].__file__,
        }
        return [report] * len(items)

    def spin(self, items):
        until = time.process_time() + 0.02 * len(items)
        while time.process_time() < until:
            pass
        return items

    def overwrite(self, items):
        self.data.arrays["x"][0] = 1

    def miscount(self, items):
        return [0.0] * (len(items) + 1)

    def unpicklable(self, items):
        return [(item for item in items)] * len(items)

    def spring(self, trigger):
        action, times = self.data.meta["traps"].get(trigger, (None, 0))
        folder = self.data.meta["folder"]
        if not times or times_sprung(folder, trigger) >= times:
            return
        Path(folder, f"{trigger.replace('*', 'any')}.{os.urandom(8).hex()}").write_text(str(os.getpid()))
        match action:
            case "raise":
                raise ZeroDivisionError(f"trap on {trigger}")
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "freeze":
                os.kill(os.getpid(), signal.SIGSTOP)
            case "kill_node":
                os.kill(os.getppid(), signal.SIGKILL)  # the raylet that started this worker
                time.sleep(600)
            case seconds:
                time.sleep(seconds)
