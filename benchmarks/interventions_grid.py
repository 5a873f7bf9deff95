"""Every model under every pooling, on regimes that it has seen and on new ones.

python -m benchmarks.interventions_grid --data FOLDER [--only sachs|synthetic]

Each cell picks one of four settings on validation rows, in every fold or world anew.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import rel_entr
from scipy.stats import sem

from benchmarks.common import parser, publish
from benchmarks.interventions import CONFIGS, DATA_HELP, opened, sachs
from evo import RunConfig
from evo.sweep.summary import Section
from evo_core.families.interventions.dataset import Study, regime_folds, row_folds
from evo_core.families.interventions.ensemble import BaseEstimator, Tallies
from evo_core.families.interventions.family import POOLINGS, InterventionsTrainer
from evo_core.families.interventions.rows import Rows, distinct
from evo_core.families.interventions.settings import Genome
from evo_core.io.experiment import CLAMPS, REDRAWS, REGIMES, STATES, World
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Mask

DAGS = [{"ess": ess, "prior": prior} for ess in (1, 10) for prior in ("balanced", "flat")]
MODELS: dict[str, list[dict[str, Any]]] = {
    "mixture": [
        {"kind": "mixture", "components": components, "action_l2": l2, "l2": l2 / 3}
        for components in (12, 32)
        for l2 in (0.1, 1)
    ],
    "CRF": [
        {"kind": "crf", "action_l2": l2, "edge_l2": l2, "action_edges": action_edges}
        for l2 in (0.1, 1)
        for action_edges in (False, True)
    ],
    "DAG average": DAGS,
    "best DAG": [{"average": False, **genes} for genes in DAGS],
}
CELLS = [
    (model, pooling) for model in MODELS for pooling in POOLINGS if pooling != "perfect" or "DAG" in model
]
FOLDS, WORLDS = 5, 10
Cell = tuple[str, str]
Losses = dict[Cell, float]


def tuned(whole: Study, rows: Rows, new_regimes: Mask | None = None) -> Iterator[tuple[Cell, BaseEstimator]]:
    """As in a run, whole regimes validate where new ones are to be predicted."""
    rng = stream(whole.seed, "folds")
    if new_regimes is None:
        fold = row_folds(rows.actions, 1, rng)
    else:
        fold = regime_folds(rows.actions, new_regimes, 1, rng)
    trainer = InterventionsTrainer(replace(whole, rows=rows, fold=fold))
    tallies = Tallies(rows, whole.layout, whole.seed)
    for model, pooling in CELLS:
        if pooling != "independent" or new_regimes is None:
            genomes = [Genome(pooling=pooling, **genes) for genes in MODELS[model]]
            yield (model, pooling), tallies.fit(genomes[np.argmin(trainer.score(genomes))])


def on_sachs(folder: Path) -> dict[str, list[Losses]]:
    whole, _ = opened(sachs(folder, split={"test": 0}))

    def losses(is_test: Mask, is_new: bool) -> Losses:
        test = whole.rows[is_test]
        estimators = tuned(whole, whole.rows[~is_test], test.actions if is_new else None)
        return {cell: -float(estimator.log_prob(test).mean()) for cell, estimator in estimators}

    fold, (regimes, regime) = row_folds(whole.rows.actions, FOLDS, stream(0)), distinct(whole.rows.actions)
    return {
        "seen regimes": [losses(fold == index, False) for index in range(FOLDS)],
        "a new action": [losses(regime == index, True) for index in np.flatnonzero(regimes.any(axis=1))],
    }


def divergence(
    estimator: BaseEstimator, world: World, regimes: Sequence[tuple[str, ...]], shown: int
) -> float:
    """The mean Kullback-Leibler divergence from the truth over the first `shown` variables."""
    states, total = np.unique(STATES[:, :shown], axis=0), 0.0
    for regime in regimes:
        truth = world.distribution(regime).reshape(len(states), -1).sum(axis=1)
        actions = np.tile([name in regime for name in (*CLAMPS, *REDRAWS)], (len(states), 1))
        total += rel_entr(truth, np.exp(estimator.log_prob(Rows(states, actions)))).sum()
    return total / len(regimes)


def on_synthetic() -> dict[str, list[Losses]]:
    targets = {name: [variable] for name, (variable, _) in CLAMPS.items()} | REDRAWS
    acts_on = {name: [f"x{variable + 1}" for variable in own] for name, own in targets.items()}
    seen, pairs = [each for each in REGIMES if len(each) < 2], [each for each in REGIMES if len(each) == 2]
    columns: dict[str, list[Losses]] = {}
    for title, hidden in {"": [], ", two hidden": ["x7", "x8"]}.items():
        for seed in range(WORLDS):
            data = {"acts_on": acts_on, "drop": hidden}
            dataset, test = opened(RunConfig.load(CONFIGS / "interventions.yaml", seed=seed, data=data))
            world, shown = World.draw(np.random.default_rng(seed)), len(dataset.layout.variables)
            for name, regimes, new in (("seen", seen, None), ("new pairs", pairs, test.actions)):
                estimators = tuned(dataset, dataset.rows, new)
                losses = {
                    cell: divergence(estimator, world, regimes, shown) for cell, estimator in estimators
                }
                columns.setdefault(name + title, []).append(losses)
    return columns


def tabulate(title: str, columns: Mapping[str, Sequence[Losses]], caption: str) -> Section:
    def spread(values: Floats, sign: str = "") -> str:
        return f"{values.mean():{sign}.3f} ± {sem(values):.3f}"

    tables = [{cell: np.array([each[cell] for each in own]) for cell in own[0]} for own in columns.values()]
    rows = [[*cell, *(spread(table[cell]) if cell in table else "" for table in tables)] for cell in CELLS]
    gaps = []
    for table in tables:
        ranked = sorted(table, key=lambda cell: table[cell].mean())
        dag, other = (next(c for c in ranked if ("DAG" in c[0]) == is_dag) for is_dag in (True, False))
        gaps.append(spread(table[other] - table[dag], "+"))
    rows.append(["best other model minus best DAG model", "", *gaps])
    return Section(title, ["model", "pooling", *columns], rows, caption)


def main() -> None:
    options = parser(__doc__, DATA_HELP)
    options.add_argument("--only", choices=["sachs", "synthetic"])
    given = options.parse_args()
    with one_blas_thread():
        if given.only != "synthetic":
            caption = f"Nats per row, with the standard error over {FOLDS} folds or held-out actions."
            publish([tabulate("Sachs", on_sachs(given.data), caption)])
        if given.only != "sachs":
            caption = f"Divergence from the truth in nats, with the standard error over {WORLDS} worlds."
            publish([tabulate("Synthetic", on_synthetic(), caption)])


if __name__ == "__main__":
    main()
