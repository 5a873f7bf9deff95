"""Sum-product in every class's own tree, for all classes and trees at once. It is linear in the nodes."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from evo_core.families.crf.inference.factors import Factor, Message
from evo_core.families.crf.inference.forest import Forest, Levels
from evo_core.types import Floats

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
