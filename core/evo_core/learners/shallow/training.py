"""Training shallow networks: a fixed number of Adam steps, on cells that are now and then hidden."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evo_core.batches import row_blocks, shuffled
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.learners.roles import unit_masks
from evo_core.learners.shallow.genes import ShallowGenes
from evo_core.learners.shallow.predictor import FeatureExpansion, ShallowNetworks
from evo_core.nn.adam import schedule
from evo_core.nn.stack import Networks
from evo_core.nn.stack_training import Adam, Batches, Wiring, span, with_ones
from evo_core.types import Floats, Indices, Mask

EXPANDED_CELLS = 8_000_000  # a table up to this size is expanded once, and a larger one batch by batch
SHUFFLED_STEPS = 4096  # whose rows are drawn at a time
PATTERNS = 1024  # of noise and of hidden cells
NOISE_ROWS = 4096  # on which the outputs' variances are measured


@dataclass(frozen=True)
class Replicas:
    """Several sets of rows, on which as many networks learn in one stack."""

    encoded: EncodedSchema
    rows: Floats  # (rows, units)
    members: Sequence[Indices]  # each set's rows
    batch_size: int
    weights: Floats | None = None  # (rows,) multiply each row's loss, and should average about 1


def train_networks(
    genes: ShallowGenes,
    letters: str,
    replicas: Replicas,
    rng: Generator,
    starts: Sequence[ShallowNetworks] = (),
) -> ShallowNetworks:
    """A network for each set of rows. `letters` has each column's role."""
    encoded, count, plain = replicas.encoded, len(replicas.members), len(replicas.encoded.owners)
    expansion = starts[0].expansion if starts else expansion_for(genes, replicas)
    sources = expansion.sources(plain)
    is_input, is_output = (mask[:, sources] for mask in unit_masks(encoded, [letters] * count))
    is_output[:, plain:] = False
    is_forward = not is_input[0, encoded.targets].any()
    outputs = span(is_output[0, :plain], encoded.is_target)
    class_units = int(encoded.is_target.sum()) if encoded.classes and is_forward else 0
    wiring = Wiring(span(is_input[0], encoded.is_target[sources]), outputs, genes.activation, class_units)

    networks = initial_networks(is_input, is_output, genes.hidden, rng)
    for at, start in enumerate(starts):
        networks.overwrite(np.array([at]), start.networks)
    networks = train(networks, genes, wiring, expansion, replicas, rng)

    variance = np.ones((count, max(1, encoded.classes), plain), np.float32)
    log_prior = np.zeros((encoded.classes, 1), np.float32)
    stack = ShallowNetworks(encoded, genes.activation, expansion, networks, variance, log_prior)
    if not is_forward:
        for at, rows in enumerate(replicas.members):
            variance[at] = stack[at : at + 1].measure_noise(replicas.rows[noise_sample(rows)])
        if encoded.classes:
            counts = np.bincount(encoded.labels(replicas.rows), replicas.weights, encoded.classes)
            log_prior[:, 0] = np.log(counts / count + 0.5)
    return stack


def expansion_for(genes: ShallowGenes, replicas: Replicas) -> FeatureExpansion:
    return FeatureExpansion.learn(replicas.encoded, replicas.rows, genes.indicators, genes.bins)


