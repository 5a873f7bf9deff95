"""How time and memory grow with the job, and what an actor needs for a million rows.

python -m benchmarks.scale [--only growth|million]
"""

import resource
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
import psutil

import evo
from benchmarks.common import parser, publish
from evo.sweep.summary import Section

DATA = {"target": "y", "blank": 0.02}
SIZES = {"rows": 600, "columns": 10, "population": 10}
# The paper's epochs are fixed here: by default it presents as many examples whatever the table's size.
PRESETS: dict[str, dict[str, Any]] = {"default": {}, "paper": {"epochs": 10}}


def table(rows: int, columns: int) -> pd.DataFrame:
    x = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    return pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] * x[:, 1] + x[:, 2] > 0)


def run(frame: pd.DataFrame, **settings: Any) -> evo.RunResult:
    with tempfile.TemporaryDirectory() as folder:
        return evo.run(evo.RunConfig(data=DATA, **settings), folder, data=frame)


def cost_of_run(preset: str, rows: int, columns: int, population: int) -> tuple[float, float]:
    """CPU seconds and peak MiB of a whole run of one generation, in a new process."""
    settings = {"preset": preset, "model": PRESETS[preset], "execution": {"backend": "local"}}
    run(table(60, 3), search={"population": 2, "generations": 1, "effort": 0.01}, **settings)  # imports
    started = time.process_time()
    run(table(rows, columns), search={"population": population, "generations": 1, "effort": 0.5}, **settings)
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def growth() -> Section:
    rows = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for preset in PRESETS:
            seconds, memory = fresh.submit(cost_of_run, preset, **SIZES).result()
            base = ", ".join(f"{name} {size}" for name, size in SIZES.items())
            rows.append([preset, base, f"{seconds:.1f} s", f"{memory:.0f} MiB"])
            for name, size in SIZES.items():
                longer, peak = fresh.submit(cost_of_run, preset, **SIZES | {name: 10 * size}).result()
                grown = [
                    f"{longer:.1f} s ({longer / seconds:.1f}×)",
                    f"{peak:.0f} MiB ({peak / memory:.1f}×)",
                ]
                rows.append([preset, f"{name} {10 * size:,}", *grown])
    return Section("Ten times the job", ["preset", "job", "CPU time", "peak memory"], rows)


def million() -> Section:
    frame, rows = table(1_000_000, 50), []
    for preset, model in (("default", {}), ("paper", {"direction": "forward", "epochs": 1, "restarts": 1})):
        peak, ended, started = [0], threading.Event(), time.perf_counter()
        threading.Thread(target=watch_actors, args=(peak, ended)).start()
        try:
            search = {"population": 2, "generations": 1, "effort": 0.25}
            error = run(frame, preset=preset, model=model, search=search).test["error"]
        finally:
            ended.set()
        seconds = time.perf_counter() - started
        rows.append([preset, f"{peak[0] / 2**20:.0f} MiB", f"{seconds:.0f} s", f"{error:.3f}"])
    caption = (
        "Two genomes and the final fit. The memory is an actor's own, beside the data that actors share."
    )
    header = ["preset", "peak per actor", "whole run", "test error"]
    return Section("1,000,000 rows of 50 columns", header, rows, caption)


def watch_actors(peak: list[int], ended: threading.Event) -> None:
    while not ended.wait(0.05):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.name().startswith("ray::EvoWorker"):
                    memory = process.memory_info()
                    peak[0] = max(peak[0], memory.rss - memory.shared)


PARTS = {"growth": growth, "million": million}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=PARTS, action="append")
    publish([PARTS[part]() for part in options.parse_args().only or PARTS])
