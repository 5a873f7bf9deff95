"""From labels and features to weights.

Captions, boxes and masks clamp nodes. The objective is J = sum over images of (log Z clamped - log Z free),
whose gradient is a difference of marginals. L-BFGS maximises it, directly or inside EM, in stages that lead
from the concave problem to the full one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evo_core.families.crf.dataset import VOID, Annotation
from evo_core.families.crf.features import Regions
from evo_core.families.crf.inference import (
    UNKNOWN,
    Clamps,
    Exclusion,
    Factor,
    Forest,
    Levels,
    NoisyOr,
    Pairwise,
    infer,
)
from evo_core.families.crf.regions import Pixels
from evo_core.families.crf.settings import CrfGenome, CrfSettings, Learning
from evo_core.lbfgs import lbfgs
from evo_core.types import Floats, Indices, Mask

Labels = list[NDArray[np.int8]]  # for each level, (nodes, classes) 1, 0 or UNKNOWN


class Example(NamedTuple):
    tree: Forest
    features: Levels  # (nodes, features)
    labels: Labels


class Parameters(NamedTuple):
    weights: Floats  # (levels, features, classes)
    biases: Floats  # (levels, classes)
    log_tables: Floats  # (levels - 1, 2, 2) for the pairwise tree; [:, 0, 0] stays 0

    def scores(self, features: Levels) -> list[Floats]:
        return [
            rows @ weights.astype(rows.dtype) + biases.astype(rows.dtype)
            for rows, weights, biases in zip(features, self.weights, self.biases, strict=True)
        ]

    def factor(self, noisy_or: NoisyOr | None) -> Factor:
        return noisy_or or Pairwise(self.log_tables)


@dataclass(frozen=True)
class Expectation:
    log_z: float
    marginals: Levels
    pairs: Floats  # (levels - 1, 2, 2); zeros for noisy-OR, which has nothing to learn
    converged: int  # trees

    def at(self, scores: Levels, log_tables: Floats) -> float:
        """The expected log weight of a labelling, without the terms that have no parameter."""
        linear = sum((q * s).sum(dtype=float) for q, s in zip(self.marginals, scores, strict=True))
        return float(linear + (self.pairs * log_tables).sum())


class Batch:
    """Images that are inferred together. Each inference starts from the last one's messages."""

    def __init__(self, examples: Sequence[Example], weight: float) -> None:
        trees, features, labels = zip(*examples, strict=True)
        self.forest, self.weight = Forest.joined(trees), weight
        self.features = [np.concatenate(level) for level in zip(*features, strict=True)]
        self.labels = [np.concatenate(level) for level in zip(*labels, strict=True)]
        # A class that is off throughout an image adds only a constant to the clamped log Z. So the clamped
        # pass keeps just the few columns that each image needs, which makes it several times cheaper.
        needed = np.array([np.concatenate(each).any(axis=0) for each in labels])  # (images, classes)
        columns = np.argsort(~needed, axis=1, kind="stable")[:, : max(1, needed.sum(axis=1).max())]
        self._kept = [
            columns[owners] + needed.shape[1] * np.arange(len(owners))[:, None]
            for owners in self.forest.owners
        ]
        self._clamps = Clamps.of([y.take(kept) for y, kept in zip(self.labels, self._kept, strict=True)])
        self._left_out = (needed.shape[1] - columns.shape[1]) * sum(self.forest.sizes[:-1])  # inner nodes
        self._odds: dict[bool, Floats | None] = {}

    def free(self, factor: Factor, exclusion: Exclusion, scores: Levels) -> Expectation:
        return self._expect(factor, exclusion, scores, None)

    def clamped(self, factor: Factor, exclusion: Exclusion, scores: Levels) -> Expectation:
        narrow = [level.take(kept) for level, kept in zip(scores, self._kept, strict=True)]
        found = self._expect(factor, exclusion, narrow, self._clamps)
        marginals = [np.zeros_like(level) for level in scores]
        for wide, kept, values in zip(marginals, self._kept, found.marginals, strict=True):
            wide.ravel()[kept] = values
        silence = self._left_out * np.log1p(-factor.leak) if isinstance(factor, NoisyOr) else 0.0
        return replace(found, log_z=found.log_z + silence, marginals=marginals)

    def _expect(
        self, factor: Factor, exclusion: Exclusion, scores: Levels, clamps: Clamps | None
    ) -> Expectation:
        posterior = infer(self.forest, factor, exclusion, scores, clamps, self._odds.get(clamps is None))
        self._odds[clamps is None], beliefs = posterior.odds, posterior.beliefs
        pairs: Floats = np.zeros((len(scores) - 1, 2, 2))
        if isinstance(factor, Pairwise):
            pairs = beliefs.pair_counts(self.forest)
            pairs[:, 0, 0] = 0
        return Expectation(beliefs.log_z, beliefs.marginals, pairs, int(posterior.converged.sum()))


