"""One design of the field. Its weights are learned, not evolved."""

from typing import Literal

from evo_core.families.crf.inference.factors import NoisyOr
from evo_core.types import Record

Segmenter = Literal["superpixels", "quadtree"]
FactorName = Literal["noisy_or", "pairwise"]

APPEARANCE = ("colour", "texture", "gradients")
GROUPS = (*APPEARANCE, "position", "context")


class CrfGenome(Record):
    segmenter: Segmenter
    levels: int  # with the root and the leaves
    branching: int
    colour: bool
    texture: bool
    gradients: bool
    position: bool
    context: bool
    factor: FactorName
    shared_weights: bool  # whether all levels have the same
    miss: float  # 1 - theta: the chance that a child which is on fails to switch its parent on
    leak: float  # the chance that a parent is on without any child
    overlap: float  # eps: the weight of a leaf with several classes on
    l2: float
    weak_weight: float  # of an image without a mask

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(group for group in GROUPS if getattr(self, group))

    @property
    def noisy_or(self) -> NoisyOr | None:
        return NoisyOr(self.miss, self.leak) if self.factor == "noisy_or" else None
