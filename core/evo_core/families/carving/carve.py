"""Space carving (Duvenaud, Marlin and Murphy, 2010): a unit starts as a classifier of one group of rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from evo_core.families.carving.groups import Grouping, clusters, draw_anchors, neighbourhoods
from evo_core.families.carving.solvers import logistic_planes, ridge_directions
from evo_core.nn.layers import Layer, glorot, side_by_side
from evo_core.types import Floats, Indices, Mask

Start = Literal["random", "ridge", "logistic", "pair"]
MOST_ROWS = 5000  # a sample of this size places a hyperplane well enough for a start
DRAWS = 4  # after which units that found no group get random weights
PAIR_OFFERS = 8  # pairs to choose from, for each unit


@dataclass(frozen=True)
class Rule:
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
    """A layer for the inputs `x` (rows, inputs). With `labels`, each group lies within one class.

    With `emphasis` (rows,), anchors are drawn in proportion to it, and groups are their neighbourhoods.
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
