"""How busy the workers are kept.

python -m benchmarks.utilisation speedup      two workers over one, on real searches
python -m benchmarks.utilisation actors       real actors whose trials sleep, and Ray Tune on the same
python -m benchmarks.utilisation simulate     many workers in simulated time
python -m benchmarks.utilisation record       measure the times that those two replay, into trial_times.json
"""

import argparse
import time
from typing import Any

import evo
from benchmarks.common import parser, publish
from benchmarks.utilisation_actors import actors
from benchmarks.utilisation_replay import record, search_on, simulate
from evo.sweep.summary import Section
from evo_workers import open_evaluator

# Rows, and a search of about a minute on one worker.
MINUTE: dict[str, tuple[int, dict[str, Any]]] = {
    "default": (4000, {"effort": 2.0}),
    "paper": (800, {"generations": 60}),
}


def timed_search(preset: str, workers: int, share: float) -> tuple[float, float, object]:
    """The seconds in all and without Ray's start, and the result."""
    rows, search = MINUTE[preset]
    key = "effort" if "effort" in search else "generations"
    search = search | {key: type(search[key])(share * search[key]) or 1}
    config = evo.RunConfig(preset=preset, data={"target": "y"}, search=search)
    started = time.perf_counter()
    with open_evaluator("ray", workers=workers) as pool:
        while pool.workers < workers and time.perf_counter() < started + 60:
            time.sleep(0.01)
        ready = time.perf_counter()
        result = search_on(pool, config, rows)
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


PARTS = {"speedup": speedup, "actors": actors, "simulate": simulate, "record": record}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("part", choices=PARTS)
    arguments.add_argument("--preset", choices=MINUTE, action="append", help="for speedup; by default all")
    arguments.add_argument("--share", type=float, default=1.0, help="of a minute's search, for speedup")
    arguments.add_argument(
        "--workers", type=int, action="append", help="by default 64 real, or 1,000 simulated"
    )
    arguments.add_argument("--rows", type=int, help="of the table whose search is recorded or replayed")
    arguments.add_argument("--effort", type=float, default=100)
    arguments.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE")
    arguments.add_argument("--free-driver", action="store_true", help="simulate a driver that takes no time")
    arguments.add_argument("--tune", action=argparse.BooleanOptionalAction, default=True)
    chosen = arguments.parse_args()
    publish([PARTS[chosen.part](chosen)])
