"""The costly work on an image, which is done once and which no genome changes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evo_core.families.crf.regions.responses import responses
from evo_core.types import Floats, Indices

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
