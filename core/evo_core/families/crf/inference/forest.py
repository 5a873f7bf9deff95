"""Many trees of one depth, stored level by level so that a level is one array operation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from evo_core.types import Floats, Indices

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
