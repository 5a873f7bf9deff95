"""Training a deep causal network: batches, gradients, and the loop."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from evo_core.batches import shuffled
from evo_core.learners.interface import Course
from evo_core.learners.network.embedding import MOST_ONE_HOT, Embedding
from evo_core.learners.network.genes import DeepGenes
from evo_core.learners.network.predictor import DeepNetwork, Evidence
from evo_core.learners.roles import INPUT
from evo_core.learners.rows import TrainingSet
from evo_core.nn.backprop import Backprop
from evo_core.nn.layers import Layer, Network, packed
from evo_core.nn.optimiser import Optimiser, Schedule, Soap
from evo_core.types import Floats, Indices

EMBEDDING_RATE = 0.02  # Adam's, for the table of categories and the logarithms of the input scales
EXPANDED_CELLS = 20_000_000  # a table up to this size is embedded once, and a larger one batch by batch
SHUFFLED_STEPS = 1024  # whose rows are drawn at a time
PATTERNS, SPARE_DRAWS = 1024, 2**16  # picking from ready-made masks is far quicker than drawing each
CANDIDATES = 24  # values that are tried for a numeric target on the input side
SAMPLED_ROWS = 2048
RESTART_STEPS = 20  # of warm-up: Adam's first steps are large enough to wreck a trained network


def train_network(
    genes: DeepGenes, data: TrainingSet, steps: int, course: Course, rng: Generator
) -> DeepNetwork:
    """Take `steps` steps. A network that goes on warms up anew, to a rate that suits what is left."""
    loader = BatchLoader(genes, data, course.start, rng)
    training = Training(genes, loader, course.start, rng)
    rate, left = genes.learning_rate * course.rate_share, course.rate_share**2
    warm_up = RESTART_STEPS if course.start else 1
    schedule = Schedule(steps, rate, 2 * genes.weight_decay * left / (genes.learning_rate * steps), warm_up)
    shapes = [layer.weights.shape for layer in training.backprop.network.layers]
    parameters, size = training.backprop.parameters, genes.batch_size
    if genes.optimiser == "soap":
        optimiser: Optimiser = Soap(parameters, shapes, schedule, size)
    else:
        optimiser = Optimiser(parameters, sum(a * b for a, b in shapes), schedule, size)
    input_schedule = Schedule(steps, EMBEDDING_RATE * course.rate_share, 0, warm_up)
    of_inputs = Optimiser(training.input_parameters, 0, input_schedule, size)
    for batch in loader.batches(steps):
        gradient, input_gradient = training.gradients(batch)
        optimiser.step(gradient)
        if training.learns_inputs:
            of_inputs.step(input_gradient)
    return training.trained()


@dataclass(frozen=True)
class Batch:
    units: Floats  # (rows, fixed input units)
    entries: Indices  # (rows, listed features)
    causes: Floats  # (rows, input targets)
    wanted: Floats  # (rows, output units)
    weights: Floats | None  # broadcasts to `wanted`
    masks: list[Floats | None]  # dropout's, for each hidden layer


class BatchLoader:
    """Rows without a label make up half of each batch, if the network has features among its outputs."""

    def __init__(
        self, genes: DeepGenes, data: TrainingSet, start: DeepNetwork | None, rng: Generator
    ) -> None:
        self.genes, self.data, self.rng, levels = genes, data, rng, data.layout.levels
        self.is_cause = np.resize([side == INPUT for side in data.sides], data.y.shape[1])
        is_forward = not self.is_cause.any()
        inputs = data.inputs[(levels[data.inputs] <= MOST_ONE_HOT) | bool(genes.category_width)]
        rebuilt = data.inputs if genes.reconstruction and is_forward else data.inputs[:0]
        learns_more = is_forward and len(data.outputs) + len(rebuilt) and len(data.unlabelled)
        self.x = np.vstack([data.x, data.unlabelled]) if learns_more else data.x
        self.embedding = (
            start.embedding
            if start
            else Embedding.learn(self.x, levels, inputs, genes.embedding, genes.resolution, rng)
        )
        self.explained = (
            start.evidence.explained
            if start and start.evidence
            else Embedding.learn(self.x, levels, np.union1d(data.outputs, rebuilt), "none", 0, rng)
        )
        self.feature_outputs = self.explained.sources[: self.explained.indicators.start]
        self._is_rebuilt = np.isin(self.feature_outputs, rebuilt)

        y = np.pad(data.y, [(0, len(self.x) - len(data.y)), (0, 0)], constant_values=np.nan)
        self.causes, self.effects = (np.ascontiguousarray(y[:, m]) for m in (self.is_cause, ~self.is_cause))
        self._weights = (
            None if data.weights is None else np.append(data.weights, np.ones(len(y) - len(data.y)))
        )
        is_small = len(self.x) * len(self.embedding.sources) <= EXPANDED_CELLS
        self._units = self.embedding.fixed(self.x) if is_small else None
        self._entries = self.embedding.looked_up(self.x)
        self._kept = (rng.random((PATTERNS, self.x.shape[1]), np.float32) >= genes.cell_dropout).astype(
            np.float32
        )
        self._kept_units = self._kept.take(self.embedding.sources, axis=1) if genes.cell_dropout else None
        self._draws = [self._dropout_draws(layer.width, layer.dropout) for layer in genes.layers]

    def _dropout_draws(self, width: int, share: float) -> Floats | None:
        if not share:
            return None
        kept = self.rng.random(self.genes.batch_size * width + SPARE_DRAWS, np.float32) >= share
        return np.asarray(kept / np.float32(1 - share))

    def batches(self, steps: int) -> Iterator[Batch]:
        size, labelled = self.genes.batch_size, len(self.data.y)
        groups = [rows for rows in np.split(np.arange(len(self.x)), [labelled]) if len(rows)]
        sizes = [size] if len(groups) == 1 else [size - size // 2, size // 2]
        for done in range(0, steps, SHUFFLED_STEPS):
            count = min(SHUFFLED_STEPS, steps - done)
            orders = [
                shuffled(rows, count * n, self.rng).reshape(count, n)
                for rows, n in zip(groups, sizes, strict=True)
            ]
            yield from map(self.batch, np.hstack(orders))

    def batch(self, rows: Indices) -> Batch:
        units = self.embedding.fixed(self.x[rows]) if self._units is None else self._units.take(rows, axis=0)
        entries, wanted = self._entries.take(rows, axis=0), self.effects.take(rows, axis=0)
        weights = None if self._weights is None else self._weights.take(rows)[:, None].astype(np.float32)
        patterns = np.zeros(len(rows), np.intp)
        if self._kept_units is not None:
            patterns = self.rng.integers(PATTERNS, size=len(rows))
            kept, marks = self._kept_units.take(patterns, axis=0), self.embedding.indicators
            units *= kept
            units[:, marks] += 1 - kept[:, marks]
            if entries.size:
                is_kept = self._kept[patterns[:, None], self.embedding.listed] > 0
                entries = np.where(is_kept, entries, self.embedding.entries[:, -1])
        if len(self.feature_outputs):
            # An input feature is an output too, but only in the rows where it is hidden.
            hidden = 1 - self._kept[patterns[:, None], self.feature_outputs]
            counted = np.where(self._is_rebuilt, self.genes.reconstruction * hidden, 1)
            counted = np.hstack([np.ones_like(wanted), counted])
            wanted = np.hstack([wanted, self.explained.as_outputs(self.x[rows])])
            weights = counted if weights is None else counted * weights
        return Batch(units, entries, self.causes.take(rows, axis=0), wanted, weights, self._masks(len(rows)))

    def _masks(self, rows: int) -> list[Floats | None]:
        masks = list[Floats | None]([None] * len(self._draws))
        for at, (draws, layer) in enumerate(zip(self._draws, self.genes.layers, strict=True)):
            if draws is not None:
                start = int(self.rng.random() * SPARE_DRAWS)
                masks[at] = draws[start : start + rows * layer.width].reshape(rows, layer.width)
        return masks


class Training:
    """A network in training, and what it learns of its inputs: their scales, and a table of categories."""

    def __init__(
        self, genes: DeepGenes, loader: BatchLoader, start: DeepNetwork | None, rng: Generator
    ) -> None:
        self._genes, self._loader, embedding = genes, loader, loader.embedding
        self._owners = np.concatenate([embedding.sources, embedding.listed.repeat(genes.category_width)])
        table = 0.05 * rng.standard_normal((embedding.entries.max(initial=-1) + 1, genes.category_width))
        arrays = [np.zeros(loader.x.shape[1], loader.x.dtype), table.astype(loader.x.dtype)]
        self.input_parameters, (self._log_scales, self._table) = packed(arrays)
        self._input_gradient, (self._of_scales, self._of_table) = packed(arrays)
        self.learns_inputs = genes.input_scales or bool(table.size)

        causes, values = loader.causes.shape[1], len(loader.feature_outputs)
        widths = [
            len(self._owners) + causes,
            *(layer.width for layer in genes.layers),
            loader.effects.shape[1] + values,
        ]
        spread = embedding.fixed(loader.x[:: -(-len(loader.x) // 512)]).var(axis=0).sum() + causes
        network = Network(
            _initial_layers(widths, max(1.0, float(spread)), loader.x.dtype, rng),
            "relu",
            [layer.activation for layer in genes.layers],
            [at for at, layer in enumerate(genes.layers) if layer.skip],
        )
        if start:
            self._table[:] = start.table
            for new, old in zip(network.layers, start.network.layers, strict=True):
                kept = len(old.bias)  # a forward network has shed its feature outputs
                new.weights[:, :kept], new.bias[:kept] = old
            # Large scales would multiply the next steps too, so they go into the weights.
            network.layers[0].weights[: len(start.scales)] *= start.scales[:, None]
        self.backprop = Backprop(network, genes.batch_size, bool(loader.data.classes), values)

    def gradients(self, batch: Batch) -> tuple[Floats, Floats]:
        """By the network's parameters and by `input_parameters`, summed over the rows."""
        x, fixed, count = batch.units, batch.units.shape[1], len(self._owners)
        if batch.entries.size or batch.causes.size:
            x = np.hstack([x, self._table[batch.entries].reshape(len(x), count - fixed), batch.causes])
        scales = self._scales()
        if self._genes.input_scales:
            x[:, :count] *= scales
        gradient = self.backprop.gradient(x, batch.wanted, batch.masks, batch.weights)

        weights = self.backprop.network.layers[0].weights[:count]
        if self._genes.input_scales:  # scaling a unit is scaling its weights
            by_unit = np.einsum("ij,ij->i", weights, self.backprop.gradients[0].weights[:count])
            self._of_scales[:] = np.bincount(self._owners, by_unit, len(self._of_scales))
        if batch.entries.size:
            by_cell, width = (
                self.backprop.deltas[0] @ weights[fixed:].T * scales[fixed:],
                self._table.shape[1],
            )
            self._of_table[:] = 0
            np.add.at(
                self._of_table.ravel(),
                (batch.entries[..., None] * width + np.arange(width)).ravel(),
                by_cell.ravel(),
            )
        return gradient, self._input_gradient

    def _scales(self) -> Floats:
        return np.exp(self._log_scales).take(self._owners)

    def trained(self) -> DeepNetwork:
        loader, network, data = self._loader, self.backprop.network, self._loader.data
        trained = DeepNetwork(loader.embedding, self._table, self._scales(), network, bool(data.classes))
        if not loader.is_cause.any():  # the feature outputs have done their work
            last = network.layers[-1].only(range(data.y.shape[1]))
            return replace(trained, network=replace(network, layers=[*network.layers[:-1], last]))
        sample = slice(None, None, -(-len(data.x) // SAMPLED_ROWS))
        x, causes = data.x[sample], loader.causes[sample]
        outputs = network.outputs(np.hstack([trained.inputs(x), causes]))[:, loader.effects.shape[1] :]
        errors = np.square(outputs - loader.explained.as_outputs(x))
        variance = (np.nansum(errors, axis=0) + 1) / ((~np.isnan(errors)).sum(axis=0) + 1)
        if data.classes:
            counts = np.bincount(data.y.argmax(axis=1), data.weights, data.y.shape[1])
            candidates: Floats = np.eye(len(counts))
            log_prior = np.log(counts + 0.5)
        else:
            places = ((np.arange(CANDIDATES) + 0.5) * len(causes) / CANDIDATES).astype(np.intp)
            candidates, log_prior = causes[causes[:, 0].argsort(kind="stable")[places]], np.zeros(CANDIDATES)
        return replace(
            trained, evidence=Evidence(loader.explained, loader.is_cause, candidates, log_prior, variance)
        )


def _initial_layers(
    widths: list[int], spread: float, dtype: np.dtype[np.floating], rng: Generator
) -> list[Layer]:
    """Units start with a variance near 1, and outputs near 0. `spread` is the inputs' total variance."""
    deviations = [spread**-0.5, *(width**-0.5 for width in widths[1:-2]), 0.3 * widths[-2] ** -0.5]
    layers = [
        Layer((deviation * rng.standard_normal(shape)).astype(dtype), np.zeros(shape[1], dtype))
        for shape, deviation in zip(pairwise(widths), deviations, strict=True)
    ]
    layers[0].bias[:] = rng.uniform(-0.5, 0.5, widths[1])
    return layers
