"""Columns that nothing can be learned from, and cautions about those that are used."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from evo_core.data.columns import Reading, as_categories
from evo_core.data.privacy import LEAST_REPEATS
from evo_core.data.schema import Column
from evo_core.errors import counted, listed
from evo_core.io.cells import Cells
from evo_core.io.limits import MIN_ROWS
from evo_core.io.numbers import split_number
from evo_core.types import Floats, Indices

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|row[\W_]?id|unnamed: \d+)|.*[a-z](Id|ID)")
# Also the names of real measurements, so the values have to count the rows too.
_COUNTER_NAME = re.compile(
    r"(?i)c1|#|(.*[\W_])?(index|idx|no|nr|num|number|row|rownames|record|case|sample)\.?"
)
MANY_CODES = 1000
WILD = 10  # times the spread of the middle 90% of a target's values


def is_id(column: Column) -> bool:
    """Whether a user would call a column that serves as a key an ID."""
    return column.key and bool(
        _ID_NAME.fullmatch(column.name) or len(column.categories) + column.rare > MANY_CODES
    )


def as_id(feature: Reading, cells: Cells) -> Reading:
    """Whole numbers as categories, where they are IDs that a float cannot hold or whose order would leak."""
    column = feature.column
    if not column.whole or column.is_date or column.unit or column.clock:
        return feature
    is_named, is_long = _ID_NAME.fullmatch(column.name), max(map(abs, column.range or (0,))) > 2**53
    if not (is_named or is_long):
        return feature
    known = feature.values[~np.isnan(feature.values)]
    distinct = len(pd.unique(known))
    is_merged = is_long and distinct < 0.99 * (~cells.marked).sum()
    if is_merged or (
        is_named and max(MIN_ROWS, len(known) / 2) < distinct <= (1 - LEAST_REPEATS) * len(known)
    ):
        return as_categories(cells, exact=True)
    return feature


def reason_to_ignore(feature: Reading, chosen: bool) -> str | None:
    """Why a feature is of no use, or None."""
    column, known = feature.column, feature.values[~np.isnan(feature.values)]
    if not len(known):
        return "it is empty"
    # A box that is either ticked or left blank tells something.
    if known.min() == known.max() and len(known) > 0.95 * len(feature.values):
        return "it is constant"
    if chosen or column.is_date or column.unit or column.clock or len(known) < MIN_ROWS:
        return None
    keep = f"(keep it with `data.types.{column.name}: {column.kind}`)"
    is_unique = len(pd.unique(known)) > (1 - LEAST_REPEATS) * len(known)
    if _ID_NAME.fullmatch(column.name) and (known % 1 == 0).all() and is_unique:
        return f"it looks like an ID {keep}"
    if _COUNTER_NAME.fullmatch(column.name) and _counts_rows(feature):
        return f"it numbers the rows {keep}"
    if column.kind == "categorical" and len(column.categories) > 0.9 * len(known):
        unique = (
            f"nearly every row has its own code, as in an ID (read it with `data.types.{column.name}: text`)"
        )
        return _unreadable(column.categories) or (unique if is_unique else None)
    return None


def _unreadable(categories: tuple[str, ...]) -> str | None:
    """The cause, if texts are meant as quantities and cannot be read as such."""
    sample = categories[:: max(1, len(categories) // 200)]
    numbers = [split_number(text) for text in sample]
    units = Counter(number.unit for number in numbers if number)
    if units.total() > 0.8 * len(sample) and len(units) > 1:
        names = listed(unit or "none" for unit in units)
        return f"its numbers have different units ({names}); convert them to one"
    odd = [text for text, number in zip(sample, numbers, strict=True) if not number]
    shaped = [text for text in odd if re.fullmatch(r"\W{0,2}\d+(?:[\W_]+[^\W\d]*[\W_]*\d*){1,5}", text[:40])]
    if shaped and len(shaped) + units.total() > 0.8 * len(sample):
        return (
            "its cells are no single number, date or duration in a known form, and "
            "nearly all differ; if they are quantities, write each as a plain number"
        )
    return None


def _counts_rows(feature: Reading) -> bool:
    if feature.column.kind != "numeric" or feature.values[0] not in (0, 1):
        return False
    steps = np.diff(feature.values)  # a few are larger where rows were left out
    return bool((steps >= 1).all() and len(steps) >= MIN_ROWS - 1 and (steps == 1).mean() > 0.8)


def feature_cautions(feature: Reading, cells: Cells, chosen: bool) -> list[str]:
    """Notes on a feature that is used."""
    column, name = feature.column, feature.column.name
    if _counts_rows(feature):
        return [f"Column {name!r} goes up by one with each row. If it is only an ID, list it in `data.drop`."]
    if column.whole and not (chosen or column.is_date or column.clock) and cells.is_text:
        sample = cells.series.iloc[:: max(1, len(cells.series) // 2000)]
        if row := next(
            (
                at + 1
                for at, text in zip(sample.index, sample, strict=True)
                if re.fullmatch("0[0-9]+", str(text))
            ),
            None,
        ):
            return [
                f"Column {name!r} has leading zeros, as in row {row}, and is read as numbers. "
                f"If they are codes, set `data.types.{name}: categorical`."
            ]
    return []


def target_cautions(name: str, values: Floats, rows: Indices) -> list[str]:
    """Notes on a numeric target that wants a log scale, or that has wild values."""
    notes, scaled = [], values
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
    if low > 0 and values.min() > 0 and high > 30 * low and high > 5 * middle:
        notes.append(
            f"The target {name!r} is skewed, so its largest values will dominate. "
            "For a log scale, set `model.target_transform: log`."
        )
        scaled = np.log(values)
    low, high = np.quantile(scaled, [0.05, 0.95], method="nearest" if len(values) > 20 else "linear")
    if len(values) <= 20:  # so that one wild value is not its own yardstick
        low, high = np.sort(scaled)[[min(1, len(values) - 1), -min(2, len(values))]]
    reach = (WILD if scaled is values else 2) * (high - low)
    if low < high and (wild := (scaled > high + reach) | (scaled < low - reach)).any():
        worst = int(np.abs(scaled - np.median(scaled)).argmax())
        notes.append(
            f"The target {name!r} has {counted(int(wild.sum()), 'value')} far from all others, as in "
            f"row {rows[worst] + 1}. If that is a total or a typing error, correct it; if it stands for a "
            "missing value, list it in `data.missing`."
        )
    return notes
