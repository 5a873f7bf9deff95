"""Trained shallow networks: their extra inputs, and inference.

Inference treats a network's outputs as a noise model of the known cells, so missing outputs drop out.
Arrays of cells are (units, rows), or (networks, units, rows).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evo_core.batches import row_blocks
from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema, with_indicators
from evo_core.data.summaries import without_rare
from evo_core.errors import counted
from evo_core.learners.interface import Predictor
from evo_core.learners.rows import FeatureRows
from evo_core.learners.tensors import TensorRows
from evo_core.nn.activations import ACTIVATIONS, Activation
from evo_core.nn.stack import Networks
from evo_core.onnx_graph import Tensor
from evo_core.plots import Layer
from evo_core.serialisation import pack
from evo_core.types import Floats, Indices, Mask

BINS = 6
TAIL_ZOOM = 100  # a tail is linear over a hundredth of the range, and logarithmic from there on

LEAST_SHARE = 0.02  # no category is taken to be rarer than this
DESCENT_STEPS = 20

POOLED_ROWS = 10  # a class's variances are shrunk toward the pooled ones by this many rows
LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class FeatureExpansion:
    """Extra input units that a genome may ask for. They belong to a column, and are inputs when it is.

    An *indicator* is 1 where its column is missing. A numeric column's *bins* are ramps between its
    quantiles, with which one hidden layer learns steps and kinks (Gorishniy, Rubachev and Babenko, 2022).
    They come with two *tails*, the logarithm of the distance from each end of the column's range, where
    rows are few and functions often steep.
    """

    watched: Indices  # (indicators,) the unit whose missing values each one marks
    binned: Indices  # (bins,) the unit that each ramp reads
    ramps: Floats  # (3, bins): where it starts, its slope, and its mean
    tailed: Indices
    tails: Floats  # like `ramps`

    @classmethod
    def learn(cls, encoded: EncodedSchema, rows: Floats, indicators: bool, bins: bool) -> Self:
        """The extra units that the genes ask for and these encoded training rows allow."""
        rows = rows[:: max(1, len(rows) // 20_000)]
        watched = encoded.indicator_units(rows if indicators else rows[:0])
        ramps, tails = [], []
        for unit in np.flatnonzero(~encoded.is_category & ~encoded.is_target & bins):
            known = rows[~np.isnan(rows[:, unit]), unit]
            knots = without_rare(known.round(4), _knots(known))
            for start, width in zip(knots[:-1], np.diff(knots), strict=True):
                ramps.append((unit, start, 1 / width, _ramp((known - start) / width).mean()))
            if len(knots) and len(np.unique(known)) > BINS + 1:
                for start, end in (knots[[0, -1]], knots[[-1, 0]]):
                    slope = TAIL_ZOOM / (end - start)
                    tails.append((unit, start, slope, _tail((known - start) * slope).mean()))
        by_ramp, by_tail = (np.array(each, np.float32).reshape(-1, 4).T for each in (ramps, tails))
        return cls(watched, by_ramp[0].astype(np.intp), by_ramp[1:], by_tail[0].astype(np.intp), by_tail[1:])

    def sources(self, units: int) -> Indices:
        """For each unit of an expanded row, the plain unit that it comes from."""
        return np.concatenate([np.arange(units), self.watched, self.binned, self.tailed])

    def expand(self, rows: Floats) -> Floats:
        """(..., units) -> (..., units + extras). A missing value becomes 0, its mean: units are centred."""
        parts = [with_indicators(rows, self.watched)]
        for shape, read, (start, slope, mean) in (
            (_ramp, self.binned, self.ramps),
            (_tail, self.tailed, self.tails),
        ):
            if len(read):
                parts.append(shape((rows[..., read] - start) * slope) - mean)
        expanded = np.concatenate(parts, axis=-1)
        np.putmask(expanded, np.isnan(expanded), 0)
        return expanded


def _ramp(position: Floats) -> Floats:
    return np.clip(position, 0, 1)


def _tail(distance: Floats) -> Floats:
    return np.asarray(np.log1p(np.maximum(distance, -0.5)) / 2)


def _knots(known: Floats) -> Floats:
    """Quantiles; half of them are of the distinct values, so that a column of mostly zeros gets bins too."""
    distinct = np.unique(known.round(4))
    if len(distinct) < 3:
        return distinct[:0]
    if len(distinct) <= BINS + 1:
        return distinct
    even = np.repeat(distinct, max(1, len(known) // len(distinct)))
    knots = np.quantile(np.concatenate([known.round(4), even]), np.linspace(0, 1, BINS + 1), method="nearest")
    return np.unique(knots)


def drive(networks: Networks, inputs: Floats) -> Floats:
    """The hidden layer's pre-activations (networks, hidden, rows), from expanded rows (rows, units)."""
    weights = networks.weights_of(networks.is_input)
    return np.asarray(weights.mT @ inputs.T + networks.hidden_bias[:, :, None])


