"""What the neighbourhood of each pixel looks like: its colour, its texture and its gradients."""

import numpy as np
from scipy.ndimage import gaussian_filter, uniform_filter

from evo_core.types import Floats

ORIENTATIONS = 8
CELL = 4  # pixels along one of the 3 x 3 cells in which gradients are pooled
FLAT = 3.0  # summed gradients below this, in units of lightness, are mostly noise


def responses(lab: Floats) -> dict[str, Floats]:
    """From (height, width, 3) to (pixels, responses) for each codebook."""
    planes = {
        "colour": np.moveaxis(lab * np.array([0.5, 1, 1], np.float32), 2, 0),  # light varies more than paint
        "texture": _filter_bank(lab),
        "gradients": _gradient_cells(lab[..., 0]),
    }
    return {name: stack.reshape(len(stack), -1).T for name, stack in planes.items()}


def _filter_bank(lab: Floats) -> Floats:
    """Slopes and curvatures of lightness at three scales, with a little blurred colour."""
    found = []
    for sigma in (0.5, 1.2, 2.5):
        blurred = gaussian_filter(lab[..., 0], sigma, mode="nearest")
        down, right = _slopes(blurred)
        found += [sigma * down, sigma * np.abs(right)]  # left and right are alike, up and down are not
        found += [2 * sigma**2 * _slopes(down)[0], 2 * sigma**2 * _slopes(right)[1]]
    bank = np.stack(found)
    strength = np.sqrt(np.square(bank).sum(axis=0)) + 1e-6
    bank *= np.log1p(strength) / strength  # Weber's law: strong edges would take all the words
    colour = gaussian_filter(np.moveaxis(lab, 2, 0), (0, 1, 1), mode="nearest")
    return np.concatenate([bank, colour * np.array([0.02, 0.06, 0.06], np.float32)[:, None, None]])


def _gradient_cells(lightness: Floats) -> Floats:
    """A small dense SIFT: histograms of orientation in the cells around each pixel."""
    height, width = lightness.shape
    down, right = _slopes(lightness)
    turn = np.arctan2(down, right) * np.float32(ORIENTATIONS / np.pi) % ORIENTATIONS
    apart = np.abs(turn - np.arange(ORIENTATIONS, dtype=np.float32)[:, None, None])
    votes = np.maximum(1 - np.minimum(apart, ORIENTATIONS - apart), 0) * np.hypot(down, right)
    cells = np.maximum(uniform_filter(votes, (1, CELL + 1, CELL + 1), mode="nearest"), 0)
    mass = uniform_filter(cells.sum(axis=0), 2 * CELL + 1, mode="nearest") + FLAT
    cells = np.pad(np.sqrt(cells), ((0, 0), (CELL, CELL), (CELL, CELL)), mode="edge")
    shifts = (0, CELL, 2 * CELL)
    around = np.concatenate([cells[:, y : y + height, x : x + width] for y in shifts for x in shifts])
    return np.asarray(around / np.sqrt(mass))


def _slopes(plane: Floats) -> tuple[Floats, Floats]:
    """Central differences that also work on a plane one pixel wide."""
    padded = np.pad(plane, 1, mode="edge")
    return (padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2, (padded[1:-1, 2:] - padded[1:-1, :-2]) / 2
