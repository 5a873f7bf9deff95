"""The CPU time that a search spends on each genome when the objective costs nothing, beside Optuna's TPE."""

import time
from itertools import pairwise

import numpy as np

import evo
from benchmarks.common import parser
from benchmarks.search import genome_class
from benchmarks.search_rivals import optuna_search
from benchmarks.search_tasks import FUNCTIONS, MARKS, hartmann


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--evaluations", type=int, default=100_000)
    arguments.add_argument("--population", type=int, default=12)
    arguments.add_argument("--without-tpe", action="store_true", help="if Optuna is not installed")
    options = arguments.parse_args()
    task, clock = next(task for task in FUNCTIONS if task.function is hartmann), []

    def objective(genome: object) -> float:
        clock.append(time.process_time())
        return hartmann(np.array(list(vars(genome).values())))

    evo.minimize(
        objective, genome_class(task), evaluations=options.evaluations, population=options.population
    )
    ends = [1, *(end for end in (MARKS[-1], 1000, 10_000, 50_000) if end < len(clock)), len(clock)]
    for first, last in pairwise(ends):
        each = (clock[last - 1] - clock[first - 1]) / (last - first)
        print(f"evo, trials {first:,} to {last:,}: {1000 * each:.2f} ms for each")
    if not options.without_tpe:
        optuna_search("tpe", task, 0)  # imports it
        start = time.process_time()
        optuna_search("tpe", task, 1)
        each = (time.process_time() - start) / MARKS[-1]
        print(f"TPE, trials 1 to {MARKS[-1]}: {1000 * each:.2f} ms for each")


if __name__ == "__main__":
    main()
