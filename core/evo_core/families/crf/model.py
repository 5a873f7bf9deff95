"""The final model: class probabilities and a mask for each new image."""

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
from evo_core.data.settings import ReadOptions
from evo_core.data.wording import counted, listed
from evo_core.errors import DataWarning, UserError
from evo_core.families.crf.field import Field
from evo_core.families.crf.folder.images import resized_pixels, working_shape
from evo_core.families.crf.folder.masks import enlarged, write_mask
from evo_core.families.crf.folder.unseen import image_table, photos
from evo_core.families.crf.palette import palette
from evo_core.families.crf.regions.scenes import Pixels
from evo_core.families.interface import Model
from evo_core.types import Floats

LONGEST_STEM = 50  # characters, of up to four bytes each


class Answer(NamedTuple):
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
        return self._table(list(self._answers(table)), table)

    def masks(self, table: pd.DataFrame) -> list[Pixels]:
        return [enlarged(answer.ids, answer.shape) for answer in self._answers(table)]

    def write_files(self, table: pd.DataFrame, folder: Path) -> pd.DataFrame:
        """The table gains a column `mask`. Nothing is written unless every image can be read."""
        answers = list(self._answers(table))
        files = _mask_files([answer.image for answer in answers])
        try:
            (folder / "masks").mkdir(parents=True, exist_ok=True)
            for answer, file in zip(answers, files, strict=True):
                write_mask(enlarged(answer.ids, answer.shape), folder / file)
            (folder / "classes.csv").write_bytes(to_csv(self._legend()).encode())
        except OSError as error:
            raise UserError(f"Cannot write into {folder}: {error.strerror or error}.") from None
        return self._table(answers, table).assign(mask=files)

    def to_bundle(self) -> Bundle:
        return self.field.to_bundle()

    def _answers(self, table: pd.DataFrame) -> Iterator[Answer]:
        field, unsettled = self.field, list[str]()
        ids = np.array([0, *field.classes.ids], np.uint8)
        for name, photo in photos(table, field.size):
            labelling = field.label(
                resized_pixels(photo.pixels, working_shape(photo.pixels.shape, field.size))
            )
            unsettled += [] if labelling.converged else [name]
            yield Answer(name, labelling.probabilities, ids[labelling.mask], photo.shape)
        if unsettled:
            where = f"{counted(len(unsettled), 'image')} ({listed(unsettled, 3)})"
            message = f"Belief propagation did not converge on {where}. Its last round was used."
            warnings.warn(message, DataWarning, stacklevel=2)

    def _table(self, answers: Sequence[Answer], given: pd.DataFrame) -> pd.DataFrame:
        columns = [f"p_{name}" for name in self.field.classes.names]
        table = pd.DataFrame([answer.probabilities for answer in answers], given.index, columns, float)
        table.insert(0, "image", [answer.image for answer in answers])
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