@dataclass(frozen=True)
class Likelihood:
    batches: Sequence[Batch]
    noisy_or: NoisyOr | None  # None is the pairwise tree
    exclusion: Exclusion

    def expectations(self, parameters: Parameters) -> list[Expectation]:
        """The E step."""
        factor = parameters.factor(self.noisy_or)
        return [b.clamped(factor, self.exclusion, parameters.scores(b.features)) for b in self.batches]

    def __call__(
        self, parameters: Parameters, held: Sequence[Expectation] | None = None
    ) -> tuple[float, Parameters]:
        """J and its gradient. With expectations `held` fixed, those of EM's bound, up to a constant."""
        value, factor = 0.0, parameters.factor(self.noisy_or)
        gradient = Parameters(*map(np.zeros_like, parameters))
        for at, batch in enumerate(self.batches):
            scores = parameters.scores(batch.features)
            free = batch.free(factor, self.exclusion, scores)
            clamped = held[at] if held else batch.clamped(factor, self.exclusion, scores)
            first = clamped.at(scores, parameters.log_tables) if held else clamped.log_z
            value += batch.weight * (first - free.log_z)
            gradient.log_tables[:] += batch.weight * (clamped.pairs - free.pairs)
            for level, features in enumerate(batch.features):
                excess = batch.weight * (clamped.marginals[level] - free.marginals[level])
                gradient.weights[level] += features.T @ excess
                gradient.biases[level] += excess.sum(axis=0)
        return value, gradient


def node_labels(annotation: Annotation, tree: Forest, leaf_of: Indices) -> Labels:
    """What a caption, boxes or a mask say of each region of an image."""
    count, classes = tree.sizes[-1], len(annotation.present)
    possible = np.tile(annotation.present, (count, 1))  # (leaves, classes)
    certain = np.zeros_like(possible)
    boxes = []
    if annotation.mask is not None:
        votes = leaf_votes(annotation.mask, leaf_of, classes)
        known = votes.any(axis=1)  # a leaf of void pixels alone may be of any class in the image
        possible[known] = certain[known] = votes[known].argmax(axis=1)[:, None] == 1 + np.arange(classes)
    else:
        boxes = [(int(box[0]), _touched(box[1:], leaf_of, count)) for box in annotation.boxes]
        possible[:, [place for place, _ in boxes]] = False
        for place, touched in boxes:
            possible[:, place] |= touched
    counts = zip(tree.sum_leaves(certain * 1.0), tree.sum_leaves(possible * 1.0), strict=True)
    labels = [np.where(on > 0, 1, np.where(may > 0, UNKNOWN, 0)).astype(np.int8) for on, may in counts]
    for place, touched in boxes:
        for level, inside in zip(labels, tree.sum_leaves(touched * 1.0), strict=True):
            level[inside == touched.sum(), place] = 1  # the regions that hold the whole box
    labels[0][0] = annotation.present  # also a class that is too small to win any leaf
    return labels


def leaf_votes(mask: Pixels, leaf_of: Indices, classes: int) -> Indices:
    """(leaves, 1 + classes) how many pixels have each code. Void ones have no vote."""
    known, codes = mask != VOID, 1 + classes
    cells = leaf_of[known] * codes + mask[known]
    return np.bincount(cells, minlength=(leaf_of.max() + 1) * codes).reshape(-1, codes)


def _touched(box: Floats, leaf_of: Indices, count: int) -> Mask:
    """(leaves,) A box always touches at least one pixel."""
    size = np.array(leaf_of.shape[::-1])
    left, top = start = np.minimum(np.floor(box[:2] * size + 1e-6), size - 1).astype(int)
    right, bottom = np.maximum(np.ceil(box[2:] * size - 1e-6).astype(int), start + 1)
    return np.bincount(leaf_of[top:bottom, left:right].ravel(), minlength=count) > 0


STEPS_IN_M = 10
# Biases and tables are held near their start, or a class that is never on would send them to infinity.
OFFSET_PENALTY = 0.1
HESSIAN = 0.005  # a typical p (1 - p) of a node, for scaling the steps


