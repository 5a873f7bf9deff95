"""Near rows in small groups of a least size: microaggregation (Domingo-Ferrer and Mateo-Sanz, 2002)."""

import numpy as np

from evo_core.types import Floats, Indices

LEAST_ROWS = 5
ROUNDS = 3  # of two-means, for each split


def groups_of(points: Floats) -> tuple[Indices, Indices]:
    """An order of the points, and where each group starts in it. A group has five to nine points.

    All groups are split in two at once, along the line between their two means, until none can be.
    """
    count = len(points)
    order, starts = np.arange(count), np.zeros(1, np.intp)
    while (sizes := np.diff(starts, append=count)).max() >= 2 * LEAST_ROWS:
        owners = np.repeat(np.arange(len(starts)), sizes)
        centred = points[order]
        centred -= (np.add.reduceat(centred, starts) / sizes[:, None]).astype(points.dtype)[owners]
        farthest = np.lexsort((-np.einsum("rd,rd->r", centred, centred), owners))[starts]
        along = np.einsum("rd,rd->r", centred, centred[farthest][owners])
        for _ in range(ROUNDS):
            directions = np.add.reduceat(centred * (along > 0)[:, None], starts)
            along = np.einsum("rd,rd->r", centred, directions[owners])
        order = order[np.lexsort((along, owners))]
        # A multiple of the least size, and at least an eighth, so that the splitting ends soon.
        fives, least = (
            np.add.reduceat(along <= 0, starts) / LEAST_ROWS,
            np.maximum(1, sizes // (8 * LEAST_ROWS)),
        )
        cuts = LEAST_ROWS * np.clip(fives.round().astype(np.intp), least, sizes // LEAST_ROWS - least)
        starts = np.union1d(starts, (starts + cuts)[sizes >= 2 * LEAST_ROWS])
    return order, starts
