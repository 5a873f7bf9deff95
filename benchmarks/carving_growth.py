"""Growth and pruning against the best fixed width, on paired samples.

python -m benchmarks.carving_growth --data FOLDER
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, median_high

import numpy as np

from benchmarks.carving_images import DATA_HELP, FILES, ROWS, TUNING_SEED, USUAL, Sample, paired
from benchmarks.common import parser, publish
from evo.sweep.summary import Section
from evo_core.learners.carving.genes import CarvingGenes
from evo_core.learners.carving.training import ROUNDS, fit_network
from evo_core.nn.layers import Network
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread

WIDTHS, SPARSITIES = (128, 256, 512, 1024), (0.001, 0.002, 0.004)
TUNINGS = 5  # one sample's validation rows are too few to tell these settings apart


def fixed(width: int) -> CarvingGenes:
    """With the steps that a growing network takes in all."""
    return USUAL.model_copy(update={"width": width, "steps": 2 * USUAL.steps})


def growing(sparsity: float) -> CarvingGenes:
    return USUAL.model_copy(update={"width": WIDTHS[-1], "growth": True, "sparsity": sparsity})


def best_of(genomes: Sequence[CarvingGenes], tunings: Sequence[Sample]) -> tuple[CarvingGenes, int]:
    """The genome with the least mean validation loss, and the median of its best rounds."""

    def grown(genome: CarvingGenes, tuning: Sample) -> tuple[float, int]:
        by_round = []

        def loss(network: Network) -> float:
            by_round.append(tuning.loss(network, genome))
            return by_round[-1]

        network = fit_network(genome, tuning.examples, stream(TUNING_SEED, "network"), loss).network
        return tuning.loss(network, genome), 1 + int(np.argmin(by_round or [0]))

    def tried(genome: CarvingGenes) -> tuple[float, CarvingGenes, int]:
        losses, rounds = zip(*(grown(genome, tuning) for tuning in tunings), strict=True)
        return mean(losses), genome, median_high(rounds)

    return min(map(tried, genomes), key=lambda trial: trial[0])[1:]


def compare(folder: Path, name: str, seeds: int) -> list[list[str]]:
    tunings = [Sample.draw(folder, name, ROWS, TUNING_SEED + k, for_tuning=True) for k in range(TUNINGS)]
    best_fixed, _ = best_of([fixed(width) for width in WIDTHS], tunings)
    best_growing, rounds = best_of([growing(sparsity) for sparsity in SPARSITIES], tunings)
    errors, losses, sizes = (defaultdict[str, list](list) for _ in range(3))

    def measure(label: str, genome: CarvingGenes, sample: Sample, seed: int) -> int:
        network = fit_network(genome, sample.examples, stream(seed, "network"), rounds).network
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
            *(f"{size:,.0f}" for size in np.mean(sizes[label], axis=0)),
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
