"""The rivals of the search benchmark. Their results are stored, and a run adds only what the store lacks.

python -m benchmarks.search_rivals TABLES [--methods gp] [--seeds 20] [--minutes 18]
"""

import argparse
import csv
import time
import warnings
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.search_tasks import BATCH, MARKS, Function, Point, Task, load_tasks, regrets

STORE = Path(__file__).with_name("search_rivals.csv")
COLUMNS = ["method", "task", "seed", *map(str, MARKS), "cpu_seconds"]


def _draw(gene: list[Any] | tuple[float, float], rng: np.random.Generator) -> Any:
    return gene[rng.integers(len(gene))] if isinstance(gene, list) else rng.uniform(*gene)


def random_search(task: Task, seed: int) -> list[Point]:
    rng = np.random.default_rng([seed, 1])
    return [[_draw(gene, rng) for gene in task.genes.values()] for _ in range(MARKS[-1])]


def regularised_evolution(task: Task, seed: int, population: int = 24, tournament: int = 8) -> list[Point]:
    """Real et al. (2019): change one gene of a tournament's winner, and retire the oldest."""
    rng, objective, genes = np.random.default_rng([seed, 2]), task.objective(seed), list(task.genes.values())

    def child() -> Point:
        point = list(min(alive[at] for at in rng.choice(population, tournament, replace=False))[1])
        at = rng.integers(len(genes))
        old = point[at]
        while point[at] == old:
            point[at] = _draw(genes[at], rng)
        return point

    points = random_search(task, seed)[:population]
    alive = deque([(objective(point), point) for point in points], maxlen=population)
    while len(points) < MARKS[-1]:
        batch = [child() for _ in range(BATCH)]
        alive.extend((objective(point), point) for point in batch)
        points += batch
    return points


def optuna_search(method: str, task: Task, seed: int, calls: int = MARKS[-1]) -> list[Point]:
    """Ask for a whole batch before any is told, so that the sampler knows which trials are running."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    samplers = {
        "tpe": partial(optuna.samplers.TPESampler, multivariate=True, constant_liar=True),
        "gp": partial(optuna.samplers.GPSampler, deterministic_objective=isinstance(task, Function)),
        "cma-es": partial(optuna.samplers.CmaEsSampler, popsize=BATCH),
    }

    def suggest(trial: optuna.Trial, name: str, gene: Any) -> Any:
        if isinstance(gene, tuple):
            return trial.suggest_float(name, *gene)
        if isinstance(gene[0], str):
            return trial.suggest_categorical(name, gene)
        return gene[trial.suggest_int(name, 0, len(gene) - 1)]  # keeps the order, as a category would not

    study, objective = optuna.create_study(sampler=samplers[method](seed=seed)), task.objective(seed)
    points: list[Point] = []
    while len(points) < calls:
        trials = []
        for _ in range(BATCH):
            trials.append(study.ask())
            points.append([suggest(trials[-1], name, gene) for name, gene in task.genes.items()])
        for trial, point in zip(trials, points[-BATCH:], strict=True):
            study.tell(trial, objective(point))
    return points


RIVALS: dict[str, Callable[[Task, int], list[Point]]] = {
    "random": random_search,
    "evolution": regularised_evolution,
    **{method: partial(optuna_search, method) for method in ("tpe", "cma-es", "gp")},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder of .npz tables")
    parser.add_argument("--methods", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument(
        "--minutes", type=float, default=float("inf"), help="CPU time after which no run starts"
    )
    parser.add_argument("--store", type=Path, default=STORE)
    options = parser.parse_args()
    if not options.store.exists():
        options.store.write_text(",".join(COLUMNS) + "\n")
    done = {tuple(row[:3]) for row in csv.reader(options.store.read_text().splitlines())}
    for method, seed, task in product(options.methods, range(options.seeds), load_tasks(options.tables)):
        if (method, task.name, str(seed)) in done or (method == "cma-es" and not isinstance(task, Function)):
            continue
        if (start := time.process_time()) > 60 * options.minutes:
            break
        points = RIVALS[method](task, seed)
        seconds = time.process_time() - start
        figures = [f"{regret:.4g}" for regret in regrets(task, seed, points)]
        with options.store.open("a") as store:
            print(method, task.name, seed, *figures, f"{seconds:.2f}", sep=",", file=store)


if __name__ == "__main__":
    main()
