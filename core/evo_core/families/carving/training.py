"""From a genome to a trained network: carve and pre-train layer by layer, then grow, then fine-tune.

A growing network finds its own widths, in rounds of training, pruning, and carving new units where it errs.
Pruning is by the group lasso on each hidden unit's outgoing weights (Yuan and Lin, 2006).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evo_core.families.carving.batches import BatchLoader, TrainingSet
from evo_core.families.carving.carve import carve
from evo_core.families.carving.pretraining import is_bounded, ridge_readout, train_autoencoder, train_rbm
from evo_core.families.carving.settings import Genome
from evo_core.nn.backprop import Backprop, row_losses
from evo_core.nn.layers import Layer, Network, side_by_side
from evo_core.nn.optimiser import Optimiser, Schedule
from evo_core.types import Floats, Indices

MOST_STARTING_ROWS = 20_000
Starter = Callable[[Floats, int], Layer]  # from a layer's inputs and its width

SHRINK_EVERY = 4  # steps

ROUNDS = 8
PATIENCE = 3  # rounds without a gain on the validation rows
PORTION = 4  # a layer starts with its cap over this, and gains at most as many in a round
CANDIDATES = 2  # for each place
SETTLING_STEPS = 3
SAMPLED_ROWS = 1024

HALVINGS = 30


@dataclass(frozen=True)
class Trained:
    """What `fit_network` returns."""

    network: Network  # its inputs are the basis's projections
    history: Sequence[Sequence[int]] = ()  # with growth: the widths at the start and after each round
    best_round: int = 0


def fit_network(
    genome: Genome,
    training_set: TrainingSet,
    rng: Generator,
    stop: int | Callable[[Network], float] = ROUNDS,
    starter: Starter | None = None,
    growth_set: TrainingSet | None = None,
) -> Trained:
    """Carve and pre-train layer by layer, grow if the genome says so, and fine-tune.

    Returns:
        The network, with the history of its growth.
    """
    # Streams of their own, so that genomes that start differently still meet the same batches.
    for_batches, for_start, for_pretraining = rng.spawn(3)
    first = growth_set or training_set
    loader = BatchLoader(first, genome, for_batches)
    rows = slice(None, None, -(-len(first.x) // MOST_STARTING_ROWS))
    labels = first.labels[rows] if genome.supervised and first.labels is not None else None
    starter = starter or (lambda x, units: carve(x, units, genome.rule, for_start, labels))
    with np.errstate(all="ignore"):  # a network that diverges is found out by its score
        network = _stack(genome, loader, rows, starter, for_pretraining)
        if not genome.growth:
            return Trained(train(network, loader, genome.schedule(genome.steps)))
        network, history, best_round = grow(network, loader, genome, for_start, stop)
        if growth_set is not None:
            loader = BatchLoader(training_set, genome, for_batches)
        # The penalty has chosen the units. It would only hold them back from here on.
        return Trained(train(network, loader, genome.schedule(genome.steps)), history, best_round)


def _stack(genome: Genome, loader: BatchLoader, rows: slice, starter: Starter, rng: Generator) -> Network:
    training_set, x, layers = loader.training_set, loader.plain[rows], list[Layer]()
    for width in portions(genome) if genome.growth else genome.widths:
        layer = starter(x, width)
        if genome.pretraining != "none":
            if not layers and not genome.components and is_bounded(pixels := training_set.x[rows]):
                centre = training_set.basis.centre  # pixels are probabilities only before they are centred
                layer = _pretrained(layer.moved(centre), pixels, genome, training_set, rng).moved(-centre)
            else:
                layer = _pretrained(layer, x, genome, training_set, rng)
        layers.append(layer)
        x = layer.respond(x, genome.activation)
    outputs = training_set.y.shape[1]
    if training_set.owners is None:
        last = Layer(np.zeros((x.shape[1], outputs), x.dtype), np.zeros(outputs, x.dtype))
    else:
        last = ridge_readout(x, training_set.x[rows])
    return Network([*layers, last], genome.activation)


def _pretrained(layer: Layer, x: Floats, genome: Genome, training_set: TrainingSet, rng: Generator) -> Layer:
    schedule, size = genome.schedule(genome.pretraining_steps), training_set.batch_size
    if genome.pretraining == "autoencoder":
        return train_autoencoder(layer, x, genome.activation, schedule, size, rng)
    machine = train_rbm(layer, x, schedule, size, rng)
    return Layer(machine.weights, machine.bias)


def train(network: Network, loader: BatchLoader, schedule: Schedule, sparsity: float = 0.0) -> Network:
    """With `sparsity`, a proximal step follows Adam's, and is as long as that was for each unit."""
    size = loader.training_set.batch_size
    backprop = Backprop(network, size, loader.training_set.has_classes)
    network = backprop.network
    ends = np.cumsum([layer.weights.size for layer in network.layers]).tolist()
    optimiser = Optimiser(backprop.parameters, ends[-1], schedule, size)
    for step, batch in enumerate(loader.batches(schedule.steps, network.widths), 1):
        optimiser.step(backprop.gradient(*batch))
        if sparsity and step % SHRINK_EVERY == 0:
            for start, (outgoing, _) in zip(ends, network.layers[1:], strict=False):
                shrink(outgoing, optimiser.step_sizes(start, outgoing.shape) * (sparsity * SHRINK_EVERY))
    return network


def portions(genome: Genome) -> list[int]:
    """For each layer, its initial width, which is also the most units that a round adds."""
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
    schedule = genome.schedule(max(1, genome.steps // ROUNDS))
    for _ in range(ROUNDS):
        network = train(network, loader, schedule, genome.sparsity)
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


def shrink(outgoing: Floats, amounts: Floats | float) -> None:
    """The proximal step, in place: each row gets shorter by its amount, or becomes exactly zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", outgoing, outgoing))
    outgoing *= (np.maximum(lengths - amounts, 0) / np.maximum(lengths, 1e-30))[:, None]


def settle(network: Network, x: Floats, y: Floats, has_classes: bool, sparsity: float, steps: int) -> Network:
    """Proximal gradient steps on all rows at once. None raises mean loss + sparsity sum_j |outgoing_j|.

    The noise of small batches keeps an idle unit's weights just off zero. These steps put them there.
    """
    backprop = Backprop(network, len(x), has_classes)
    parameters, network = backprop.parameters, backprop.network

    def loss() -> float:
        return float(row_losses(network.outputs(x), y, has_classes).mean())

    current, length = loss(), 1.0
    for _ in range(steps):
        gradient, before = backprop.gradient(x, y) / len(x), parameters.copy()
        for _ in range(HALVINGS):
            np.subtract(before, length * gradient, parameters)
            for layer in network.layers[1:]:
                shrink(layer.weights, length * sparsity)
            move = (parameters - before).astype(float)
            if (reached := loss()) <= current + move @ gradient + move @ move / (2 * length):
                break
            length /= 2
        else:
            parameters[:] = before
            break
        current = reached
    return network


def prune(network: Network) -> Network:
    """Without the units whose outgoing weights are all zero, but with one in each layer at least."""
    layers = list(network.layers)
    for depth in reversed(range(len(network.widths))):  # from the top, which may idle units below
        above = layers[depth + 1]
        kept = np.asarray(above.weights.any(axis=1))
        kept[0] |= not kept.any()
        layers[depth], layers[depth + 1] = layers[depth].only(kept), Layer(above.weights[kept], above.bias)
    return replace(network, layers=layers)
