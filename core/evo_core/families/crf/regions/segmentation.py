"""Recursive segmentation: an image's leaves, and the ever larger regions that they merge into."""

import math
from dataclasses import dataclass

import numpy as np

from evo_core.families.crf.genome import Segmenter
from evo_core.families.crf.inference.forest import Forest
from evo_core.families.crf.regions.scenes import Scene
from evo_core.types import Floats, Indices


@dataclass(frozen=True, eq=False)
class Segmentation:
    leaf_of: Indices  # (height, width)
    areas: Floats  # (leaves,) in pixels
    merges: Indices | None  # superpixels: (leaves - 1, 2) the region that stays and the one that it absorbs
    cells: Indices | None  # quadtree: (leaves, 2) row and column in the grid

    def tree(self, levels: int, branching: int) -> Forest:
        """Each step up from the leaves divides the number of regions by `branching`, until the root."""
        count = len(self.areas)
        below, parents = np.arange(count), list[Indices]()
        for height in range(1, levels):
            above = np.zeros(count, np.intp) if height == levels - 1 else self._regions(height, branching)
            parents.insert(0, above[np.unique(below, return_index=True)[1]])
            below = above
        return Forest(1, parents)

    def _regions(self, height: int, branching: int) -> Indices:
        """(leaves,) the region that holds each leaf at this height."""
        count = len(self.areas)
        owner = np.arange(count)
        if self.cells is not None:
            rows, columns = (self.cells >> height).T
            owner = rows * (columns.max() + 1) + columns
        elif self.merges is not None:
            for stays, absorbed in self.merges[: count - max(1, round(count / branching**height))][::-1]:
                owner[absorbed] = owner[stays]
        return np.unique(owner, return_inverse=True)[1]


def segment(scene: Scene, segmenter: Segmenter, leaves: int) -> Segmentation:
    if segmenter == "quadtree":
        return _quadtree(scene.superpixels.shape, grid_side(leaves))
    leaf_of = scene.superpixels.astype(np.intp)
    areas = np.bincount(leaf_of.ravel()).astype(float)
    sums = np.stack([np.bincount(leaf_of.ravel(), plane) for plane in scene.lab.reshape(-1, 3).T], axis=1)
    return Segmentation(leaf_of, areas, _merges(leaf_of, areas.copy(), sums / areas[:, None]), None)


def grid_side(leaves: int) -> int:
    """The power of two whose square is nearest to `leaves`."""
    return 1 << round(math.log(leaves, 4))


def _quadtree(shape: tuple[int, ...], side: int) -> Segmentation:
    """An image with fewer pixels than the grid has cells leaves some cells out."""
    height, width = shape
    grid = (np.arange(height) * side // height)[:, None] * side + np.arange(width) * side // width
    cells, leaf_of, areas = np.unique(grid, return_inverse=True, return_counts=True)
    return Segmentation(leaf_of.reshape(grid.shape), areas.astype(float), None, np.c_[np.divmod(cells, side)])


def _merges(leaf_of: Indices, areas: Floats, colours: Floats) -> Indices:
    """Ward's rule among neighbours: always the pair whose union adds least to the spread of colour."""
    count = len(areas)
    touching = np.zeros((count, count), bool)
    touching[leaf_of[1:], leaf_of[:-1]] = touching[leaf_of[:, 1:], leaf_of[:, :-1]] = True
    touching |= touching.T
    np.fill_diagonal(touching, False)
    # The 1 makes small regions go first in a flat area.
    distances = np.square(colours[:, None] - colours).sum(axis=2) + 1
    costs = np.where(touching, distances / (1 / areas[:, None] + 1 / areas), np.inf)
    merges = np.empty((count - 1, 2), np.intp)
    for step in range(count - 1):
        a, b = merges[step] = divmod(int(costs.argmin()), count)
        colours[a] += (colours[b] - colours[a]) * areas[b] / (areas[a] + areas[b])
        areas[a] += areas[b]
        near = np.minimum(costs[a], costs[b]) < np.inf
        near[a] = near[b] = False
        distances = np.square(colours - colours[a]).sum(axis=1) + 1
        costs[a] = costs[:, a] = np.where(near, distances / (1 / areas[a] + 1 / areas), np.inf)
        costs[b] = costs[:, b] = np.inf
    return merges
