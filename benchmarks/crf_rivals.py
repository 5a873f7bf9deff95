"""Simpler models on the field's own features, for `benchmarks.crf`. None uses the field's inference."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from evo_core.families.crf.dataset import Annotation
from evo_core.families.crf.features import Regions
from evo_core.families.crf.field import Labelling
from evo_core.families.crf.learning import leaf_votes
from evo_core.types import Floats, Indices

Seen = Sequence[tuple[Regions, Annotation]]
Labeller = Callable[[Sequence[Regions]], list[Labelling]]

MIL_STEPS = 60


def per_leaf(seen: Seen, l2: float) -> Labeller:
    """Multinomial regression on the leaves of masks. An image has a class as surely as its surest leaf."""
    classes = len(seen[0][1].present)
    model = LogisticRegression(C=1 / l2, max_iter=300, tol=1e-5).fit(*_labelled_leaves(seen))

    def label(image: Regions) -> Labelling:
        chances = np.zeros((image.tree.sizes[-1], classes))
        chances[:, model.classes_] = model.predict_proba(image.features[-1])
        return _labelling(image, chances.max(axis=0), chances)

    return lambda images: [label(image) for image in images]


def root_only(seen: Seen, l2: float) -> Labeller:
    """A regression for each class on whole images. All pixels get the likeliest class."""
    rows, present = np.concatenate([r.features[0] for r, _ in seen]), np.array([a.present for _, a in seen])
    weights, biases = np.zeros((rows.shape[1], present.shape[1])), np.full(present.shape[1], -30.0)
    for place in np.flatnonzero(present.any(axis=0) & ~present.all(axis=0)):
        model = LogisticRegression(C=1 / l2, max_iter=300).fit(rows, present[:, place])
        weights[:, place], biases[place] = model.coef_[0], model.intercept_[0]

    def label(image: Regions) -> Labelling:
        chances = expit(image.features[0] @ weights + biases)
        return _labelling(image, chances[0], chances[image.tree.owners[-1]])

    return lambda images: [label(image) for image in images]


def multiple_instance(seen: Seen, l2: float) -> Labeller:
    """Leaves are independent, and an image has a class if any leaf has. Masks label single leaves."""
    classes, bags = len(seen[0][1].present), [(r, a) for r, a in seen if a.mask is None]
    leaves, truth = _labelled_leaves(seen)
    targets = np.eye(classes, dtype=np.float32)[truth]
    rows = np.concatenate([leaves, *(r.features[-1] for r, _ in bags)])
    rows = np.c_[rows, np.ones(len(rows), np.float32)]
    sizes = np.array([r.tree.sizes[-1] for r, _ in bags], np.intp)
    present = np.array([a.present for _, a in bags], bool).reshape(-1, classes)
    start = np.float32(-np.log(seen[0][0].tree.sizes[-1]))
    scale = (l2 + 0.005 * np.square(rows).sum(axis=0, dtype=float))[:, None] ** -0.5

    def loss(vector: Floats, with_bags: bool) -> tuple[float, Floats]:
        weights, used = vector.reshape(-1, classes) * scale, rows if with_bags else rows[: len(leaves)]
        scores = used @ weights.astype(np.float32) + start
        costs, slopes = _softplus(scores), expit(scores)  # -log P(a leaf is off), and its derivative
        value = (costs[: len(leaves)] - targets * scores[: len(leaves)]).sum(dtype=float)
        slopes[: len(leaves)] -= targets
        if with_bags:
            silence = np.add.reduceat(costs[len(leaves) :], np.cumsum(sizes) - sizes, dtype=float) + 1e-12
            fires = -np.expm1(-silence)
            value += np.where(present, -np.log(fires), silence).sum()
            slopes[len(leaves) :] *= np.repeat(np.where(present, 1 - 1 / fires, 1), sizes, axis=0)
        return value + l2 / 2 * np.square(weights).sum(), ((used.T @ slopes + l2 * weights) * scale).ravel()

    vector = np.zeros(rows.shape[1] * classes)
    for with_bags in [False] * bool(len(leaves)) + [True] * bool(bags):
        vector = minimize(loss, vector, (with_bags,), "L-BFGS-B", True, options={"maxiter": MIL_STEPS}).x
    weights = vector.reshape(-1, classes) * scale

    def label(image: Regions) -> Labelling:
        scores = image.features[-1] @ weights[:-1] + weights[-1] + start
        return _labelling(image, -np.expm1(-_softplus(scores).sum(axis=0)), scores)

    return lambda images: [label(image) for image in images]


def _softplus(scores: Floats) -> Floats:
    return np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))


def _labelled_leaves(seen: Seen) -> tuple[Floats, Indices]:
    rows, classes = [seen[0][0].features[-1][:0]], [np.zeros(0, np.intp)]
    for regions, note in seen:
        if note.mask is not None:
            votes = leaf_votes(note.mask, regions.leaf_of, len(note.present))[:, 1:]
            rows.append(regions.features[-1][votes.any(axis=1)])
            classes.append(votes[votes.any(axis=1)].argmax(axis=1))
    return np.concatenate(rows), np.concatenate(classes)


def _labelling(image: Regions, probabilities: Floats, leaf_scores: Floats) -> Labelling:
    return Labelling(probabilities, (1 + leaf_scores.argmax(axis=1)).astype(np.uint8)[image.leaf_of], True)
