"""The two bundles of a run: the scenes that the search works on, and the test images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from evo_core.bundle import Bundle
from evo_core.families.crf.annotations import (
    Annotation,
    Classes,
    pack_annotations,
    pack_planes,
    unpack_annotations,
    unpack_planes,
)
from evo_core.families.crf.regions.scenes import Codebooks, Pixels, Scene
from evo_core.families.crf.settings import CrfSettings

BY_MASKS, BY_CAPTIONS = "1 - mean IoU", "caption log loss"
ENOUGH_MASKS = 10  # with fewer validation masks, many captions are the steadier guide


@dataclass(frozen=True)
class Dataset:
    settings: CrfSettings
    seed: int
    classes: Classes
    size: int  # the longer side of every image
    codebooks: Codebooks
    scenes: Sequence[Scene]  # the training images, and then the validation images
    annotations: Sequence[Annotation]
    training: int  # how many are training images

    @property
    def fitness(self) -> str:
        held = self.annotations[self.training :]
        masks = sum(note.mask is not None for note in held)
        return BY_MASKS if masks >= min(ENOUGH_MASKS, len(held) / 2) else BY_CAPTIONS

    def to_bundle(self) -> Bundle:
        meta = {"seed": self.seed, "size": self.size, "training": self.training}
        records = {"settings": self.settings.model_dump(mode="json"), "classes": self.classes.model_dump()}
        arrays = {name: pack_planes([getattr(s, name) for s in self.scenes]) for name in Scene._fields}
        arrays |= {f"codebook/{name}": words for name, words in self.codebooks.items()}
        arrays |= pack_annotations(self.annotations, [scene.superpixels.shape for scene in self.scenes])
        return Bundle(meta | records, arrays)

    @classmethod
    def from_bundle(cls, search: Bundle) -> Self:
        meta, arrays = search.meta, search.arrays
        planes = [unpack_planes(arrays[name], arrays["shapes"]) for name in Scene._fields]
        return cls(
            CrfSettings.model_validate(meta["settings"]),
            meta["seed"],
            Classes.model_validate(meta["classes"]),
            meta["size"],
            search.arrays_under("codebook/"),
            [Scene(*parts) for parts in zip(*planes, strict=True)],
            unpack_annotations(arrays),
            meta["training"],
        )


def pack_test(images: Sequence[Pixels], annotations: Sequence[Annotation]) -> Bundle:
    shapes = [image.shape[:2] for image in images]
    return Bundle({}, {"pixels": pack_planes(images), **pack_annotations(annotations, shapes)})


def unpack_test(test: Bundle) -> tuple[list[Pixels], list[Annotation]]:
    return unpack_planes(test.arrays["pixels"], test.arrays["shapes"]), unpack_annotations(test.arrays)
