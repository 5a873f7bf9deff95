"""Training under the default preset: a fixed number of Adam steps, on cells that are now and then hidden."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evo_core.data.encoded_schema import EncodedSchema
from evo_core.families.causal.design import FeatureExpansion
from evo_core.families.causal.genome import RichGenome
from evo_core.families.causal.minibatch import Adam, Batches, Wiring, with_ones
from evo_core.families.causal.networks import Networks
from evo_core.nn.adam import schedule
from evo_core.nn.batches import row_blocks, shuffled
from evo_core.types import Floats, Indices, Mask

EXPANDED_CELLS = 8_000_000  # a table up to this size is expanded once, and a larger one batch by batch
SHUFFLED_STEPS = 4096  # whose rows are drawn at a time
PATTERNS = 1024  # of noise and of hidden cells


@dataclass(frozen=True)
class TrainingSet:
    """The rows that a stack learns from: one set for each replica."""

    units: EncodedSchema
    rows: Floats
    replicas: Sequence[Indices]
    batch_size: int


def initial_networks(is_input: Mask, is_output: Mask, hidden: int, rngs: Sequence[Generator]) -> Networks:
    """Masks are (networks, units), and each generator serves an equal share of the networks."""
    count, units = is_input.shape
    shape = (count // len(rngs), units + 1, hidden)
    draws = np.concatenate([rng.random(shape, np.float32) for rng in rngs]) * 2 - 1
    fan_in = np.maximum(1, is_input.sum(axis=1, keepdims=True))
    reach = (is_input / np.sqrt(fan_in) + is_output * 0.5 / np.sqrt(hidden)).astype(np.float32)
    zeros = np.zeros((count, units), np.float32)
    return Networks(is_input, is_output, draws[:, 1:] * reach[:, :, None], draws[:, 0] / 2, zeros, zeros)


def train(
    networks: Networks,
    genomes: Sequence[RichGenome],
    wiring: Wiring,
    design: FeatureExpansion,
    training_set: TrainingSet,
    rng: Generator,
) -> Networks:
    """`networks` holds equally many for each genome. The genomes differ only in roles, rate and penalties."""
    each, steps = len(networks) // len(genomes), genomes[0].steps
    rates = np.repeat([genome.learning_rate for genome in genomes], each)
    decays = np.repeat([genome.weight_decay for genome in genomes], each)
    adam = Adam(networks, wiring, rates, decays, np.repeat([genome.sparsity for genome in genomes], each))
    loader, size = _BatchLoader(training_set, wiring, design, genomes[0], rng), training_set.batch_size
    cells = len(training_set.replicas) * size * (len(wiring.inputs) + len(wiring.outputs))
    for shares in np.split(schedule(steps), range(SHUFFLED_STEPS, steps, SHUFFLED_STEPS)):
        orders = [shuffled(rows, len(shares) * size, rng).reshape(-1, size) for rows in training_set.replicas]
        order = np.stack(orders, axis=1)
        for block in row_blocks(len(shares), cells, 500_000):
            adam.learn(loader.batches(order[block]), shares[block])
    return adam.networks()


class _BatchLoader:
    """Cuts batches. An unknown output is left out of the error, and a hidden cell is still a wanted value."""

    def __init__(
        self,
        training_set: TrainingSet,
        wiring: Wiring,
        design: FeatureExpansion,
        genome: RichGenome,
        rng: Generator,
    ) -> None:
        self.rows, self.wiring, self.design, self.rng = training_set.rows, wiring, design, rng
        is_small = len(self.rows) * len(wiring.inputs) <= EXPANDED_CELLS
        self.x = self._inputs(self.rows) if is_small else None
        self.y = (
            self.rows[:, wiring.outputs] if len(self.rows) * len(wiring.outputs) <= EXPANDED_CELLS else None
        )
        # Picking from ready-made patterns is far quicker than drawing for every cell.
        self.noise: Floats | None = None
        self.keep: Floats | None = None
        units = training_set.units
        if genome.noise:
            is_feature = ~units.is_target[design.sources(len(units.owners))[wiring.inputs]]
            self.noise = rng.standard_normal((PATTERNS, len(is_feature) + 1), np.float32)
            self.noise *= np.append(genome.noise * is_feature, 0).astype(np.float32)
        if genome.dropout:
            hidden = rng.random((PATTERNS, len(units.schema.columns)), np.float32) < genome.dropout
            hidden = (hidden[:, units.owners] & ~units.is_target)[:, design.sources(len(units.owners))]
            self.keep = with_ones((~hidden).astype(np.float32), wiring.inputs)
            first = int(np.searchsorted(wiring.inputs, len(units.owners)))
            self.indicators = slice(first, first + len(design.watched))

    def _inputs(self, rows: Floats) -> Floats:
        return with_ones(self.design.expand(rows), self.wiring.inputs)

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
        if not (unknown := np.isnan(y)).any():
            return Batches(x, y, None)
        np.putmask(y, unknown, 0)
        return Batches(x, y, (~unknown).astype(y.dtype))
