"""What a model relies on: each column's importance, its contribution to a row, and its mean effect."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from evo_core.batches import row_blocks
from evo_core.data.schema import Column
from evo_core.randomness import stream
from evo_core.tabular.calibration import logarithm
from evo_core.types import Floats, Indices

Predict = Callable[[Floats], Floats]  # rows -> probabilities, or values in the table's units: (outputs, rows)

BLOCK_CELLS = 1_000_000  # of the altered rows that are made at a time
LEAST_SHUFFLED_ROWS, MOST_SHUFFLES = 16, 10
BACKGROUND_GROUPS, GROUP_ROWS = 4, 8
EVALUATIONS = 2048  # of the model, to explain one row
GRID_POINTS, MOST_CATEGORIES = 20, 12


def rows_to_shuffle(held_out: Indices, columns: int, predictions: int, rng: Generator) -> Indices:
    """As many of the held-out rows as can be afforded, in a random order."""
    return rng.permutation(held_out)[: max(LEAST_SHUFFLED_ROWS, predictions // columns)]


def shuffled_losses(
    predict: Predict,
    rows: Floats,
    owners: Indices,
    columns: int,
    truth: Floats | Indices,
    weights: Floats | None,
    predictions: int,
) -> Floats:
    """The log loss or squared error with each column shuffled in turn (Breiman, 2001), and last with none.

    Returns:
        (columns + 1,)
    """

    def losses(tables: Floats) -> Floats:
        predicted = predict(tables.reshape(-1, len(owners))).reshape(-1, *tables.shape[:2])
        if truth.ndim == 1:
            each = -logarithm(predicted[truth.astype(np.intp), :, np.arange(len(rows))].T)
        else:
            each = np.square(predicted - truth[:, None]).mean(axis=0)
        return np.asarray(np.average(each.astype(float), axis=1, weights=weights))

    shuffles = max(1, min(predictions // (columns * len(rows)), MOST_SHUFFLES, len(rows) - 1))
    found = np.zeros(columns)
    for shift in range(1, shuffles + 1):
        others = np.roll(rows, shift, axis=0)
        for block in row_blocks(columns, rows.size, BLOCK_CELLS):
            found[block] += losses(np.where(owners == np.arange(columns)[block, None, None], others, rows))
    return np.append(found / shuffles, losses(rows[None]))


def loss_rises(losses: Sequence[Floats], shares: Sequence[float], has_classes: bool) -> Floats:
    """Importances (columns,): by how much shuffling raises the log loss or the RMSE."""
    pooled = np.average(losses, axis=0, weights=shares) ** (1 if has_classes else 0.5)
    rises: Floats = np.nan_to_num(pooled[:-1] - pooled[-1], posinf=0, neginf=0)
    return rises


def made_up_rows(values: Floats, rng: Generator) -> Floats:
    """A background that stands for a table, and holds none of its rows.

    Each group of rows gives every column's quantiles, missing values among them, in an order of its own.
    `values` come sorted by the target, so that a group's rows are alike.
    """
    groups = np.array_split(values, min(BACKGROUND_GROUPS, len(values)))
    shares = (np.arange(GROUP_ROWS) + 0.5) / GROUP_ROWS
    quantiles = (np.sort(group, axis=0)[(shares * len(group)).astype(np.intp)] for group in groups)
    return np.vstack([rng.permuted(each, axis=0) for each in quantiles])


def shapley_values(predict: Callable[[Floats], Floats], row: Floats, background: Floats) -> Floats:
    """Each column's contribution (features,). They add up to the row's prediction less the background's mean.

    A column that is left out takes its value from a background row (Lundberg and Lee, 2017). With few columns
    every subset is tried. With more, the columns are switched on in random orders and in their reverses
    (Štrumbelj and Kononenko, 2010), which is exact as long as no three columns interact.

    Example:
        >>> shapley_values(lambda x: x[:, 0] * x[:, 1] + x[:, 2], np.array([2.0, 3, 1]), np.zeros((1, 3)))
        array([3., 3., 1.])
    """
    count, columns = background.shape
    walks = 2 * max(1, EVALUATIONS // (2 * count * (columns + 1)))  # from each background row
    if 2**columns <= max(walks * (columns + 1), EVALUATIONS // count):
        subsets = (np.arange(2**columns)[:, None] >> np.arange(columns) & 1).astype(bool)
        worth = predict(np.where(subsets[:, None], row, background).reshape(-1, columns))
        worth, sizes = worth.reshape(-1, count).mean(axis=1), subsets.sum(axis=1)
        chances = np.array([1 / (columns * math.comb(columns - 1, size)) for size in range(columns)])
        gains = worth[:, None] - worth[np.arange(2**columns)[:, None] ^ (1 << np.arange(columns))]
        return np.asarray((subsets * chances[sizes - 1, None] * gains).sum(axis=0))
    # The same orders for every row, so that a row's explanation does not depend on the rest of its table.
    turns = stream(0, "orders").permuted(np.tile(np.arange(columns), (count * walks // 2, 1)), axis=1)
    turns = np.vstack([turns, columns - 1 - turns])  # (walks, features): when each column is switched on
    starts, steps = np.tile(background, (walks, 1)), np.arange(columns + 1)[:, None]
    worth = np.concatenate(
        [
            predict(np.where(turns[block, None] < steps, row, starts[block, None]).reshape(-1, columns))
            for block in row_blocks(len(turns), columns * (columns + 1), BLOCK_CELLS)
        ]
    )
    return np.asarray(np.take_along_axis(np.diff(worth.reshape(len(turns), -1)), turns, axis=1).mean(axis=0))


def mean_effect(predict: Predict, background: Floats, at: int, column: Column) -> tuple[Floats, Floats]:
    """The mean prediction as one column is set to each of its usual values (Friedman, 2001).

    Returns:
        The values (points,), and the predictions (outputs, points).
    """
    grid, counts = np.unique(background[~np.isnan(background[:, at]), at], return_counts=True)
    if column.kind == "categorical":
        is_short = len(column.categories) <= MOST_CATEGORIES
        grid = np.arange(len(column.categories)) if is_short else grid[np.argsort(-counts)[:MOST_CATEGORIES]]
    else:
        grid = np.array(column.range or grid) if len(grid) < 2 else grid
        grid = grid[np.linspace(0, len(grid) - 1, min(len(grid), GRID_POINTS)).round().astype(np.intp)]
    rows = np.tile(background, (len(grid), 1))
    rows[:, at] = grid.repeat(len(background))
    predicted = predict(rows)
    return grid.astype(float), predicted.reshape(len(predicted), len(grid), len(background)).mean(axis=2)
