"""Training shallow networks: a fixed number of Adam steps, on cells that are now and then hidden."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evo_core.batches import row_blocks, shuffled
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.families.causal.minibatch import Adam, Batches, Wiring, span, with_ones
from evo_core.families.causal.networks import Networks, stacks
from evo_core.families.causal.roles import INPUT, OUTPUT, sides
from evo_core.families.causal.shallow.estimator import FeatureExpansion, ShallowEstimator
from evo_core.families.causal.shallow.settings import ShallowGenome
from evo_core.nn.adam import schedule
from evo_core.randomness import stream
from evo_core.types import Floats, Indices, Mask

EXPANDED_CELLS = 8_000_000  # a table up to this size is expanded once, and a larger one batch by batch
SHUFFLED_STEPS = 4096  # whose rows are drawn at a time
PATTERNS = 1024  # of noise and of hidden cells
STACK_FLOATS = 40_000  # activations and weights of a stack; several arrays of this size must fit the L2 cache
NOISE_ROWS = 4096  # on which the outputs' variances are measured


@dataclass(frozen=True)
class TrainingSet:
    """The rows that a stack learns from: one set for each replica."""

    encoded: EncodedSchema
    rows: Floats  # (rows, units)
    replicas: Sequence[Indices]  # a genome gets one network for each
    batch_size: int
    weights: Floats | None = None  # (rows,) multiply each row's loss, and should average about 1


def stack_key(genome: ShallowGenome) -> tuple[object, ...]:
    """Equal for genomes that can train in one stack."""
    spans = (side in part for part in (genome.roles, genome.sides) for side in (INPUT, OUTPUT))
    shared = (genome.activation, genome.steps, genome.noise, genome.dropout, genome.indicators, genome.bins)
    return (genome.hidden, *shared, *spans)


def fit_estimators(
    genomes: Sequence[ShallowGenome],
    training_set: TrainingSet,
    seed: int,
    expansion: FeatureExpansion | None = None,
    seed_key: Callable[[ShallowGenome], str] = lambda _: "search",
) -> list[ShallowEstimator | None]:
    """Train genomes, in stacks where they are alike. No result depends on the other genomes.

    Returns:
        For each genome an uncalibrated estimator, or None if it diverged. `estimator[k : k + 1]` is the
        network that trained on the k-th set of rows.
    """
    expansion = expansion or FeatureExpansion.learn(training_set.encoded, training_set.rows)
    count, fitted = len(training_set.replicas), list[ShallowEstimator | None]([None] * len(genomes))
    per_unit = count * (training_set.batch_size + len(training_set.encoded.owners))
    keys = [(genome.hidden, stack_key(genome)) for genome in genomes]
    for _, places in stacks(keys, lambda key: STACK_FLOATS // (key[0] * per_unit)):
        alike = [genomes[place] for place in places]
        rngs = [stream(seed, "weights", seed_key(genome)) for genome in alike]
        with np.errstate(all="ignore"):  # a network that diverges keeps its infinities to itself
            stack = _fit_stack(alike, training_set, expansion, rngs, stream(seed, "batches"))
        for at, place in enumerate(places):
            estimator = stack[at * count : (at + 1) * count]
            fitted[place] = estimator if estimator.networks.is_finite().all() else None
    return fitted


def _fit_stack(
    genomes: Sequence[ShallowGenome],
    training_set: TrainingSet,
    expansion: FeatureExpansion,
    for_weights: Sequence[Generator],
    for_batches: Generator,
) -> ShallowEstimator:
    encoded, first, count = training_set.encoded, genomes[0], len(training_set.replicas)
    expansion, plain = expansion.only(first.indicators, first.bins), len(encoded.owners)
    sources = expansion.sources(plain)
    is_input, is_output = (np.repeat(mask[:, sources], count, axis=0) for mask in sides(encoded, genomes))
    is_output[:, plain:] = False
    is_forward = first.direction == "forward"
    outputs = span(is_output[0, :plain], encoded.is_target)
    class_units = int(encoded.is_target.sum()) if encoded.classes and is_forward else 0
    wiring = Wiring(span(is_input[0], encoded.is_target[sources]), outputs, first.activation, class_units)

    networks = initial_networks(is_input, is_output, first.hidden, for_weights)
    networks = train(networks, genomes, wiring, expansion, training_set, for_batches)

    variance = np.ones((len(networks), max(1, encoded.classes), plain), np.float32)
    log_prior = np.zeros((encoded.classes, 1), np.float32)
    stack = ShallowEstimator(encoded, first.activation, expansion, networks, variance, log_prior)
    if not is_forward:
        for k, rows in enumerate(training_set.replicas):
            variance[k::count] = stack[k::count].measure_noise(training_set.rows[noise_sample(rows)])
        if encoded.classes:
            counts = np.bincount(encoded.labels(training_set.rows), training_set.weights, encoded.classes)
            log_prior[:, 0] = np.log(counts + 0.5)
    return stack


def noise_sample(rows: Indices) -> Indices:
    """Enough of a network's training rows to measure its errors on."""
    return rows[:: -(-len(rows) // NOISE_ROWS)]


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
    genomes: Sequence[ShallowGenome],
    wiring: Wiring,
    expansion: FeatureExpansion,
    training_set: TrainingSet,
    rng: Generator,
) -> Networks:
    """`networks` holds equally many for each genome. The genomes differ only in roles, rate and penalties."""
    each, steps = len(networks) // len(genomes), genomes[0].steps
    rates = np.repeat([genome.learning_rate for genome in genomes], each)
    decays = np.repeat([genome.weight_decay for genome in genomes], each)
    adam = Adam(networks, wiring, rates, decays, np.repeat([genome.sparsity for genome in genomes], each))
    loader, size = _BatchLoader(training_set, wiring, expansion, genomes[0], rng), training_set.batch_size
    cells = len(training_set.replicas) * size * (len(wiring.inputs) + len(wiring.outputs))
    for shares in np.split(schedule(steps), range(SHUFFLED_STEPS, steps, SHUFFLED_STEPS)):
        orders = [shuffled(rows, len(shares) * size, rng).reshape(-1, size) for rows in training_set.replicas]
        order = np.stack(orders, axis=1)
        for block in row_blocks(len(shares), cells, 500_000):
            adam.learn(loader.batches(order[block]), shares[block])
    return adam.networks()


class _BatchLoader:
    """Cuts batches. A missing output is left out of the error, and a hidden cell is still a target."""

    def __init__(
        self,
        training_set: TrainingSet,
        wiring: Wiring,
        expansion: FeatureExpansion,
        genome: ShallowGenome,
        rng: Generator,
    ) -> None:
        self.rows, self.wiring, self.expansion, self.rng = training_set.rows, wiring, expansion, rng
        self.weights = training_set.weights
        is_small = len(self.rows) * len(wiring.inputs) <= EXPANDED_CELLS
        self.x = self._inputs(self.rows) if is_small else None
        self.y = (
            self.rows[:, wiring.outputs] if len(self.rows) * len(wiring.outputs) <= EXPANDED_CELLS else None
        )
        # Picking from ready-made patterns is far quicker than drawing for every cell.
        self.noise: Floats | None = None
        self.keep: Floats | None = None
        encoded = training_set.encoded
        if genome.noise:
            is_feature = ~encoded.is_target[expansion.sources(len(encoded.owners))[wiring.inputs]]
            self.noise = rng.standard_normal((PATTERNS, len(is_feature) + 1), np.float32)
            self.noise *= np.append(genome.noise * is_feature, 0).astype(np.float32)
        if genome.dropout:
            hidden = rng.random((PATTERNS, len(encoded.schema.columns)), np.float32) < genome.dropout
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
