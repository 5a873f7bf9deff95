"""Which classes there are: those of classes.csv, or else those that the labels mention."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from evo_core.data.limits import MAX_CLASSES
from evo_core.data.names import loose_name, tidy_name
from evo_core.data.settings import ReadOptions
from evo_core.data.wording import listed, quoted
from evo_core.errors import UserError
from evo_core.families.crf.annotations import VOID
from evo_core.families.crf.folder.listing import CLASSES, Listing, file_in, read_listing

VOID_NAMES = {"void", "unlabelled", "unlabeled", "unknown", "ignore"}
BACKGROUND_NAMES = {"background", "bg", "none"}


@dataclass(frozen=True)
class Catalogue:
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
