"""Marginals and log Z of the field, given its scores. Nothing here knows of images.

Sum-product is exact in each class's own tree, runs for all classes and trees at once, and is linear in the
nodes. Loopy belief propagation between the classes' trees adds soft mutual exclusion at the leaves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from evo_core.types import Floats, Indices, Mask

Levels = Sequence[Floats]  # roots first, leaves last; each (nodes of the level, columns)


@dataclass(frozen=True, eq=False)
class Forest:
    trees: int
    parents: Sequence[Indices]  # for each level below the roots, (nodes,) places in the level above

    @classmethod
    def joined(cls, forests: Sequence[Self]) -> Self:
        starts = np.cumsum([[0] * len(forests[0].sizes), *(forest.sizes for forest in forests)], axis=0)
        parents = [
            np.concatenate([forest.parents[level] + starts[at, level] for at, forest in enumerate(forests)])
            for level in range(len(forests[0].parents))
        ]
        return cls(int(starts[-1, 0]), parents)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (self.trees, *map(len, self.parents))

    @cached_property
    def owners(self) -> list[Indices]:
        """For each level, (nodes,) the tree that a node is in."""
        owners = [np.arange(self.trees)]
        for parents in self.parents:
            owners.append(owners[-1][parents])
        return owners

    def sum_children(self, level: int, values: Floats) -> Floats:
        """From (nodes of the next level, columns) to (nodes of `level`, columns)."""
        return np.asarray(self._children[level] @ values)

    def sum_leaves(self, values: Floats) -> list[Floats]:
        """For each node of each level, the sum of `values` (leaves, columns) over the leaves below it."""
        sums = [values]
        for level in reversed(range(len(self.parents))):
            sums.insert(0, self.sum_children(level, sums[0]))
        return sums

    @cached_property
    def _children(self) -> "list[csr_array[np.float32]]":
        return [
            csr_array((np.ones(len(up), np.float32), (up, np.arange(len(up)))), shape=(size, len(up)))
            for size, up in zip(self.sizes, self.parents, strict=False)
        ]


class Message(NamedTuple):
    """What a level tells the one above, and what it needs to hear the answer."""

    log_off: Floats  # (parents, classes) the weight of the subtrees if the parent is off
    log_on: Floats  # (parents, classes)
    if_off: Floats  # (children, classes) the chance that a child is on if its parent is off
    if_on: Floats  # (children, classes)


@dataclass(frozen=True)
class NoisyOr:
    """P(parent is off | n children are on) = (1 - leak) miss^n. `miss` is 1 - theta."""

    miss: float
    leak: float

    def send(self, forest: Forest, level: int, off: Floats, on: Floats) -> Message:
        """`off` and `on` are the beliefs of the children of `level`, from their subtrees alone."""
        tiny = np.finfo(on.dtype).tiny
        missed = self.miss * on
        quiet = off + missed  # 1 - theta u, the chance that a child does not switch its parent on
        # -log(quiet), in a form that is exact both where `on` is tiny and where `quiet` is.
        log_off = -forest.sum_children(level, np.log1p((on - missed) / quiet))
        log_off += float(np.log1p(-self.leak))
        fires = -np.expm1(log_off)
        # A parent that is off leaves its children independent. The other case follows from
        # on = (1 - fires) if_off + fires if_on, so no factor has to be divided out of a product.
        if_off = missed / np.maximum(quiet, tiny)
        if_on = if_off + (on - if_off) / np.maximum(fires, tiny).take(forest.parents[level], axis=0)
        return Message(log_off, np.log(fires), if_off, if_on)


@dataclass(frozen=True, eq=False)
class Pairwise:
    log_tables: Floats  # (levels - 1, parent's state, child's state)

    def send(self, forest: Forest, level: int, off: Floats, on: Floats) -> Message:
        logs, chances = [], []
        for child_off, child_on in np.exp(self.log_tables[level]).astype(on.dtype):
            weight = child_off * off + child_on * on
            logs.append(forest.sum_children(level, np.log(weight)))
            chances.append(child_on * on / weight)
        return Message(logs[0], logs[1], chances[0], chances[1])


Factor = NoisyOr | Pairwise


UNKNOWN = -1  # a node's label for a class is 1, 0 or this


class Clamps(NamedTuple):
    """What labels add to the log evidence of each state: 0, or minus infinity where they forbid it."""

    off: Levels
    on: Levels

    @classmethod
    def of(cls, labels: "list[np.typing.NDArray[np.int8]]") -> Self:
        never, free = np.float32(-np.inf), np.float32(0)
        off, on = ([np.where(level == state, never, free) for level in labels] for state in (1, 0))
        return cls(off, on)


@dataclass(frozen=True)
class Beliefs:
    log_z: float  # summed over trees and classes
    marginals: Levels  # (nodes, classes) the chance of being on
    messages: list[Message]  # to each level but the leaves

    def pair_counts(self, forest: Forest) -> Floats:
        """(levels - 1, parent's state, child's state): the expected number of edges in each state."""
        counts = np.empty((len(forest.parents), 2, 2))
        for level, (parents, message) in enumerate(zip(forest.parents, self.messages, strict=True)):
            above = self.marginals[level].take(parents, axis=0)
            parent, child, both = map(total, (above, self.marginals[level + 1], above * message.if_on))
            counts[level] = [[above.size - parent - child + both, child - both], [parent - both, both]]
        return counts


def infer_trees(forest: Forest, factor: Factor, scores: Levels, clamps: Clamps | None = None) -> Beliefs:
    log_z, messages = 0.0, list[Message]()
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):  # log 0 is a forbidden state
        log_off, log_on = np.zeros_like(scores[-1]), scores[-1]
        for level in reversed(range(len(scores))):
            if clamps:
                log_off, log_on = log_off + clamps.off[level], log_on + clamps.on[level]
            off, on, log_norm = _normalised(log_off, log_on)
            log_z += log_norm
            if level:
                messages.insert(0, factor.send(forest, level - 1, off, on))
                log_off, log_on = messages[0].log_off, messages[0].log_on + scores[level - 1]
    if not np.isfinite(log_z):
        raise FloatingPointError("No labelling has any weight: the labels contradict each other.")
    marginals = [on]
    for parents, message in zip(forest.parents, messages, strict=True):
        above = marginals[-1].take(parents, axis=0)
        marginals.append(np.minimum(message.if_off + above * (message.if_on - message.if_off), 1))
    return Beliefs(log_z, marginals, messages)


def total(values: Floats) -> float:
    return float(values.sum(dtype=np.float64))


def _normalised(log_off: Floats, log_on: Floats) -> tuple[Floats, Floats, float]:
    """Both chances are kept, since 1 - on would round a small `off` to nothing."""
    larger = np.maximum(log_off, log_on)
    off, on = np.exp(log_off - larger), np.exp(log_on - larger)
    both = off + on
    off /= both
    on /= both
    return off, on, total(larger + np.log(both))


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
