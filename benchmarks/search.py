"""How well `evo.minimize` searches with its defaults, against the stored results of its rivals.

python -m benchmarks.search --data FOLDER        regret and rank
python -m benchmarks.search_overhead             the driver's time for each genome
"""

import time
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, create_model

import evo
from benchmarks.common import in_processes, parser
from benchmarks.search_rivals import COLUMNS, STORE
from benchmarks.search_tasks import FUNCTIONS, MARKS, Point, Task, load_tasks, regrets

OURS = {"guided": {}, "genetic": {"method": "genetic"}}
SOLVED = 1e-6  # smaller regrets count as this, so that one solved task cannot carry a geometric mean


def genome_class(task: Task) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (Literal[tuple(gene)], ...)
        if isinstance(gene, list)
        else (float, Field(ge=gene[0], le=gene[1]))
        for name, gene in task.genes.items()
    }
    return create_model("Genome", **fields)


def run(job: tuple[str, Task, int]) -> list[Any]:
    """A row like those of the rivals' store."""
    (method, task, seed), points, start = job, list[Point](), time.process_time()
    score = task.objective(seed)

    def objective(genome: BaseModel) -> float:
        return score(list(vars(genome).values()))

    trials = evo.minimize(
        objective, genome_class(task), evaluations=MARKS[-1], seed=seed, **OURS[method]
    ).trials
    seconds = time.process_time() - start
    points += trials[list(task.genes)].astype(object).to_numpy().tolist()
    return [method, task.name, seed, *regrets(task, seed, points), seconds]


def mean_regrets(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each task and mark, and a column for each method."""
    long = runs.melt(["method", "task"], list(map(str, MARKS)), "mark", "regret").astype({"mark": int})
    return long.pivot_table("regret", ["task", "mark"], "method").clip(lower=SOLVED)


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """Each method's regret as a share of TPE's, and its rank, averaged over tasks and marks."""
    means = mean_regrets(runs)
    shares = means.div(means["tpe"], axis=0)
    table = np.exp(np.log(shares).groupby("mark").mean()).T
    table["geometric mean"] = np.exp(np.log(shares).mean())
    table["arithmetic mean"] = shares.mean()
    table["mean rank"] = means.rank(axis=1).mean()
    table["ms per genome"] = runs.groupby("method")["cpu_seconds"].median() * 1000 / MARKS[-1]
    return table.sort_values("mean rank")


def interval(runs: pd.DataFrame, resamples: int = 200) -> Sequence[float]:
    """The 95% bootstrap interval, over seeds, of guided breeding's geometric mean."""
    rng, runs = np.random.default_rng(0), runs[runs.method.isin(["guided", "tpe"])]
    groups = runs.groupby(["method", "task"])
    means = [mean_regrets(groups.sample(frac=1, replace=True, random_state=rng)) for _ in range(resamples)]
    return np.quantile([np.exp(np.log(m.guided / m.tpe).mean()) for m in means], [0.025, 0.975])


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.3g}'.format)}")


def main() -> None:
    arguments = parser(__doc__, data="the .npz tables")
    arguments.add_argument("--seeds", type=int, default=20)
    arguments.add_argument("--processes", type=int, default=1)
    options = arguments.parse_args()
    tasks, rivals = load_tasks(options.data), pd.read_csv(STORE)
    rivals = rivals[rivals.task.isin([task.name for task in tasks]) & (rivals.seed < options.seeds)]
    if (rivals.method == "tpe").sum() < len(tasks) * options.seeds:
        raise SystemExit("The store lacks some of these tasks or seeds. Run benchmarks.search_rivals first.")
    ours = in_processes(run, product(OURS, tasks, range(options.seeds)), options.processes)
    runs = pd.concat([pd.DataFrame(ours, columns=COLUMNS), rivals], ignore_index=True)
    is_function = runs.task.isin([function.name for function in FUNCTIONS])
    for kind, part in {"Tables": runs[~is_function], "Functions": runs[is_function]}.items():
        full = part[part.method != "gp"]
        show(f"{kind}, {options.seeds} seeds: regret as a share of TPE's", summary(full))
        print("95% interval of guided's geometric mean: {:.3g} to {:.3g}".format(*interval(full)))
        show(f"{kind}: mean regret", mean_regrets(full))
        # The GP sampler is dear, so the store may have fewer of its runs.
        if len(shared := part.loc[part.method == "gp", ["task", "seed"]]):
            show(f"{kind}, the {len(shared)} runs that the GP sampler has", summary(part.merge(shared)))


if __name__ == "__main__":
    main()
