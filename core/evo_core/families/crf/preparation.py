"""From a source of labelled images to the bundles of a run: read the rows, settle the classes, and split."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from evo_core.errors import Fix, UserError, counted, listed, quoted, suggest
from evo_core.families.crf import shapes
from evo_core.families.crf.dataset import (
    BACKGROUND,
    TEST,
    TRAIN,
    VALIDATION,
    VOID,
    Annotation,
    Classes,
    ImageSet,
    pack_test,
    split_images,
    withhold,
)
from evo_core.families.crf.images import read_mask, read_photo, resized_codes, resized_pixels, working_shape
from evo_core.families.crf.labels import (
    BACKGROUND_NAMES,
    CLASSES,
    VOID_NAMES,
    Box,
    Catalogue,
    Listing,
    box_shares,
    infer_catalogue,
    listing_of,
    parse_boxes,
    read_catalogue,
    read_listing,
    split_captions,
)
from evo_core.families.crf.regions import Pixels, learn_codebooks, scene_of
from evo_core.families.crf.settings import MIN_IMAGES, CrfSettings, ImageSettings, ImageSplit, check_work
from evo_core.families.interface import Prepared, Task
from evo_core.io.cells import Origin
from evo_core.io.names import loose_name
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread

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
    """A row of labels.csv with its files opened, before the classes are known."""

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


class Collection(NamedTuple):
    """All the labelled images of a source, read and checked."""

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
    useful = [
        at for at, annotation in enumerate(annotations) if annotation.mask is not None or rows[at].names
    ]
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


LEAST_SIZE = 16


def prepare(task: Task[ImageSettings, ImageSplit], given: object) -> Prepared:
    settings, seed = cast(CrfSettings, task.model), task.seed
    collection = _collect(task.data, settings, seed, given)
    if len(collection.images) < MIN_IMAGES:
        found = counted(len(collection.images), "labelled image")
        raise UserError(
            " ".join([f"There are too few images: {found}, not {MIN_IMAGES}.", *collection.notes])
        )
    parts = split_images(collection.parts, collection.annotations, task.split, stream(seed, "split"))
    training, validation, test = (
        np.flatnonzero(parts == part).tolist() for part in (TRAIN, VALIDATION, TEST)
    )
    if not training or not validation:
        raise UserError("Too few images are left to train and validate on. Give more the split `train`.")
    # Small images are not blown up further than it takes to give all the same scale.
    size = max(LEAST_SIZE, *(max(collection.images[at].shape[:2]) for at in training))
    collection = _at_size(collection, size)

    seen = []
    for name, places in (("training", training), ("validation", validation)):
        kept = withhold([collection.annotations[at] for at in places], task.data, stream(seed, "masks", name))
        if not kept:
            raise UserError(f"No {name} image is left with a mask, so data.keep_captions must be true.")
        seen.append([(collection.images[places[at]], annotation) for at, annotation in kept.items()])
    images, annotations = zip(*seen[0], *seen[1], strict=True)
    with one_blas_thread():
        codebooks = learn_codebooks(images[: len(seen[0])], stream(seed, "codebooks"))
        scenes = [scene_of(image, codebooks, settings.leaves) for image in images]
    dataset = ImageSet(settings, seed, collection.classes, size, codebooks, scenes, annotations, len(seen[0]))
    held = pack_test([collection.images[at] for at in test], [collection.annotations[at] for at in test])
    return Prepared(
        dataset.to_bundle(), held, collection.columns, [*collection.notes, *_notes(dataset, len(test))]
    )


def _collect(data: ImageSettings, settings: CrfSettings, seed: int, given: object) -> Collection:
    if isinstance(given, pd.DataFrame):
        listing = listing_of(given)
    elif given is not None:
        raise UserError("Give the images as a DataFrame with the columns of a labels.csv.")
    elif data.source is None:
        raise UserError("No images are named.", Fix("name a folder with a labels.csv", "data.source"))
    elif shapes.is_generated(data.source):
        if data.background is False:
            raise UserError("The generated scenes have a background, so data.background cannot be false.")
        images, annotations = shapes.generate(data.source, stream(seed, "shapes"))
        check_work(len(images), shapes.SIDE, settings)
        generated = Collection(shapes.CLASSES, images, annotations, [TRAIN] * len(images), [], [])
        return _at_size(generated, min(data.size, shapes.SIDE))
    else:
        listing = read_listing(data.source, data)
    check_work(len(listing.table), data.size, settings)
    return read_collection(listing, data)


def _at_size(collection: Collection, size: int) -> Collection:
    images = [resized_pixels(image, working_shape(image.shape, size)) for image in collection.images]
    annotations = [
        annotation
        if annotation.mask is None
        else annotation._replace(mask=resized_codes(annotation.mask, image.shape))
        for image, annotation in zip(images, collection.annotations, strict=True)
    ]
    return collection._replace(images=images, annotations=annotations)


def _notes(dataset: ImageSet, tests: int) -> list[str]:
    training, validation = dataset.annotations[: dataset.training], dataset.annotations[dataset.training :]
    masks = [sum(annotation.mask is not None for annotation in part) for part in (training, validation)]
    names = dataset.classes.names
    notes = [
        f"Images: {len(training):,} to train on ({masks[0]:,} with a mask), {len(validation):,} to validate "
        f"on ({masks[1]:,} with a mask) and {tests:,} to test. The search minimises {dataset.fitness}.",
        f"Classes: {', '.join(names[:8])}{', ...' * (len(names) > 8)}. "
        + (
            "A pixel may be background, of none of them; data.background=false forbids that."
            if dataset.classes.background
            else "Every pixel gets one. If 0 in a mask is background, not void, set data.background=true."
        ),
    ]
    known = np.any([annotation.present for annotation in dataset.annotations], axis=0)
    if not known.all():
        notes.append(f"No image to learn from has {listed(np.array(names)[~known])}.")
    return notes
