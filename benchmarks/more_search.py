"""Whether more search gives a better test score, on whole tables and on 100 of their rows.

python -m benchmarks.more_search --data FOLDER
"""

from pathlib import Path

import pandas as pd

from benchmarks.common import in_processes, parser, publish
from benchmarks.tables import TABLES, config_for
from evo.config import amended, task_of
from evo.running import prepare
from evo.search.driver import Steps, drive, evaluator_for
from evo.search.loop import Search
from evo.search.state import State
from evo.sweep.statistics import compare
from evo.sweep.summary import Section
from evo_core.data.preparation import split_table

GENERATIONS = (1, 7, 14)  # the random first one, the default, and twice that
SMALL_ROWS = 100


def losses(job: tuple[Path, str, bool, int]) -> dict[int, float]:
    """The test log loss or RMSE of the models that one search would give if it stopped at each point."""
    folder, table, is_small, seed = job
    config = config_for(folder, table, 0.1, seed, search={"generations": GENERATIONS[-1]})
    if is_small:
        rows = len(split_table(task_of(config))[0].values)
        config = amended(config, split={"test": min(0.9, 1 - SMALL_ROWS / rows)})
    prepared, states = prepare(config), list[State]()
    search = Search(config, prepared.search)

    def steps() -> Steps[dict[int, float]]:
        yield from search.evolve(State(), lambda generation: states.append(generation.state))
        tests = {}
        for generation in GENERATIONS:
            tests[generation] = (yield from search.conclude(states[generation - 1], prepared.test))[1].test
        return {generation: test.get("log_loss") or test["rmse"] for generation, test in tests.items()}

    return drive([steps()], evaluator_for(config.execution, print))[0]


def main() -> None:
    options = parser(__doc__, "holds the tables, or folders of them")
    options.add_argument("--splits", type=int, default=1)
    options.add_argument("--processes", type=int, default=2)
    given = options.parse_args()

    over_1000_rows = {"chess", "segment", "adult", "wine_quality"}
    groups = {
        "whole tables": [(table, False) for table in TABLES if table not in ("adult", "wine_quality")],
        f"{SMALL_ROWS} rows": [(table, True) for table in TABLES if table not in over_1000_rows],
    }
    rows = []
    for label, cases in groups.items():
        jobs = [(given.data, *case, 100 + split) for case in cases for split in range(given.splits)]
        scores = pd.DataFrame(in_processes(losses, jobs, given.processes))
        relative = scores.div(scores[1], axis=0)
        for generation in GENERATIONS[1:]:
            [c], change = compare(relative[[generation, 1]]), relative[generation] - 1
            figures = [
                f"{change.mean():+.1%}",
                f"{change.max():+.1%}",
                f"{c.wins} / {c.losses}",
                f"{c.p:.2g}",
            ]
            rows.append([label, str(generation), *figures])
    header = ["learning from", "generations", "mean change", "worst", "better / worse", "p (Wilcoxon)"]
    publish([Section("Test log loss or RMSE, against stopping after the first generation", header, rows)])


if __name__ == "__main__":
    main()
