"""What a schema may say of the rows. It goes wherever the model goes, so it holds no cell of a few rows."""

import math
from dataclasses import replace

import numpy as np

from evo_core.data.schema import Column, Table
from evo_core.io.limits import FEW_VALUES
from evo_core.types import Floats, Indices

LEAST_ROWS = 5  # of training, that must hold a cell before a model may
LEAST_REPEATS = 0.05  # the share of an ID's cells that repeat an earlier one


def pooled(table: Table, rows: Indices) -> Table:
    """The table with only the categories that enough of these rows hold. All other cells become hashes."""
    from evo_core.io.cells import Categories

    features, values = list(table.schema.features), table.values.copy()
    unlabelled = None if table.unlabelled is None else table.unlabelled.copy()
    for index, column in enumerate(features):
        if column.kind == "numeric":
            continue
        cells = values[rows, index]
        counts = np.bincount(cells[cells >= 0].astype(np.intp), minlength=len(column.categories))
        kept = tuple(column.categories[at] for at in np.flatnonzero(counts >= LEAST_ROWS))
        # As new rows will be read: a rare spelling may count as a category that stays.
        codes = np.array(Categories(kept, hashes=True).codes(column.categories, None), float)
        for cells in (each[:, index] for each in (values, unlabelled) if each is not None):
            cells[cells >= 0] = codes[cells[cells >= 0].astype(np.intp)]
        cells = values[rows, index]
        update = {"categories": kept, "key": True, "rare": len(np.unique(cells[cells < 0]))}
        features[index] = column.model_copy(update=update)
    schema = table.schema.model_copy(update={"features": tuple(features)})
    return replace(table, schema=schema, values=values, unlabelled=unlabelled)


def measured(table: Table, rows: Indices, keep_columns: bool) -> Table:
    """The table with what its schema says of each column's numbers taken from these rows alone."""
    columns, count = list(table.schema.columns), len(table.schema.features)
    for index, column in enumerate(columns):
        if column.range is not None:
            columns[index] = _measured(column, table.values[rows, index], index >= count, keep_columns)
    parts = {"features": tuple(columns[:count]), "targets": tuple(columns[count:])}
    return replace(table, schema=table.schema.model_copy(update=parts))


def _measured(column: Column, cells: Floats, is_target: bool, keep_columns: bool) -> Column:
    known = cells[~np.isnan(cells)]
    extent = rounded_range(known) if len(known) and not too_few_known(len(known), len(cells)) else None
    is_flat = extent is None or extent[0] == extent[1]
    is_spared = keep_columns or is_target  # other values of a pixel or a target still count
    whole = extent is not None and bool((known == np.round(known)).all())
    is_plain = whole and not (is_target or column.is_date or column.unit or column.clock)
    update = {
        "range": None if is_flat and is_spared else extent,
        "whole": whole,
        "constant": is_flat and not is_spared and (extent is None or len(known) == len(cells)),
        "key": is_plain and FEW_VALUES < len(np.unique(known)) <= (1 - LEAST_REPEATS) * len(known),
    }
    return column.model_copy(update=update)


def too_few_known(known: int, rows: int) -> bool:
    """Whether a column's numbers are so few that their mean would give them away."""
    return known < min(LEAST_ROWS, rows / 2)


def rounded_range(known: Floats) -> tuple[float, float]:
    """The least and the greatest number, each rounded outwards unless enough rows hold it.

    >>> rounded_range(np.array([0, 0, 0, 0, 0, 12.5, 871.3]))
    (0.0, 900.0)
    """
    low, high = float(known.min()), float(known.max())
    if low == high:
        return low, high
    step = _round_below(high / 5 - low / 5)
    return (
        low if (known == low).sum() >= LEAST_ROWS else _rounded_down(low, step),
        high if (known == high).sum() >= LEAST_ROWS else -_rounded_down(-high, step) + 0.0,
    )


def _rounded_down(end: float, step: float) -> float:
    """To a multiple of the step, but what is positive stays so."""
    rounded = float(f"{math.floor(end / step) * step:.15g}")
    rounded = _round_below(end) if rounded <= 0 < end else rounded
    return min(rounded, end) if math.isfinite(rounded) else end


def _round_below(size: float) -> float:
    """The greatest of 1, 2, 5, 10, 20 and so on, up or down, that does not exceed a size."""
    digit, power = f"{max(size, 1e-300):.15e}".split("e")
    return float(f"{max(each for each in (1, 2, 5) if each <= float(digit))}e{power}")
