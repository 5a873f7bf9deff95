"""What is known of an image, whichever of caption, boxes and mask it came with."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evo_core.families.crf.regions.scenes import Pixels
from evo_core.types import Floats, Mask, Record

# Inside evo a mask holds a code: one of these two, or 1 + the place of a class.
BACKGROUND, VOID = 0, 255

Arrays = Mapping[str, NDArray[Any]]


class Classes(Record):
    names: tuple[str, ...]
    ids: tuple[int, ...]  # their values in the user's masks
    background: bool  # whether a pixel may be of no class

    @property
    def by_code(self) -> tuple[str, ...]:
        return ("background", *self.names)


class Annotation(NamedTuple):
    present: Mask  # (classes,)
    mask: Pixels | None  # (height, width) codes
    boxes: Floats  # (boxes, 5) a class's place; left, top, right and bottom as shares of the image


def outlined_classes(annotations: Sequence[Annotation]) -> Mask:
    """(classes,) which of them some mask shows."""
    shown = np.zeros(VOID + 1, bool)
    for note in annotations:
        if note.mask is not None:
            shown[note.mask] = True
    return shown[1 : 1 + len(annotations[0].present)]


def pack_planes(planes: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Images of different sizes as one array of (pixels, ...)."""
    if not planes:
        return np.zeros(0, np.uint8)
    return np.concatenate([plane.reshape(-1, *plane.shape[2:]) for plane in planes])


def unpack_planes(packed: NDArray[Any], shapes: NDArray[Any]) -> list[NDArray[Any]]:
    parts = np.split(packed, np.cumsum(shapes.prod(axis=1)))
    return [part.reshape(*shape, *packed.shape[1:]) for part, shape in zip(parts, shapes, strict=False)]


def pack_annotations(annotations: Sequence[Annotation], shapes: Sequence[tuple[int, ...]]) -> Arrays:
    return {
        "shapes": np.array(shapes, np.int64).reshape(-1, 2),
        "present": np.array([note.present for note in annotations], bool),
        "has_mask": np.array([note.mask is not None for note in annotations], bool),
        "masks": pack_planes([note.mask for note in annotations if note.mask is not None]),
        "box_counts": np.array([len(note.boxes) for note in annotations], np.int64),
        "boxes": np.concatenate([np.zeros((0, 5)), *(note.boxes for note in annotations)]),
    }


def unpack_annotations(arrays: Arrays) -> list[Annotation]:
    masks = iter(unpack_planes(arrays["masks"], arrays["shapes"][arrays["has_mask"]]))
    boxes = np.split(arrays["boxes"], np.cumsum(arrays["box_counts"]))
    return [
        Annotation(present, next(masks) if has_mask else None, own_boxes)
        for present, has_mask, own_boxes in zip(arrays["present"], arrays["has_mask"], boxes, strict=False)
    ]
