"""Metrics of labellings, and the test score beside a baseline. Void pixels never count."""

from collections.abc import Sequence

import numpy as np
from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.families.crf.dataset import VOID, Annotation, ImageSet, unpack_test
from evo_core.families.crf.field import Field, Labelling
from evo_core.families.crf.learning import leaf_votes
from evo_core.tabular.metrics import Curve
from evo_core.types import Floats, Indices, Mask

LEAST_PROBABILITY = 1e-6


def confusion(labellings: Sequence[Labelling], annotations: Sequence[Annotation]) -> Indices:
    """(true code, predicted code) in pixels, over the images that have a mask."""
    classes = len(annotations[0].present)
    counts = np.zeros((1 + classes, 1 + classes), np.intp)
    for labelling, annotation in zip(labellings, annotations, strict=True):
        if annotation.mask is not None:
            votes = leaf_votes(annotation.mask, labelling.mask.astype(np.intp), classes)
            counts[:, : len(votes)] += votes.T
    return counts


def class_scores(counts: Indices) -> tuple[Floats, Floats]:
    """(codes,) accuracy and intersection over union; NaN for a class that no true mask holds."""
    right, true = np.diag(counts), np.where(counts.any(axis=1), counts.sum(axis=1), np.nan)
    return right / true, right / (true + counts.sum(axis=0) - right)


def average_precision(scores: Floats, present: Mask) -> float:
    """Of one class over the images. Images with equal scores count as found together."""
    return Curve.of(scores, present).average_precision() if present.any() else np.nan


def class_precisions(labellings: Sequence[Labelling], annotations: Sequence[Annotation]) -> Floats:
    chances, present = _image_level(labellings, annotations)
    return np.array([average_precision(*each) for each in zip(chances.T, present.T, strict=True)])


def caption_log_loss(labellings: Sequence[Labelling], annotations: Sequence[Annotation]) -> float:
    chances, present = _image_level(labellings, annotations)
    return float(-np.log(np.maximum(np.where(present, chances, 1 - chances), LEAST_PROBABILITY)).mean())


def measure(labellings: Sequence[Labelling], annotations: Sequence[Annotation]) -> dict[str, float]:
    """Whichever measures the annotations allow."""
    if not annotations:
        return {}
    found = {}
    if (counts := confusion(labellings, annotations)).any():
        accuracies, overlaps = class_scores(counts)
        found["pixel_accuracy"] = float(np.trace(counts) / counts.sum())
        found |= {"class_accuracy": float(np.nanmean(accuracies)), "mean_iou": float(np.nanmean(overlaps))}
    if np.isfinite(precisions := class_precisions(labellings, annotations)).any():
        found["average_precision"] = float(np.nanmean(precisions))
    return found


def _image_level(labellings: Sequence[Labelling], annotations: Sequence[Annotation]) -> tuple[Floats, Mask]:
    return np.array([each.probabilities for each in labellings]), np.array([a.present for a in annotations])


def evaluate(field: Field, dataset: ImageSet, test: Bundle) -> dict[str, JsonValue]:
    images, truth = unpack_test(test)
    labellings = [field.label(image) for image in images]
    shares = np.mean([annotation.present for annotation in dataset.annotations], axis=0)
    code = _commonest(dataset.annotations, dataset.classes.background)
    baseline = [Labelling(shares, np.full(image.shape[:2], code, np.uint8), True) for image in images]
    return {
        "test": {**measure(labellings, truth)},
        "baseline": {**measure(baseline, truth)},
        "test_images": {
            "all": len(images),
            "with a mask": sum(annotation.mask is not None for annotation in truth),
            "not converged": sum(not labelling.converged for labelling in labellings),
        },
    }


def _commonest(annotations: Sequence[Annotation], background: bool) -> int:
    """The code with the most pixels or, without masks, the background or the class in most captions."""
    if masks := [annotation.mask for annotation in annotations if annotation.mask is not None]:
        return int(
            np.sum([np.bincount(mask[mask != VOID], minlength=VOID) for mask in masks], axis=0).argmax()
        )
    return (
        0
        if background
        else 1 + int(np.sum([annotation.present for annotation in annotations], axis=0).argmax())
    )
