"""How time and memory grow with the job, and with a table's rows.

python -m benchmarks.scale [--only growth|rows]
"""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd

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


def cost_of_rows(rows: int) -> list[str]:
    """Ten numbers, and an ID with twenty rows to each value."""
    rng = np.random.default_rng(1)
    frame, customers = table(rows, 10), rng.integers(rows // 20, size=rows)
    frame = frame.assign(customer_id=customers, y=frame["y"] | (rng.random(rows // 20) < 0.2)[customers])
    started = time.process_time()
    error = run(frame, search={"effort": 0.01}, execution={"backend": "local"}).test["error"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [f"{rows:,}", f"{time.process_time() - started:.0f} s", f"{peak:,.0f} MiB", f"{error:.3f}"]


def many_rows() -> Section:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        rows = list(fresh.map(cost_of_rows, (300_000, 3_000_000)))
    return Section("A whole run at effort 0.01", ["rows", "CPU time", "peak memory", "test error"], rows)


PARTS = {"growth": growth, "rows": many_rows}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=PARTS, action="append")
    publish([PARTS[part]() for part in options.parse_args().only or PARTS])
