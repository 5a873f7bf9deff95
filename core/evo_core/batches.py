"""Walking over a table in blocks, so that a worker's memory does not grow with the rows."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from evo_core.types import Floats, Indices


def row_blocks(count: int, cells_each: int, cells: int = 250_000) -> Iterator[slice]:
    size = max(1, cells // cells_each)
    return (slice(start, start + size) for start in range(0, count, size))


def by_blocks(
    work: Callable[[Floats], Floats], rows: Floats, cells_each: int, cells: int = 250_000
) -> Floats:
    """`work(rows)`, done on a block of rows at a time."""
    if len(rows) * cells_each <= cells:
        return work(rows)
    return np.concatenate([work(rows[block]) for block in row_blocks(len(rows), cells_each, cells)])


def column_means(rows: Floats, chosen: Indices) -> Floats:
    """Each unit's mean over the known cells of the chosen rows; 0 where there are none."""
    sums, counts = np.zeros((2, rows.shape[1]))
    for block in row_blocks(len(chosen), rows.shape[1]):
        cells = rows[chosen[block]]
        sums += np.nansum(cells, axis=0, dtype=float)
        counts += (~np.isnan(cells)).sum(axis=0)
    return np.asarray(sums / np.maximum(counts, 1), rows.dtype)


def shuffled(rows: Indices, count: int, rng: Generator) -> Indices:
    """`count` rows: all of them in a random order, then again in another, and so on."""
    return rng.permuted(np.tile(rows, (-(-count // len(rows)), 1)), axis=1).ravel()[:count]


def drawn_by_weight(weights: Floats, count: int, rng: Generator) -> Indices:
    """Rows (count,) in a random order, each as often as its weight asks, give or take one time."""
    totals = weights.cumsum(dtype=float)
    return rng.permutation(np.searchsorted(totals, (np.arange(count) + rng.random()) / count * totals[-1]))
