"""Whether causal networks gain from a carved start, by cross-validated loss. No test row is read.

python -m benchmarks.carving_causal --data FOLDER
"""

from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.common import parser, publish
from benchmarks.tables import TABLES, config_for
from evo.running.start import prepare
from evo.sweep.statistics import compare
from evo.sweep.summary import Section
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.families.tabular.family import TabularFamily
from evo_core.learners.carving.carve import Rule, carve
from evo_core.learners.carving.learner import BANDS
from evo_core.learners.shallow.genes import ShallowGenes
from evo_core.learners.shallow.predictor import FeatureExpansion
from evo_core.learners.shallow.training import Replicas, train
from evo_core.nn.stack import Networks
from evo_core.nn.stack_training import Wiring
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices

STARTS = {
    f"{'supervised' if supervised else 'unsupervised'}, gain {gain}": (supervised, Rule(gain=gain))
    for supervised in (False, True)
    for gain in (0.5, 2.0)
}


def group_labels(encoded: EncodedSchema, rows: Floats) -> Indices:
    """The classes, or bands of the first target."""
    if encoded.classes:
        return encoded.labels(rows)
    target = rows[:, encoded.targets.start]
    return np.searchsorted(np.quantile(target, np.arange(1, BANDS) / BANDS), target)


def carve_and_train(
    start: str,
    networks: Networks,
    genes: ShallowGenes,
    wiring: Wiring,
    expansion: FeatureExpansion,
    replicas: Replicas,
    rng: Generator,
) -> Networks:
    """The shallow learner's own training, after each network's inputs are carved on its fold."""
    supervised, rule = STARTS[start]
    for k, is_input in enumerate(networks.is_input):
        rows = replicas.rows[replicas.members[k]]
        labels = group_labels(replicas.encoded, rows) if supervised else None
        x, units = expansion.expand(rows)[:, is_input], networks.hidden_bias.shape[1]
        networks.weights[k, is_input], networks.hidden_bias[k] = carve(x, units, rule, stream(k), labels)
    return train(networks, genes, wiring, expansion, replicas, rng)


def losses(folder: Path, table: str, seed: int) -> dict[str, float]:
    """For each start, the best of the forward networks that a search begins with."""
    config = config_for(folder, table, 0.1, seed, preset="shallow", model={"direction": "forward"})
    pipeline = TabularFamily().cross_validation(prepare(config).search)

    def fitness(genome: Any) -> float:
        parts = [pipeline.validate(genome, at, [1.0], None) for at in range(len(pipeline.parts(genome, 1.0)))]
        return pipeline.combine(genome, 1.0, parts)[0] if all(parts) else np.inf

    genomes = pipeline.space.initial_genomes()
    best = {"random": min(map(fitness, genomes))}
    for start in STARTS:
        with patch("evo_core.learners.shallow.training.train", partial(carve_and_train, start)):
            best[start] = min(map(fitness, genomes))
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
