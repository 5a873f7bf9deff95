"""A folder's tables: the captions and boxes of labels.csv, and the classes of classes.csv."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from evo_core.errors import UserError, listed, quoted
from evo_core.families.crf.dataset import VOID
from evo_core.io.cells import Origin, cells_at
from evo_core.io.limits import MAX_CLASSES
from evo_core.io.names import loose_name, tidy_name
from evo_core.io.settings import ReadOptions, user_path
from evo_core.io.sources import read_source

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
    """One of a folder's tables, read as any other table is."""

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


SEPARATORS = r"[,;|\n]"
QUOTES = " '\"[]"  # what is left of a list that Python or JSON wrote into a cell
LONGEST_NAME = 6  # words
NUMBER = r"-?\d+(?:\.\d*)?"
BOX = re.compile(rf"(.+?)[\s:,]+({NUMBER})[\s,]+({NUMBER})[\s,]+({NUMBER})[\s,]+({NUMBER})")
OVERHANG = 0.05  # the share of the image by which a box may stick out


class Box(NamedTuple):
    name: str
    edges: tuple[float, ...]  # left, top, right and bottom in pixels


def split_captions(captions: Sequence[str], known: Collection[str], is_complete: bool) -> list[list[str]]:
    """The names in each caption. `known` holds loose names, and `is_complete` says that it has them all.

    Spaces separate names unless the words make up a known one. Where names are not all known and the
    column has other separators, words stay together unless each is a name in its own right.
    """
    pieces = [[tidy_name(p.strip(QUOTES)) for p in re.split(SEPARATORS, text)] for text in captions]
    names = set(known)
    if not is_complete and any(len(row) > 1 for row in pieces):
        phrases = {piece for row in pieces for piece in row if piece}
        names |= {loose_name(phrase) for phrase in phrases if " " not in phrase}
        names |= {loose_name(p) for p in phrases if not all(loose_name(word) in names for word in p.split())}
    return [[name for piece in row for name in _longest_names(piece.split(), names)] for row in pieces]


def parse_boxes(text: str) -> list[Box]:
    boxes = []
    for piece in filter(None, map(tidy_name, re.split(r"[;|\n]", text))):
        found = BOX.fullmatch(piece) if len(piece) < 200 else None
        if found is None or re.search(rf"{NUMBER}[\s,]+{NUMBER}[\s,]+{NUMBER}", found[1]):
            raise UserError(
                f"{quoted(piece)} is no box. Write NAME LEFT TOP RIGHT BOTTOM in pixels, and ; between two."
            )
        boxes.append(Box(found[1], tuple(map(float, found.groups()[1:]))))
    return boxes


def box_shares(box: Box, shape: tuple[int, int]) -> list[float]:
    """Its edges as shares of an image of this height and width."""
    (height, width), (left, top, right, bottom) = shape, box.edges
    shares = [left / width, top / height, right / width, bottom / height]
    said = f"The box of {box.name!r} at {' '.join(f'{edge:g}' for edge in box.edges)}"
    if right <= left or bottom <= top:
        raise UserError(f"{said} is empty. The order is LEFT TOP RIGHT BOTTOM, not a width and a height.")
    if max(box.edges) <= 1 < min(shape) and any(edge % 1 for edge in box.edges):
        raise UserError(f"{said} seems to be in shares of the image. Give it in pixels.")
    if min(shares) < -OVERHANG or max(shares) > 1 + OVERHANG:
        raise UserError(f"{said} leaves the image, which is {width} by {height} pixels when it is upright.")
    return [min(max(share, 0.0), 1.0) for share in shares]


def _longest_names(words: list[str], names: Collection[str]) -> list[str]:
    found, start = [], 0
    while start < len(words):
        ends = range(min(len(words), start + LONGEST_NAME), start, -1)
        end = next((end for end in ends if loose_name("".join(words[start:end])) in names), start + 1)
        found.append(" ".join(words[start:end]))
        start = end
    return found


VOID_NAMES = {"void", "unlabelled", "unlabeled", "unknown", "ignore"}
BACKGROUND_NAMES = {"background", "bg", "none"}


@dataclass(frozen=True)
class Catalogue:
    """The classes of classes.csv, or else those that the labels mention."""

    names: dict[int, str]  # by id
    zero_is_background: bool | None = None  # as far as classes.csv says
    by_colour: dict[int, int] = field(default_factory=dict)  # the id of each 0xRRGGBB

    def __post_init__(self) -> None:
        if not self.names:
            raise UserError("The labels name no class. Fill in one of the columns labels, boxes and mask.")
        if len(self.names) > MAX_CLASSES:
            raise UserError(
                f"There are {len(self.names):,} classes, such as {listed(self.names.values(), 3)}; the "
                f"limit is {MAX_CLASSES}. A caption lists class names, and a mask holds class ids."
            )


def read_catalogue(labels: Listing, options: ReadOptions) -> Catalogue | None:
    if (path := file_in(labels.folder, CLASSES)) is None:
        return None
    listing = read_listing(str(path), ReadOptions(encoding=options.encoding))
    listing.require("id")
    listing.require("name")
    names, by_colour = dict[int, str](), dict[int, int]()
    for text, name, colour in zip(*map(listing.texts, ("id", "name", "colour")), strict=True):
        text = text.removesuffix(".0")
        if not re.fullmatch(r"[0-9]{1,3}", text) or int(text) > 255:
            raise UserError(f"{path} needs an id from 0 to 255 in each row, not {quoted(text)}.")
        if not name:
            raise UserError(f"{path} has no name for the id {text}.")
        if int(text) in names or loose_name(name) in map(loose_name, names.values()):
            raise UserError(f"{path} repeats the id {text} or the name {quoted(name)}.")
        names[int(text)] = tidy_name(name)
        if colour:
            if not re.fullmatch(r"#?[0-9a-fA-F]{6}", colour):
                raise UserError(f"{path} has the colour {quoted(colour)}. Write it like #ff8000.")
            by_colour[int(colour[-6:], 16)] = int(text)
    zero = loose_name(spelt := names.pop(0, ""))
    if zero and zero not in VOID_NAMES | BACKGROUND_NAMES:
        raise UserError(
            f"{path} gives {quoted(spelt)} the id 0, which is for `void` or `background`. Count from 1."
        )
    if loose_name(names.get(VOID, "")) in VOID_NAMES:
        del names[VOID]
    return Catalogue(dict(sorted(names.items())), zero in BACKGROUND_NAMES if zero else None, by_colour)


def infer_catalogue(mentioned: Iterable[str], mask_ids: Collection[int]) -> Catalogue:
    """Without classes.csv, the classes of masks are called by their ids."""
    spellings = dict[str, str]()
    for name in mentioned:
        spellings.setdefault(loose_name(name), name)
    names = [spellings[key] for key in sorted(spellings) if key not in VOID_NAMES | BACKGROUND_NAMES]
    if not mask_ids:
        return Catalogue(dict(enumerate(names, 1)))
    ids = set(mask_ids) - {0, VOID} or set(mask_ids) - {0}  # a black and white mask has the class 255
    if not (
        words := [
            name for name in names if not re.fullmatch("[1-9][0-9]?|1[0-9]{2}|2[0-4][0-9]|25[0-5]", name)
        ]
    ):
        return Catalogue({each: str(each) for each in sorted(ids | set(map(int, names)))})
    if len(ids) == len(names) == 1:
        return Catalogue({min(ids): names[0]})
    raise UserError(
        f"Masks hold ids, and captions or boxes hold names such as {listed(words, 3)}. "
        f"Add a {CLASSES} with the columns id and name, to say which is which."
    )
