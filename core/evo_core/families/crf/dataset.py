"""Annotated images: their split, and the bundles that hold the search's scenes and the test set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evo_core.bundle import Bundle
from evo_core.families.crf.regions import Codebooks, Pixels, Scene
from evo_core.families.crf.settings import CrfSettings, ImageSettings, ImageSplit
from evo_core.serialisation import pack, unpack
from evo_core.types import Floats, Indices, Mask, Record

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
    for annotation in annotations:
        if annotation.mask is not None:
            shown[annotation.mask] = True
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
        "present": np.array([annotation.present for annotation in annotations], bool),
        "has_mask": np.array([annotation.mask is not None for annotation in annotations], bool),
        "masks": pack_planes([annotation.mask for annotation in annotations if annotation.mask is not None]),
        "box_counts": np.array([len(annotation.boxes) for annotation in annotations], np.int64),
        "boxes": np.concatenate([np.zeros((0, 5)), *(annotation.boxes for annotation in annotations)]),
    }


def unpack_annotations(arrays: Arrays) -> list[Annotation]:
    masks = iter(unpack_planes(arrays["masks"], arrays["shapes"][arrays["has_mask"]]))
    boxes = np.split(arrays["boxes"], np.cumsum(arrays["box_counts"]))
    return [
        Annotation(present, next(masks) if has_mask else None, own_boxes)
        for present, has_mask, own_boxes in zip(arrays["present"], arrays["has_mask"], boxes, strict=False)
    ]


BY_MASKS, BY_CAPTIONS = "1 - mean IoU", "caption log loss"
ENOUGH_MASKS = 10  # with fewer validation masks, many captions are the steadier guide


@dataclass(frozen=True)
class ImageSet:
    settings: CrfSettings
    seed: int
    classes: Classes
    size: int  # the longer side of every image
    codebooks: Codebooks = field(metadata={"key": "codebook"})
    scenes: Sequence[Scene]  # the training images, and then the validation images
    annotations: Sequence[Annotation]
    training: int  # how many are training images

    @property
    def fitness(self) -> str:
        held = self.annotations[self.training :]
        masks = sum(annotation.mask is not None for annotation in held)
        return BY_MASKS if masks >= min(ENOUGH_MASKS, len(held) / 2) else BY_CAPTIONS

    def to_bundle(self) -> Bundle:
        own = pack(self, without=["scenes", "annotations"])
        arrays = {name: pack_planes([getattr(s, name) for s in self.scenes]) for name in Scene._fields}
        arrays |= pack_annotations(self.annotations, [scene.superpixels.shape for scene in self.scenes])
        return Bundle(own.meta, {**own.arrays, **arrays})

    @classmethod
    def from_bundle(cls, search: Bundle) -> Self:
        planes = [unpack_planes(search.arrays[name], search.arrays["shapes"]) for name in Scene._fields]
        scenes = [Scene(*parts) for parts in zip(*planes, strict=True)]
        return unpack(cls, search, scenes=scenes, annotations=unpack_annotations(search.arrays))


def pack_test(images: Sequence[Pixels], annotations: Sequence[Annotation]) -> Bundle:
    shapes = [image.shape[:2] for image in images]
    return Bundle({}, {"pixels": pack_planes(images), **pack_annotations(annotations, shapes)})


def unpack_test(test: Bundle) -> tuple[list[Pixels], list[Annotation]]:
    return unpack_planes(test.arrays["pixels"], test.arrays["shapes"]), unpack_annotations(test.arrays)


TRAIN, VALIDATION, TEST = range(3)


def split_images(
    named: Sequence[int], annotations: Sequence[Annotation], split: ImageSplit, rng: Generator
) -> Indices:
    """A part that no image is `named` for is drawn from the training images."""
    parts = np.array(named, np.intp)
    present = np.array([annotation.present for annotation in annotations])
    rarest = np.where(present, present.sum(axis=0), len(present) + 1).argmin(axis=1)
    # Even steps through this order give each part its share of the masks and of every class.
    order = np.lexsort(
        (rng.random(len(parts)), rarest, np.array([annotation.mask is None for annotation in annotations]))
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
        at: annotation if at in kept else annotation._replace(mask=None)
        for at, annotation in enumerate(annotations)
        if at in kept or data.keep_captions
    }
