"""Columns that nothing can be learned from."""

import re

import numpy as np
import pandas as pd

from evo_core.data.columns import Understood, set_type
from evo_core.data.limits import MAX_CATEGORIES, MIN_ROWS
from evo_core.types import Floats

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|row[\W_]?id|unnamed: \d+)|.*[a-z](Id|ID)")
# Also the names of real measurements, so the values have to count the rows too.
_COUNTER_NAME = re.compile(
    r"(?i)c1|#|(.*[\W_])?(index|idx|no|nr|num|number|row|rownames|record|case|sample)\.?"
)


def reason_to_ignore(feature: Understood, chosen: bool) -> str | None:
    """`chosen` says that the user gave the column a type, and so wants it even if it looks like an ID."""
    known = feature.values[~np.isnan(feature.values)]
    if not len(known):
        return "it is empty"
    # A box that is either ticked or left blank tells something.
    if known.min() == known.max() and len(known) > 0.95 * len(feature.values):
        return "it is constant"
    if not chosen and (reason := _identifies_rows(feature, known)):
        return f"{reason} (keep it with {set_type(feature.column.name, feature.column.kind)})"
    return None


def _identifies_rows(feature: Understood, known: Floats) -> str | None:
    column = feature.column
    if column.date_format or column.unit or len(known) < MIN_ROWS:
        return None
    if _ID_NAME.fullmatch(column.name) and (known % 1 == 0).all() and len(pd.unique(known)) > len(known) / 2:
        return "it looks like an ID"
    if _COUNTER_NAME.fullmatch(column.name) and _counts_rows(feature):
        return "it numbers the rows"
    if len(column.categories) > 0.9 * len(known):
        return "nearly every row has its own text, as in an ID"
    return None


def _counts_rows(feature: Understood) -> bool:
    steps = np.diff(feature.values)  # a few are larger where rows were left out
    is_rising = feature.column.kind == "numeric" and feature.values[0] in (0, 1) and (steps >= 1).all()
    return bool(is_rising and len(steps) >= MIN_ROWS - 1 and (steps == 1).mean() > 0.8)


def cautions(feature: Understood) -> list[str]:
    """Notes on a column that is used."""
    name, count = feature.column.name, len(feature.column.categories)
    if count > MAX_CATEGORIES:
        return [
            f"Column {name!r} has {count:,} categories; "
            f"all but the {MAX_CATEGORIES} most frequent count as unknown."
        ]
    if _counts_rows(feature):
        return [
            f"Column {name!r} goes up by one with each row. If it is only an ID, leave it out with --drop."
        ]
    return []
