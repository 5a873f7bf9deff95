"""Training in stages, from the concave problem to the full one."""

from collections.abc import Sequence

import numpy as np

from evo_core.families.crf.annotations import Annotation
from evo_core.families.crf.genome import CrfGenome
from evo_core.families.crf.inference.loopy import Exclusion
from evo_core.families.crf.labelling import Regions
from evo_core.families.crf.learning.clamping import node_labels
from evo_core.families.crf.learning.objective import Batch, Example, Likelihood, Parameters
from evo_core.families.crf.learning.optimiser import Ascent
from evo_core.families.crf.settings import CrfSettings

BATCH_PAIRS = 100_000  # of a node and a class; more no longer fit the processor's cache
TOLERANCE = 1e-3  # of the messages during training
FIRST_ROUNDS, LATER_ROUNDS = 15, 4  # messages carry over from step to step, so later ones need few


def train(seen: Sequence[tuple[Regions, Annotation]], genome: CrfGenome, settings: CrfSettings) -> Parameters:
    """First the images with masks, then the others too, and at last with the classes competing."""
    masked, weak = list[Example](), list[Example]()
    for (leaf_of, tree, features), annotation in seen:
        example = Example(tree, features, node_labels(annotation, tree, leaf_of))
        (weak if annotation.mask is None else masked).append(example)
    parameters = origin = _origin([*masked, *weak], genome)
    batches = list[Batch]()

    def ascend(exclusion: Exclusion, steps: int) -> Parameters:
        likelihood = Likelihood(batches, genome.noisy_or, exclusion)
        ascent = Ascent(likelihood, origin, genome.l2, genome.shared_weights)
        return ascent.run(parameters, steps, settings.learning)

    for examples, weight in ((masked, 1.0), (weak, genome.weak_weight)):
        if examples:
            batches += _batches(examples, weight)
            parameters = ascend(Exclusion(1), settings.steps)
    if genome.overlap < 1:
        # Settle the messages first, or the line search would take their drift for a slope.
        Likelihood(batches, genome.noisy_or, Exclusion(genome.overlap, TOLERANCE, FIRST_ROUNDS))(parameters)
        parameters = ascend(Exclusion(genome.overlap, TOLERANCE, LATER_ROUNDS), max(1, settings.steps // 3))
    return parameters


def _origin(examples: Sequence[Example], genome: CrfGenome) -> Parameters:
    """With biases at zero, some leaf would switch every root on, and captions would have no gradient."""
    first = examples[0]
    levels, classes = len(first.features), first.labels[0].shape[1]
    biases, log_tables = np.zeros((levels, classes)), np.zeros((levels - 1, 2, 2))
    if genome.noisy_or:
        biases[-1] = -np.log(np.mean([example.tree.sizes[-1] for example in examples]))
    else:
        # A parent that is off nearly forbids its children, and one that is on pays for leaving them free.
        biases[:], log_tables[:, 0, 1] = -2, -4
    return Parameters(np.zeros((levels, first.features[0].shape[1], classes)), biases, log_tables)


def _batches(examples: Sequence[Example], weight: float) -> list[Batch]:
    """Images with about as many classes go together, which keeps the clamped pass narrow."""
    ordered = sorted(examples, key=lambda example: np.count_nonzero(example.labels[0]))
    size = max(1, BATCH_PAIRS // sum(level.size for level in ordered[0].labels))
    return [Batch(ordered[at : at + size], weight) for at in range(0, len(ordered), size)]
