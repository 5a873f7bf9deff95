"""Training a whole network on its targets, with or without the group penalty."""

import numpy as np

from core.carving.backprop import Backprop
from core.carving.feed import Feed
from core.carving.network import Network
from core.carving.optimiser import Course, Optimiser
from core.carving.pruning import shrink

SHRINK_EVERY = 4  # steps


def train(network: Network, feed: Feed, course: Course, sparsity: float = 0.0) -> Network:
    """With `sparsity`, a proximal step follows Adam's, and is as long as that was for each unit."""
    size = feed.lessons.batch_size
    backprop = Backprop(network, size, feed.lessons.has_classes)
    network = backprop.network
    ends = np.cumsum([layer.weights.size for layer in network.layers]).tolist()
    optimiser = Optimiser(backprop.parameters, ends[-1], course, size)
    for step, batch in enumerate(feed.batches(course.steps, network.widths), 1):
        optimiser.step(backprop.gradient(*batch))
        if sparsity and step % SHRINK_EVERY == 0:
            for start, (outgoing, _) in zip(ends, network.layers[1:], strict=False):
                shrink(outgoing, optimiser.step_sizes(start, outgoing.shape) * (sparsity * SHRINK_EVERY))
    return network