def respond(
    networks: Networks, activation: Activation, drive: Floats, wanted: slice
) -> tuple[Floats, Floats]:
    """The `wanted` outputs, and the hidden units' slopes. It overwrites `drive`."""
    slope = np.empty_like(drive)
    ACTIVATIONS[activation](drive, slope)
    return networks.weights[:, wanted] @ drive + networks.output_bias[:, wanted, None], slope


def log_likelihood(
    encoded: EncodedSchema, outputs: Floats, cells: Floats, heeded: Mask, variance: Floats
) -> Floats:
    """(networks, rows), up to a constant: Gaussian for a number, and the predicted share for a category."""
    count = len(cells)
    is_category = encoded.is_category[:count]
    total = np.zeros((len(outputs), cells.shape[1]), outputs.dtype)
    if (numbers := np.flatnonzero(~is_category)).size:
        noise = variance[:, numbers, None]
        surprise = np.square(outputs[:, numbers] - cells[numbers]) / noise
        # Student's t, not a plain Gaussian: one outlying cell must not outvote all the others.
        terms = -3.5 * np.log1p(surprise / 4) - 0.5 * np.log(noise)
        total += np.where(heeded[:, numbers], terms, 0).sum(axis=1)
    if (categories := np.flatnonzero(is_category)).size:
        scale, centre = (a[categories, None].astype(outputs.dtype) for a in (encoded.scales, encoded.centres))
        holds = cells[categories] * scale + centre > 0.5
        stands_alone = np.bincount(encoded.owners)[encoded.owners[categories], None] == 1
        shares = np.clip(outputs[:, categories] * scale + centre, LEAST_SHARE, 1 - LEAST_SHARE)
        terms = np.log(np.where(holds, shares, 1 - shares))
        total += np.where(heeded[:, categories] & (holds | stands_alone), terms, 0).sum(axis=1)
    return total


