"""The images that a model is asked about, as a table with a row for each."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evo_core.data.paths import user_path
from evo_core.data.settings import ReadOptions
from evo_core.errors import UserError
from evo_core.families.crf import shapes
from evo_core.families.crf.folder.images import SUFFIXES, Photo, photo_of, read_photo
from evo_core.families.crf.folder.listing import LABELS, file_in, listing_of, read_listing
from evo_core.randomness import stream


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
