"""From a genome to a trained network: carve and pre-train layer by layer, then grow, then fine-tune."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from core.carving.carve import carve
from core.carving.feed import Feed, Lessons
from core.carving.genome import Genome
from core.carving.growth import ROUNDS, grow, portions
from core.carving.network import Layer, Network
from core.carving.pretraining import is_bounded, ridge_readout, train_autoencoder, train_rbm
from core.carving.training import train
from core.types import Floats

MOST_STARTING_ROWS = 20_000
Starter = Callable[[Floats, int], Layer]  # from a layer's inputs and its width


@dataclass(frozen=True)
class Trained:
    network: Network  # its inputs are the basis's projections
    history: Sequence[Sequence[int]] = ()  # with growth: the widths at the start and after each round
    best_round: int = 0


def realise(
    genome: Genome,
    lessons: Lessons,
    rng: Generator,
    stop: int | Callable[[Network], float] = ROUNDS,
    starter: Starter | None = None,
) -> Trained:
    """`stop` is for `grow`. A `starter` takes the place of the genome's way to start a layer."""
    # Streams of their own, so that genomes that start differently still meet the same batches.
    for_batches, for_start, for_pretraining = rng.spawn(3)
    feed = Feed(lessons, genome, for_batches)
    rows = slice(None, None, -(-len(lessons.x) // MOST_STARTING_ROWS))
    labels = lessons.labels[rows] if genome.supervised and lessons.labels is not None else None
    starter = starter or (lambda x, units: carve(x, units, genome.rule, for_start, labels))
    with np.errstate(all="ignore"):  # a network that diverges is found out by its score
        network = _stack(genome, feed, rows, starter, for_pretraining)
        if not genome.growth:
            return Trained(train(network, feed, genome.course(genome.steps)))
        network, history, best_round = grow(network, feed, genome, for_start, stop)
        # The penalty has chosen the units. It would only hold them back from here on.
        return Trained(train(network, feed, genome.course(genome.steps)), history, best_round)


def _stack(genome: Genome, feed: Feed, rows: slice, starter: Starter, rng: Generator) -> Network:
    lessons, x, layers = feed.lessons, feed.plain[rows], list[Layer]()
    for width in portions(genome) if genome.growth else genome.widths:
        layer = starter(x, width)
        if genome.pretraining != "none":
            if not layers and not genome.components and is_bounded(pixels := lessons.x[rows]):
                centre = lessons.basis.centre  # pixels are probabilities only before they are centred
                layer = _pretrained(layer.moved(centre), pixels, genome, lessons, rng).moved(-centre)
            else:
                layer = _pretrained(layer, x, genome, lessons, rng)
        layers.append(layer)
        x = layer.respond(x, genome.activation)
    outputs = lessons.y.shape[1]
    if lessons.owners is None:
        last = Layer(np.zeros((x.shape[1], outputs), x.dtype), np.zeros(outputs, x.dtype))
    else:
        last = ridge_readout(x, lessons.x[rows])
    return Network([*layers, last], genome.activation)


def _pretrained(layer: Layer, x: Floats, genome: Genome, lessons: Lessons, rng: Generator) -> Layer:
    course, size = genome.course(genome.pretraining_steps), lessons.batch_size
    if genome.pretraining == "autoencoder":
        return train_autoencoder(layer, x, genome.activation, course, size, rng)
    machine = train_rbm(layer, x, course, size, rng)
    return Layer(machine.weights, machine.bias)
