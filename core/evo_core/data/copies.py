"""Rows that were copied, as opposed to rows that are equal by chance."""

import numpy as np
import pandas as pd

from evo_core.types import Floats, Indices

COMMON = 0.1  # a row that fills more than this share of the table is a usual case, such as all zeros
COMPARISONS = 50_000_000  # of cells, to estimate how many rows are nearly equal


def equal_rows(values: Floats) -> Indices:
    """A number for each row, (rows,), that equal rows share."""
    hashes = np.zeros(len(values), np.uint64)
    for start in range(0, len(values), 8192):
        block = values[start : start + 8192] + 0.0  # -0.0 is 0.0
        block[np.isnan(block)] = np.nan
        hashes[start : start + 8192] = pd.util.hash_pandas_object(pd.DataFrame(block), index=False)
    return np.asarray(pd.factorize(hashes)[0])


def find_copies(values: Floats, beyond_chance: bool = True) -> Indices | None:
    """Each row's set of copies, (rows,), or None if there are no copies."""
    sets = equal_rows(values)
    sizes = np.bincount(sets)
    if not beyond_chance:
        return sets if sizes.max() > 1 else None
    is_common = sizes[sets] > max(4, COMMON * len(sets))
    sets = pd.factorize(np.where(is_common, -1 - np.arange(len(sets)), sets))[0]
    sizes = np.bincount(sets)
    if (pairs := _pairs(sizes)) <= 2:
        return None
    by_column = np.array([_pairs(np.unique(column, return_counts=True)[1]) for column in values.T])
    everything = _pairs(np.array([len(values)]))
    if _are_evenly_repeated(sizes):
        return np.asarray(sets)
    if pairs <= 2 + 3 * everything * np.prod(by_column / everything):  # as if each column were shuffled
        return None
    # A column that is equal only where the whole row is leaves nothing to chance.
    is_beyond = by_column.min() < 1.3 * pairs or pairs > 2 + 3 * _pairs_from_neighbours(values[~is_common])
    return np.asarray(sets) if is_beyond else None


def _pairs(sizes: Indices) -> float:
    return float((sizes * (sizes - 1.0)).sum() / 2)


def _are_evenly_repeated(sizes: Indices) -> bool:
    """Chance cannot give many rows that come k times and hardly any that come k - 1 or k + 1 times.

    In any mixture of Poisson counts, f(k - 1) f(k + 1) >= f(k)^2 k / (k + 1).
    """
    counts = np.append(np.bincount(sizes), 0.0)
    return bool(((counts[1:-2] + 3) * (counts[3:] + 3) < 0.05 * counts[2:-1] ** 2).any())


def _pairs_from_neighbours(values: Floats) -> float:
    """How many equal pairs chance explains where columns depend on each other: it makes near pairs too.

    If the number of differing columns is about Poisson, the pairs at the three least distances obey
    n0 = n1^2 / (2 n2). Copying adds to n0 alone. Distances may go in steps, as in one-hot columns.
    """
    count = min(len(values), max(16, COMPARISONS // values.size))
    filled = np.nan_to_num(values, nan=np.inf)
    pairs = np.zeros(values.shape[1] + 1)
    for row in np.random.default_rng(0).choice(len(values), count, replace=False):
        pairs += np.bincount((filled != filled[row]).sum(axis=1), minlength=len(pairs))
    pairs *= len(values) / count / 2
    step = 1 + int((pairs[1:] > 0).argmax())
    if 2 * step >= len(pairs) or not pairs[2 * step]:
        return 0.0
    return float(pairs[step] * min(1, pairs[step] / (2 * pairs[2 * step])))