class Ascent:
    """The parameters as one vector, scaled so that J curves about equally in every direction."""

    def __init__(self, likelihood: Likelihood, origin: Parameters, l2: float, shared: bool) -> None:
        self.likelihood, self.origin = likelihood, origin
        levels, features, classes = origin.weights.shape
        squares, nodes = np.zeros((levels, features, 1)), np.zeros((levels, 1))
        for batch in likelihood.batches:
            for level, rows in enumerate(batch.features):
                squares[level, :, 0] += batch.weight * np.einsum("nf,nf->f", rows, rows)
                nodes[level] += batch.weight * len(rows)
        if shared:
            squares = squares.sum(axis=0, keepdims=True)
        learned = np.ones_like(origin.log_tables) * [[0, 1], [1, 1]]
        self._penalties = (l2, OFFSET_PENALTY, OFFSET_PENALTY)
        self._scales = (
            np.repeat((l2 + HESSIAN * squares) ** -0.5, classes, axis=2),
            np.repeat((OFFSET_PENALTY + HESSIAN * nodes) ** -0.5, classes, axis=1),
            learned * (OFFSET_PENALTY + HESSIAN * classes * nodes[1:, :, None]) ** -0.5,
        )

    def run(self, start: Parameters, steps: int, learning: Learning) -> Parameters:
        vector = self.pack(start)
        if learning == "gradient":
            return self.unpack(self._maximise(vector, steps, None))
        for done in range(0, steps, STEPS_IN_M):
            held = self.likelihood.expectations(self.unpack(vector))
            vector = self._maximise(vector, min(STEPS_IN_M, steps - done), held)
        return self.unpack(vector)

    def pack(self, parameters: Parameters) -> Floats:
        parts = [
            np.divide((part - origin)[: len(scale)], scale, out=np.zeros_like(scale), where=scale > 0)
            for part, origin, scale in zip(parameters, self.origin, self._scales, strict=True)
        ]
        return np.concatenate([part.ravel() for part in parts])

    def unpack(self, vector: Floats) -> Parameters:
        return Parameters(
            *(origin + move for origin, move in zip(self.origin, self._moves(vector), strict=True))
        )

    def loss(self, vector: Floats, held: Sequence[Expectation] | None = None) -> tuple[float, Floats]:
        """Minus the penalised J, and its gradient."""
        value, gradient = self.likelihood(self.unpack(vector), held)
        scaled = []
        for move, part, penalty, scale in zip(
            self._moves(vector), gradient, self._penalties, self._scales, strict=True
        ):
            value -= penalty / 2 * float(np.square(move).sum())
            summed = part.sum(axis=0, keepdims=True) if len(move) < len(part) else part  # shared weights
            scaled.append(((penalty * move - summed) * scale).ravel())
        return -value, np.concatenate(scaled)

    def _moves(self, vector: Floats) -> list[Floats]:
        parts = np.split(vector, np.cumsum([scale.size for scale in self._scales[:-1]]))
        return [part.reshape(scale.shape) * scale for part, scale in zip(parts, self._scales, strict=True)]

    def _maximise(self, vector: Floats, steps: int, held: Sequence[Expectation] | None) -> Floats:
        return lbfgs(lambda at: self.loss(at, held), vector, maxiter=steps, maxfun=2 * steps, ftol=1e-5)


BATCH_PAIRS = 100_000  # of a node and a class; more no longer fit the processor's cache
MESSAGE_TOLERANCE = 1e-3  # of the messages during training
FIRST_ROUNDS, LATER_ROUNDS = 15, 4  # messages carry over from step to step, so later ones need few


def train(seen: Sequence[tuple[Regions, Annotation]], genome: CrfGenome, settings: CrfSettings) -> Parameters:
    """First the images with masks, then the others too, and at last with the classes competing."""
    masked, weak = list[Example](), list[Example]()
    for (leaf_of, tree, features), annotation in seen:
        example = Example(tree, features, node_labels(annotation, tree, leaf_of))
        (weak if annotation.mask is None else masked).append(example)
    parameters = origin = _origin([*masked, *weak], genome)
    batches = list[Batch]()

    def ascend(exclusion: Exclusion, steps: int) -> Parameters:
        likelihood = Likelihood(batches, genome.noisy_or, exclusion)
        ascent = Ascent(likelihood, origin, genome.l2, genome.shared_weights)
        return ascent.run(parameters, steps, settings.learning)

    for examples, weight in ((masked, 1.0), (weak, genome.weak_weight)):
        if examples:
            batches += _batches(examples, weight)
            parameters = ascend(Exclusion(1), settings.steps)
    if genome.overlap < 1:
        # Settle the messages first, or the line search would take their drift for a slope.
        Likelihood(batches, genome.noisy_or, Exclusion(genome.overlap, MESSAGE_TOLERANCE, FIRST_ROUNDS))(
            parameters
        )
        parameters = ascend(
            Exclusion(genome.overlap, MESSAGE_TOLERANCE, LATER_ROUNDS), max(1, settings.steps // 3)
        )
    return parameters


def _origin(examples: Sequence[Example], genome: CrfGenome) -> Parameters:
    """With biases at zero, some leaf would switch every root on, and captions would have no gradient."""
    first = examples[0]
    levels, classes = len(first.features), first.labels[0].shape[1]
    biases, log_tables = np.zeros((levels, classes)), np.zeros((levels - 1, 2, 2))
    if genome.noisy_or:
        biases[-1] = -np.log(np.mean([example.tree.sizes[-1] for example in examples]))
    else:
        # A parent that is off nearly forbids its children, and one that is on pays for leaving them free.
        biases[:], log_tables[:, 0, 1] = -2, -4
    return Parameters(np.zeros((levels, first.features[0].shape[1], classes)), biases, log_tables)


def _batches(examples: Sequence[Example], weight: float) -> list[Batch]:
    """Images with about as many classes go together, which keeps the clamped pass narrow."""
    ordered = sorted(examples, key=lambda example: np.count_nonzero(example.labels[0]))
    size = max(1, BATCH_PAIRS // sum(level.size for level in ordered[0].labels))
    return [Batch(ordered[at : at + size], weight) for at in range(0, len(ordered), size)]
