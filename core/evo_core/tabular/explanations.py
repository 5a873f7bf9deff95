"""What a model relies on: each column's importance, its contribution to a row, and its mean effect."""

import math
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.random import Generator

from evo_core.batches import row_blocks
from evo_core.data.privacy import LEAST_ROWS
from evo_core.data.schema import Column
from evo_core.data.summaries import quantiles
from evo_core.data.texts import Texts
from evo_core.randomness import stream
from evo_core.tabular.calibration import logarithm
from evo_core.types import Floats, Indices

Predict = Callable[[Floats], Floats]  # rows -> probabilities, or values in the table's units: (outputs, rows)
PredictWithTexts = Callable[[Floats, Texts], Floats]

BLOCK_CELLS = 1_000_000  # of the altered rows that are made at a time
LEAST_SHUFFLED_ROWS, MOST_SHUFFLES = 16, 10
BACKGROUND_GROUPS, GROUP_ROWS = 4, 8
EVALUATIONS = 2048  # of the model, to explain one row
GRID_POINTS, MOST_CATEGORIES = 20, 12
MOST_WORDS = 100  # of a text, that get a contribution of their own
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese: each character stands alone
_WORD = re.compile(rf"([{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0e7f])+)")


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


def made_up_rows(values: Floats, columns: Sequence[Column], rng: Generator) -> Floats:
    """A background that stands for a table, and holds none of its rows.

    Each group of rows gives every column's quantiles, missing values among them, in an order of its own.
    `values` come sorted by the target, so that a group's rows are alike.
    """
    groups = int(np.clip(len(values) // (GROUP_ROWS * LEAST_ROWS), 1, BACKGROUND_GROUPS))
    made = (
        np.column_stack([_typical(cells, column) for cells, column in zip(group.T, columns, strict=True)])
        for group in np.array_split(values, groups)
    )
    return np.vstack([rng.permuted(each, axis=0) for each in made])


def _typical(cells: Floats, column: Column) -> Floats:
    """(GROUP_ROWS,) A category stands for enough rows, but a hash may not: all become the same one."""
    shares = (np.arange(GROUP_ROWS) + 0.5) / GROUP_ROWS
    if column.kind != "numeric":
        return np.sort(np.maximum(cells, -1))[(shares * len(cells)).astype(np.intp)]
    known = max(np.mean(~np.isnan(cells)), 1e-9)
    found = np.where(shares < known, quantiles(cells, shares / known), np.nan)
    return found.round() if column.whole else found


def with_text_places(
    predict: PredictWithTexts, values: Floats, texts: Texts
) -> tuple[Predict, Floats, Indices]:
    """Lets texts be shuffled as numbers are: each gets a further column that says whose text a row has.

    Returns:
        The function that predicts such rows, the rows, and the feature that owns each of their columns.
    """
    width = values.shape[1]
    cells = {at: np.array(texts.strings(at), object) for at in texts.columns.tolist()}

    def of_places(rows: Floats) -> Floats:
        places = rows[:, width:].T.astype(np.intp)
        taken = {at: cells[at][own].tolist() for at, own in zip(cells, places, strict=True)}
        return predict(rows[:, :width], Texts.of(taken))

    places = np.tile(np.arange(len(values))[:, None], len(cells))
    return of_places, np.hstack([values, places]), np.append(np.arange(width), texts.columns)


def explain_row(
    predict: PredictWithTexts, output: int, row: Floats, cells: Mapping[int, str], background: Floats
) -> tuple[Floats, dict[int, list[tuple[str, float]]]]:
    """Each column's contribution to one output, and for each text in `cells` its words', the largest first.

    A word is switched on and off as a column is. The background has no words, and a text's contribution
    includes those of its words.
    """
    width, pieces = len(row), {at: np.array(_WORD.split(cell), object) for at, cell in cells.items()}
    words: list[tuple[int, str]] = []  # the text that each is in, and the word
    switches = {}  # for each piece of a text: its word's switch, or else the column's own
    for at, own in pieces.items():
        found = list(dict.fromkeys(word.casefold() for word in own[1::2]))[:MOST_WORDS]
        places = {word: width + len(words) + place for place, word in enumerate(found)}
        switches[at] = np.array([places.get(piece.casefold(), -1) for piece in own])
        words += [(at, word) for word in found]
    rests = {at: width + len(words) + place for place, at in enumerate(pieces)}

    def of_switches(rows: Floats) -> Floats:
        texts = {}
        for at, own in pieces.items():
            is_on = rows[:, np.where(switches[at] < 0, rests[at], switches[at])] > 0
            texts[at] = ["".join(each).strip() for each in np.where(is_on, own, " ").tolist()]
        return np.asarray(predict(rows[:, :width], Texts.of(texts))[output])

    more = (0, len(words) + len(rests))
    shares = shapley_values(
        of_switches, np.pad(row, more, constant_values=1), np.pad(background, ((0, 0), more))
    )
    owners = np.array([*range(width), *(at for at, _ in words), *rests])
    ranked = sorted(zip(words, shares[width:].tolist(), strict=False), key=lambda pair: -abs(pair[1]))
    by_text = {at: [(word, share) for (owner, word), share in ranked if owner == at] for at in pieces}
    return np.bincount(owners, shares).astype(float), by_text


def blank_texts(columns: Sequence[int], rows: int) -> Texts:
    """The texts of a background."""
    return Texts.of({at: [""] * rows for at in columns})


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
    if column.kind != "numeric":
        grid, counts = grid[grid >= 0], counts[grid >= 0]
        is_short = len(column.categories) <= MOST_CATEGORIES
        grid = np.arange(len(column.categories)) if is_short else grid[np.argsort(-counts)[:MOST_CATEGORIES]]
    else:
        grid = np.array(column.range or grid) if len(grid) < 2 else grid
        grid = grid[np.linspace(0, len(grid) - 1, min(len(grid), GRID_POINTS)).round().astype(np.intp)]
    rows = np.tile(background, (len(grid), 1))
    rows[:, at] = grid.repeat(len(background))
    predicted = predict(rows)
    return grid.astype(float), predicted.reshape(len(predicted), len(grid), len(background)).mean(axis=2)
