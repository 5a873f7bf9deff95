"""Replaying a search of the default preset on recorded times, and simulating many workers.

A replay runs the real search: its plan, columns, strategy, racing, checkpoints, choice of ensemble and
scheduler. But nothing is trained. A task lasts for its estimated cost times a recorded pace, and a trial
predicts a noisy truth.
"""

import argparse
import heapq
import json
import pickle
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import yaml
from scipy.special import expit

import evo
from benchmarks.scale import table
from evo.search.folds import FitMember, Validate
from evo.sweep.summary import Section
from evo_core.bundle import Bundle
from evo_core.families.tabular.columns import Screen, Tried, TryColumns
from evo_core.families.tabular.pipeline import Pipeline
from evo_core.serialisation import pack
from evo_core.tabular.trial import Validation, heads
from evo_core.tasks import WorkerTask
from evo_workers import Evaluator, Reply, Request, Workload, open_evaluator
from evo_workers.local import LocalEvaluator
from evo_workers.runner import Done
from evo_workers.scheduling.backlog import Backlog
from evo_workers.scheduling.batches import Batch
from evo_workers.scheduling.timing import Timing

RECORDING = Path(__file__).with_name("trial_times.json")
COLUMNS = 20
BYTES_A_SECOND = 1.25e9  # the driver's link, of 10 Gbit/s, which all tasks and results share
STATE_BYTES = 4e6  # of a model, in a result that a later task or the final model needs


@dataclass(frozen=True)
class Recording:
    paces: list[float]  # each task's CPU time over its estimated cost
    sending: float  # the driver's CPU time to send a batch and take the answer
    round_trip: float  # the wall time for that

    @classmethod
    def load(cls) -> "Recording":
        return cls(**json.loads(RECORDING.read_text()))

    def seconds(self, request: Request) -> list[float]:
        keys = (zlib.crc32(str(getattr(task, "job", task)).encode()) for task in request.tasks)
        return [
            cost * self.paces[key % len(self.paces)] for key, cost in zip(keys, request.costs, strict=True)
        ]


def search_on(evaluator: Evaluator, config: evo.RunConfig, rows: int) -> evo.RunResult:
    with (
        patch("evo.running.start.evaluator_for", lambda *_: nullcontext(evaluator)),
        tempfile.TemporaryDirectory() as out,
    ):
        return evo.run(config, out, data=table(rows, COLUMNS))


@dataclass(frozen=True)
class Sleep(WorkerTask[object]):
    seconds: float

    def run(self, host: object) -> None:
        time.sleep(self.seconds)


def sleeper() -> Workload:
    return Workload(str, Bundle({}))


class Recorder(LocalEvaluator):
    """Notes the pace of each trial's parts."""

    def __init__(self) -> None:
        super().__init__()
        self.paces: list[float] = []

    def collect(self) -> list[Reply]:
        for reply in (replies := super().collect()):
            if isinstance(reply.request.tasks[0], Validate):
                cpu_share = reply.cpu_seconds / sum(reply.seconds)
                times = zip(reply.seconds, reply.request.costs, strict=True)
                self.paces += [round(cpu_share * seconds / cost, 3) for seconds, cost in times]
        return replies


def record(options: argparse.Namespace) -> Section:
    recorder, spent = Recorder(), []
    search_on(recorder, evo.RunConfig(data={"target": "y"}), options.rows or 2000)
    with open_evaluator("ray", workers=1) as pool:
        request = Request(sleeper(), [Sleep(0)], [1.0], independent=True)
        for _ in range(1000):
            cpu, wall = time.process_time(), time.perf_counter()
            pool.submit(request)
            pool.collect()
            spent.append((time.process_time() - cpu, time.perf_counter() - wall))
    times = np.mean(spent[10:], axis=0)[0], np.median(spent, axis=0)[1]
    paces = recorder.paces
    recording = Recording(paces, *(round(float(seconds), 6) for seconds in times))
    RECORDING.write_text(json.dumps(asdict(recording)) + "\n")
    spread = ", ".join(f"{pace:.2f}" for pace in np.quantile(paces, [0, 0.5, 1]))
    row = [str(len(paces)), spread, *(f"{1000 * seconds:.2f} ms" for seconds in times)]
    return Section("Recorded", ["tasks", "pace: least, median, most", "sending", "round trip"], [row])


