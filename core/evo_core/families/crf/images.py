"""Image and mask files, in and out. Any image becomes upright 8-bit RGB at the field's working size."""

import colorsys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from evo_core.errors import UserError
from evo_core.families.crf.regions import Pixels
from evo_core.families.crf.settings import MAX_FILE_PIXELS

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # none of these starts another program
SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
TURNS = {  # by EXIF orientation, what sets an image upright
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Photo(NamedTuple):
    pixels: Pixels  # (height, width, 3), no larger than the working size
    shape: tuple[int, int]  # height and width of the upright original
    orientation: int = 1  # of the file, as EXIF numbers it


@contextmanager
def opened(path: Path, what: str) -> Iterator[Image.Image]:
    """Whatever goes wrong with the file, then or while it is decoded, is reported with its name."""
    too_large = f"The {what} {path} has more than {MAX_FILE_PIXELS:,} pixels. Shrink it."
    try:
        if not path.is_file():
            raise UserError(f"There is no {what} {path}.")
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_FILE_PIXELS:
                raise UserError(too_large)
            yield image
    except UserError:
        raise
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except UnidentifiedImageError:
        raise UserError(f"Can't read the {what} {path}: it is none of {', '.join(FORMATS)}.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UserError(
            f"Can't read the {what} {path}: {getattr(error, 'strerror', None) or error}."
        ) from None


def orientation_of(image: Image.Image) -> int:
    """Pillow turns a TIFF as it loads it, and the other formats not."""
    return 1 if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation, 1)


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(TURNS[orientation]) if orientation in TURNS else image


def read_photo(path: Path, size: int) -> Photo:
    with opened(path, "image") as image:
        orientation, (width, height) = orientation_of(image), image.size
        image.draft(None, (4 * size, 4 * size))  # a large JPEG decodes much faster at a smaller scale
        if image.mode.startswith("I") or image.mode == "F":
            image = Image.fromarray(_eight_bits(np.asarray(image)))
        pixels = np.asarray(upright(_shrunk(image, size), orientation))
    return Photo(pixels, (width, height) if orientation in (5, 6, 7, 8) else (height, width), orientation)


def photo_of(array: NDArray[Any], size: int) -> Photo:
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.ndim < 2 or array.shape[2:] not in ((), (2,), (3,), (4,)) or array.dtype.kind not in "biuf":
        raise UserError(f"An image is numbers of shape (height, width[, channels]), not {array.shape}.")
    if not 0 < array.shape[0] * array.shape[1] <= MAX_FILE_PIXELS:
        raise UserError(
            f"An image has 1 to {MAX_FILE_PIXELS:,} pixels, and this has the shape {array.shape}."
        )
    return Photo(np.asarray(_shrunk(Image.fromarray(_eight_bits(array)), size)), array.shape[:2])


def working_shape(shape: Sequence[int], size: int) -> tuple[int, int]:
    height, width = (max(1, round(side * size / max(shape[:2]))) for side in shape[:2])
    return height, width


def resized_pixels(pixels: Pixels, shape: Sequence[int]) -> Pixels:
    return np.asarray(Image.fromarray(pixels).resize((shape[1], shape[0]), Image.Resampling.LANCZOS))


def resized_codes(codes: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    """Each new pixel takes the value under its middle."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(codes.shape[:2], shape, strict=False)
    )
    return np.asarray(codes[rows][:, columns])


def _shrunk(image: Image.Image, size: int) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    if max(image.size) <= size:
        return image
    return image.resize(working_shape(image.size, size), Image.Resampling.LANCZOS, reducing_gap=3)


def _eight_bits(values: NDArray[Any]) -> Pixels:
    """White is 1 for fractions, 65,535 for 16 bits and 255 otherwise."""
    if values.dtype == np.uint8:
        return values
    finite = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    white = 255
    if values.dtype.kind in "bf" and finite.max() <= 1:
        white = 1
    elif (values.dtype.kind == "u" and values.dtype.itemsize == 2) or finite.max() > 255:
        white = 65_535
    return np.asarray((finite * (255 / white)).clip(0, 255).round(), np.uint8)


DISTINCT = (
    "000000 e6194b 3cb44b 1b5e20 f58231 911eb4 fffac8 42d4f4 9a6324 f032e6 2346d8 fabed4 "
    "ffe119 469990 dcbeff 800000 bfef45 000075 808000 a9a9a9 aaffc3 ffc48c ff7f8e 6f8cff"
)
GOLDEN = 0.618034  # steps of this share of the colour circle never come back to the same hue


def palette() -> Pixels:
    """(256, 3): a colour for each class id, the same in written masks and in the report. Id 0 is black."""
    first = np.frombuffer(bytes.fromhex(DISTINCT), np.uint8).reshape(-1, 3)
    rest = [
        colorsys.hsv_to_rgb(at * GOLDEN % 1, (0.9, 0.5)[at % 2], (255, 200, 140)[at % 3])
        for at in range(len(first), 256)
    ]
    return np.concatenate([first, np.array(rest).astype(np.uint8)])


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
