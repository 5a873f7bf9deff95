"""What makes a random split flatter a table: entities that repeat, and rows that have dates."""

import re

import numpy as np
import pandas as pd

from evo_core.data.schema import Column, Table
from evo_core.types import Floats, Indices

FEWEST = 10  # entities or dates, so that some can be held out
LEAST_REPEATS = 0.1  # the share of the rows whose entity came before
PAIRS = 5000  # of rows, that are compared

_ENTITY_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid|nbr|key)|id[\W_].*|(customer|client|user|patient|subject|participant|person"
    r"|student|employee|member|account|household|device|machine|store|session)[\W_]?(id|no|nr|num|number|code"
    r"|name)?)|.*[a-z](Id|ID)"
)
_BIRTH = re.compile("(?i)birth|born|dob")


def find_moment(table: Table, rows: Indices) -> int | None:
    """The date column that says when a row came about: of several, the one with the latest dates."""
    medians = {}
    for index, column in enumerate(table.schema.features):
        if column.is_date and not _BIRTH.search(column.name):
            known = (days := table.values[rows, index])[~np.isnan(days)]
            if len(known) >= 0.9 * len(rows) and len(pd.unique(known)) >= FEWEST:
                medians[index] = float(np.median(known))
    return max(medians, key=medians.__getitem__, default=None)


def find_entity(table: Table, rows: Indices) -> int | None:
    """The column of a customer or the like: by its name, then by how alike the targets of its rows are."""
    shuffled = np.random.default_rng(0).permutation(rows)
    ranks = {
        index: rank
        for index, column in enumerate(table.schema.features)
        if column.key and (rank := _rank(table, shuffled, index, column))
    }
    return max(ranks, key=ranks.__getitem__, default=None)


def _rank(table: Table, rows: Indices, index: int, column: Column) -> tuple[bool, float] | None:
    is_named = bool(_ENTITY_NAME.fullmatch(column.name))
    if column.kind == "text" and not is_named:  # a stock phrase is no entity
        return None
    fewest = FEWEST if is_named else max(2 * FEWEST, np.sqrt(len(rows)) / 2)
    if column.kind != "numeric" and len(column.categories) + column.rare < fewest:
        return None
    rows = rows[~np.isnan(table.values[rows, index])]
    counts = np.bincount(pd.factorize(cells := table.values[rows, index])[0])
    # A few equal measurements, such as the plots of terraced houses, make no entity.
    repeated = LEAST_REPEATS if is_named or column.kind != "numeric" else 0.5
    largest = 0.2 if is_named or column.kind != "numeric" else 0.05  # and a quantity has its round values
    if not fewest <= len(counts) <= (1 - repeated) * len(rows) or counts.max() > largest * len(rows):
        return None
    anyhow = _differences(table, rows, np.arange(len(rows) - 1))
    order = np.argsort(cells, kind="stable")  # a row is then followed by one with its own value or the next
    rows, repeats = rows[order], np.diff(cells[order]) == 0
    # A quantity's neighbours are as alike as its repeats. An entity has traits, or targets, of its own.
    same = _differences(table, rows, np.flatnonzero(repeats))
    others = _differences(table, rows, np.flatnonzero(~repeats)) if column.kind == "numeric" else anyhow
    has_traits = np.delete((same < 0.05 * others) & (others > 0.3), index).any()
    alike = np.divide(others - same, anyhow, out=np.zeros_like(same), where=anyhow > 0)
    of_targets = float(alike[len(table.schema.features) :].max(initial=0))
    chance = 4 / np.sqrt(min(len(counts), repeats.sum()) if column.kind == "numeric" else repeats.sum())
    if is_named or has_traits or of_targets > max(0.25 if column.kind == "numeric" else 0.1, chance):
        return is_named, of_targets
    return None


def _differences(table: Table, rows: Indices, firsts: Indices) -> Floats:
    """(columns,) how often these rows differ from their successors; for numeric targets, by how much."""
    firsts = firsts[:: -(-len(firsts) // PAIRS)]
    one, next_one = table.values[rows[firsts]], table.values[rows[firsts + 1]]
    gaps = ((one != next_one) & ~(np.isnan(one) & np.isnan(next_one))).astype(float)
    if table.schema.task == "regression":
        count = len(table.schema.features)
        gaps[:, count:] = np.abs(one[:, count:] - next_one[:, count:])
    return np.asarray(gaps.mean(axis=0))
