"""J = sum over images of (log Z clamped - log Z free), and its gradient, a difference of marginals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evo_core.families.crf.inference.exact import Clamps
from evo_core.families.crf.inference.factors import Factor, NoisyOr, Pairwise
from evo_core.families.crf.inference.forest import Forest, Levels
from evo_core.families.crf.inference.loopy import Exclusion, infer
from evo_core.types import Floats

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
    """Images that are inferred together. It remembers the messages, since the next weights will be close."""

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
