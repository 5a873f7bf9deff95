"""Groups of rows for hyperplanes to split off. A set of groups is a mask (groups, rows)."""

from typing import Literal

import numpy as np
from numpy.random import Generator

from evo_core.types import Floats, Indices, Mask

Grouping = Literal["neighbours", "clusters"]
CLUSTER_ROWS = 5  # on average at least; more groups come from further runs of k-means
LLOYD_STEPS = 5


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
        members = (owners == np.arange(count)[:, None]).astype(x.dtype)
        centres = members @ x / np.maximum(members.sum(axis=1, keepdims=True), 1)
        owners = _distances(x, centres).argmin(axis=1)
    return np.asarray(owners)


def _distances(points: Floats, others: Floats) -> Floats:
    """Half the squared distances (points, others), less a constant for each point."""
    products = points @ others.T
    return np.asarray(np.subtract(np.einsum("ij,ij->i", others, others) / 2, products, products))
