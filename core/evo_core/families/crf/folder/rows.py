"""The rows of labels.csv with their files opened, before it is settled which classes there are."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from evo_core.data.names import loose_name
from evo_core.data.wording import listed, quoted
from evo_core.errors import UserError
from evo_core.families.crf.division import TEST, TRAIN, VALIDATION
from evo_core.families.crf.folder.captions import Box, box_shares, parse_boxes, split_captions
from evo_core.families.crf.folder.catalogue import Catalogue
from evo_core.families.crf.folder.images import read_photo
from evo_core.families.crf.folder.listing import Listing
from evo_core.families.crf.folder.masks import read_mask
from evo_core.families.crf.regions.scenes import Pixels

COLUMNS = {
    "image": "image files",
    "labels": "captions",
    "boxes": "boxes",
    "mask": "mask files",
    "split": "split",
}
PARTS = {
    **dict.fromkeys(["", "train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}
FAULTS_SHOWN = 5


class Row(NamedTuple):
    number: int  # from 1
    image: str
    part: int
    pixels: Pixels
    caption: list[str]
    boxes: list[tuple[str, list[float]]]  # with their edges as shares of the image
    mask: Pixels | None  # the user's ids, in the shape of `pixels`
    mask_ids: set[int]

    @property
    def names(self) -> list[str]:
        return [*self.caption, *(name for name, _ in self.boxes)]


@contextmanager
def at_row(listing: Listing, number: int, faults: list[str] | None = None) -> Iterator[None]:
    """Says where a mistake is. Given `faults`, it gathers a few there before it gives up."""
    try:
        yield
    except UserError as error:
        found = [] if faults is None else faults
        found.append(f"{listing.name}, row {number}: {error}")
        if faults is None or len(faults) == FAULTS_SHOWN:
            raise UserError("\n".join(found)) from None


def read_rows(listing: Listing, catalogue: Catalogue | None, size: int) -> tuple[list[Row], list[str]]:
    """Also the images that have no label, which are not opened."""
    listing.require("image")
    if all(listing.position(column) is None for column in ("labels", "boxes", "mask")):
        found = listed(listing.table.columns, 8)
        raise UserError(f"{listing.name} needs a column `labels`, `boxes` or `mask`. It has {found}.")
    images, texts, box_texts, masks, splits = map(listing.texts, COLUMNS)
    boxes = list[list[Box]]()
    for number, (text, split) in enumerate(zip(box_texts, splits, strict=True), 1):
        with at_row(listing, number):
            boxes.append(parse_boxes(text))
            if split.casefold() not in PARTS:
                raise UserError(f"The split is train, val or test, not {quoted(split)}.")
    known = catalogue.names.values() if catalogue else [box.name for row in boxes for box in row]
    captions = split_captions(texts, set(map(loose_name, known)), is_complete=catalogue is not None)

    rows, unlabelled, faults = list[Row](), list[str](), list[str]()
    for at, image in enumerate(images):
        if not (captions[at] or boxes[at] or masks[at]):
            unlabelled += [image] if image else []
            continue
        with at_row(listing, at + 1, faults):
            if not image:
                raise UserError("It has labels but no image.")
            photo = read_photo(listing.path(image), size)
            mask, ids = None, set[int]()
            if masks[at]:
                mask, ids = read_mask(
                    listing.path(masks[at]), photo, catalogue.by_colour if catalogue else {}
                )
            placed = [(box.name, box_shares(box, photo.shape)) for box in boxes[at]]
            rows.append(
                Row(
                    at + 1, image, PARTS[splits[at].casefold()], photo.pixels, captions[at], placed, mask, ids
                )
            )
    if faults:
        raise UserError("\n".join(faults))
    return rows, unlabelled
