"""Generated scenes of noisy coloured shapes, with exact masks: the source `generator:shapes[:COUNT]`."""

import numpy as np
from numpy.random import Generator

from evo_core.errors import UserError
from evo_core.families.crf.dataset import Annotation, Classes
from evo_core.families.crf.regions import Pixels
from evo_core.families.crf.settings import MAX_IMAGES

SIDE, USUAL_COUNT, NOISE = 32, 300, 20
COLOURS = {
    "disc": (200, 70, 60),
    "square": (70, 170, 80),
    "triangle": (70, 100, 210),
    "cross": (210, 190, 70),
}
CLASSES = Classes(names=tuple(COLOURS), ids=(1, 2, 3, 4), background=True)


def is_generated(source: str) -> bool:
    return source.startswith("generator:")


def generate(source: str, rng: Generator) -> tuple[list[Pixels], list[Annotation]]:
    name, _, count = source.removeprefix("generator:").partition(":")
    if name != "shapes":
        raise UserError(f"There is no generator of images called {name!r}. Use generator:shapes.")
    if count and not (count.isdecimal() and len(count) < 10 and 0 < int(count) <= MAX_IMAGES):
        raise UserError(f"Give 1 to {MAX_IMAGES:,} images, as in generator:shapes:500, not {count!r}.")
    scenes = [_scene(rng) for _ in range(int(count or USUAL_COUNT))]
    return [image for image, _ in scenes], [annotation for _, annotation in scenes]


def _scene(rng: Generator) -> tuple[Pixels, Annotation]:
    mask = np.zeros((SIDE, SIDE), np.uint8)
    image = np.full((SIDE, SIDE, 3), rng.uniform(70, 170)) + rng.normal(0, 8, 3)
    for place in rng.permutation(len(COLOURS))[: rng.integers(1, 4)]:
        down, across = (np.indices(mask.shape) - rng.uniform(5, SIDE - 5, (2, 1, 1))) / rng.uniform(5, 9)
        inside = (
            np.hypot(down, across) < 1,
            np.maximum(abs(down), abs(across)) < 0.85,
            (down < 0.8) & (2 * abs(across) < down + 1.1),
            (np.maximum(abs(down), abs(across)) < 1.1) & (np.minimum(abs(down), abs(across)) < 0.45),
        )[place]
        mask[inside] = 1 + place
        image[inside] = COLOURS[CLASSES.names[place]] + rng.normal(0, 18, 3)
    image += rng.normal(0, NOISE, image.shape)
    present = np.isin(CLASSES.ids, mask)
    return image.clip(0, 255).round().astype(np.uint8), Annotation(present, mask, np.zeros((0, 5)))
