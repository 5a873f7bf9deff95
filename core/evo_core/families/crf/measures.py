"""How good labellings are. Void pixels count for nothing."""

from collections.abc import Sequence

import numpy as np

from evo_core.families.crf.annotations import Annotation
from evo_core.families.crf.labelling import Labelling
from evo_core.families.crf.learning.clamping import leaf_votes
from evo_core.types import Floats, Indices, Mask

MAXIMISED = ("pixel_accuracy", "class_accuracy", "mean_iou", "average_precision")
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
    if not present.any():
        return np.nan
    found = len(scores) - np.searchsorted(np.sort(scores), scores[present])
    right = present.sum() - np.searchsorted(np.sort(scores[present]), scores[present])
    return float(np.mean(right / found))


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