def noise_sample(rows: Indices) -> Indices:
    """Enough of a network's training rows to measure its errors on."""
    return rows[:: -(-len(rows) // NOISE_ROWS)]


def initial_networks(is_input: Mask, is_output: Mask, hidden: int, rng: Generator) -> Networks:
    """The masks are (networks, units)."""
    count, units = is_input.shape
    draws = rng.random((count, units + 1, hidden), np.float32) * 2 - 1
    fan_in = np.maximum(1, is_input.sum(axis=1, keepdims=True))
    reach = (is_input / np.sqrt(fan_in) + is_output * 0.5 / np.sqrt(hidden)).astype(np.float32)
    biases, means = np.zeros((2, count, units), np.float32)
    return Networks(is_input, is_output, draws[:, 1:] * reach[:, :, None], draws[:, 0] / 2, biases, means)


def train(
    networks: Networks,
    genes: ShallowGenes,
    wiring: Wiring,
    expansion: FeatureExpansion,
    replicas: Replicas,
    rng: Generator,
) -> Networks:
    """The networks take the sets of rows in turn."""
    each = np.ones(len(networks))
    adam = Adam(
        networks, wiring, each * genes.learning_rate, each * genes.weight_decay, each * genes.sparsity
    )
    loader, size = _BatchLoader(replicas, wiring, expansion, genes, rng), replicas.batch_size
    cells = len(replicas.members) * size * (len(wiring.inputs) + len(wiring.outputs))
    for shares in np.split(schedule(genes.steps), range(SHUFFLED_STEPS, genes.steps, SHUFFLED_STEPS)):
        orders = [shuffled(rows, len(shares) * size, rng).reshape(-1, size) for rows in replicas.members]
        order = np.stack(orders, axis=1)
        for block in row_blocks(len(shares), cells, 500_000):
            adam.learn(loader.batches(order[block]), shares[block])
    return adam.networks()


class _BatchLoader:
    """Cuts batches. A missing output is left out of the error, and a hidden cell is still a target."""

    def __init__(
        self,
        replicas: Replicas,
        wiring: Wiring,
        expansion: FeatureExpansion,
        genes: ShallowGenes,
        rng: Generator,
    ) -> None:
        self.rows, self.wiring, self.expansion, self.rng = replicas.rows, wiring, expansion, rng
        self.weights = replicas.weights
        is_small = len(self.rows) * len(wiring.inputs) <= EXPANDED_CELLS
        self.x = self._inputs(self.rows) if is_small else None
        self.y = (
            self.rows[:, wiring.outputs] if len(self.rows) * len(wiring.outputs) <= EXPANDED_CELLS else None
        )
        # Picking from ready-made patterns is far quicker than drawing for every cell.
        self.noise: Floats | None = None
        self.keep: Floats | None = None
        encoded = replicas.encoded
        if genes.noise:
            is_feature = ~encoded.is_target[expansion.sources(len(encoded.owners))[wiring.inputs]]
            self.noise = rng.standard_normal((PATTERNS, len(is_feature) + 1), np.float32)
            self.noise *= np.append(genes.noise * is_feature, 0).astype(np.float32)
        if genes.dropout:
            hidden = rng.random((PATTERNS, len(encoded.schema.columns)), np.float32) < genes.dropout
            hidden = (hidden[:, encoded.owners] & ~encoded.is_target)[
                :, expansion.sources(len(encoded.owners))
            ]
            self.keep = with_ones((~hidden).astype(np.float32), wiring.inputs)
            first = int(np.searchsorted(wiring.inputs, len(encoded.owners)))
            self.indicators = slice(first, first + len(expansion.watched))

    def _inputs(self, rows: Floats) -> Floats:
        return with_ones(self.expansion.expand(rows), self.wiring.inputs)

    def batches(self, order: Indices) -> Batches:
        """`order` is (steps, replicas, batch)."""
        x = self._inputs(self.rows[order]) if self.x is None else self.x.take(order, axis=0)
        if self.noise is not None:
            x += self.noise.take(self.rng.integers(PATTERNS, size=order.shape), axis=0)
        if self.keep is not None:
            keep = self.keep.take(self.rng.integers(PATTERNS, size=order.shape), axis=0)
            x *= keep
            x[..., self.indicators] += 1 - keep[..., self.indicators]
        y = self.rows[order][..., self.wiring.outputs] if self.y is None else self.y.take(order, axis=0)
        y = np.ascontiguousarray(y.mT)
        is_missing = np.isnan(y)
        if self.weights is None and not is_missing.any():
            return Batches(x, y, None)
        np.putmask(y, is_missing, 0)
        counted = (~is_missing).astype(y.dtype)
        if self.weights is not None:
            counted *= self.weights[order][:, :, None]
        return Batches(x, y, counted)
