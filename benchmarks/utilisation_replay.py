"""Replaying a search of the default preset on recorded times, and simulating many workers.

A replay runs the real search: its plan, strategy, racing, checkpoints, choice of ensemble and scheduler. But
nothing is trained. An item lasts for its estimated cost times a recorded pace, and predicts a noisy truth.
"""

import argparse
import heapq
import json
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import yaml
from scipy.special import expit

import evo
from benchmarks.scale import table
from evo.search.folds import FitMember
from evo.sweep.summary import Section
from evo_core.bundle import Bundle
from evo_core.families.causal.deep.ensemble import DeepValidation
from evo_core.learners.network.genes import Architecture
from evo_core.families.causal.deep.validation import Validation, heads
from evo_core.serialisation import pack
from evo_core.tasks import WorkerTask
from evo_workers import Evaluator, Reply, Request, Workload, open_evaluator
from evo_workers.local import LocalEvaluator
from evo_workers.runner import Done
from evo_workers.scheduling.backlog import Backlog
from evo_workers.scheduling.batches import Batch
from evo_workers.scheduling.timing import Timing

RECORDING = Path(__file__).with_name("trial_times.json")
COLUMNS = 20


@dataclass(frozen=True)
class Recording:
    paces: list[float]  # each item's CPU time over its estimated cost
    sending: float  # the driver's CPU time to send a batch and take the answer
    round_trip: float  # the wall time for that

    @classmethod
    def load(cls) -> "Recording":
        return cls(**json.loads(RECORDING.read_text()))

    def seconds(self, request: Request) -> list[float]:
        keys = (zlib.crc32(str(task).encode()) for task in request.tasks)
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
    """Runs the items one by one, and notes each one's pace."""

    def __init__(self) -> None:
        super().__init__()
        self.paces: list[float] = []
        self._replies: list[Reply] = []

    def submit(self, request: Request) -> None:
        results: list[object] = []
        for item, cost in zip(request.tasks, request.costs, strict=True):
            super().submit(replace(request, tasks=[item], costs=[cost]))
            started = time.process_time()
            results += super().collect()[0].results
            self.paces.append(round((time.process_time() - started) / cost, 3))
        self._replies.append(Reply(request, results))

    def collect(self) -> list[Reply]:
        replies, self._replies = self._replies, []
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
    paces = recorder.paces[1:]  # the first builds the trainer
    recording = Recording(paces, *(round(float(seconds), 6) for seconds in times))
    RECORDING.write_text(json.dumps(asdict(recording)) + "\n")
    spread = ", ".join(f"{pace:.2f}" for pace in np.quantile(paces, [0, 0.5, 1]))
    row = [str(len(paces)), spread, *(f"{1000 * seconds:.2f} ms" for seconds in times)]
    return Section("Recorded", ["items", "pace: least, median, most", "sending", "round trip"], [row])


class FitsEnded(Exception):
    """Nothing was trained, so a replay stops where the model would be put together."""


def pretend_to_validate(self: DeepValidation, genome: Architecture, budget: float, part: int) -> Bundle:
    rows = np.concatenate([fold.validation for fold in self._plan(budget)[0][part]])
    key = zlib.crc32(genome.model_dump_json().encode())
    signal = (1 + 0.1 * key / 2**32) * (2 * self.dataset.targets[rows, 0] - 1)
    shared, own = 2 * np.sin(rows), 0.5 * np.random.default_rng([key, part]).standard_normal(len(rows))
    second = expit(signal + shared + own).astype(np.float32)
    order = np.arange(len(heads(genome))) * (-1.0 if genome.kind == "steps" else 1.0)  # all trees, or no head
    return pack(Validation(np.array([1 - second, second]), order, np.ones((len(order), 1))))


class Results:
    """What the workers of a replay would answer."""

    def __init__(self) -> None:
        self._host: object = None

    def of(self, request: Request) -> Sequence[object]:
        self._host = self._host or request.workload.build(request.workload.data)
        return [task.run(self._host) for task in request.tasks]


