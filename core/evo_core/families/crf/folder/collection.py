"""All the labelled images of a folder, read and checked."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evo_core.data.names import loose_name
from evo_core.data.origin import Origin
from evo_core.data.wording import counted, listed, quoted
from evo_core.errors import UserError, suggest
from evo_core.families.crf.annotations import BACKGROUND, VOID, Annotation, Classes
from evo_core.families.crf.folder.catalogue import (
    BACKGROUND_NAMES,
    VOID_NAMES,
    infer_catalogue,
    read_catalogue,
)
from evo_core.families.crf.folder.listing import CLASSES, Listing
from evo_core.families.crf.folder.rows import COLUMNS, Row, at_row, read_rows
from evo_core.families.crf.regions.scenes import Pixels
from evo_core.families.crf.settings import ImageSettings


class Collection(NamedTuple):
    classes: Classes
    images: Sequence[Pixels]
    annotations: Sequence[Annotation]
    parts: Sequence[int]  # as the column `split` gives them
    columns: Sequence[tuple[str, str]]
    notes: Sequence[str]


def read_collection(listing: Listing, data: ImageSettings) -> Collection:
    catalogue = read_catalogue(listing, data)
    rows, unlabelled = read_rows(listing, catalogue, data.size)
    mask_ids = {each for row in rows for each in row.mask_ids}
    catalogue = catalogue or infer_catalogue((name for row in rows for name in row.names), mask_ids)
    # Tags name the things in an image and not all that is behind them. Masks that mark void by 255 have
    # another use for 0, and a single class needs something to differ from.
    guess = not mask_ids or VOID in mask_ids - catalogue.names.keys() or len(catalogue.names) == 1
    signs = (data.background, catalogue.zero_is_background, guess)
    background = next(sign for sign in signs if sign is not None)
    classes = Classes(
        names=tuple(catalogue.names.values()), ids=tuple(catalogue.names), background=background
    )

    annotations, contradicted = list[Annotation](), list[str]()
    for row in rows:
        with at_row(listing, row.number):
            annotation, agrees = _annotate(row, classes)
        annotations.append(annotation)
        contradicted += [] if agrees else [row.image]
    useful = [at for at, note in enumerate(annotations) if note.mask is not None or rows[at].names]
    kept = _without_copies(rows, useful)
    remarks = (
        (
            unlabelled + [rows[at].image for at in sorted({*range(len(rows))} - {*useful})],
            "no label, left out",
        ),
        ([rows[at].image for at in sorted({*useful} - {*kept})], "the same pixels as another, left out"),
        (
            contradicted,
            "other classes in the caption than in the mask or boxes, so that all count as present",
        ),
    )
    notes = [
        f"{counted(len(names), 'image')} with {what}: {listed(names, 3)}." for names, what in remarks if names
    ]
    roles = {listing.position(column): role for column, role in COLUMNS.items()}
    return Collection(
        classes,
        [rows[at].pixels for at in kept],
        [annotations[at] for at in kept],
        [rows[at].part for at in kept],
        [(str(name), roles.get(at, "not used")) for at, name in enumerate(listing.table.columns)],
        [*Origin.of(listing.table).notes, *notes],
    )


def _annotate(row: Row, classes: Classes) -> tuple[Annotation, bool]:
    """Also whether the caption, if there is one, agrees with the mask and the boxes."""
    if strange := row.mask_ids - {0, VOID, *classes.ids}:
        raise UserError(
            f"The mask of {row.image} holds the id {min(strange)}, which {CLASSES} does not list."
        )
    said = {place for name in row.caption if (place := _place(name, classes)) is not None}
    boxes = [[place, *edges] for name, edges in row.boxes if (place := _place(name, classes)) is not None]
    drawn = {place for place, each in enumerate(classes.ids) if each in row.mask_ids}
    shown = drawn | {int(box[0]) for box in boxes}
    mask = None
    if row.mask is not None:
        codes = np.full(256, VOID, np.uint8)
        codes[0] = BACKGROUND if classes.background else VOID
        codes[list(classes.ids)] = 1 + np.arange(len(classes.ids))
        mask = codes[row.mask] if (codes[row.mask] != VOID).any() else None
    present = np.isin(np.arange(len(classes.ids)), list(said | shown))
    agrees = not row.caption or (shown <= said and (mask is None or said <= drawn))
    return Annotation(present, mask, np.array(boxes, float).reshape(-1, 5)), agrees


def _place(name: str, classes: Classes) -> int | None:
    """A class goes by its name or its id. None is for a word that says that there is nothing."""
    loose = loose_name(name)
    for spellings in ([*map(loose_name, classes.names)], [*map(str, classes.ids)]):
        if loose in spellings:
            return spellings.index(loose)
    if loose in VOID_NAMES | BACKGROUND_NAMES:
        return None
    raise UserError(f"{CLASSES} has no class {quoted(name)}. {suggest(name, classes.names)}")


def _without_copies(rows: Sequence[Row], places: Sequence[int]) -> list[int]:
    """Of equal images the best labelled stays, so that none is both learned and tested."""
    first = dict[tuple[object, ...], int]()
    for at in sorted(places, key=lambda at: (rows[at].mask is None, not rows[at].boxes)):
        first.setdefault((rows[at].pixels.shape, hashlib.blake2b(rows[at].pixels.tobytes()).digest()), at)
    return sorted(first.values())