class FitsEnded(Exception):
    """Nothing was trained, so a replay stops where the model would be put together."""


class Results:
    """What the workers of a replay would answer. The first round of columns finds some, and no later one."""

    def __init__(self) -> None:
        self._host: Any = None

    def of(self, request: Request) -> Sequence[object]:
        if isinstance(request.tasks[0], Sleep):
            return [None] * len(request.tasks)
        self._host = self._host or request.workload.build(request.workload.data)
        return [self._pretend(task, self._host.folds) for task in request.tasks]

    def _pretend(self, task: WorkerTask[Any], pipeline: Pipeline) -> object:
        folds = pipeline.training.folds
        if isinstance(task, Screen):
            return [(formula, 1.0) for formula in task.formulas[: task.most or None]]
        if isinstance(task, TryColumns):
            losses = np.full(
                len(folds["columns", task.fold].validation), float(not task.architecture.formulas)
            )
            gradients = np.zeros((min(len(folds["columns", 0].train), 150_000), 1), np.float32)
            return Tried(losses, (gradients, gradients.copy()))
        if not isinstance(task, Validate):
            return Bundle({})
        architecture = pipeline.space.architecture(self._host.space.load(task.text))
        rows = np.concatenate([folds[name].validation for name in pipeline._rung(1)[0][task.part]])
        key = zlib.crc32(task.text.encode())
        signal = (1 + 0.1 * key / 2**32) * (2.0 * pipeline.dataset.answers[rows] - 1)
        own = 0.5 * np.random.default_rng([key, task.part]).standard_normal(len(rows))
        second = expit(signal + 2 * np.sin(rows) + own).astype(np.float32)
        options = heads(pipeline.plan, architecture)
        losses = np.array([(head.layer is not None) - head.stage for head in options])
        validation = Validation(np.array([1 - second, second]), losses, np.ones((len(options), 1)))
        return Bundle({"share": task.shares[-1]}, pack(validation).arrays).holding("states", [])


def bytes_moved(task: WorkerTask[Any], result: object) -> float:
    """There and back. A replay's results lack the models, so those are added at a stated size."""
    if isinstance(task, Validate):
        return len(pickle.dumps(result)) + STATE_BYTES * ((task.start is not None) + (task.shares[-1] < 1))
    return len(pickle.dumps((task, result))) + STATE_BYTES * isinstance(task, FitMember)


def replay(evaluator: Evaluator, effort: float, rows: int, settings: Sequence[str] = ()) -> None:
    sections: dict[str, Any] = {"data": {"target": "y"}, "search": {"effort": effort}, "model": {}}
    for path, value in (setting.split("=") for setting in settings):
        section, key = path.split(".")
        sections[section][key] = yaml.safe_load(value)
    with patch.object(Pipeline, "assemble", side_effect=FitsEnded), suppress(FitsEnded):
        search_on(evaluator, evo.RunConfig(**sections), rows)


