"""The calls that `evo.minimize` needs to reach NSGA-II's hypervolume on two objectives. It needs `pymoo`."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import evo
from benchmarks.common import parser
from benchmarks.search import genome_class, show
from benchmarks.search_tasks import Function

PROBLEMS = {
    "zdt1": {"n_var": 10},
    "zdt2": {"n_var": 10},
    "zdt3": {"n_var": 10},
    "zdt6": {"n_var": 10},
    "dtlz2": {"n_var": 10, "n_obj": 2},
    "wfg4": {"n_var": 8, "n_obj": 2, "k": 4},
    "kursawe": {},
    "bnh": {},  # with measured constraints
}
POPULATIONS = (12, 24, 48)  # NSGA-II counts with whichever does best


def ours(problem: Any, calls: int, seed: int) -> np.ndarray:
    """The scores of every call, infinite where it breaks a constraint."""
    found = []

    def objective(genome: object, trial: "evo.RunningTrial") -> list[float]:
        scores, constraints = problem.evaluate(
            np.array([*vars(genome).values()]), return_values_of=["F", "G"]
        )
        trial.constrain(**{f"g{at}": float(value) for at, value in enumerate(constraints)})
        found.append(np.where((constraints > 0).any(), np.inf, scores))
        return list(scores)

    task = Function("", sum, list(zip(problem.xl.tolist(), problem.xu.tolist(), strict=True)))
    evo.minimize(objective, genome_class(task), evaluations=calls, seed=seed)
    return np.array(found)


def nsga2(problem: Any, calls: int, seed: int, population: int) -> np.ndarray:
    from pymoo.algorithms.moo.nsga2 import NSGA2

    algorithm, found = NSGA2(population).setup(problem, seed=seed, termination=("n_eval", calls)), []
    while algorithm.has_next():
        algorithm.evaluator.eval(problem, offspring := algorithm.ask())
        found.append(np.where(offspring.get("CV") > 0, np.inf, offspring.get("F")))
        algorithm.tell(offspring)
    return np.vstack(found)[:calls]


def hypervolume(scores: np.ndarray, reference: np.ndarray) -> float:
    from pymoo.indicators.hv import HV

    inside = scores[(scores < reference).all(axis=1)]
    return float(HV(ref_point=reference)(inside)) if len(inside) else 0.0


def main() -> None:
    from pymoo.problems import get_problem

    arguments = parser(__doc__)
    arguments.add_argument("--calls", type=int, nargs="+", default=[240, 960], help="of NSGA-II")
    arguments.add_argument("--seeds", type=int, default=3)
    options, rows = arguments.parse_args(), []
    for name, sizes in PROBLEMS.items():
        problem, seeds, most = get_problem(name, **sizes), range(options.seeds), max(options.calls)
        own = [ours(problem, most // 2, seed) for seed in seeds]
        rival = {(size, seed): nsga2(problem, most, seed, size) for size, seed in product(POPULATIONS, seeds)}
        first = rival[POPULATIONS[-1], 0][: POPULATIONS[-1]]  # random genomes
        reference = np.ma.masked_invalid(first).max(axis=0).data
        for calls in options.calls:
            goal = max(
                np.mean([hypervolume(rival[size, seed][:calls], reference) for seed in seeds])
                for size in POPULATIONS
            )
            marks = np.arange(12, most // 2 + 1, 12)
            curve = np.array([np.mean([hypervolume(run[:mark], reference) for run in own]) for mark in marks])
            needed = marks[curve >= goal][0] if curve[-1] >= goal else np.inf
            half = curve[marks <= calls // 2][-1] / goal
            rows.append(
                {
                    "problem": name,
                    "calls": calls,
                    "share of the calls": needed / calls,
                    "volume at half": half,
                }
            )
    show("Against NSGA-II", pd.DataFrame(rows).pivot(index="problem", columns="calls"))


if __name__ == "__main__":
    main()
