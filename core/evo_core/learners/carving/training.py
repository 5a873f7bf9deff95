"""From genes to a trained network: carve and pre-train layer by layer, then grow, then fine-tune.

A growing network finds its own widths, in rounds of training, pruning, and carving new units where it errs.
Pruning is by the group lasso on each hidden unit's outgoing weights (Yuan and Lin, 2006).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evo_core.learners.carving.batches import BatchLoader, Examples
from evo_core.learners.carving.carve import carve
from evo_core.learners.carving.genes import CarvingGenes
from evo_core.learners.carving.pretraining import is_bounded, ridge_readout, train_autoencoder, train_rbm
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


def fit_network(
    genes: CarvingGenes,
    examples: Examples,
    rng: Generator,
    stop: int | Callable[[Network], float] = ROUNDS,
    starter: Starter | None = None,
    growth_set: Examples | None = None,
) -> Trained:
    """Carve and pre-train layer by layer, grow if the genes say so, and fine-tune."""
    # Streams of their own, so that networks that start differently still meet the same batches.
    for_batches, for_start, for_pretraining = rng.spawn(3)
    first = growth_set or examples
    loader = BatchLoader(first, genes, for_batches)
    rows = slice(None, None, -(-len(first.x) // MOST_STARTING_ROWS))
    labels = first.labels[rows] if genes.supervised and first.labels is not None else None
    starter = starter or (lambda x, units: carve(x, units, genes.rule, for_start, labels))
    with np.errstate(all="ignore"):  # a network that diverges is found out by its score
        network = _stack(genes, loader, rows, starter, for_pretraining)
        if not genes.growth:
            return Trained(train(network, loader, genes.schedule(genes.steps)))
        network, history = grow(network, loader, genes, for_start, stop)
        if growth_set is not None:
            loader = BatchLoader(examples, genes, for_batches)
        # The penalty has chosen the units. It would only hold them back from here on.
        return Trained(train(network, loader, genes.schedule(genes.steps)), history)


def _stack(
    genes: CarvingGenes, loader: BatchLoader, rows: slice, starter: Starter, rng: Generator
) -> Network:
    examples, x, layers = loader.examples, loader.plain[rows], list[Layer]()
    for width in portions(genes) if genes.growth else genes.widths:
        layer = starter(x, width)
        if genes.pretraining != "none":
            if not layers and not genes.components and is_bounded(pixels := examples.x[rows]):
                centre = examples.basis.centre  # pixels are probabilities only before they are centred
                layer = _pretrained(layer.moved(centre), pixels, genes, examples, rng).moved(-centre)
            else:
                layer = _pretrained(layer, x, genes, examples, rng)
        layers.append(layer)
        x = layer.respond(x, genes.activation)
    outputs = examples.y.shape[1]
    if examples.owners is None:
        last = Layer(np.zeros((x.shape[1], outputs), x.dtype), np.zeros(outputs, x.dtype))
    else:
        last = ridge_readout(x, examples.x[rows])
    return Network([*layers, last], genes.activation)


def _pretrained(layer: Layer, x: Floats, genes: CarvingGenes, examples: Examples, rng: Generator) -> Layer:
    schedule, size = genes.schedule(genes.pretraining_steps), examples.batch_size
    if genes.pretraining == "autoencoder":
        return train_autoencoder(layer, x, genes.activation, schedule, size, rng)
    machine = train_rbm(layer, x, schedule, size, rng)
    return Layer(machine.weights, machine.bias)


def train(network: Network, loader: BatchLoader, schedule: Schedule, sparsity: float = 0.0) -> Network:
    """With `sparsity`, a proximal step follows Adam's, and is as long as that was for each unit."""
    size = loader.examples.batch_size
    backprop = Backprop(network, size, loader.examples.has_classes)
    network = backprop.network
    ends = np.cumsum([layer.weights.size for layer in network.layers]).tolist()
    optimiser = Optimiser(backprop.parameters, ends[-1], schedule, size)
    for step, batch in enumerate(loader.batches(schedule.steps, network.widths), 1):
        optimiser.step(backprop.gradient(*batch))
        if sparsity and step % SHRINK_EVERY == 0:
            for start, (outgoing, _) in zip(ends, network.layers[1:], strict=False):
                shrink(outgoing, optimiser.step_sizes(start, outgoing.shape) * (sparsity * SHRINK_EVERY))
    return network


def portions(genes: CarvingGenes) -> list[int]:
    """For each layer, its initial width, which is also the most units that a round adds."""
    return [max(1, cap // PORTION) for cap in genes.widths]


def grow(
    network: Network,
    loader: BatchLoader,
    genes: CarvingGenes,
    rng: Generator,
    stop: int | Callable[[Network], float],
) -> tuple[Network, list[list[int]]]:
    """The network of the best round, and the widths at the start and after each round.

    `stop` is a number of rounds, or the validation loss.
    """
    widths, best, least, best_round = [network.widths], network, np.inf, 0
    for number, reached in enumerate(_rounds(network, loader, genes, rng), 1):
        widths.append(reached.widths)
        loss = -number if isinstance(stop, int) else stop(reached)
        if loss < least or number == 1:
            best, least, best_round = reached, loss, number
        if number == stop or number - best_round >= PATIENCE:
            break
    return best, widths


def _rounds(network: Network, loader: BatchLoader, genes: CarvingGenes, rng: Generator) -> Iterator[Network]:
    examples = loader.examples
    schedule = genes.schedule(max(1, genes.steps // ROUNDS))
    for _ in range(ROUNDS):
        network = train(network, loader, schedule, genes.sparsity)
        rows = rng.permutation(len(loader.plain))[:SAMPLED_ROWS]
        x, y = loader.disturbed(rows)
        network = prune(settle(network, x, y, examples.has_classes, genes.sparsity, SETTLING_STEPS))
        yield network
        if not network.is_finite():
            return
        labels = examples.labels[rows] if genes.supervised and examples.labels is not None else None
        network = widen(network, x, y, examples.has_classes, labels, genes, rng)


def widen(
    network: Network,
    x: Floats,
    y: Floats,
    has_classes: bool,
    labels: Indices | None,
    genes: CarvingGenes,
    rng: Generator,
) -> Network:
    """Add to each layer the best candidates whose pull would overcome the penalty."""
    losses = row_losses(network.outputs(x), y, has_classes)
    if not np.isfinite(losses).all():
        return network
    backprop = Backprop(network, len(x), has_classes)
    backprop.gradient(x, y)
    # From the top, so that a layer's candidates are carved on inputs that have not changed yet.
    for depth, (cap, portion) in reversed(list(enumerate(zip(genes.widths, portions(genes), strict=True)))):
        if room := min(portion, cap - network.widths[depth]):
            below = network.hidden(x, depth)
            candidates = carve(below, CANDIDATES * portion, genes.rule, rng, labels, emphasis=losses)
            pull = pulls(candidates.respond(below, network.activation), backprop.deltas[depth + 1])
            best: Sequence[int] = np.argsort(-pull, kind="stable")[:room].tolist()
            network = with_units(
                network, depth, candidates.only([k for k in best if pull[k] > genes.sparsity])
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
