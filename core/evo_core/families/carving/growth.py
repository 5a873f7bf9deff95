"""A network that finds its own widths: rounds of training, pruning, and carving new units where it errs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from evo_core.families.carving.carve import carve
from evo_core.families.carving.feed import BatchLoader
from evo_core.families.carving.genome import Genome
from evo_core.families.carving.pruning import prune, settle
from evo_core.families.carving.training import train
from evo_core.nn.backprop import Backprop, row_losses
from evo_core.nn.layers import Layer, Network, side_by_side
from evo_core.types import Floats, Indices

ROUNDS = 8
PATIENCE = 3  # rounds without a gain on the validation rows
PORTION = 4  # a layer starts with its cap over this, and gains at most as many in a round
CANDIDATES = 2  # for each place
SETTLING_STEPS = 3
SAMPLED_ROWS = 1024


def portions(genome: Genome) -> list[int]:
    return [max(1, cap // PORTION) for cap in genome.widths]


def grow(
    network: Network,
    loader: BatchLoader,
    genome: Genome,
    rng: Generator,
    stop: int | Callable[[Network], float],
) -> tuple[Network, list[list[int]], int]:
    """The network of the best round, the widths at the start and after each round, and that round's number.

    `stop` is a number of rounds, or the validation loss.
    """
    widths, best, least, best_round = [network.widths], network, np.inf, 0
    for number, reached in enumerate(_rounds(network, loader, genome, rng), 1):
        widths.append(reached.widths)
        loss = -number if isinstance(stop, int) else stop(reached)
        if loss < least or number == 1:
            best, least, best_round = reached, loss, number
        if number == stop or number - best_round >= PATIENCE:
            break
    return best, widths, best_round


def _rounds(network: Network, loader: BatchLoader, genome: Genome, rng: Generator) -> Iterator[Network]:
    training_set = loader.training_set
    course = genome.course(max(1, genome.steps // ROUNDS))
    for _ in range(ROUNDS):
        network = train(network, loader, course, genome.sparsity)
        rows = rng.permutation(len(loader.plain))[:SAMPLED_ROWS]
        x, y = loader.disturbed(rows)
        network = prune(settle(network, x, y, training_set.has_classes, genome.sparsity, SETTLING_STEPS))
        yield network
        if not network.is_finite():
            return
        labels = training_set.labels[rows] if genome.supervised and training_set.labels is not None else None
        network = widen(network, x, y, training_set.has_classes, labels, genome, rng)


def widen(
    network: Network,
    x: Floats,
    y: Floats,
    has_classes: bool,
    labels: Indices | None,
    genome: Genome,
    rng: Generator,
) -> Network:
    """Add to each layer the best candidates whose pull would overcome the penalty."""
    losses = row_losses(network.outputs(x), y, has_classes)
    if not np.isfinite(losses).all():
        return network
    backprop = Backprop(network, len(x), has_classes)
    backprop.gradient(x, y)
    # From the top, so that a layer's candidates are carved on inputs that have not changed yet.
    for depth, (cap, portion) in reversed(list(enumerate(zip(genome.widths, portions(genome), strict=True)))):
        if room := min(portion, cap - network.widths[depth]):
            below = network.hidden(x, depth)
            candidates = carve(below, CANDIDATES * portion, genome.rule, rng, labels, emphasis=losses)
            pull = pulls(candidates.respond(below, network.activation), backprop.deltas[depth + 1])
            best: Sequence[int] = np.argsort(-pull, kind="stable")[:room].tolist()
            network = with_units(
                network, depth, candidates.only([k for k in best if pull[k] > genome.sparsity])
            )
    return network


def pulls(activations: Floats, deltas: Floats) -> Floats:
    """For each candidate, the length of the mean loss's gradient by its outgoing weights, at zero.

    Its mean is taken out, since the next layer's biases can do that part already.
    """
    centred = activations - activations.mean(axis=0)
    return np.asarray(np.linalg.norm(centred.T @ deltas, axis=1) / len(deltas))


def with_units(network: Network, depth: int, units: Layer) -> Network:
    """Their outgoing weights are zero, so the predictions stay as they are."""
    layers = list(network.layers)
    above = layers[depth + 1]
    layers[depth] = side_by_side([layers[depth], units])
    layers[depth + 1] = Layer(np.pad(above.weights, [(0, len(units.bias)), (0, 0)]), above.bias)
    return replace(network, layers=layers)
