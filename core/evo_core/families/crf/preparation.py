"""From a source of labelled images to the bundles of a run."""

from typing import cast

import numpy as np
import pandas as pd

from evo_core.data.wording import counted, listed
from evo_core.errors import UserError
from evo_core.families.crf import shapes
from evo_core.families.crf.dataset import Dataset, pack_test
from evo_core.families.crf.division import TEST, TRAIN, VALIDATION, split_table, withhold
from evo_core.families.crf.folder.collection import Collection, read_collection
from evo_core.families.crf.folder.images import resized_codes, resized_pixels, working_shape
from evo_core.families.crf.folder.listing import listing_of, read_listing
from evo_core.families.crf.limits import MIN_IMAGES, check_work
from evo_core.families.crf.regions.scenes import learn_codebooks, scene_of
from evo_core.families.crf.settings import CrfSettings, ImageSettings, ImageSplit
from evo_core.families.interface import Prepared, Task
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread

LEAST_SIZE = 16


def prepare(task: Task[ImageSettings, ImageSplit], given: object) -> Prepared:
    settings, seed = cast(CrfSettings, task.model), task.seed
    collection = _collect(task.data, settings, seed, given)
    if len(collection.images) < MIN_IMAGES:
        found = counted(len(collection.images), "labelled image")
        raise UserError(
            " ".join([f"There are too few images: {found}, not {MIN_IMAGES}.", *collection.notes])
        )
    parts = split_table(collection.parts, collection.annotations, task.split, stream(seed, "split"))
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
        seen.append([(collection.images[places[at]], note) for at, note in kept.items()])
    images, annotations = zip(*seen[0], *seen[1], strict=True)
    with one_blas_thread():
        codebooks = learn_codebooks(images[: len(seen[0])], stream(seed, "codebooks"))
        scenes = [scene_of(image, codebooks, settings.leaves) for image in images]
    problem = Dataset(settings, seed, collection.classes, size, codebooks, scenes, annotations, len(seen[0]))
    held = pack_test([collection.images[at] for at in test], [collection.annotations[at] for at in test])
    return Prepared(
        problem.to_bundle(), held, collection.columns, [*collection.notes, *_notes(problem, len(test))]
    )


def _collect(data: ImageSettings, settings: CrfSettings, seed: int, given: object) -> Collection:
    if isinstance(given, pd.DataFrame):
        listing = listing_of(given)
    elif given is not None:
        raise UserError("Give the images as a DataFrame with the columns of a labels.csv.")
    elif data.source is None:
        raise UserError("Name a folder of images that has a labels.csv, with --data FOLDER.")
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
        note if note.mask is None else note._replace(mask=resized_codes(note.mask, image.shape))
        for image, note in zip(images, collection.annotations, strict=True)
    ]
    return collection._replace(images=images, annotations=annotations)


def _notes(problem: Dataset, tests: int) -> list[str]:
    training, validation = problem.annotations[: problem.training], problem.annotations[problem.training :]
    masks = [sum(note.mask is not None for note in part) for part in (training, validation)]
    names = problem.classes.names
    notes = [
        f"Images: {len(training):,} to train on ({masks[0]:,} with a mask), {len(validation):,} to validate "
        f"on ({masks[1]:,} with a mask) and {tests:,} to test. The search minimises {problem.fitness}.",
        f"Classes: {listed(names, 8)}. "
        + (
            "A pixel may be background, of none of them; data.background=false forbids that."
            if problem.classes.background
            else "Every pixel gets one. If 0 in a mask is background, not void, set data.background=true."
        ),
    ]
    known = np.any([note.present for note in problem.annotations], axis=0)
    if not known.all():
        notes.append(f"No image to learn from has {listed(np.array(names)[~known])}.")
    return notes
