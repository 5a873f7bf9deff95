"""How busy the workers are kept.

python -m benchmarks.utilisation speedup      two workers over one, on real searches
python -m benchmarks.utilisation actors       real actors whose trials sleep, and Ray Tune on the same
python -m benchmarks.utilisation simulate     many workers in simulated time
python -m benchmarks.utilisation record       measure what `actors` and `simulate` replay, into trial_times.json

A replay runs the real search: its plan, strategy, racing, checkpoints and scheduler. But nothing is trained.
An item lasts for its estimated cost times a recorded pace, and a trial's score is a hash of its genome.
"""

import argparse
import heapq
import json
import os
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

import numpy as np
import yaml

import evo
from benchmarks.common import parser, publish
from benchmarks.scale import table
from evo.running import prepare
from evo.sweep.summary import Section
from evo_core.bundle import Bundle
from evo_core.families.registry import find_family
from evo_workers import Evaluator, Reply, Request, Workload, open_evaluator
from evo_workers.environment import temporary_environment
from evo_workers.local import LocalEvaluator
from evo_workers.ray.private import PrivateRay
from evo_workers.scheduling.backlog import Backlog
from evo_workers.scheduling.batches import Batch
from evo_workers.scheduling.timing import Timing

RECORDING = Path(__file__).with_name("trial_times.json")
COLUMNS = 20
# Rows, and a search of about a minute on one worker.
MINUTE = {
    "default": (4000, {"effort": 2.0}),
    "paper": (800, {"generations": 60}),
    "paper, lag 1": (800, {"generations": 60, "lag": 1}),
}


@dataclass(frozen=True)
class Recording:
    paces: list[float]  # each item's CPU time over its estimated cost
    combining: float  # the driver's CPU time to score a trial from its folds
    sending: float  # its CPU time to send a batch and take the answer
    round_trip: float  # the wall time for that

    @classmethod
    def load(cls) -> "Recording":
        return cls(**json.loads(RECORDING.read_text()))

    def seconds(self, request: Request) -> list[float]:
        keys = (zlib.crc32(f"{request.operation} {item}".encode()) for item in request.items)
        return [
            cost * self.paces[key % len(self.paces)] for key, cost in zip(keys, request.costs, strict=True)
        ]


def search_on(evaluator: Evaluator, config: evo.RunConfig, rows: int) -> None:
    with (
        patch("evo.running.evaluator_for", lambda *_: nullcontext(evaluator)),
        tempfile.TemporaryDirectory() as out,
    ):
        evo.run(config, out, data=table(rows, COLUMNS))


def cross_validation_class(config: evo.RunConfig, rows: int) -> Any:
    search = prepare(config, table(rows, COLUMNS)).search
    return type(find_family(config.family).cross_validation(search))


# Two workers over one


def timed_search(preset: str, workers: int, share: float) -> tuple[float, float, object]:
    """The seconds in all and without Ray's start, and the result."""
    rows, search = MINUTE[preset]
    key = "effort" if "effort" in search else "generations"
    search = search | {key: type(search[key])(share * search[key]) or 1}
    config = evo.RunConfig(preset=preset.partition(",")[0], data={"target": "y"}, search=search)
    started = time.perf_counter()
    with open_evaluator("ray", workers=workers) as pool:
        while pool.workers < workers and time.perf_counter() < started + 60:
            time.sleep(0.01)
        ready = time.perf_counter()
        with (
            patch("evo.running.evaluator_for", lambda *_: nullcontext(pool)),
            tempfile.TemporaryDirectory() as out,
        ):
            result = evo.run(config, out, data=table(rows, COLUMNS))
        searched = time.perf_counter() - ready
    return time.perf_counter() - started, searched, result


def speedup(options: argparse.Namespace) -> Section:
    import evo_workers.ray.pool  # noqa: F401  (or the first search alone would pay for the import)

    rows = []
    for preset in options.preset or MINUTE:
        two, one = (timed_search(preset, workers, options.share) for workers in (2, 1))
        assert one[2] == two[2], "The number of workers changed the result."
        times = [f"{one[1]:.1f} s", f"{two[1]:.1f} s", f"{one[1] / two[1]:.2f}", f"{one[0] / two[0]:.2f}"]
        rows.append([preset, *times])
    return Section("Two workers over one", ["preset", "one", "two", "ratio", "with Ray's start"], rows)


# Recording


class Recorder(LocalEvaluator):
    """Runs the items one by one, and notes each one's pace."""

    def __init__(self) -> None:
        super().__init__()
        self.paces: list[float] = []
        self._replies: list[Reply] = []

    def submit(self, request: Request) -> None:
        results: list[object] = []
        for item, cost in zip(request.items, request.costs, strict=True):
            super().submit(replace(request, items=[item], costs=[cost]))
            started = time.process_time()
            results += super().collect()[0].results
            self.paces.append(round((time.process_time() - started) / cost, 3))
        self._replies.append(Reply(request, results))

    def collect(self) -> list[Reply]:
        replies, self._replies = self._replies, []
        return replies


