"""Space carving (Duvenaud, Marlin and Murphy, 2010): a unit starts as a classifier of one group of rows.

A set of groups is a mask (groups, rows). The solvers take centred inputs (rows, inputs).
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from evo_core.nn.activations import sigmoid
from evo_core.nn.layers import Layer, glorot, side_by_side
from evo_core.types import Floats, Indices, Mask

Start = Literal["random", "ridge", "logistic", "pair"]
Grouping = Literal["neighbours", "clusters"]
MOST_ROWS = 5000  # a sample of this size places a hyperplane well enough for a start
DRAWS = 4  # after which units that found no group get random weights
PAIR_OFFERS = 8  # pairs to choose from, for each unit

CLUSTER_ROWS = 5  # on average at least; more groups come from further runs of k-means
LLOYD_STEPS = 5

LOGISTIC_STEPS = 12


@dataclass(frozen=True)
class Rule:
    """The genes that say how a layer is carved."""

    start: Start = "ridge"
    grouping: Grouping = "neighbours"
    share: float = 0.05  # of the rows, or of a class, in a neighbourhood
    penalty: float = 1.0
    gain: float = 2.0  # the mean pre-activation inside a group, and minus that outside


def carve(
    x: Floats,
    units: int,
    rule: Rule,
    rng: Generator,
    labels: Indices | None = None,
    emphasis: Floats | None = None,
) -> Layer:
    """Start a layer whose units each split off a group of rows.

    Returns:
        The layer. A unit that found no group has random weights.
    """
    if rule.start == "random":
        return glorot(x, units, rng)
    rows = rng.permutation(len(x))[:MOST_ROWS] if len(x) > MOST_ROWS else slice(None)
    classes = np.zeros(len(x), np.intp)[rows] if labels is None else labels[rows]
    odds = None if emphasis is None else emphasis[rows].astype(float) + 1e-12
    centre = x[rows].mean(axis=0, dtype=float).astype(x.dtype)
    x, found, missing = x[rows] - centre, list[Layer](), units
    for _ in range(DRAWS if np.ptp(x, axis=0).any() else 0):
        count = missing * PAIR_OFFERS if rule.start == "pair" else missing
        anchors = draw_anchors(classes, count, rng) if odds is None else _draw(odds, count, rng, replace=True)
        if rule.start == "pair":
            found.append(_between_pairs(x, classes, anchors, missing, rule.gain, rng))
        elif rule.grouping == "clusters" and odds is None:
            found.append(hyperplanes(x, clusters(x, classes, anchors, rng), rule))
        else:
            found.append(hyperplanes(x, neighbourhoods(x, classes, anchors, rule.share), rule))
        if not (missing := missing - len(found[-1].bias)):
            break
    return side_by_side([*found, glorot(x, missing, rng)]).moved(centre)


def hyperplanes(x: Floats, groups: Mask, rule: Rule) -> Layer:
    """A unit for each group whose mean differs from that of the other rows. `x` is centred."""
    sizes = groups.sum(axis=1).astype(x.dtype)
    sums = x.T @ groups.T.astype(x.dtype)  # (inputs, groups); the other rows sum to minus this
    inside, outside = sums / np.maximum(sizes, 1), -sums / np.maximum(len(x) - sizes, 1)
    gaps = inside - outside
    splits = (sizes < len(x)) & (np.square(gaps).sum(axis=0) > 1e-9 * np.square(x).sum() / len(x))
    gaps, middles = gaps[:, splits], (inside + outside)[:, splits] / 2
    if rule.start == "logistic":
        directions, bias = logistic_planes(x, groups[splits], rule.penalty)
    else:
        directions = ridge_directions(x, gaps, rule.penalty)
        bias = -(directions * middles).sum(axis=0)
    reach = (directions * gaps).sum(axis=0)
    is_sound = reach > 0
    scale = 2 * rule.gain / reach[is_sound]
    return Layer(directions[:, is_sound] * scale, bias[is_sound] * scale)


def pair_planes(ones: Floats, others: Floats, gain: float) -> Layer:
    """The limit of one row against one row. Both arguments are (pairs, inputs)."""
    gaps = (ones - others).T
    weights = 2 * gain * gaps / np.square(gaps).sum(axis=0)
    return Layer(weights, -(weights * (ones + others).T).sum(axis=0) / 2)


def _between_pairs(
    x: Floats, classes: Indices, anchors: Indices, units: int, gain: float, rng: Generator
) -> Layer:
    """Given classes, near pairs that cross a border are preferred, as in SWIM (Bolager et al., 2023)."""
    partners = rng.integers(len(x), size=len(anchors))
    distances = np.linalg.norm(x[anchors] - x[partners], axis=1).astype(float)
    odds = (distances > 1e-4 * distances.mean()).astype(float)
    if np.ptp(classes):
        odds *= (classes[anchors] != classes[partners]) / np.maximum(distances, 1e-30)
    chosen = _draw(odds, min(units, int(np.count_nonzero(odds))), rng, replace=False)
    return pair_planes(x[anchors[chosen]], x[partners[chosen]], gain)


def _draw(odds: Floats, count: int, rng: Generator, replace: bool) -> Indices:
    return rng.choice(len(odds), count, replace, odds / odds.sum()) if count else np.empty(0, np.intp)


def draw_anchors(labels: Indices, count: int, rng: Generator) -> Indices:
    """Random rows, shared evenly between the classes. None comes twice before its class is used up."""
    pools = [rng.permutation(np.flatnonzero(labels == label)) for label in rng.permutation(np.unique(labels))]
    shares = np.bincount(np.arange(count) % len(pools), minlength=len(pools))
    return np.concatenate([np.resize(pool, share) for pool, share in zip(pools, shares, strict=True)])


def neighbourhoods(x: Floats, labels: Indices, anchors: Indices, share: float) -> Mask:
    """For each anchor, the `share` of its class that lies nearest to it."""
    groups = np.zeros((len(anchors), len(x)), bool)
    for label in np.unique(labels[anchors]):
        pool, own = np.flatnonzero(labels == label), np.flatnonzero(labels[anchors] == label)
        size = max(1, round(share * len(pool)))
        nearest = np.argpartition(_distances(x[anchors[own]], x[pool]), size - 1, axis=1)[:, :size]
        groups[own[:, None], pool[nearest]] = True
    return groups


def clusters(x: Floats, labels: Indices, anchors: Indices, rng: Generator) -> Mask:
    """As many clusters within each class as it has anchors. Some may be empty."""
    groups, done = np.zeros((len(anchors), len(x)), bool), 0
    for label, wanted in zip(*np.unique(labels[anchors], return_counts=True), strict=True):
        pool = np.flatnonzero(labels == label)
        least = 2 if len(pool) == len(x) else 1  # one cluster of everything splits nothing off
        while wanted:
            count = max(least, min(wanted, len(pool) // CLUSTER_ROWS))
            taken = min(count, wanted)
            groups[done : done + taken, pool] = k_means(x[pool], count, rng) == np.arange(taken)[:, None]
            done, wanted = done + taken, wanted - taken
    return groups


def k_means(x: Floats, count: int, rng: Generator) -> Indices:
    """Each row's cluster, from k-means++ starts (Arthur and Vassilvitskii, 2007)."""
    squares, nearest = np.einsum("ij,ij->i", x, x), np.full(len(x), np.inf)
    chosen = [int(rng.integers(len(x)))]
    for _ in range(count - 1):
        nearest = np.minimum(nearest, squares - 2 * (x @ x[chosen[-1]]) + squares[chosen[-1]]).clip(0)
        running = np.cumsum(nearest)
        chosen.append(min(int(np.searchsorted(running, rng.random() * running[-1], "right")), len(x) - 1))
    owners = _distances(x, x[chosen]).argmin(axis=1)
    for _ in range(LLOYD_STEPS):
        estimators = (owners == np.arange(count)[:, None]).astype(x.dtype)
        centres = estimators @ x / np.maximum(estimators.sum(axis=1, keepdims=True), 1)
        owners = _distances(x, centres).argmin(axis=1)
    return np.asarray(owners)


