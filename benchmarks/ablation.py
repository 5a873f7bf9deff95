"""What each part of the default preset's space is worth, on validation rows. No test row is read.

    python -m benchmarks.ablation --data FOLDER

One genome is cross-validated with a part and without it, on the work that effort 1 gives a trial.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.stats import gmean

from benchmarks.accuracy_tables import SIX, load
from benchmarks.common import in_processes, parser, publish
from evo import RunConfig
from evo.running.start import prepare
from evo.sweep.summary import Section
from evo_core.families.tabular.family import TabularFamily
from evo_core.learners.network.learner import USUAL
from evo_core.learners.trees.learner import USUAL as USUAL_TREES

TABLES = (*SIX, "hotel_rates", "power_plant")
PLAIN = {"embedding": "none"}
# With the part, and without it: how each genome differs from the space's first network.
PARTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "a second layer": ({}, {"layers": [128]}),
    "skip connections": ({"layers": [128] * 3}, {"layers": [128] * 3, "skip": False}),
    "SiLU for ReLU": ({"activation": "silu"}, {}),
    "dropout": ({"dropout": 0.15}, {}),
    "piecewise-linear embeddings": ({}, PLAIN),
    "periodic embeddings": ({"embedding": "periodic", "resolution": 6}, PLAIN),
    "learned input scales": ({}, {"input_scales": False}),
    "SOAP for Adam": ({}, {"optimiser": "adam", "learning_rate": 0.01}),
    "a neighbour head of prototypes": ({"neighbours": True}, {}),
    "a neighbour head of rows": ({"neighbours": "rows"}, {}),
    "boosted trees for the network": ({"learner": "trees"}, {}),
    "a first third, continued": ({"shares": [1 / 3, 1]}, {}),
}


def measure(job: tuple[Path, str, list[str]]) -> dict[str, float]:
    split = load(*job[:2])
    data = {"target": "target", "task": "classification" if split.classes else "regression"}

    @cache
    def fitness(changes: str) -> float:
        wishes = {"neighbours": False, **json.loads(changes)}
        config = RunConfig(data=data, split={"test": 0}, model={"neighbours": wishes["neighbours"]})
        pipeline = TabularFamily().cross_validation(prepare(config, split.x.assign(target=split.y)).search)
        learner, shares = wishes.pop("learner", "deep"), wishes.pop("shares", [1])
        deep = USUAL | wishes | {"neighbours": bool(wishes["neighbours"])}
        start = pipeline.plan.learners["deep"].wishes(deep) if learner == "deep" else USUAL_TREES
        genome = pipeline.space.start(learner, start)
        found = [pipeline.validate(genome, at, shares, None) for at in range(len(pipeline.parts(genome, 1)))]
        return pipeline.combine(genome, 1, found)[0]

    return {
        part: fitness(json.dumps(PARTS[part][0])) / fitness(json.dumps(PARTS[part][1])) for part in job[2]
    }


def main() -> None:
    options = parser(__doc__, "holds the tables, or folders of them")
    options.add_argument("--processes", type=int, default=2)
    options.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART")
    given = options.parse_args()
    jobs = [(given.data, table, given.only) for table in TABLES]
    ratios = pd.DataFrame(in_processes(measure, jobs, given.processes), TABLES)
    rows = []
    for part, column in ratios.items():
        own = column.dropna()
        ends = f"{own.min():.3f} ({own.idxmin()})", f"{own.max():.3f} ({own.idxmax()})"
        rows.append([str(part), f"{(own < 1).sum()} of {len(own)}", f"{gmean(own):.3f}", *ends])
    header = ["part", "helps on", "geometric mean", "best", "worst"]
    publish([Section("Validation loss with a part, over that without", header, rows)])


if __name__ == "__main__":
    main()
