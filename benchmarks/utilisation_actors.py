"""Real actors that sleep for a replayed search's times, and Ray Tune on the same trials."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks.utilisation_replay import Recording, Results, Sleep, replay, sleeper
from evo.sweep.summary import Section
from evo_workers import Evaluator, Reply, Request, Workload, open_evaluator
from evo_workers.environment import temporary_environment
from evo_workers.ray.private import PrivateRay


class SleepingPool:
    """Has a real pool sleep for each item's time. The scheduler knows only the item's estimated cost."""

    def __init__(self, pool: Evaluator, recording: Recording) -> None:
        self._pool, self._recording = pool, recording
        self.workload, self._results = sleeper(), Results()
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
        stand_in = replace(request, workload=self.workload, tasks=list(map(Sleep, seconds)), on_result=None)
        self._originals[stand_in] = request
        self._pool.submit(stand_in)

    def collect(self) -> list[Reply]:
        replies, self.last = self._pool.collect(), time.perf_counter()
        requests = [self._originals.pop(reply.request) for reply in replies]
        return [Reply(request, self._results.of(request)) for request in requests]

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
                pool.submit(Request(sleeping.workload, list(map(Sleep, seconds)), costs, True))
                pool.collect()
                return time.perf_counter() - started

            while sleep([1.0] * workers, [1.0] * workers) > 1.5:  # until all are up, and have built
                pass
            replay(sleeping, options.effort, options.rows or 8000, options.set)
            note("a whole run", "evo", [s for _, s in sleeping.slept], sleeping.last - sleeping.first)
            step = max(1, len(sleeping.slept) // (10 * workers))
            costs, seconds = zip(*sorted(sleeping.slept[::step], reverse=True), strict=True)
            note("a list of its items", "evo", seconds, sleep(costs, seconds))
        if options.tune:
            note("the same list", "Ray Tune", seconds, elapsed_on_tune(seconds, workers))
    caption = "The list is known from the start, and both get it in the order of the estimated costs."
    return Section(f"{workers} actors", ["work", "scheduler", "items", "elapsed", "use"], rows, caption)