def replay(evaluator: Evaluator, effort: float, rows: int, settings: Sequence[str] = ()) -> None:
    sections: dict[str, Any] = {"data": {"target": "y"}, "search": {"effort": effort}, "model": {}}
    for path, value in (setting.split("=") for setting in settings):
        section, key = path.split(".")
        sections[section][key] = yaml.safe_load(value)
    with (
        patch.object(DeepValidation, "validate", pretend_to_validate),
        patch.object(DeepValidation, "fit", return_value=Bundle({})),
        patch.object(DeepValidation, "assemble", side_effect=FitsEnded),
        suppress(FitsEnded),
    ):
        search_on(evaluator, evo.RunConfig(**sections), rows)


class SimulatedPool:
    """The real backlog over workers that only let simulated time pass.

    The caller's CPU time between two calls passes too. Batches are sent one at a time, each at its measured
    cost, and while the caller computes, that cost delays it as well: the two threads share one interpreter.
    """

    def __init__(self, workers: int, recording: Recording, *, free_driver: bool = False) -> None:
        self.workers = self._idle = workers
        self.now = self.work = self.driving = 0.0
        self.items = 0
        self.searched = 0.0, 0.0  # the work and the time at the last trial's answer
        self._results = Results()
        self._recording, self._charge = recording, 0.0 if free_driver else 1.0
        self._backlog = Backlog(Timing(None), print)
        self._seconds: dict[Request, list[float]] = {}
        self._running: list[tuple[float, int, float, Batch]] = []  # a heap by the time of the answer
        self._replies: list[Reply] = []
        self._order, self._sender_free_at = count(), 0.0
        self._left_at: float | None = None

    def submit(self, request: Request) -> None:
        with self._called():
            self._seconds[request] = self._recording.seconds(request)
            self.work += sum(self._seconds[request])
            self.items += len(request.tasks)
            self._backlog.add(request)
            self._dispatch(self.now)

    def collect(self) -> list[Reply]:
        with self._called():
            while not self._replies and self._running:
                self.now = max(self.now, self._running[0][0])
                self._finish_one()
            replies, self._replies = self._replies, []
            if any(not isinstance(reply.request.tasks[0], FitMember) for reply in replies):
                self.searched = self.work, self.now
            return [Reply(reply.request, self._results.of(reply.request)) for reply in replies]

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
        self._backlog.answer(batch, [Done(None, 0.0, 0.0)] * len(batch.indices), seconds)
        self._replies += self._backlog.take_replies()
        self._idle += 1
        return self._dispatch(at)

    def _dispatch(self, now: float) -> float:
        """Returns the driver's time for it."""
        spent, cost = 0.0, self._charge * self._recording.sending
        while self._idle and (batch := self._backlog.next_batch(workers=self.workers, idle=self._idle)):
            self._idle, spent = self._idle - 1, spent + cost
            self._sender_free_at = max(self._sender_free_at, now) + cost
            seconds = sum(self._seconds[batch.request][index] for index in batch.indices)
            answered = self._sender_free_at + seconds + self._charge * self._recording.round_trip
            heapq.heappush(self._running, (answered, next(self._order), seconds, batch))
        self.driving += spent
        return spent


def simulate(options: argparse.Namespace) -> Section:
    rows, size = [], options.rows or 100_000
    for workers in options.workers or [1000]:
        pool = SimulatedPool(workers, Recording.load(), free_driver=options.free_driver)
        replay(pool, options.effort, size, options.set)
        times = (f"{seconds:,.0f} s" for seconds in (pool.work, pool.now, pool.driving))
        uses = (f"{work / workers / end:.0%}" for work, end in (pool.searched, (pool.work, pool.now)))
        rows.append([f"{workers:,}", f"{pool.items:,}", *times, *uses])
    header = [
        "workers",
        "items",
        "work",
        "elapsed",
        "driver's CPU",
        "use in the search",
        "with the final fit",
    ]
    return Section(f"Simulated: effort {options.effort:g}, {size:,} rows", header, rows)
