"""The two factors that can tie a parent to its children: noisy-OR, and a table for each pair."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evo_core.families.crf.inference.forest import Forest
from evo_core.types import Floats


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
