"""One genome as a base estimator: training its body, choosing its head, and predicting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.bundle import Bundle
from evo_core.families.causal.deep.dataset import Features, TargetScale
from evo_core.families.causal.deep.features import Binning
from evo_core.families.causal.deep.genome import Architecture, StepLayer
from evo_core.families.causal.deep.network import TrainedNetwork
from evo_core.families.causal.deep.training import TrainingSet
from evo_core.families.causal.shallow.estimator import ShallowEstimator
from evo_core.nn.neighbours import Neighbours
from evo_core.nn.step_units import Growth, StepUnits, grow
from evo_core.serialisation import pack, unpack
from evo_core.tabular.calibration import softmax
from evo_core.types import Floats, Indices, Record


@dataclass(frozen=True)
class TrainedSteps:
    binning: Binning
    units: StepUnits
    start: Floats  # (outputs,)
    is_binary: bool  # then the one output is the log odds

    def stages(self, x: Floats, ends: Sequence[int]) -> Iterator[Floats]:
        """The scores (rows, outputs) after each of these numbers of trees."""
        codes, total, done = self.binning.of(x), np.tile(self.start, (len(x), 1)), 0
        for end in ends:
            if end > done:
                total, done = total + self.units.first(end, after=done).outputs(codes), end
            yield np.hstack([0 * total, total]) if self.is_binary else total

    def scores(self, x: Floats) -> Floats:
        return next(self.stages(x, [len(self.units.tests)]))

    def to_bundle(self) -> Bundle:
        return pack(self)


def train_steps(
    genes: StepLayer, inputs: Indices, data: TrainingSet, rate: float, trees: int, rng: Generator
) -> TrainedSteps:
    is_binary = data.has_classes and data.y.shape[1] == 2
    y = np.ascontiguousarray(data.y[:, int(is_binary) :].T)
    start = np.average(y, axis=1, weights=data.weights).astype(float)
    if data.has_classes:
        shares = start.clip(1e-4, 1 - 1e-4)
        start = np.log(shares / (1 - shares) if is_binary else shares)
    binning = Binning.learn(data.x, data.levels, inputs, y, genes.smoothing)
    how = Growth(trees=trees, rate=rate, **genes.model_dump(exclude={"trees", "total_rate", "smoothing"}))
    units = grow(binning.of(data.x), y, start[:, None] + 0 * y, data.weights, data.has_classes, how, rng)
    return TrainedSteps(binning, units, start, is_binary)


Trained = TrainedNetwork | TrainedSteps | ShallowEstimator


class Head(Record):
    """What validation settles about a genome, from a few choices that need no further training."""

    stage: float = 1.0  # the share of its trees that a layer of step units keeps
    layer: int | None = None  # neighbours are sought after so many layers; None is without them
    power: float = 0.0  # their weights fall with this power of the distance
    own_weight: float = 1.0  # of the network's answer, beside theirs


@dataclass(frozen=True)
class Estimator:
    """A genome's trained bodies, which differ in their seeds. Their scores are averaged."""

    features: Features
    genome: Architecture
    head: Head
    scale: TargetScale
    calibration: Floats  # (1,) the inverse temperature, or (targets,) an offset of the scores
    bodies: Sequence[Trained] = ()
    neighbours: Neighbours | None = None  # in the layers of the first body

    @cached_property
    def _joined(self) -> Sequence[Trained]:
        """The mean of step layers on one binning is one wider layer, which is quicker."""
        layers = [body for body in self.bodies if isinstance(body, TrainedSteps)]
        if len(layers) < 2 or not all(layers[0].binning.equals(each.binning) for each in layers):
            return self.bodies
        tests = np.concatenate([each.units.tests for each in layers])
        weights = np.concatenate([each.units.weights for each in layers]) / len(layers)
        start = np.mean([each.start for each in layers], axis=0)
        return [replace(layers[0], units=StepUnits(tests, weights), start=start)]

    def predict(self, rows: Floats) -> Floats:
        """Wide rows -> probabilities (classes, rows), or encoded values (targets, rows)."""
        encoded, x = self.features.encoded, self.features.of(rows)
        scores = np.mean([scores_of(body, rows, x) for body in self._joined], axis=0)
        answers = calibrated(scores, self.calibration, bool(encoded.classes))
        if (
            self.neighbours
            and self.head.layer is not None
            and isinstance(first := self.bodies[0], TrainedNetwork)
        ):
            found = self.neighbours.nearest(first.layer(x, self.head.layer))
            answers = mixed(answers, self.neighbours.vote(*found, self.head.power), self.head.own_weight)
        if encoded.classes:
            return answers.T
        return np.asarray(
            (self.scale.decode(answers) - encoded.centres[encoded.targets]) / encoded.scales[encoded.targets]
        ).T

    def to_bundle(self) -> Bundle:
        own = pack(self, without=["features", "bodies", "neighbours"])
        parts = [body.to_bundle() for body in self.bodies] + [
            pack(each) for each in [self.neighbours] if each
        ]
        return Bundle({**own.meta, "bodies": len(self.bodies)}, own.arrays).holding("parts", parts)

    @classmethod
    def from_bundle(cls, bundle: Bundle, features: Features) -> Self:
        bare, parts = (
            unpack(cls, bundle, features=features, bodies=(), neighbours=None),
            bundle.parts("parts"),
        )
        count = bundle.meta["bodies"]
        neighbours = next((unpack(Neighbours, part) for part in parts[count:]), None)
        return replace(bare, bodies=[bare._body(part) for part in parts[:count]], neighbours=neighbours)

    def _body(self, bundle: Bundle) -> Trained:
        if self.genome.kind == "shallow":
            return unpack(ShallowEstimator, bundle, encoded=self.features.encoded)
        return (
            TrainedNetwork.from_bundle(bundle) if self.genome.kind == "deep" else unpack(TrainedSteps, bundle)
        )


def scores_of(body: Trained, wide: Floats, x: Floats) -> Floats:
    """(rows, outputs): logits, or scaled values."""
    if isinstance(body, ShallowEstimator):
        scores = body.scores(wide[:, : len(body.encoded.owners)].astype(float)).mean(axis=0)
        return np.asarray(scores + body.log_prior if body.encoded.classes else scores).T
    return body.scores(x)


def calibrated(scores: Floats, calibration: Floats, has_classes: bool) -> Floats:
    return softmax(calibration * scores.T).T if has_classes else scores + calibration


def mixed(answers: Floats, votes: tuple[Floats, Floats], own_weight: float) -> Floats:
    return np.asarray((votes[0] + own_weight * answers) / (votes[1] + own_weight))