class SimulatedPool:
    """The real backlog over workers that only let simulated time pass.

    The caller's CPU time between two calls passes too. Batches are sent one at a time, each at its measured
    cost and that of its bytes, and while the caller computes, that cost delays it as well: the two threads
    share one interpreter.
    """

    def __init__(self, workers: int, recording: Recording, *, free_driver: bool = False) -> None:
        self.workers = self._idle = workers
        self.now = self.driving = self.moved = 0.0
        self.tasks = 0
        self.work = Counter[str]()  # in seconds, by the tasks' class
        self.spans: dict[str, list[float]] = {}  # when the first of a class was asked for, and the last done
        self._answers = Results()
        self._recording, self._charge = recording, 0.0 if free_driver else 1.0
        self._backlog = Backlog(Timing(None), lambda event: None)
        self._plans: dict[Request, list[tuple[Done, float]]] = {}  # each task's result and bytes
        self._running: list[tuple[float, int, float, Batch]] = []  # a heap by the time of the answer
        self._replies: list[Reply] = []
        self._order, self._sender_free_at = count(), 0.0
        self._left_at: float | None = None

    def submit(self, request: Request) -> None:
        with self._called():
            seconds, results = self._recording.seconds(request), self._answers.of(request)
            sizes = list(map(bytes_moved, request.tasks, results))
            self._plans[request] = list(zip(map(Done, results, seconds, seconds), sizes, strict=True))
            self.work[kind := type(request.tasks[0]).__name__] += sum(seconds)
            self.spans.setdefault(kind, [self.now, self.now])
            self.tasks, self.moved = self.tasks + len(seconds), self.moved + sum(sizes)
            self._backlog.add(request)
            self._dispatch(self.now)

    def collect(self) -> list[Reply]:
        with self._called():
            while not self._replies and self._running:
                self.now = max(self.now, self._running[0][0])
                self._finish_one()
            replies, self._replies = self._replies, []
            for reply in replies:
                self.spans[type(reply.request.tasks[0]).__name__][1] = self.now
                del self._plans[reply.request]
            return replies

    def release(self, workload: Workload) -> None:
        self._backlog.drop(workload)

    @contextmanager
    def _called(self) -> Iterator[None]:
        computed = self._charge * (time.process_time() - (self._left_at or time.process_time()))
        self.now, self.driving = self.now + max(0.0, computed), self.driving + computed
        while self._running and self._running[0][0] <= self.now:
            self.now += self._finish_one()
        yield
        self._left_at = time.process_time()

    def _finish_one(self) -> float:
        at, _, seconds, batch = heapq.heappop(self._running)
        self._backlog.answer(batch, [self._plans[batch.request][at][0] for at in batch.indices], seconds)
        self._replies += self._backlog.take_replies()
        self._idle += 1
        return self._dispatch(at)

    def _dispatch(self, now: float) -> float:
        """Returns the driver's time for it."""
        spent, cost = 0.0, self._charge * self._recording.sending
        while self._idle and (batch := self._backlog.next_batch(workers=self.workers, idle=self._idle)):
            self._idle, spent = self._idle - 1, spent + cost
            plans = [self._plans[batch.request][at] for at in batch.indices]
            moving = self._charge * sum(size for _, size in plans) / BYTES_A_SECOND
            self._sender_free_at = max(self._sender_free_at, now) + cost + moving
            seconds = sum(done.seconds for done, _ in plans)
            answered = self._sender_free_at + seconds + self._charge * self._recording.round_trip
            heapq.heappush(self._running, (answered, next(self._order), seconds, batch))
        self.driving += spent
        return spent


def simulate(options: argparse.Namespace) -> Section:
    rows, size = [], options.rows or 100_000
    for workers in options.workers or [1000]:
        pool = SimulatedPool(workers, Recording.load(), free_driver=options.free_driver)
        replay(pool, options.effort, size, options.set)
        (began, searched), work = pool.spans["Validate"], pool.work
        phases = {
            "columns, before the first trial": (work["TryColumns"] + work["Screen"], began),
            "trials": (work["Validate"], searched - began),
            "final fit": (work["FitMember"], pool.now - searched),
            "whole run": (work.total(), pool.now),
        }
        for phase, (seconds, elapsed) in phases.items():
            use = seconds / workers / elapsed if elapsed else 0
            rows.append([f"{workers:,}", phase, f"{seconds:,.0f} s", f"{elapsed:,.0f} s", f"{use:.0%}"])
    caption = (
        f"{pool.tasks:,} tasks, {pool.driving:,.0f} s of the driver's CPU, {pool.moved / 1e9:.1f} GB moved."
    )
    title = f"Simulated: effort {options.effort:g}, {size:,} rows"
    return Section(title, ["workers", "phase", "work", "elapsed", "use"], rows, caption)
