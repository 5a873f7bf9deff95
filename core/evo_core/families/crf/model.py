"""The final model: class probabilities and a mask for each new image."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evo_core.bundle import Bundle
from evo_core.data.output import to_csv
from evo_core.errors import DataWarning, UserError, counted, listed
from evo_core.families.crf import shapes
from evo_core.families.crf.field import Field
from evo_core.families.crf.images import (
    SUFFIXES,
    Photo,
    enlarged,
    palette,
    photo_of,
    read_photo,
    resized_pixels,
    working_shape,
    write_mask,
)
from evo_core.families.crf.labels import LABELS, file_in, listing_of, read_listing
from evo_core.families.crf.regions import Pixels
from evo_core.families.interface import Model
from evo_core.io.settings import ReadOptions, user_path
from evo_core.randomness import stream
from evo_core.types import Floats


def image_table(given: str | NDArray[Any], options: ReadOptions) -> pd.DataFrame:
    """Its column `image` holds paths or arrays."""
    if not isinstance(given, str):
        return _of_arrays(list(given) if given.ndim == 4 else [given])
    if shapes.is_generated(given):
        return _of_arrays(shapes.generate(given, stream(0, "unseen shapes"))[0])
    path = user_path(given)
    if path.is_dir() and file_in(path, LABELS) is None:
        folder, names = path, _images_under(path)
    elif not path.is_dir() and path.suffix.lower() in SUFFIXES:
        folder, names = path.parent, [path.name]
    else:
        return read_listing(given, options).table
    table = pd.DataFrame({"image": names}, dtype=object)
    table.attrs["folder"] = str(folder)
    return table


def photos(table: pd.DataFrame, size: int) -> Iterator[tuple[str, Photo]]:
    """With their names. An array is called by its place."""
    listing = listing_of(table)
    for number, cell in enumerate(table.iloc[:, listing.require("image")], 1):
        if isinstance(cell, np.ndarray):
            yield f"image_{number}", photo_of(cell, size)
        elif isinstance(cell, str | os.PathLike) and (name := str(cell).strip()):
            # A file name need not be valid text, but the table of answers must be.
            yield os.fsencode(name).decode(errors="replace"), read_photo(listing.path(name), size)
        else:
            raise UserError(f"Row {number} has no image. Give the path of a file.")


def _of_arrays(arrays: Sequence[NDArray[Any]]) -> pd.DataFrame:
    cells = np.empty(len(arrays), object)
    for at, array in enumerate(arrays):
        cells[at] = array
    return pd.DataFrame({"image": cells})


def _images_under(folder: Path) -> list[str]:
    """Hidden files are left out, such as the `._photo.jpg` that a Mac adds."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    visible = (path for path in found if not any(part.startswith(".") for part in path.parts))
    if not (names := sorted(path.as_posix() for path in visible if not (folder / path).is_dir())):
        raise UserError(f"There is no image in {folder}. evo looks for {', '.join(sorted(SUFFIXES))}.")
    return names


LONGEST_STEM = 50  # characters, of up to four bytes each


class Prediction(NamedTuple):
    image: str
    probabilities: Floats  # (classes,)
    ids: Pixels  # at the working size
    shape: tuple[int, int]  # of the original


class CrfModel(Model):
    writes_files = True

    def __init__(self, field: Field) -> None:
        self.field = field

    def read(self, given: str | NDArray[Any], options: ReadOptions) -> pd.DataFrame:
        return image_table(given, options)

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        return self._table(list(self._predictions(table)), table)

    def masks(self, table: pd.DataFrame) -> list[Pixels]:
        return [enlarged(prediction.ids, prediction.shape) for prediction in self._predictions(table)]

    def write_files(self, table: pd.DataFrame, folder: Path) -> pd.DataFrame:
        """The table gains a column `mask`. Nothing is written unless every image can be read."""
        predictions = list(self._predictions(table))
        files = _mask_files([prediction.image for prediction in predictions])
        try:
            (folder / "masks").mkdir(parents=True, exist_ok=True)
            for prediction, file in zip(predictions, files, strict=True):
                write_mask(enlarged(prediction.ids, prediction.shape), folder / file)
            (folder / "classes.csv").write_bytes(to_csv(self._legend()).encode())
        except OSError as error:
            raise UserError(f"Cannot write into {folder}: {error.strerror or error}.") from None
        return self._table(predictions, table).assign(mask=files)

    def to_bundle(self) -> Bundle:
        return self.field.to_bundle()

    def _predictions(self, table: pd.DataFrame) -> Iterator[Prediction]:
        field, unconverged = self.field, list[str]()
        ids = np.array([0, *field.classes.ids], np.uint8)
        for name, photo in photos(table, field.size):
            labelling = field.label(
                resized_pixels(photo.pixels, working_shape(photo.pixels.shape, field.size))
            )
            unconverged += [] if labelling.converged else [name]
            yield Prediction(name, labelling.probabilities, ids[labelling.mask], photo.shape)
        if unconverged:
            where = f"{counted(len(unconverged), 'image')} ({listed(unconverged, 3)})"
            message = f"Belief propagation did not converge on {where}. Its last round was used."
            warnings.warn(message, DataWarning, stacklevel=2)

    def _table(self, predictions: Sequence[Prediction], given: pd.DataFrame) -> pd.DataFrame:
        columns = [f"p_{name}" for name in self.field.classes.names]
        table = pd.DataFrame(
            [prediction.probabilities for prediction in predictions], given.index, columns, float
        )
        table.insert(0, "image", [prediction.image for prediction in predictions])
        return table

    def _legend(self) -> pd.DataFrame:
        classes = self.field.classes
        ids, names = [0, *classes.ids], ["background" if classes.background else "void", *classes.names]
        colours = [f"#{colour.tobytes().hex()}" for colour in palette()[ids]]
        return pd.DataFrame({"id": ids, "name": names, "colour": colours})


def _mask_files(images: Sequence[str]) -> list[str]:
    """Named after the images, but never with a folder of theirs, and distinct even where case is ignored."""
    files, taken = [], dict[str, int]()
    for image in images:
        stem = PurePosixPath(image.replace("\\", "/")).stem
        name = stem = re.sub(r"[^\w .()+-]", "_", stem)[:LONGEST_STEM].strip(". ") or "image"
        while name.casefold() in taken:
            taken[stem.casefold()] += 1
            name = f"{stem}_{taken[stem.casefold()]}"
        taken[name.casefold()] = 1
        files.append(f"masks/{name}.png")
    return files
