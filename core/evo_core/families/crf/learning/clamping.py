"""What a caption, boxes or a mask say of each region of an image."""

import numpy as np

from evo_core.families.crf.annotations import VOID, Annotation
from evo_core.families.crf.inference.exact import UNKNOWN
from evo_core.families.crf.inference.forest import Forest
from evo_core.families.crf.learning.objective import Labels
from evo_core.families.crf.regions.scenes import Pixels
from evo_core.types import Floats, Indices, Mask


def node_labels(annotation: Annotation, tree: Forest, leaf_of: Indices) -> Labels:
    count, classes = tree.sizes[-1], len(annotation.present)
    possible = np.tile(annotation.present, (count, 1))  # (leaves, classes)
    certain = np.zeros_like(possible)
    boxes = []
    if annotation.mask is not None:
        votes = leaf_votes(annotation.mask, leaf_of, classes)
        known = votes.any(axis=1)  # a leaf of void pixels alone may be of any class in the image
        possible[known] = certain[known] = votes[known].argmax(axis=1)[:, None] == 1 + np.arange(classes)
    else:
        boxes = [(int(box[0]), _touched(box[1:], leaf_of, count)) for box in annotation.boxes]
        possible[:, [place for place, _ in boxes]] = False
        for place, touched in boxes:
            possible[:, place] |= touched
    counts = zip(tree.sum_leaves(certain * 1.0), tree.sum_leaves(possible * 1.0), strict=True)
    labels = [np.where(on > 0, 1, np.where(may > 0, UNKNOWN, 0)).astype(np.int8) for on, may in counts]
    for place, touched in boxes:
        for level, inside in zip(labels, tree.sum_leaves(touched * 1.0), strict=True):
            level[inside == touched.sum(), place] = 1  # the regions that hold the whole box
    labels[0][0] = annotation.present  # also a class that is too small to win any leaf
    return labels


def leaf_votes(mask: Pixels, leaf_of: Indices, classes: int) -> Indices:
    """(leaves, 1 + classes) how many pixels have each code. Void ones have no vote."""
    known, codes = mask != VOID, 1 + classes
    cells = leaf_of[known] * codes + mask[known]
    return np.bincount(cells, minlength=(leaf_of.max() + 1) * codes).reshape(-1, codes)


def _touched(box: Floats, leaf_of: Indices, count: int) -> Mask:
    """(leaves,) A box always touches at least one pixel."""
    size = np.array(leaf_of.shape[::-1])
    left, top = start = np.minimum(np.floor(box[:2] * size + 1e-6), size - 1).astype(int)
    right, bottom = np.maximum(np.ceil(box[2:] * size - 1e-6).astype(int), start + 1)
    return np.bincount(leaf_of[top:bottom, left:right].ravel(), minlength=count) > 0