def record(options: argparse.Namespace) -> Section:
    config, recorder, combining = evo.RunConfig(data={"target": "y"}), Recorder(), []
    folds = cross_validation_class(config, options.rows)
    combine = folds.combine

    def timed_combine(*arguments: Any) -> Any:
        started, result = time.process_time(), combine(*arguments)
        combining.append(time.process_time() - started)
        return result

    with patch.object(folds, "combine", timed_combine):
        search_on(recorder, config, options.rows)

    spent = []
    with open_evaluator("ray", workers=1) as pool:
        request = Request(Workload(sleeper(), Bundle({})), "sleep", ["0"], [1.0], independent=True)
        for _ in range(1000):
            cpu, wall = time.process_time(), time.perf_counter()
            pool.submit(request)
            pool.collect()
            spent.append((time.process_time() - cpu, time.perf_counter() - wall))
    sending, round_trip = np.mean(spent[10:], axis=0)[0], np.median(spent, axis=0)[1]
    paces = recorder.paces[1:]  # the first builds the trainer
    recording = Recording(paces, *(round(float(time), 6) for time in (mean(combining), sending, round_trip)))
    RECORDING.write_text(json.dumps(asdict(recording)) + "\n")
    spread = ", ".join(f"{pace:.2f}" for pace in np.quantile(paces, [0, 0.5, 1]))
    row = [str(len(paces)), spread, *(f"{1000 * t:.2f} ms" for t in (mean(combining), sending, round_trip))]
    return Section(
        "Recorded", ["items", "pace: least, median, most", "combining", "sending", "round trip"], [row]
    )


# Replaying


class SearchEnded(Exception):
    """The final fit needs real predictions, so a replay stops before it."""


def replay(evaluator: Evaluator, options: argparse.Namespace, recording: Recording) -> None:
    settings = dict(setting.removeprefix("search.").split("=") for setting in options.set)
    search = {"effort": options.effort} | {key: yaml.safe_load(value) for key, value in settings.items()}
    config = evo.RunConfig(data={"target": "y"}, search=search)
    predictions = Bundle({}, {"predicted": np.zeros((2, options.rows), np.float32)})

    def combine(self: object, genome: Any, budget: float, parts: object) -> tuple[float, Bundle]:
        until = time.process_time() + recording.combining
        while time.process_time() < until:
            pass
        return zlib.crc32(genome.model_dump_json().encode()) / 2**32, predictions

    folds = cross_validation_class(config, options.rows)
    with (
        patch.object(folds, "combine", combine),
        patch.object(folds, "select", side_effect=SearchEnded),
        suppress(SearchEnded),
    ):
        search_on(evaluator, config, options.rows)


class SimulatedPool:
    """The real backlog over workers that only let simulated time pass.

    The caller's CPU time between two calls passes too. Batches are sent one at a time, each at its measured
    cost, and while the caller computes, that cost delays it as well: the two threads share one interpreter.
    """

    def __init__(self, workers: int, recording: Recording, *, free_driver: bool = False) -> None:
        self.workers = self._idle = workers
        self.now = self.work = self.driving = 0.0
        self.items = 0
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
            self.items += len(request.items)
            self._backlog.add(request)
            self._dispatch(self.now)

    def collect(self) -> list[Reply]:
        with self._called():
            while not self._replies and self._running:
                self.now = max(self.now, self._running[0][0])
                self._finish_one()
            replies, self._replies = self._replies, []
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
        self._backlog.answer(batch, [Bundle({})] * len(batch.indices), seconds)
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
    rows, recording = [], Recording.load()
    for workers in options.workers or [1000]:
        real, ideal = SimulatedPool(workers, recording), SimulatedPool(workers, recording, free_driver=True)
        for pool in (real, ideal):
            replay(pool, options, recording)
        uses = (f"{pool.work / workers / pool.now:.0%}" for pool in (real, ideal))
        times = (f"{seconds:,.0f} s" for seconds in (real.work, real.now, real.driving))
        rows.append([f"{workers:,}", f"{real.items:,}", *times, *uses])
    header = ["workers", "items", "work", "elapsed", "driver's CPU", "use", "use with a free driver"]
    return Section(f"Simulated: effort {options.effort:g}, {options.rows:,} rows", header, rows)


# Real actors


def sleeper() -> Callable[[Bundle], Callable[[str, Sequence[str]], list[Bundle]]]:
    """A closure, so that the actors need not import this module."""

    def build(data: Bundle) -> Callable[[str, Sequence[str]], list[Bundle]]:
        return lambda operation, items: [time.sleep(float(item)) or Bundle({}) for item in items]

    return build


