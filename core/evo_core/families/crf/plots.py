"""The family's sections of a report: overlays, their legend, and the scores of each class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from skimage.color import lab2rgb

from evo_core.families.crf.dataset import VOID, Annotation, Classes, ImageSet, unpack_test
from evo_core.families.crf.evaluation import class_precisions, class_scores, confusion
from evo_core.families.crf.family import CrfTrainer
from evo_core.families.crf.field import Labelling
from evo_core.families.crf.images import palette, resized_codes, working_shape
from evo_core.families.crf.regions import Pixels
from evo_core.families.crf.settings import CrfGenome
from evo_core.families.interface import Findings
from evo_core.plots import Cell, Heatmap, Images, Plot, Table, Topic
from evo_core.tabular import prediction_plots
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices

SHOWN = 14
MOST_SCORED, MOST_TRAINED = 300, 150  # images, so that a report takes seconds
# Three tiles stay below the height at which a page shrinks them.
TILE_HEIGHT, TILE_WIDTH, GAP = 104, 128, 3
TINT = 0.75


def topics(findings: Findings) -> list[Topic]:
    """Return the family's sections of a report."""
    dataset = ImageSet.from_bundle(findings.search)
    images, truth = unpack_test(findings.test) if findings.test else ([], [])
    if is_test := bool(images):
        drawn = _evenly(len(images), MOST_SCORED)
        lead = f"The final model on {len(drawn):,} of the {len(images):,} test images."
        images, truth = [images[at] for at in drawn], [truth[at] for at in drawn]
        labellings = [findings.model.field.label(image) for image in images]
    elif findings.best is not None:
        lead, images, truth, labellings = _preview(dataset, findings.best)
    else:
        return []
    overlays = _overlays(dataset.classes, images, truth, labellings)
    scores: list[Plot] = [_class_table(dataset.classes, truth, labellings)]
    if is_test and (counts := confusion(labellings, truth)).any():
        scores.append(_confusion(dataset.classes, counts))
    return [Topic("Classes", scores, lead), Topic("Regions", overlays)]


def _preview(
    dataset: ImageSet, best: CrfGenome
) -> tuple[str, list[Pixels], list[Annotation], list[Labelling]]:
    """Without a final model or test images, the best genome is trained again, on a sample."""
    masks_first = sorted(range(dataset.training), key=lambda at: dataset.annotations[at].mask is None)
    masks = sum(annotation.mask is not None for annotation in dataset.annotations[: dataset.training])
    learn = [masks_first[at] for at in _evenly(masks, MOST_TRAINED)]
    learn += [masks_first[masks + at] for at in _evenly(dataset.training - masks, MOST_TRAINED - len(learn))]
    held = [dataset.training + at for at in _evenly(len(dataset.scenes) - dataset.training, MOST_SCORED)]
    scenes = [dataset.scenes[at] for at in learn + held]
    notes = [dataset.annotations[at] for at in learn + held]
    trainer = CrfTrainer(replace(dataset, scenes=scenes, annotations=notes, training=len(learn)))
    with one_blas_thread():
        labellings = trainer.validate(best, trainer.learn(best, len(learn)))
    lead = (
        f"The best genome so far, trained on {len(learn):,} of the {dataset.training:,} training images and "
        f"shown on {len(held):,} validation images. These helped to choose it, so they are no test."
    )
    images = [(255 * lab2rgb(dataset.scenes[at].lab.astype(float))).astype(np.uint8) for at in held]
    return lead, images, [dataset.annotations[at] for at in held], labellings


def _overlays(
    classes: Classes, images: Sequence[Pixels], truth: Sequence[Annotation], labellings: Sequence[Labelling]
) -> list[Plot]:
    colours = np.ones((256, 3))  # by code; void is white
    colours[: 1 + len(classes.ids)] = palette()[[0, *classes.ids]] / 255
    masked = [at for at, annotation in enumerate(truth) if annotation.mask is not None]
    pool = masked if len(masked) >= SHOWN else range(len(images))
    columns, used = [], set[int]()
    for at in (pool[place] for place in _evenly(len(pool), SHOWN)):
        height, width = images[at].shape[:2]
        shape = working_shape(
            (height, width), int(max(height, width) * min(TILE_HEIGHT / height, TILE_WIDTH / width))
        )
        photo = resized_codes(images[at], shape) / 255
        tiles = [photo]
        for mask in (_drawn(truth[at], shape), resized_codes(labellings[at].mask, shape)):
            tiles.append(TINT * colours[mask] + (1 - TINT) * photo.mean(axis=2, keepdims=True))
            used |= set(np.unique(mask).tolist())
        names = [name for name, is_in in zip(classes.names, truth[at].present, strict=True) if is_in]
        spaced = [np.pad(tile, ((0, GAP), (0, 0), (0, 0)), constant_values=1) for tile in tiles]
        columns.append((", ".join(names) or "none", np.concatenate(spaced)[:-GAP]))
    swatches = [
        ("not labelled" if code == VOID else classes.by_code[code], _swatch(colours[code]))
        for code in sorted(used)
    ]
    caption = "From the top: the image, its mask or boxes, and the prediction. Below are its true classes."
    return [
        Images("Overlays", columns, caption=caption, shows_rows=True),
        Images("Legend", swatches, shows_rows=True),
    ]


def _drawn(annotation: Annotation, shape: tuple[int, int]) -> Pixels:
    """The codes of the mask, or else the outlines of the boxes."""
    if annotation.mask is not None:
        return resized_codes(annotation.mask, shape)
    codes = np.full(shape, VOID, np.uint8)
    for place, *edges in annotation.boxes:
        left, top, right, bottom = np.round(np.array(edges) * np.tile(shape[::-1], 2)).astype(int)
        box = codes[top:bottom, left:right]
        box[:2] = box[-2:] = box[:, :2] = box[:, -2:] = 1 + place
    return codes


def _swatch(colour: Floats) -> Floats:
    """The colour as it looks over a middling grey."""
    return np.broadcast_to(TINT * colour + (1 - TINT) / 2, (16, 64, 3))


def _class_table(classes: Classes, truth: Sequence[Annotation], labellings: Sequence[Labelling]) -> Table:
    images = [np.nan, *np.sum([annotation.present for annotation in truth], axis=0)]
    accuracies, overlaps = class_scores(confusion(labellings, truth))
    precisions = [np.nan, *class_precisions(labellings, truth)]
    rows: list[list[Cell]] = [
        [name, *(round(float(value), 3) if np.isfinite(value) else "" for value in values)]
        for name, *values in zip(classes.by_code, images, accuracies, overlaps, precisions, strict=True)
        if np.isfinite(values[1:]).any()
    ]
    caption = "Average precision is for telling which images hold the class."
    if unconverged := sum(not labelling.converged for labelling in labellings):
        caption += f" Belief propagation did not converge on {unconverged:,} of these images."
    header = ["class", "images", "pixel accuracy", "IoU", "average precision"]
    return Table("Scores by class", header, rows, caption=caption)


def _confusion(classes: Classes, counts: Indices) -> Heatmap:
    kept = np.flatnonzero(counts.any(axis=0) | counts.any(axis=1))
    percent = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    drawn = prediction_plots.confusion(
        percent[np.ix_(kept, kept)].round(), [classes.by_code[at] for at in kept]
    )
    return replace(drawn, caption="Percent of the pixels of each true class.")


def _evenly(count: int, most: int) -> list[int]:
    return [at * count // min(count, most) for at in range(min(count, most))]
