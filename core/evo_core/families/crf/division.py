"""Which images train, validate and test, and which of their labels the search may see."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from evo_core.families.crf.annotations import Annotation
from evo_core.families.crf.settings import ImageSettings, ImageSplit
from evo_core.types import Indices

TRAIN, VALIDATION, TEST = range(3)


def split_table(
    named: Sequence[int], annotations: Sequence[Annotation], split: ImageSplit, rng: Generator
) -> Indices:
    """A part that no image is `named` for is drawn from the training images."""
    parts = np.array(named, np.intp)
    present = np.array([note.present for note in annotations])
    rarest = np.where(present, present.sum(axis=0), len(present) + 1).argmin(axis=1)
    # Even steps through this order give each part its share of the masks and of every class.
    order = np.lexsort(
        (rng.random(len(parts)), rarest, np.array([note.mask is None for note in annotations]))
    )
    for part, share in ((TEST, split.test), (VALIDATION, split.validation)):
        pool = order[parts[order] == TRAIN]
        count = min(max(1, round(share * len(parts))), len(pool) - (2 if part == TEST else 1))
        if part not in named and share and count > 0:
            parts[pool[((np.arange(count) + rng.random()) * len(pool) / count).astype(int)]] = part
    return parts


def withhold(annotations: Sequence[Annotation], data: ImageSettings, rng: Generator) -> dict[int, Annotation]:
    """By place, the images that are kept. With one seed, a larger share of masks includes a smaller one."""
    masked = [at for at in rng.permutation(len(annotations)).tolist() if annotations[at].mask is not None]
    kept = set(masked[: max(1, round(data.keep_masks * len(masked)))] if data.keep_masks else ())
    return {
        at: note if at in kept else note._replace(mask=None)
        for at, note in enumerate(annotations)
        if at in kept or data.keep_captions
    }
