"""Mask files, on their way in and on their way out."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from evo_core.errors import UserError
from evo_core.families.crf.folder.images import Photo, opened, orientation_of, resized_codes, upright
from evo_core.families.crf.palette import palette
from evo_core.families.crf.regions.scenes import Pixels

GREY = 0x010101


def read_mask(path: Path, photo: Photo, by_colour: Mapping[int, int]) -> tuple[Pixels, set[int]]:
    """Its ids in the shape of the photo's pixels, and all ids that it had before it was shrunk."""
    with opened(path, "mask") as image:
        if image.format == "JPEG":
            raise UserError(f"The mask {path} is a JPEG, which blurs class ids. Save it as a PNG.")
        image = upright(image, orientation_of(image))
        if not _fits(image, photo):
            image = upright(image, photo.orientation)  # it was drawn on the image as that is stored
        if not _fits(image, photo):
            raise UserError(
                f"The mask {path} has other proportions than its image, "
                f"which is {photo.shape[1]} by {photo.shape[0]} pixels."
            )
        if image.mode in ("RGB", "RGBA"):
            values = _ids_of_colours(np.asarray(image.convert("RGBA")), by_colour, path)
        else:
            values = np.asarray(image.convert("L") if image.mode in ("1", "LA") else image)
    if values.ndim != 2 or values.min() < 0 or values.max() > 255 or (values % 1).any():
        raise UserError(f"The mask {path} must hold a class id from 0 to 255 in each pixel.")
    ids = values.astype(np.uint8)
    return resized_codes(ids, photo.pixels.shape), set(np.flatnonzero(np.bincount(ids.ravel())).tolist())


def enlarged(ids: Pixels, shape: tuple[int, int]) -> Pixels:
    """Each class is interpolated and the strongest wins, which leaves no staircase along the edges."""
    if shape[0] <= ids.shape[0] and shape[1] <= ids.shape[1]:
        return resized_codes(ids, shape)
    found, strongest = np.zeros((2, *shape), np.uint8)
    for value in np.unique(ids):
        plane = Image.fromarray((ids == value) * np.uint8(255))
        strength = np.asarray(plane.resize(shape[::-1], Image.Resampling.BILINEAR))
        found[strength > strongest] = value
        np.maximum(strongest, strength, out=strongest)
    return np.asarray(found)


def write_mask(ids: Pixels, path: Path) -> None:
    image = Image.fromarray(ids)
    image.putpalette(palette().tobytes())
    image.save(path, "PNG")


def _fits(mask: Image.Image, photo: Photo) -> bool:
    """Whether the two differ only in scale, give or take a pixel of the smaller."""
    height, width = photo.shape
    return abs(mask.width * height - mask.height * width) <= max(height, width, *mask.size)


def _ids_of_colours(rgba: Pixels, by_colour: Mapping[int, int], path: Path) -> Pixels:
    """A colour that classes.csv does not give must be a grey, and then its value is the id."""
    packed = (rgba[..., 0].astype(np.uint32) << 16 | rgba[..., 1].astype(np.uint32) << 8) | rgba[..., 2]
    packed[rgba[..., 3] == 0] = 0
    colours = np.unique(packed)
    for colour in colours.tolist():
        if colour not in by_colour and colour % GREY:
            raise UserError(
                f"The mask {path} has the colour #{colour:06x}. Give each class's colour in a column "
                "`colour` of classes.csv, or save masks of class ids."
            )
    ids = np.array([by_colour.get(colour, colour // GREY) for colour in colours.tolist()], np.uint8)
    return ids[np.searchsorted(colours, packed)]
