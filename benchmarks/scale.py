"""How time and memory grow with the job, what an actor needs for a million rows, and the driver's cost.

python -m benchmarks.scale [--only growth|million|driver]
"""

import tempfile
import threading
import time
import tracemalloc
from contextlib import suppress
from itertools import pairwise
from statistics import median

import numpy as np
import pandas as pd
import psutil

from benchmarks.common import parser, publish
from evo import RunConfig
from evo.documents import merged
from evo.observer import Observer
from evo.result import HistoryRow
from evo.running import prepare, start_run
from evo.storage.run_folder import RunFolder
from evo.storage.store import open_store
from evo.sweep.summary import Section
from evo_core.families.causal.family import CausalFamily
from evo_core.threads import one_blas_thread

TARGET = {"target": "y", "blank": 0.02}


def table(rows: int, columns: int) -> pd.DataFrame:
    x = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    return pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] * x[:, 1] + x[:, 2] > 0)


def generation_cost(preset: str, rows: int, columns: int, population: int) -> tuple[float, float]:
    """Seconds and peak bytes to score a first generation."""
    config = RunConfig(preset=preset, data=TARGET, model={"epochs": 3} if preset == "paper" else {})
    search, family, rng = (
        prepare(config, table(rows, columns)).search,
        CausalFamily(),
        np.random.default_rng(0),
    )
    space = family.space(search)
    genomes = [space.sample(rng) for _ in range(population)]
    with one_blas_thread():
        started = time.perf_counter()
        family.trainer(search).score(genomes)
        spent = time.perf_counter() - started
        tracemalloc.start()
        family.trainer(search).score(genomes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return spent, peak


def growth() -> Section:
    rows = []
    for preset in ("paper", "default"):
        sizes = {"rows": 600, "columns": 10, "population": 10}
        base = generation_cost(preset, **sizes)
        for name, size in sizes.items():
            grown = generation_cost(preset, **sizes | {name: 10 * size})
            rows.append(
                [
                    preset,
                    f"{size} to {10 * size} {name}",
                    *(f"{g / b:.1f}×" for g, b in zip(grown, base, strict=True)),
                ]
            )
    return Section("Ten times the job", ["preset", "change", "time", "peak memory"], rows)


def run(config: RunConfig, frame: pd.DataFrame, observer: Observer) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return start_run(config, RunFolder(open_store(folder)), observer, frame).test["error"]


def million() -> Section:
    frame, rows = table(1_000_000, 50), []
    paper = {"model": {"direction": "forward", "epochs": 1, "restarts": 1}}
    for preset, sections in (("default", {}), ("paper", paper)):
        peak, ended, started = [0], threading.Event(), time.perf_counter()
        watcher = threading.Thread(target=watch_actors, args=(peak, ended))
        watcher.start()
        config = RunConfig(
            **merged(
                {"preset": preset, "data": TARGET, "search": {"population": 2, "generations": 1}}, sections
            )
        )
        try:
            error = run(config, frame, Observer())
        finally:
            ended.set()
        rows.append(
            [preset, f"{peak[0] / 2**20:.0f} MiB", f"{time.perf_counter() - started:.0f} s", f"{error:.3f}"]
        )
    caption = (
        "Two genomes and the final fit. The memory is an actor's own, beside the data that actors share."
    )
    return Section(
        "1,000,000 rows of 50 columns", ["preset", "peak per actor", "whole run", "test error"], rows, caption
    )


def watch_actors(peak: list[int], ended: threading.Event) -> None:
    while not ended.wait(0.05):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.name().startswith("ray::"):
                    memory = process.memory_info()
                    peak[0] = max(peak[0], memory.rss - memory.shared)


class CpuMeter(Observer):
    def __init__(self) -> None:
        self.readings: list[float] = []

    def advanced(self, row: HistoryRow) -> None:
        self.readings.append(time.process_time())


def driver() -> Section:
    """The driver's own CPU time in a real run on Ray: breeding, sending, ranking and the checkpoint."""
    meter, population = CpuMeter(), 10_000
    model = {"direction": "forward", "epochs": 1, "restarts": 1}
    config = RunConfig(
        preset="paper", data={"target": "y"}, model=model, search={"population": population, "generations": 6}
    )
    run(config, table(30, 20), meter)
    each = median(later - earlier for earlier, later in pairwise(meter.readings)) / population
    # Workers wait while the driver breeds, so their use is work / (work + cores × driver), per genome.
    rows = [[f"{work:g} s", f"{work / each / 9:,.0f}", f"{work / each:,.0f}"] for work in (0.03, 0.1, 1)]
    caption = f"Measured: {each * 1e6:.0f} µs per genome of 20 columns, at a population of {population:,}."
    header = ["work per genome", "cores at 90% use, one search (estimate)", "cores, many searches (estimate)"]
    return Section("What one driver can feed", header, rows, caption)


PARTS = {"growth": growth, "million": million, "driver": driver}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=PARTS, action="append")
    publish([PARTS[part]() for part in options.parse_args().only or PARTS])
