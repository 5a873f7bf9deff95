"""Whether causal networks gain from a carved start, by cross-validated loss. No test row is read.

python -m benchmarks.carving_causal --data FOLDER
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.common import parser, publish
from benchmarks.tables import TABLES, config_for
from evo.running.start import prepare
from evo.sweep.statistics import compare
from evo.sweep.summary import Section
from evo_core.learners.carving.carve import Rule, carve
from evo_core.families.carving.trainer import group_labels
from evo_core.nn.stack_training import Wiring
from evo_core.nn.stack import Networks
from evo_core.learners.shallow.predictor import FeatureExpansion
from evo_core.families.causal.shallow.family import ShallowFamily, ShallowTrainer
from evo_core.learners.shallow.genes import ShallowGenome
from evo_core.families.causal.shallow.space import ShallowSpace
from evo_core.learners.shallow.training import TrainingSet, train
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread

STARTS = {
    f"{'supervised' if supervised else 'unsupervised'}, gain {gain}": (supervised, Rule(gain=gain))
    for supervised in (False, True)
    for gain in (0.5, 2.0)
}


def carve_and_train(
    start: str,
    networks: Networks,
    genomes: Sequence[ShallowGenome],
    wiring: Wiring,
    expansion: FeatureExpansion,
    training_set: TrainingSet,
    rng: Generator,
) -> Networks:
    """The causal family's own training, after each network's inputs are carved on its fold."""
    supervised, rule = STARTS[start]
    for k, is_input in enumerate(networks.is_input):
        rows = training_set.rows[training_set.replicas[k % len(training_set.replicas)]]
        labels = group_labels(training_set.encoded, rows) if supervised else None
        x, units = expansion.expand(rows)[:, is_input], networks.hidden_bias.shape[1]
        networks.weights[k, is_input], networks.hidden_bias[k] = carve(x, units, rule, stream(k), labels)
    return train(networks, genomes, wiring, expansion, training_set, rng)


def losses(folder: Path, table: str, seed: int) -> dict[str, float]:
    """For each start, the best of the forward networks that a search begins with."""
    config = config_for(folder, table, 0.1, seed, preset="shallow")
    dataset = ShallowFamily().dataset(prepare(config).search)
    genomes = [genome for genome in ShallowSpace(dataset).initial_genomes() if genome.direction == "forward"]
    trainer = ShallowTrainer(dataset)
    best = {"random": min(trainer.score(genomes))}
    for start in STARTS:
        with patch("evo_core.learners.shallow.training.train", partial(carve_and_train, start)):
            best[start] = min(trainer.score(genomes))
    return best


def main() -> None:
    options = parser(__doc__, "holds the tables, or folders of them")
    options.add_argument("--splits", type=int, default=3)
    given = options.parse_args()
    tables = [table for table in TABLES if table not in ("adult", "wine_quality", "wiering")]
    with one_blas_thread():
        means = [pd.DataFrame([losses(given.data, t, k) for k in range(given.splits)]).mean() for t in tables]
    scores = pd.DataFrame(means)
    relative, rows = scores.div(scores["random"], axis=0), []
    for start in STARTS:
        [c], change = compare(relative[[start, "random"]]), np.asarray(relative[start] - 1)
        changes = [f"{figure:+.1%}" for figure in (change.mean(), change.min(), change.max())]
        rows.append([start, *changes, f"{c.wins} / {c.losses}", f"{c.p:.2g}"])
    header = ["start", "mean change", "best", "worst", "better / worse", "p (Wilcoxon)"]
    publish([Section(f"Validation log loss or RMSE on {len(tables)} tables, against random", header, rows)])


if __name__ == "__main__":
    main()