class SleepingPool:
    """Has a real pool sleep for each item's time. The scheduler knows only the item's estimated cost."""

    def __init__(self, pool: Evaluator, recording: Recording) -> None:
        self._pool, self._recording = pool, recording
        self.workload = Workload(sleeper(), Bundle({}))
        self._originals: dict[Request, Request] = {}
        self.slept: list[tuple[float, float]] = []  # each item's cost and seconds
        self.first = self.last = 0.0

    @property
    def workers(self) -> int:
        return self._pool.workers

    def submit(self, request: Request) -> None:
        self.first = self.first or time.perf_counter()
        seconds = self._recording.seconds(request)
        self.slept += zip(request.costs, seconds, strict=True)
        stand_in = replace(request, workload=self.workload, items=list(map(repr, seconds)))
        self._originals[stand_in] = request
        self._pool.submit(stand_in)

    def collect(self) -> list[Reply]:
        replies, self.last = self._pool.collect(), time.perf_counter()
        return [replace(reply, request=self._originals.pop(reply.request)) for reply in replies]

    def release(self, workload: Workload) -> None:
        """The stand-in serves the next measurement too."""


def elapsed_on_tune(seconds: Sequence[float], workers: int) -> float:
    """From the moment when all its actors are up. They are reused, and it logs nothing."""
    from ray import tune

    with tempfile.TemporaryDirectory() as folder:

        def trial(config: dict[str, float]) -> dict[str, float]:
            if config["seconds"] < 0:  # wait for the others
                Path(folder, f"{os.getpid()}.up").touch()
                while len(list(Path(folder).glob("*.up"))) < workers:
                    time.sleep(0.2)
            started = time.time()
            time.sleep(max(0, config["seconds"]))
            return {"started": started, "ended": time.time()}

        quiet = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_MAX_PENDING_TRIALS_PG": str(workers)}
        with temporary_environment(quiet | {"TUNE_GLOBAL_CHECKPOINT_S": "3600"}):
            results = tune.Tuner(
                trial,
                param_space={"seconds": tune.grid_search([-1] * workers + list(seconds))},
                tune_config=tune.TuneConfig(reuse_actors=True),
                run_config=tune.RunConfig(storage_path=f"{folder}/tune", verbose=0),
            ).fit()
        timed = [result.metrics for result in results if result.config["seconds"] >= 0]
    return float(max(each["ended"] for each in timed) - min(each["started"] for each in timed))


@contextmanager
def logical_cpus(cpus: int) -> Iterator[None]:
    from evo_workers.ray import compat

    variables = {
        "RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": cpus}),
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        "RAY_worker_register_timeout_seconds": "600",
    }
    with ExitStack() as stack:
        stack.enter_context(temporary_environment(variables))
        private = stack.enter_context(closing(PrivateRay()))
        stack.enter_context(temporary_environment(private.variables))
        compat.init(private.variables, address=private.wait_for_address())
        stack.callback(compat.shutdown)
        yield


def actors(options: argparse.Namespace) -> Section:
    [workers], recording, rows = options.workers or [64], Recording.load(), []

    def note(what: str, who: str, seconds: Sequence[float], elapsed: float) -> None:
        use = sum(seconds) / workers / elapsed
        rows.append([what, who, f"{len(seconds):,}", f"{elapsed:.1f} s", f"{use:.1%}"])
        print(*rows[-1], sep=", ", flush=True)

    with logical_cpus(workers):
        with open_evaluator("ray", workers=workers) as pool:
            sleeping = SleepingPool(pool, recording)

            def sleep(costs: Sequence[float], seconds: Sequence[float]) -> float:
                started = time.perf_counter()
                pool.submit(Request(sleeping.workload, "sleep", list(map(repr, seconds)), costs, True))
                pool.collect()
                return time.perf_counter() - started

            while sleep([1.0] * workers, [1.0] * workers) > 1.5:  # until all are up, and have built
                pass
            replay(sleeping, options, recording)
            note("the search", "evo", [s for _, s in sleeping.slept], sleeping.last - sleeping.first)
            step = max(1, len(sleeping.slept) // (10 * workers))
            costs, seconds = zip(*sorted(sleeping.slept[::step], reverse=True), strict=True)
            note("a list of its items", "evo", seconds, sleep(costs, seconds))
        if options.tune:
            note("the same list", "Ray Tune", seconds, elapsed_on_tune(seconds, workers))
    caption = "The list is known from the start, and both get it in the order of the estimated costs."
    return Section(f"{workers} actors", ["work", "scheduler", "items", "elapsed", "use"], rows, caption)


PARTS = {"speedup": speedup, "actors": actors, "simulate": simulate, "record": record}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("part", choices=PARTS)
    arguments.add_argument("--preset", choices=MINUTE, action="append", help="for speedup; by default all")
    arguments.add_argument("--share", type=float, default=1.0, help="of a minute's search, for speedup")
    arguments.add_argument(
        "--workers", type=int, action="append", help="by default 64 real, or 1,000 simulated"
    )
    arguments.add_argument("--rows", type=int, default=8000, help="of the table whose search is replayed")
    arguments.add_argument("--effort", type=float, default=100)
    arguments.add_argument("--set", action="append", default=[], metavar="search.KEY=VALUE")
    arguments.add_argument("--tune", action=argparse.BooleanOptionalAction, default=True)
    chosen = arguments.parse_args()
    publish([PARTS[chosen.part](chosen)])
