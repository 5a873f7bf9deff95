"""A text's score: a linear model on each view of it, stacked.

An n-gram is trusted the more, the more it tells alone, as in Wang and Manning's (2012) NBSVM.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from evo_core.data.privacy import LEAST_ROWS
from evo_core.data.texts import Texts
from evo_core.errors import UserError
from evo_core.features.fitted import Fitted
from evo_core.features.formulas import Text
from evo_core.features.ngrams import BITS, VIEWS, View, hash_ngrams, word_spans
from evo_core.features.scores import Problem
from evo_core.features.source import Sample, Source
from evo_core.io.limits import MAX_TEXT_CHARACTERS
from evo_core.onnx_graph import Tensor
from evo_core.types import Floats, Indices

MOST_COEFFICIENTS = 2_000_000  # of a view; the commonest n-grams stay
MOST_WORDS = 200  # that an explanation tries
_LENGTH_POWER = 0.75  # 1 would make every text a unit vector, and lose that a long one says more
_VARIANCE = {True: 4.0, False: 0.5}  # of a typical coefficient: for classes, and for standardised numbers
_BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class TextScore(Fitted):
    """The n-grams of all views end to end, in the order of their buckets. Each was in five rows or more."""

    column: int
    views: tuple[View, ...]
    buckets: NDArray[np.int32]  # sorted; the view's number is above the bucket's bits
    rarities: Floats  # (buckets,) inverse document frequencies
    coefficients: Floats  # (buckets, outputs)
    intercepts: Floats

    @classmethod
    def fit(cls, formula: Text, source: Source, sample: Sample) -> tuple[Self, Floats]:
        column, problem = source.indices[formula.column], Problem.of(source, sample)
        views = VIEWS[:1] if formula.only_words else VIEWS
        buckets, rarities, members, stretch = [], [], [], 1.0
        for number, view in enumerate(views):
            grams = _ngrams(source, column, view)[sample.rows]
            counts = np.bincount(grams.indices, minlength=1 << BITS)
            kept = np.flatnonzero(counts >= LEAST_ROWS)
            kept = np.sort(
                kept[np.argsort(-counts[kept], kind="stable")[: MOST_COEFFICIENTS // source.width]]
            )
            buckets.append(kept + (number << BITS))
            rarities.append((1 + np.log(len(sample.rows) / counts[kept])).astype(np.float32))
            present = grams[:, kept].astype(np.float32)
            x = _weighted(present, rarities[-1])
            size = float(np.sqrt(x.data @ x.data / len(sample.rows))) or 1.0
            if not number:  # how noisy the target is shows in any view, and the words are cheap
                stretch = problem.best_stretch(x, partial(_scales, present, problem, size))
            members.append(problem.member(x, partial(_scales, present, problem, size / stretch)))
        factors, intercepts, scores = problem.stack(members)
        coefficients = np.vstack([each.coefficients * f for each, f in zip(members, factors, strict=True)])
        arrays = (
            np.concatenate(buckets).astype(np.int32),
            np.concatenate(rarities),
            coefficients.astype(np.float32),
        )
        return cls(str(formula), column, views, *arrays, intercepts), scores

    @property
    def width(self) -> int:
        return len(self.intercepts)

    def transform(self, values: Floats, texts: Texts) -> Floats:
        return self._of_strings(texts.strings(self.column))

    def on(self, source: Source, rows: Indices) -> Floats:
        return self._of_ngrams([_ngrams(source, self.column, view)[rows] for view in self.views])

    def word_contributions(self, text: str) -> list[tuple[str, Floats]]:
        """Each different word of a text, with what the score (width,) loses if the word is left out."""
        text, spans = text[:MAX_TEXT_CHARACTERS], defaultdict[str, list[int]](list)
        for start, stop in word_spans(text):
            spans[text[start:stop]] += [start, stop]
        words = list(spans)[:MOST_WORDS]
        scores = self._of_strings([text, *(_without(text, spans[word]) for word in words)])
        return list(zip(words, scores[0] - scores[1:], strict=True))

    def onnx(self, values: Tensor) -> Tensor:
        raise UserError(
            f"Standard ONNX operators cannot express {self.spelling}, a column of the kind `text`."
        )

    def _of_strings(self, strings: list[str]) -> Floats:
        blocks = [
            strings[start : start + _BLOCK_ROWS] for start in range(0, max(1, len(strings)), _BLOCK_ROWS)
        ]
        return np.vstack(
            [self._of_ngrams([hash_ngrams(each, view) for view in self.views]) for each in blocks]
        )

    def _of_ngrams(self, views: list[csr_array]) -> Floats:
        count = views[0].shape[0]
        scores = np.tile(self.intercepts, (count, 1))
        for number, grams in enumerate(views if len(self.buckets) else []):
            wanted = grams.indices.astype(np.int32) + (number << BITS)
            places = self.buckets.searchsorted(wanted) % len(self.buckets)
            present = (self.buckets[places] == wanted).astype(np.float32)
            x = _weighted(
                csr_array((present, places, grams.indptr), shape=(count, len(self.buckets))), self.rarities
            )
            scores += x @ self.coefficients
        return scores.astype(np.float32)


def _without(text: str, cuts: list[int]) -> str:
    return "".join(text[start:stop] for start, stop in zip([0, *cuts[1::2]], [*cuts[::2], None], strict=True))


def _ngrams(source: Source, column: int, view: View) -> csr_array:
    return source.remembered((column, view), lambda: hash_ngrams(source.texts.strings(column), view))


def _weighted(present: csr_array, rarities: Floats) -> csr_array:
    """TF-IDF, where the term frequency is 0 or 1."""
    cells, lengths = present.data * rarities[present.indices], np.diff(present.indptr)
    squares = np.zeros(len(lengths), np.float32)
    squares[lengths > 0] = np.add.reduceat(cells**2, present.indptr[:-1][lengths > 0])
    cells /= np.repeat(np.maximum(squares, 1) ** np.float32(_LENGTH_POWER / 2), lengths)
    return csr_array((cells, present.indices, present.indptr), shape=present.shape)


def _scales(present: csr_array, problem: Problem, size: float, y: Floats) -> Floats:
    """Each n-gram's prior deviation in each fold: the root of how far it moves the target's mean there."""
    totals, sums = present.T @ problem.weights, present.T @ (problem.weights * y)
    if problem.has_classes:
        mean = (sums.sum(axis=0) + 0.5) / (totals.sum(axis=0) + 1)
        shifts = np.log((sums / mean + 2) / (np.maximum(totals - sums, 0) / np.maximum(1 - mean, 1e-6) + 2))
    else:
        shifts = (sums - totals * sums.sum(axis=0) / (totals.sum(axis=0) + 1e-9)) / (totals + 2)
    variances = np.abs(shifts)
    typical = (variances * totals).sum(axis=0) / (totals.sum(axis=0) + 1e-9) + 1e-9
    return np.asarray(np.sqrt(_VARIANCE[problem.has_classes] * variances / typical) / size, np.float32)
