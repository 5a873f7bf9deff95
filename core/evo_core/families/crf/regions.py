"""From pixels to a tree of regions.

Filter responses, visual words and superpixels make up a `Scene`, which is computed once and which no genome
changes. Recursive segmentation then merges its leaves into ever larger regions.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, uniform_filter

from evo_core.families.crf.inference import Forest
from evo_core.families.crf.settings import Segmenter
from evo_core.types import Floats, Indices

ORIENTATIONS = 8
CELL = 4  # pixels along one of the 3 x 3 cells in which gradients are pooled
FLAT = 3.0  # summed gradients below this, in units of lightness, are mostly noise


def responses(lab: Floats) -> dict[str, Floats]:
    """From (height, width, 3) to (pixels, responses) for each codebook."""
    planes = {
        "colour": np.moveaxis(lab * np.array([0.5, 1, 1], np.float32), 2, 0),  # lightness varies most
        "texture": _filter_bank(lab),
        "gradients": _gradient_cells(lab[..., 0]),
    }
    return {name: stack.reshape(len(stack), -1).T for name, stack in planes.items()}


def _filter_bank(lab: Floats) -> Floats:
    """First and second derivatives of lightness at three scales, with a little blurred colour."""
    found = []
    for sigma in (0.5, 1.2, 2.5):
        blurred = gaussian_filter(lab[..., 0], sigma, mode="nearest")
        down, right = _gradients(blurred)
        found += [sigma * down, sigma * np.abs(right)]  # left and right are alike, up and down are not
        found += [2 * sigma**2 * _gradients(down)[0], 2 * sigma**2 * _gradients(right)[1]]
    bank = np.stack(found)
    strength = np.sqrt(np.square(bank).sum(axis=0)) + 1e-6
    bank *= np.log1p(strength) / strength  # Weber's law: strong edges would take all the words
    colour = gaussian_filter(np.moveaxis(lab, 2, 0), (0, 1, 1), mode="nearest")
    return np.concatenate([bank, colour * np.array([0.02, 0.06, 0.06], np.float32)[:, None, None]])


def _gradient_cells(lightness: Floats) -> Floats:
    """A small dense SIFT: histograms of orientation in the cells around each pixel."""
    height, width = lightness.shape
    down, right = _gradients(lightness)
    turn = np.arctan2(down, right) * np.float32(ORIENTATIONS / np.pi) % ORIENTATIONS
    apart = np.abs(turn - np.arange(ORIENTATIONS, dtype=np.float32)[:, None, None])
    votes = np.maximum(1 - np.minimum(apart, ORIENTATIONS - apart), 0) * np.hypot(down, right)
    cells = np.maximum(uniform_filter(votes, (1, CELL + 1, CELL + 1), mode="nearest"), 0)
    mass = uniform_filter(cells.sum(axis=0), 2 * CELL + 1, mode="nearest") + FLAT
    cells = np.pad(np.sqrt(cells), ((0, 0), (CELL, CELL), (CELL, CELL)), mode="edge")
    shifts = (0, CELL, 2 * CELL)
    around = np.concatenate([cells[:, y : y + height, x : x + width] for y in shifts for x in shifts])
    return np.asarray(around / np.sqrt(mass))


def _gradients(plane: Floats) -> tuple[Floats, Floats]:
    """Central differences that also work on a plane one pixel wide."""
    padded = np.pad(plane, 1, mode="edge")
    return (padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2, (padded[1:-1, 2:] - padded[1:-1, :-2]) / 2


Pixels = NDArray[np.uint8]
Codebooks = Mapping[str, Floats]  # each (words, responses)

WORDS = {"colour": 64, "texture": 128, "gradients": 128}
SAMPLED_IMAGES, SAMPLED_PIXELS = 150, 200  # for the codebooks; the second is for each image
LLOYD_STEPS = 10
COMPACTNESS = 15


class Scene(NamedTuple):
    lab: NDArray[np.int8]  # (height, width, 3)
    words: Pixels  # (height, width, codebooks)
    superpixels: NDArray[np.uint16]  # (height, width), numbered from 0 without gaps


def learn_codebooks(images: Sequence[Pixels], rng: Generator) -> dict[str, Floats]:
    samples: dict[str, list[Floats]] = {name: [] for name in WORDS}
    for at in rng.permutation(len(images))[:SAMPLED_IMAGES]:
        for name, rows in responses(_lab(images[at])).items():
            samples[name].append(rows[rng.integers(len(rows), size=SAMPLED_PIXELS)])
    return {name: _k_means(np.concatenate(samples[name]), count, rng) for name, count in WORDS.items()}


def scene_of(image: Pixels, codebooks: Codebooks, leaves: int) -> Scene:
    from skimage.segmentation import slic

    lab, shape = _lab(image), image.shape[:2]
    words = [_nearest(rows, codebooks[name]).reshape(shape) for name, rows in responses(lab).items()]
    # SLIC stretches its input to the range 0 to 1, so the compactness has to shrink with it.
    compactness = COMPACTNESS / max(float(np.ptp(lab)), 1.0)
    pieces = slic(lab, leaves, compactness, max_num_iter=5, convert2lab=False, min_size_factor=0.25)
    superpixels = np.unique(pieces, return_inverse=True)[1].reshape(shape)
    return Scene(
        lab.round().astype(np.int8), np.dstack(words).astype(np.uint8), superpixels.astype(np.uint16)
    )


def _lab(image: Pixels) -> Floats:
    from skimage.color import rgb2lab

    return np.asarray(rgb2lab(image / np.float32(255)), np.float32)


def _nearest(rows: Floats, centres: Floats) -> Indices:
    closeness = rows @ centres.T
    closeness -= np.square(centres).sum(axis=1) / 2
    return np.asarray(closeness.argmax(axis=1))


def _k_means(rows: Floats, count: int, rng: Generator) -> Floats:
    centres = rows[rng.integers(len(rows), size=count)]
    for _ in range(LLOYD_STEPS):
        nearest = _nearest(rows, centres)
        sizes = np.bincount(nearest, minlength=count)
        sums = np.stack([np.bincount(nearest, column, count) for column in rows.T], axis=1)
        centres[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
    return centres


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
