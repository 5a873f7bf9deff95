"""The tables of a folder, read as any other table is."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evo_core.data.cells import cells_at
from evo_core.data.names import loose_name
from evo_core.data.origin import Origin
from evo_core.data.paths import user_path
from evo_core.data.settings import ReadOptions
from evo_core.data.sources import read_source
from evo_core.data.wording import listed
from evo_core.errors import UserError

LABELS, CLASSES = "labels.csv", "classes.csv"
SPELLINGS = {
    "image": ("image", "images", "file", "filename", "path", "imagepath"),
    "labels": ("labels", "label", "caption", "captions", "tags"),
    "mask": ("mask", "masks", "maskpath"),
    "boxes": ("boxes", "box"),
    "colour": ("colour", "color"),
}


@dataclass(frozen=True)
class Listing:
    table: pd.DataFrame
    folder: Path  # where its relative paths start
    name: str  # for messages

    def position(self, column: str) -> int | None:
        names = [loose_name(str(name)) for name in self.table.columns]
        return next((names.index(each) for each in SPELLINGS.get(column, (column,)) if each in names), None)

    def texts(self, column: str) -> list[str]:
        """A text for each row. It is empty where the cell is unknown or there is no such column."""
        if (position := self.position(column)) is None:
            return [""] * len(self.table)
        origin = Origin.of(self.table)
        cells = cells_at(self.table, position, column, origin, origin.missing)
        return list(cells.texts.mask(cells.marked, "").to_numpy()[cells.codes])

    def require(self, column: str) -> int:
        if (position := self.position(column)) is None:
            raise UserError(f"{self.name} needs a column `{column}`. It has {listed(self.table.columns, 8)}.")
        return position

    def path(self, written: str) -> Path:
        """A table from Windows has backslashes."""
        return self.folder / user_path(written.replace("\\", "/"))

    def files(self) -> list[Path]:
        """This table, its classes.csv, and the images and masks that it names, as far as they exist."""
        named = (self.path(text) for column in ("image", "mask") for text in self.texts(column) if text)
        paths = (self.folder / self.name, file_in(self.folder, CLASSES), *named)
        return [path for path in paths if path and path.is_file()]


def listing_of(table: pd.DataFrame) -> Listing:
    """A table from Python, or one that `read_listing` has read."""
    return Listing(table, Path(table.attrs.get("folder", "")), "The table")


def read_listing(source: str, options: ReadOptions) -> Listing:
    """`source` is a table, or a folder with a labels.csv."""
    path = user_path(source)
    if path.is_dir():
        if (found := file_in(path, LABELS)) is None:
            raise UserError(f"There is no {LABELS} in {source}. It needs a row for each image.")
        path = found
    elif not path.exists():
        raise UserError(f"There is no folder or file {source}.")
    table = read_source(str(path), options)
    table.attrs["folder"] = str(path.parent)
    return Listing(table, path.parent, path.name)


def file_in(folder: Path, name: str) -> Path | None:
    """Whatever its capitals."""
    try:
        return min((path for path in folder.iterdir() if path.name.casefold() == name), default=None)
    except OSError as error:
        raise UserError(f"Can't read {folder}: {error.strerror}.") from None
