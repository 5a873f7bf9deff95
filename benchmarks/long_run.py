"""Whether memory and the time per checkpoint stay flat over a long run, and what checkpoints cost.

    python -m benchmarks.long_run [--generations 2000] [--data FOLDER]

With a FOLDER that holds pima.csv, it also times the checkpoints of the paper's protocol on that table.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.chaos_runs import write_table
from evo.config.settings import RunConfig, SearchSettings
from evo.running.folder import RunFolder
from evo.running.observer import Observer
from evo.running.start import start_run
from evo.search.result import HistoryRow
from evo.storage.store import open_store

SAMPLES = 100  # of memory, in a run


class Meter(Observer):
    """Times all that a generation writes: from its history row to the news that it is safe."""

    def __init__(self, folder: RunFolder, watches_memory: bool) -> None:
        self.series: dict[str, list[float]] = defaultdict(list)
        self.began = self.ended = self._writing_since = 0.0
        self._folder, self._watches_memory, self._every = folder, watches_memory, 1
        folder.journals.record = self._noting_the_time(folder.journals.record)  # type: ignore[method-assign]

    def _noting_the_time(self, write: Callable[..., None]) -> Callable[..., None]:
        def timed(*arguments: Any) -> None:
            self._writing_since = time.perf_counter()
            write(*arguments)

        return timed

    def started(self, generation: int, settings: SearchSettings) -> None:
        self.began, self._every = time.perf_counter(), max(1, (settings.generations or 0) // SAMPLES)

    def advanced(self, row: HistoryRow) -> None:
        self.ended = time.perf_counter()
        self.series["time per checkpoint, ms"].append(1000 * (self.ended - self._writing_since))
        if self._watches_memory and row.generation % self._every == 0:
            checkpoint = self._folder.store.child("checkpoints").read(f"{row.generation:08d}.jsonl")
            self.series["size of a checkpoint, kB"].append(len(checkpoint or b"") / 1000)
            for name, size in _resident_bytes().items():
                self.series[f"memory of {name}, MB"].append(size / 1e6)


def _resident_bytes() -> dict[str, int]:
    driver = psutil.Process()
    sizes = {"the driver": driver.memory_info().rss, "the actors": 0, "Ray's other processes": 0}
    for child in driver.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            is_actor = "ray::EvoWorker" in " ".join(child.cmdline())
            sizes["the actors" if is_actor else "Ray's other processes"] += child.memory_info().rss
    return sizes


def measure(config: RunConfig, out: Path, *, watches_memory: bool) -> Meter:
    folder = RunFolder(open_store(out))
    meter = Meter(folder, watches_memory)
    start_run(config, folder, meter)
    return meter


def show_drift(scratch: Path, generations: int, workers: int) -> None:
    config = RunConfig(
        data={"source": str(write_table(scratch / "table.csv")), "target": "label"},
        preset="paper",
        model={"epochs": 1, "restarts": 1},
        search={"population": 10, "generations": generations},
        execution={"workers": workers},
    )
    meter = measure(config, scratch / "long", watches_memory=True)
    print(f"{generations} generations of 10 on {workers} actors in {meter.ended - meter.began:.0f} s\n")
    print("| median | first tenth | second tenth | last tenth |\n|---|--:|--:|--:|")
    for name, values in meter.series.items():
        tenth = len(values) // 10  # in the first, the fitness cache is still filling up
        parts = values[:tenth], values[tenth : 2 * tenth], values[-tenth:]
        print(f"| {name} | {' | '.join(f'{median(part):.1f}' for part in parts)} |")


def show_share(scratch: Path, pima: Path, workers: int) -> None:
    data = {"source": str(pima), "target": "class"}
    config = RunConfig(data=data, preset="paper", execution={"workers": workers})
    meter = measure(config, scratch / "pima", watches_memory=False)
    writing, searching = sum(meter.series["time per checkpoint, ms"]) / 1000, meter.ended - meter.began
    print(
        f"\nThe paper's protocol on Pima: checkpoints took {writing:.3f} s of the search's "
        f"{searching:.1f} s, or {writing / searching:.1%}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--generations", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    if options.generations < 10:
        parser.error("--generations must be at least 10.")
    if options.data and not (options.data / "pima.csv").is_file():
        parser.error(f"{options.data} has no pima.csv.")
    with tempfile.TemporaryDirectory(prefix="long-run-") as scratch:
        show_drift(Path(scratch), options.generations, options.workers)
        if options.data:
            show_share(Path(scratch), options.data / "pima.csv", options.workers)


if __name__ == "__main__":
    main()
