"""What each part of the default preset's space is worth, on validation rows. No test row is read.

    python -m benchmarks.ablation --data FOLDER

One genome is cross-validated with a part and without it, on the work that effort 1 gives a trial.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.accuracy_tables import SIX, load
from benchmarks.common import in_processes, parser, publish
from evo import RunConfig
from evo.running.start import prepare
from evo.sweep.summary import Section
from evo_core.families.causal.deep.cost import Costs
from evo_core.families.causal.deep.dataset import DeepDataset
from evo_core.families.causal.deep.ensemble import DeepValidation
from evo_core.families.causal.deep.family import DeepFamily
from evo_core.families.causal.deep.space import NETWORK, STEPS, DeepSpace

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
    "a neighbour head": ({"neighbours": True}, {}),
    "step units for the network": ({"kind": "steps"}, {}),
    "the target's logarithm": ({"transform": "log"}, {}),
    "parts of dates": ({}, {"hide": "dates"}),
    "categories past the 32 commonest": ({}, {"hide": "categories"}),
}


def hidden(dataset: DeepDataset, what: str | None) -> DeepDataset | None:
    """The dataset without its dates' parts or its rare categories; None if it has none."""
    extras, count = dataset.extras.copy(), len(dataset.features.categories)
    if what == "dates":
        extras[:, count:] = 0
    for cells in extras.T[: count * (what == "categories")]:
        cells[~np.isin(cells, pd.Series(cells).value_counts().index[:32])] = np.nan
    return None if what and np.array_equal(extras, dataset.extras, True) else replace(dataset, extras=extras)


def measure(job: tuple[Path, str]) -> dict[str, float]:
    split = load(*job)
    data = {"target": "target", "task": "classification" if split.classes else "regression"}
    config = RunConfig(data=data, split={"test": 0})
    whole = DeepFamily().dataset(prepare(config, split.x.assign(target=split.y)).search)

    @cache
    def fitness(part: str | None, side: int) -> float:
        wishes = {"neighbours": False, **(PARTS[part][side] if part else {})}
        dataset, transform = hidden(whole, wishes.get("hide")), wishes.get("transform", "none")
        if dataset is None or transform not in whole.settings.target_transform:
            return np.nan
        costs, kind = Costs(dataset), wishes.get("kind", "deep")
        genome = DeepSpace(costs).start(kind, (STEPS if kind == "steps" else NETWORK) | wishes, transform)
        folds = DeepValidation(costs)
        found = [folds.validate(genome, 1.0, at) for at in range(len(folds.parts(genome, 1.0)))]
        return folds.combine(genome, 1.0, found)[0]

    def loss(part: str, side: int) -> float:
        return fitness(part, side) if PARTS[part][side] else fitness(None, 0)

    return {part: loss(part, 0) / loss(part, 1) for part in PARTS}


def main() -> None:
    options = parser(__doc__, "holds the tables, or folders of them")
    options.add_argument("--processes", type=int, default=2)
    given = options.parse_args()
    ratios = pd.DataFrame(in_processes(measure, [(given.data, t) for t in TABLES], given.processes), TABLES)
    rows = []
    for part, column in ratios.items():
        own = column.dropna()
        ends = f"{own.min():.3f} ({own.idxmin()})", f"{own.max():.3f} ({own.idxmax()})"
        rows.append([str(part), f"{(own < 1).sum()} of {len(own)}", f"{gmean(own):.3f}", *ends])
    header = ["part", "helps on", "geometric mean", "best", "worst"]
    publish([Section("Validation loss with a part, over that without", header, rows)])


if __name__ == "__main__":
    main()
