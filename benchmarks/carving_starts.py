"""Random and carved starts of one network, on paired samples and batches.

python -m benchmarks.carving_starts --data FOLDER [--only talk usual steps]

talk:  sigmoid units on the pixels, pre-trained as an RBM, at several training sizes
usual: the network that a search on images begins with, at several training sizes
steps: that network after short training, with its CPU time
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.carving_images import (
    DATA_HELP,
    FILES,
    ROWS,
    TUNING_SEED,
    USUAL,
    Sample,
    batch_size_for,
    paired,
)
from benchmarks.common import parser, publish
from evo.sweep.summary import Section
from evo_core.learners.carving.genes import CarvingGenes
from evo_core.learners.carving.training import fit_network
from evo_core.nn.layers import Layer, Network
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread
from evo_core.types import Floats

SIZES, STEPS, RATES = (250, 1000, ROWS), (16, 64, 256), (0.003, 0.01, 0.03, 0.1, 0.3)
PRETRAINING_EPOCHS, EPOCHS = 8, 24
STARTS: dict[str, dict[str, Any]] = {
    "random": {"start": "random"},
    "unsupervised": {"supervised": False},
    "supervised": {},
    "scaled random": {},
    "pair": {"start": "pair"},
}
Recipe = Callable[[int], CarvingGenes]  # from the number of rows


def talk(rows: int) -> CarvingGenes:
    epoch = rows / batch_size_for(rows)
    return CarvingGenes(
        depth=1,
        width=128,
        activation="sigmoid",
        start="ridge",
        supervised=True,
        pretraining="rbm",
        pretraining_steps=round(PRETRAINING_EPOCHS * epoch),
        steps=round(EPOCHS * epoch),
        learning_rate=RATES[0],
        weight_decay=0.05,
        noise=0.3,
    )


def usual(steps: int, _rows: int) -> CarvingGenes:
    return USUAL.model_copy(update={"steps": steps})


def scaled_random(genome: CarvingGenes, rng: Generator, x: Floats, units: int) -> Layer:
    """The control for mere scale: the rows furthest along a random direction are the group."""
    directions = rng.standard_normal((x.shape[1], units), np.float32)
    along, size = np.sort(x @ directions, axis=0), max(1, round(genome.group_share * len(x)))
    inside, outside = along[-size:].mean(axis=0), along[:-size].mean(axis=0)
    scale = 2 * genome.gain / (inside - outside)
    return Layer(directions * scale, -(inside + outside) / 2 * scale)


def started(genome: CarvingGenes, start: str, rate: float, sample: Sample, seed: int) -> Network:
    genome = genome.model_copy(update={**STARTS[start], "learning_rate": rate})
    control = partial(scaled_random, genome, stream(seed, "control")) if start == "scaled random" else None
    return fit_network(genome, sample.examples_for(genome), stream(seed, "network"), starter=control).network


def tuned_rates(genome: CarvingGenes, sample: Sample) -> dict[str, float]:
    def loss(start: str, rate: float) -> float:
        return sample.loss(started(genome, start, rate, sample, TUNING_SEED), genome)

    return {start: min(RATES, key=partial(loss, start)) for start in STARTS}


def compare(title: str, cases: Mapping[str, tuple[Recipe, int]], folder: Path, seeds: int) -> list[Section]:
    """A case is a recipe and a number of rows. Each start gets its best rate, once for each recipe."""
    error_rows, time_rows, rate_rows = [], [], []
    for name in FILES:
        tuning, rates = Sample.draw(folder, name, ROWS, TUNING_SEED, for_tuning=True), {}
        for label, (recipe, rows) in cases.items():
            if recipe not in rates:
                rates[recipe] = tuned_rates(recipe(ROWS), tuning)
            errors, seconds, genome = defaultdict(list), defaultdict(list), recipe(rows)
            for seed in range(seeds):
                sample = Sample.draw(folder, name, rows, seed)
                for start, rate in rates[recipe].items():
                    began = time.process_time()
                    network = started(genome, start, rate, sample, seed)
                    seconds[start].append(time.process_time() - began)
                    errors[start].append(sample.error(network, genome))
            error_rows.append([name, label, *(paired(errors[start], errors["random"]) for start in STARTS)])
            time_rows.append([name, label, *(f"{1000 * np.median(seconds[start]):.0f}" for start in STARTS)])
            rate_rows.append([name, label, *map(str, rates[recipe].values())])
    header = ["data", "case", *STARTS]
    return [
        Section(f"{title}: test error in percent, and its gap to random", header, error_rows),
        Section(f"{title}: CPU milliseconds, carving included", header, time_rows),
        Section(f"{title}: learning rates", header, rate_rows),
    ]


def main() -> None:
    full = partial(usual, USUAL.steps)
    experiments: dict[str, dict[str, tuple[Recipe, int]]] = {
        "talk": {f"{rows} rows": (talk, rows) for rows in SIZES},
        "usual": {f"{rows} rows": (full, rows) for rows in SIZES},
        "steps": {f"{steps} steps": (partial(usual, steps), ROWS) for steps in STEPS},
    }
    options = parser(__doc__, DATA_HELP)
    options.add_argument("--only", nargs="+", choices=experiments, default=experiments)
    options.add_argument("--seeds", type=int, default=10)
    given = options.parse_args()
    with one_blas_thread():
        for title in given.only:
            publish(compare(title, experiments[title], given.data, given.seeds))


if __name__ == "__main__":
    main()
