"""From a genome to a trained network: carve and pre-train layer by layer, then grow, then fine-tune."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evo_core.families.carving.carve import carve
from evo_core.families.carving.feed import BatchLoader, TrainingSet
from evo_core.families.carving.genome import Genome
from evo_core.families.carving.growth import ROUNDS, grow, portions
from evo_core.families.carving.pretraining import is_bounded, ridge_readout, train_autoencoder, train_rbm
from evo_core.families.carving.training import train
from evo_core.nn.layers import Layer, Network
from evo_core.types import Floats

MOST_STARTING_ROWS = 20_000
Starter = Callable[[Floats, int], Layer]  # from a layer's inputs and its width


@dataclass(frozen=True)
class Trained:
    network: Network  # its inputs are the basis's projections
    history: Sequence[Sequence[int]] = ()  # with growth: the widths at the start and after each round
    best_round: int = 0


def realise(
    genome: Genome,
    training_set: TrainingSet,
    rng: Generator,
    stop: int | Callable[[Network], float] = ROUNDS,
    starter: Starter | None = None,
) -> Trained:
    """`stop` is for `grow`. A `starter` takes the place of the genome's way to start a layer."""
    # Streams of their own, so that genomes that start differently still meet the same batches.
    for_batches, for_start, for_pretraining = rng.spawn(3)
    loader = BatchLoader(training_set, genome, for_batches)
    rows = slice(None, None, -(-len(training_set.x) // MOST_STARTING_ROWS))
    labels = training_set.labels[rows] if genome.supervised and training_set.labels is not None else None
    starter = starter or (lambda x, units: carve(x, units, genome.rule, for_start, labels))
    with np.errstate(all="ignore"):  # a network that diverges is found out by its score
        network = _stack(genome, loader, rows, starter, for_pretraining)
        if not genome.growth:
            return Trained(train(network, loader, genome.course(genome.steps)))
        network, history, best_round = grow(network, loader, genome, for_start, stop)
        # The penalty has chosen the units. It would only hold them back from here on.
        return Trained(train(network, loader, genome.course(genome.steps)), history, best_round)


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
    course, size = genome.course(genome.pretraining_steps), training_set.batch_size
    if genome.pretraining == "autoencoder":
        return train_autoencoder(layer, x, genome.activation, course, size, rng)
    machine = train_rbm(layer, x, course, size, rng)
    return Layer(machine.weights, machine.bias)
