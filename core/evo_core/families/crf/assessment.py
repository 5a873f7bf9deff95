"""The final scores, beside those of a guess that never looks at the image."""

from collections.abc import Sequence

import numpy as np
from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.families.crf.annotations import VOID, Annotation
from evo_core.families.crf.dataset import Dataset, unpack_test
from evo_core.families.crf.field import Field
from evo_core.families.crf.labelling import Labelling
from evo_core.families.crf.measures import measure


def assess(field: Field, problem: Dataset, test: Bundle) -> dict[str, JsonValue]:
    images, truth = unpack_test(test)
    labellings = [field.label(image) for image in images]
    shares = np.mean([note.present for note in problem.annotations], axis=0)
    code = _commonest(problem.annotations, problem.classes.background)
    guesses = [Labelling(shares, np.full(image.shape[:2], code, np.uint8), True) for image in images]
    return {
        "test": {**measure(labellings, truth)},
        "baseline": {**measure(guesses, truth)},
        "test_images": {
            "all": len(images),
            "with a mask": sum(note.mask is not None for note in truth),
            "not converged": sum(not labelling.converged for labelling in labellings),
        },
    }


def _commonest(annotations: Sequence[Annotation], background: bool) -> int:
    """The code with the most pixels or, without masks, the background or the class in most captions."""
    if masks := [note.mask for note in annotations if note.mask is not None]:
        return int(
            np.sum([np.bincount(mask[mask != VOID], minlength=VOID) for mask in masks], axis=0).argmax()
        )
    return 0 if background else 1 + int(np.sum([note.present for note in annotations], axis=0).argmax())