def _distances(points: Floats, others: Floats) -> Floats:
    """Half the squared distances (points, others), less a constant for each point."""
    products = points @ others.T
    return np.asarray(np.subtract(np.einsum("ij,ij->i", others, others) / 2, products, products))


def ridge_directions(x: Floats, gaps: Floats, penalty: float) -> Floats:
    """v = (C + penalty trace(C) / D)^-1 (mu1 - mu0). One factorisation serves all the groups' `gaps`."""
    covariance = (x.T @ x).astype(float) / len(x)
    covariance[np.diag_indices_from(covariance)] += penalty * covariance.trace() / len(covariance)
    return np.linalg.solve(covariance, gaps).astype(x.dtype)


def logistic_planes(
    x: Floats, groups: Mask, penalty: float, steps: int = LOGISTIC_STEPS
) -> tuple[Floats, Floats]:
    """The weights and biases with the least class-balanced log loss + penalty |w|² / 2 on standardised x.

    All groups descend at once by conjugate gradients, each with its own Newton step along its direction.
    """
    deviation = x.std(axis=0)
    deviation[deviation <= 1e-6 * deviation.max()] = np.inf
    design = np.hstack([x / deviation, np.ones((len(x), 1), x.dtype)])
    inside = np.ascontiguousarray(groups.T, x.dtype)  # (rows, groups)
    sizes = inside.sum(axis=0)
    balance = np.where(groups.T, 0.5 / sizes, 0.5 / (len(x) - sizes))
    pull = np.append(np.full(x.shape[1], penalty), 0).astype(x.dtype)[:, None]
    planes, heading, previous = np.zeros((3, design.shape[1], len(groups)), x.dtype)
    drive, error, slope = np.zeros((3, *inside.shape), x.dtype)
    tiny = np.finfo(x.dtype).tiny
    for step in range(steps):
        np.clip(drive, -30, 30, error)
        sigmoid(error, slope)
        error -= inside
        error *= balance
        gradient = design.T @ error + pull * planes
        if step:  # Polak and Ribière's rule
            heading *= (_dots(gradient, gradient - previous) / (_dots(previous, previous) + tiny)).clip(0)
        heading -= gradient
        previous = gradient
        change = np.matmul(design, heading, error)
        slope *= balance
        slope *= change
        curvature = _dots(slope, change) + _dots(pull * heading, heading)
        length = -_dots(gradient, heading) / (curvature + tiny)
        planes += length * heading
        change *= length
        drive += change
    return planes[:-1] / deviation[:, None], planes[-1]


def _dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right))
