"""`evo.minimize` on the 24 BBOB functions (Hansen and others, 2009), beside TPE and CMA-ES.

It needs `ioh`, and `optuna` and `cma` for any rival's result that the store lacks.
"""

import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import evo
from benchmarks.common import parser
from benchmarks.search import genome_class, show
from benchmarks.search_rivals import optuna_search
from benchmarks.search_tasks import Function

STORE = Path(__file__).with_name("search_bbob.csv")
KEYS = ["method", "dimensions", "function", "instance"]
EARLY, LATE = 200, 3000  # calls
SOLVED = 1e-8  # BBOB's final target


def ours(task: Function, seed: int) -> None:
    def objective(genome: object) -> float:
        return task.function(np.array(list(vars(genome).values())))

    evo.minimize(objective, genome_class(task), evaluations=LATE, seed=seed)


def tpe(task: Function, seed: int) -> None:
    optuna_search("tpe", task, seed, EARLY)


def cma_es(task: Function, seed: int) -> None:
    """Hansen's own code, as he benchmarks it: active, with restarts that double the population."""
    import cma

    rng = np.random.default_rng(seed)
    options = {"bounds": [-5, 5], "maxfevals": LATE, "seed": seed, "verbose": -9, "verb_log": 0}
    cma.fmin2(task.function, lambda: rng.uniform(-4, 4, len(task.bounds)), 2, options, restarts=9)


METHODS: dict[str, Callable[[Function, int], None]] = {"guided": ours, "tpe": tpe, "cma-es": cma_es}


def run(method: str, dimensions: int, function: int, instance: int) -> dict[str, object]:
    import ioh

    problem, regrets, start = ioh.get_problem(function, instance, dimensions), [], time.process_time()

    def recorded(x: np.ndarray) -> float:
        regrets.append((value := problem(list(x))) - problem.optimum.y)
        return float(value)

    METHODS[method](Function("", recorded, [(-5, 5)] * dimensions), 100 * instance + function)
    row = dict[str, object](zip(KEYS, (method, dimensions, function, instance), strict=True))
    late = min(regrets[:LATE]) if method != "tpe" else np.nan
    milliseconds = 1000 * (time.process_time() - start) / len(regrets)
    return row | {str(EARLY): min(regrets[:EARLY]), str(LATE): late, "ms per call": milliseconds}


def compared(runs: pd.DataFrame, rival: str, calls: int) -> pd.DataFrame:
    """For each dimension, the geometric mean of our regret over the rival's, and the functions won."""
    logs = runs.assign(log=np.log(runs[str(calls)].clip(lower=SOLVED)))
    paired = logs.pivot(index=KEYS[1:], columns="method", values="log")
    gaps = (paired["guided"] - paired[rival]).dropna().groupby(["dimensions", "function"]).mean()
    by_dimensions = gaps.groupby("dimensions")
    return pd.DataFrame(
        {
            "geometric mean": np.exp(by_dimensions.mean()),
            "median": np.exp(by_dimensions.median()),
            "better": (gaps < -np.log(1.25)).groupby("dimensions").sum(),
            "worse": (gaps > np.log(1.25)).groupby("dimensions").sum(),
        }
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--instances", type=int, nargs="+", default=[11])
    arguments.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments.add_argument("--store", type=Path, default=STORE)
    options = arguments.parse_args()
    rows = pd.read_csv(options.store).to_dict("records") if options.store.exists() else []
    stored = {tuple(row[key] for key in KEYS) for row in rows}
    for job in product(options.methods, (5, 20), range(1, 25), options.instances):
        if job not in stored:
            rows.append(run(*job))
            if job[0] != "guided":
                rivals = pd.DataFrame(rows).query("method != 'guided'")
                rivals.to_csv(options.store, index=False, float_format="%.4g")
    runs = pd.DataFrame(rows)
    if set(runs["method"]) == set(METHODS):
        for rival, calls in (("tpe", EARLY), ("cma-es", EARLY), ("cma-es", LATE)):
            show(f"Regret after {calls} calls as a share of {rival}'s", compared(runs, rival, calls))
    show("CPU time", runs.pivot_table("ms per call", "method", "dimensions"))


if __name__ == "__main__":
    main()
