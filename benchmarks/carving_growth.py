"""Growth and pruning against the best fixed width, on paired samples.

python -m benchmarks.carving_growth --data FOLDER
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.carving_images import DATA_HELP, FILES, ROWS, TUNING_SEED, USUAL, Sample, paired
from benchmarks.common import parser, publish
from core.carving.genome import Genome
from core.carving.growth import ROUNDS
from core.carving.recipe import realise
from core.randomness import stream
from core.threads import one_blas_thread
from evo.sweep.summary import Section

WIDTHS, SPARSITIES = (64, 128, 256, 512, 1024), (0.001, 0.003, 0.01)


def fixed(width: int) -> Genome:
    """With the steps that a growing network takes in all."""
    return USUAL.model_copy(update={"width": width, "steps": 2 * USUAL.steps})


def growing(sparsity: float) -> Genome:
    return USUAL.model_copy(update={"width": WIDTHS[-1], "growth": True, "sparsity": sparsity})


def best_of(genomes: Sequence[Genome], tuning: Sample) -> tuple[Genome, int]:
    """The genome with the least validation loss, and its best round."""

    def tried(genome: Genome) -> tuple[float, Genome, int]:
        loss = partial(tuning.loss, genome=genome)
        trained = realise(genome, tuning.lessons, stream(TUNING_SEED, "network"), loss)
        return loss(trained.network), genome, trained.best_round

    return min(map(tried, genomes), key=lambda trial: trial[0])[1:]


def compare(folder: Path, name: str, seeds: int) -> list[list[str]]:
    tuning = Sample.draw(folder, name, ROWS, TUNING_SEED, for_tuning=True)
    best_fixed, _ = best_of([fixed(width) for width in WIDTHS], tuning)
    best_growing, rounds = best_of([growing(sparsity) for sparsity in SPARSITIES], tuning)
    errors, losses, sizes = (defaultdict[str, list](list) for _ in range(3))

    def measure(label: str, genome: Genome, sample: Sample, seed: int) -> int:
        network = realise(genome, sample.lessons, stream(seed, "network"), rounds).network
        errors[label].append(sample.error(network, genome))
        losses[label].append(sample.loss(network, genome))
        sizes[label].append((network.widths[0], network.size))
        return network.widths[0]

    grown = f"grown (sparsity {best_growing.sparsity}, {rounds} of {ROUNDS} rounds)"
    for seed in range(seeds):
        sample = Sample.draw(folder, name, ROWS, seed)
        measure("best fixed", best_fixed, sample, seed)
        width = measure(grown, best_growing, sample, seed)
        measure("fixed at the grown width", fixed(width), sample, seed)
    return [
        [
            name,
            label,
            *(f"{mean:,.0f}" for mean in np.mean(sizes[label], axis=0)),
            paired(errors[label], errors["best fixed"]),
            f"{np.mean(losses[label]):.3f}",
        ]
        for label in errors
    ]


def main() -> None:
    options = parser(__doc__, DATA_HELP)
    options.add_argument("--seeds", type=int, default=10)
    given = options.parse_args()
    with one_blas_thread():
        rows = [row for name in FILES for row in compare(given.data, name, given.seeds)]
    header = ["data", "network", "units", "parameters", "test error in percent", "log loss"]
    publish([Section("Growth and pruning, with the gap to the best fixed width", header, rows)])


if __name__ == "__main__":
    main()
