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
from benchmarks.speed_peers import BATCH, EPOCHS, RESTARTS, WIDTHS
from evo.sweep.summary import Section
from evo_core.threads import ONE_THREAD_ENVIRONMENT

ROOT = Path(__file__).absolute().parents[1]
SEARCH_SECONDS = 20
MINUTE_POPULATION = 120
LABELS = {
    "online_vs_plain": "the paper's online rule, 8 hidden units, against one plain NumPy network at a time",
    "minibatch_vs_sklearn": "Adam, 8 hidden units, batches of 32, against scikit-learn's MLP",
    "minibatch_vs_torch": "the same, against stacked PyTorch with fused Adam",
    "gemm_share": "the same, as a share of the float32 GEMM rate",
    "gemm_share_wide": "that share with 128 hidden units and batches of 256",
    "inference_vs_plain": "400 forward-backward steps on both sides, against the plain network",
    "inference_early_stop": "our inference with its early stop, against ours without",
    "narrow_search_vs_optuna": "networks a second, paper preset, 2 to 8 hidden units, against Optuna",
    "narrow_search_vs_tune": "the same, against Ray Tune",
    "wide_search_vs_optuna": "the same with 16 to 128 hidden units, against Optuna",
    "two_workers_vs_one": "a minute of the paper's search",
}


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
    """Forward networks whose columns, width and rate evolve, trained as the peers train theirs.

    This is the paper preset, and not what `evo run` does by default. Stacking gains most on narrow networks,
    so wide ones are measured too.
    """
    budget, ratios = ("--time-budget", SEARCH_SECONDS, "--generations", 10**6), {}
    for size, peers in (("narrow", ("optuna", "tune")), ("wide", ("optuna",))):
        training = {"batch_size": BATCH, "epochs": EPOCHS, "check_every": EPOCHS, "restarts": RESTARTS}
        model = json.dumps({"direction": "forward", "hidden": WIDTHS[size], **training})
        spent, result = evo_run(
            source, "--set", f"model={model}", "--population", 100, "--workers", 2, *budget
        )
        ours = RESTARTS * result["evaluations"] / spent
        for peer in peers:
            seconds = SEARCH_SECONDS * (1.5 if peer == "tune" else 1)  # Tune is slow to start
            spent, printed = timed("benchmarks.speed_peers", peer, source, seconds, size)
            ratios[f"{size}_search_vs_{peer}"] = ours / (int(printed.split()[-1]) / spent)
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
        rows = [[key, LABELS[key], *(f"{each[key]:.3g}" for each in (pima, chess, means))] for key in means]
        publish([Section("Speed", ["ratio", "what", "Pima", "Chess", "geometric mean"], rows)])


if __name__ == "__main__":
    main()
