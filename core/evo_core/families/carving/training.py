"""Training a whole network on its targets, with or without the group penalty."""

import numpy as np

from evo_core.families.carving.feed import BatchLoader
from evo_core.families.carving.pruning import shrink
from evo_core.nn.backprop import Backprop
from evo_core.nn.layers import Network
from evo_core.nn.optimiser import Optimiser, Schedule

SHRINK_EVERY = 4  # steps


def train(network: Network, loader: BatchLoader, course: Schedule, sparsity: float = 0.0) -> Network:
    """With `sparsity`, a proximal step follows Adam's, and is as long as that was for each unit."""
    size = loader.training_set.batch_size
    backprop = Backprop(network, size, loader.training_set.has_classes)
    network = backprop.network
    ends = np.cumsum([layer.weights.size for layer in network.layers]).tolist()
    optimiser = Optimiser(backprop.parameters, ends[-1], course, size)
    for step, batch in enumerate(loader.batches(course.steps, network.widths), 1):
        optimiser.step(backprop.gradient(*batch))
        if sparsity and step % SHRINK_EVERY == 0:
            for start, (outgoing, _) in zip(ends, network.layers[1:], strict=False):
                shrink(outgoing, optimiser.step_sizes(start, outgoing.shape) * (sparsity * SHRINK_EVERY))
    return network
