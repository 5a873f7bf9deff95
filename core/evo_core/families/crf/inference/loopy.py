"""Soft mutual exclusion at the leaves, by loopy belief propagation between the classes' trees."""

from dataclasses import dataclass, replace

import numpy as np

from evo_core.families.crf.inference.exact import Beliefs, Clamps, infer_trees, total
from evo_core.families.crf.inference.factors import Factor
from evo_core.families.crf.inference.forest import Forest, Levels
from evo_core.types import Floats, Mask

STEP = 0.5  # how far a message moves towards its new value; a full step can swing for ever


@dataclass(frozen=True)
class Exclusion:
    overlap: float  # eps: the weight of a leaf with several classes on. At 1 the trees are separate.
    tolerance: float = 1e-6
    rounds: int = 50


@dataclass(frozen=True)
class Posterior:
    beliefs: Beliefs  # with the Bethe estimate as log Z
    odds: Floats | None  # (leaves, classes) nu / (1 - nu), from which a later call may start
    converged: Mask  # (trees,)


def infer(
    forest: Forest,
    factor: Factor,
    exclusion: Exclusion,
    scores: Levels,
    clamps: Clamps | None = None,
    odds: Floats | None = None,
) -> Posterior:
    converged, eps = np.ones(forest.trees, bool), exclusion.overlap
    if eps == 1:
        return Posterior(infer_trees(forest, factor, scores, clamps), None, converged)
    odds = np.ones_like(scores[-1]) if odds is None else odds
    for _ in range(exclusion.rounds):
        beliefs = infer_trees(forest, factor, [*scores[:-1], scores[-1] + np.log(odds)], clamps)
        on = beliefs.marginals[-1]
        scale = on + (1 - on) * odds
        wanted, at_most_one = _exclusion_odds(on / scale, eps)  # from the beliefs without the messages
        change, sent = wanted - odds, odds
        odds = odds + STEP * change
        if not (moving := np.abs(change) > exclusion.tolerance).any():
            break
    converged[forest.owners[-1][moving.any(axis=1)]] = False
    log_z = beliefs.log_z + total(np.log(eps + (1 - eps) * at_most_one)) - total(np.log(sent / scale))
    return Posterior(replace(beliefs, log_z=log_z), odds, converged)


def _exclusion_odds(chances: Floats, eps: float) -> tuple[Floats, Floats]:
    """m1 / m0 (leaves, classes), and (leaves,) the chance that at most one class is on."""
    on = np.ascontiguousarray(chances.T)
    off = 1 - on
    none_before, one_before = _folded(off, on)
    none_after, one_after = (fold[-2::-1] for fold in _folded(off[::-1], on[::-1]))
    none = none_before[:-1] * none_after
    one = none_before[:-1] * one_after + one_before[:-1] * none_after
    if_on = none + eps / (1 - eps)
    return np.ascontiguousarray((if_on / (if_on + one)).T), none_before[-1] + one_before[-1]


def _folded(off: Floats, on: Floats) -> tuple[Floats, Floats]:
    """(classes + 1, leaves): the chances that none, and that exactly one, of the first k classes is on."""
    none, one = np.empty((2, len(on) + 1, on.shape[1]), on.dtype)
    none[0], one[0] = 1, 0
    for k in range(len(on)):
        np.multiply(none[k], off[k], out=none[k + 1])
        np.add(one[k] * off[k], none[k] * on[k], out=one[k + 1])
    return none, one