def explain(
    networks: Networks, activation: Activation, start: Floats, free: Mask, cells: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Forward-backward inference: the free inputs that best explain the known outputs, and the final drive.

    It minimises sum(precision (cells - outputs)²) + sum(inputs²). The second term, a standard normal prior,
    keeps inputs from running off. Each cell sets its own step size (Rprop: Riedmiller and Braun, 1993).
    """
    plain = slice(len(cells))
    movable = np.flatnonzero(free.any(axis=(0, 2)))
    w_free, w_out, free = networks.weights[:, movable], networks.weights[:, plain], free[:, movable]
    cells = np.nan_to_num(cells)
    moved, last = np.zeros((2, *free.shape), start.dtype)
    stride = 0.5 * free.astype(start.dtype)
    for _ in range(DESCENT_STEPS):
        outputs, slope = respond(networks, activation, start + w_free.mT @ moved, plain)
        slope *= w_out.mT @ (precision * (cells - outputs))
        heading = np.sign(w_free @ slope - moved)
        stride *= np.where(heading * last < 0, 0.5, 1).astype(start.dtype)
        moved += stride * heading
        last = heading
    inputs = np.zeros((len(moved), *cells.shape), start.dtype)
    inputs[:, movable] = moved
    return inputs, start + w_free.mT @ moved


@dataclass(frozen=True)
class ShallowNetworks(Predictor):
    """Networks that share an activation, a feature expansion and a direction. Their mean predicts."""

    encoded: EncodedSchema
    activation: Activation
    expansion: FeatureExpansion
    networks: Networks
    variance: Floats  # (networks, classes or 1, plain units) of each output's error
    log_prior: Floats  # (classes, 1); zeros for forward networks, which learn the prior themselves

    def __getitem__(self, which: slice | Indices) -> Self:
        return replace(self, networks=self.networks[which], variance=self.variance[which])

    @property
    def infers(self) -> bool:
        """Whether a target is an input, and so must be inferred."""
        return bool(self.networks.is_input[:, self.encoded.targets].any())

    def scores(self, rows: FeatureRows) -> Floats:
        scores = self.each_score(rows.units.astype(float)).mean(axis=0)
        return np.asarray(scores + self.log_prior if self.encoded.classes else scores).T

    def onnx(self, rows: TensorRows) -> Tensor:
        from evo_core.learners.shallow.onnx import scores_of

        return scores_of(self, rows.units)

    def layers(self) -> Sequence[Layer]:
        width = self.networks.weights.shape[2]
        return [Layer("hidden", width, [counted(width, f"{self.activation} unit")])]

    def each_score(self, rows: Floats) -> Floats:
        """Units -> (networks, classes or targets, rows). The rows' own targets are not looked at."""
        blocks = row_blocks(len(rows), sum(self.networks.weights.shape[1:]), 60_000)
        with np.errstate(all="ignore"):
            parts = [self._scores(np.where(self.encoded.is_target, np.nan, rows[block])) for block in blocks]
        return np.concatenate(parts, axis=-1)

    def _scores(self, rows: Floats) -> Floats:
        encoded, networks = self.encoded, self.networks
        start = drive(networks, self.expansion.expand(rows))
        if not self.infers:
            outputs, _ = respond(networks, self.activation, start, encoded.targets)
            return np.concatenate([-outputs, outputs], axis=1) if encoded.classes == 2 else outputs

        cells, plain = np.ascontiguousarray(rows.T), slice(rows.shape[1])
        heeded = networks.is_output[:, plain, None] & ~np.isnan(cells)
        if encoded.classes:  # try each class as the input
            likelihoods = []
            for label, code in enumerate(encoded.class_codes):
                pushed = start + networks.weights[:, encoded.targets].mT @ code[:, None]
                outputs, _ = respond(networks, self.activation, pushed, plain)
                likelihoods.append(log_likelihood(encoded, outputs, cells, heeded, self.variance[:, label]))
            scores = np.stack(likelihoods, axis=1)
            return np.asarray(scores - scores.max(axis=1, keepdims=True))

        is_free = networks.is_input[:, plain, None] & encoded.is_target[:, None]
        precision = heeded / self.variance[:, 0, :, None]
        free = np.broadcast_to(is_free, heeded.shape)
        inputs, final = explain(networks, self.activation, start, free, cells, precision)
        outputs, _ = respond(networks, self.activation, final, encoded.targets)
        return np.where(is_free[:, encoded.targets], inputs[:, encoded.targets], outputs)

    def measure_noise(self, rows: Floats) -> Floats:
        """What `variance` should be, from the errors on training rows."""
        encoded, plain = self.encoded, slice(rows.shape[1])
        labels = encoded.labels(rows) if encoded.classes else np.zeros(len(rows), np.intp)
        membership = (labels[:, None] == np.arange(max(1, encoded.classes))).astype(np.float32)
        start = drive(self.networks, self.expansion.expand(rows))
        errors = np.square(respond(self.networks, self.activation, start, plain)[0] - rows.T)
        sums = np.where(np.isnan(rows.T), 0, errors) @ membership  # (networks, units, classes)
        counts = (~np.isnan(rows.T)).astype(np.float32) @ membership
        pooled = (sums.sum(axis=2, keepdims=True) + 1) / (counts.sum(axis=1, keepdims=True) + 1)
        return np.asarray(((sums + POOLED_ROWS * pooled) / (counts + POOLED_ROWS) + LEAST_VARIANCE).mT)

    def to_bundle(self) -> Bundle:
        return pack(self, without=["encoded"])
