"""Speed as ratios to peers in the same run, on Pima and Chess. Run it on an otherwise idle machine.

python benchmarks/speed.py --data FOLDER [--json]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).absolute().parents[1]))  # so that it runs as a script

from benchmarks.common import find, parser, publish
from benchmarks.speed_kernels import measure_kernels
from benchmarks.speed_peers import BATCH, EPOCHS, RESTARTS
from evo.sweep.summary import Section
from evo_core.threads import ONE_THREAD_ENVIRONMENT

ROOT = Path(__file__).absolute().parents[1]
SEARCH_SECONDS = 20
MINUTE_POPULATION = 120


def timed(*words: object) -> tuple[float, str]:
    """A new Python process, so that its start-up counts."""
    command, started = [sys.executable, "-m", *map(str, words)], time.perf_counter()
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | ONE_THREAD_ENVIRONMENT, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - started, done.stdout


def evo_run(source: str, *options: object) -> tuple[float, dict[str, int]]:
    with tempfile.TemporaryDirectory() as folder:
        spent, _ = timed(
            "evo", "run", source, "--target", "class", "--preset", "paper", "--out", folder, *options
        )
        return spent, json.loads(Path(folder, "result.json").read_text())


def measure_search(source: str) -> dict[str, float]:
    """Forward networks whose columns, width and rate evolve, trained as the peers train theirs."""
    model = f"model={{direction: forward, batch_size: {BATCH}, epochs: {EPOCHS}, check_every: {EPOCHS}}}"
    budget = ("--time-budget", SEARCH_SECONDS, "--generations", 10**6)
    spent, result = evo_run(source, "--set", model, "--population", 100, "--workers", 2, *budget)
    ours, ratios = RESTARTS * result["evaluations"] / spent, {}
    for peer, seconds in (
        ("optuna", SEARCH_SECONDS),
        ("tune", 1.5 * SEARCH_SECONDS),
    ):  # Tune is slow to start
        spent, printed = timed("benchmarks.speed_peers", peer, source, seconds)
        ratios[f"search_vs_{peer}"] = ours / (int(printed.split()[-1]) / spent)
    return ratios


def measure_workers(source: str) -> dict[str, float]:
    """One worker searches for about a minute; two then do exactly the same search."""
    search = ("--population", MINUTE_POPULATION, "--generations")
    one, result = evo_run(source, *search, 10**6, "--time-budget", 55, "--workers", 1)
    two, same = evo_run(source, *search, result["generations"], "--workers", 2)
    if same != result:
        raise SystemExit("One worker and two gave different results.")
    return {"two_workers_vs_one": one / two}


PARTS = {"kernels": measure_kernels, "search": measure_search, "workers": measure_workers}


def main() -> None:
    options = parser(__doc__, "holds pima.csv and chess.csv")
    options.add_argument("--json", action="store_true", help="print the geometric means as JSON")
    options.add_argument("--only", choices=PARTS, action="append", help="a part to measure; by default all")
    given = options.parse_args()

    sources = [find(given.data, name) for name in ("pima.csv", "chess.csv")]
    pima, chess = (
        {k: v for part in given.only or PARTS for k, v in PARTS[part](each).items()} for each in sources
    )
    means = {key: geometric_mean([pima[key], chess[key]]) for key in pima}
    if given.json:
        print(json.dumps(means | {"pima": pima, "chess": chess}, indent=2))
    else:
        rows = [[key, *(f"{each[key]:.3g}" for each in (pima, chess, means))] for key in means]
        publish([Section("Speed", ["ratio", "Pima", "Chess", "geometric mean"], rows)])


if __name__ == "__main__":
    main()
