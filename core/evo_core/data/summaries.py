"""Summaries of a column in which every number stands for several rows, so that a model may keep them."""

import numpy as np

from evo_core.data.privacy import LEAST_ROWS
from evo_core.types import Floats


def quantiles(cells: Floats, shares: Floats) -> Floats:
    """Quantiles of the known cells: a value that enough of them hold, or else the mean of its neighbours.

    >>> quantiles(np.array([0, 0, 0, 0, 0, 1, 2, 3, 4, 90]), np.array([0.4, 0.99])).tolist()
    [0.0, 20.0]
    """
    known = np.sort(cells[~np.isnan(cells)])
    if len(known) < LEAST_ROWS:
        return np.full(len(shares), np.nan)
    places = np.minimum(shares * len(known), len(known) - 1).astype(np.intp)
    holders = known.searchsorted(known[places], "right") - known.searchsorted(known[places], "left")
    starts = np.clip(places - LEAST_ROWS // 2, 0, len(known) - LEAST_ROWS)
    means = (known[starts[:, None] + np.arange(LEAST_ROWS)] / LEAST_ROWS).sum(axis=1)
    return np.where(holders >= LEAST_ROWS, known[places], means)


def group_means(ordered: Floats, groups: int) -> Floats:
    """The means of that many runs of neighbours, of about equal length."""
    edges = np.arange(groups + 1) * len(ordered) // groups
    return np.asarray(np.add.reduceat(ordered, edges[:-1]) / np.diff(edges))


def without_rare(cells: Floats, points: Floats) -> Floats:
    """Rising values of a column, where each that few cells hold gives way to the mean of its neighbours."""
    known = np.sort(cells[~np.isnan(cells)])
    safe = quantiles(known, (known.searchsorted(points) + 0.5) / max(1, len(known)))
    return np.unique(safe[~np.isnan(safe)])
