"""Deciding whether one column holds numbers, dates or categories."""

import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evo_core.data.categories import find_categories, find_slips, index_categories, likeness
from evo_core.data.cells import BLANKS, Cells
from evo_core.data.dates import read_dates
from evo_core.data.limits import FEW_VALUES as FEW_VALUES  # ALIAS
from evo_core.data.numbers import Reading, read_numbers
from evo_core.data.schema import Column
from evo_core.data.settings import Kind
from evo_core.data.wording import counted, listed
from evo_core.errors import UserError
from evo_core.types import Floats


@dataclass(frozen=True)
class Understood:
    column: Column
    values: Floats  # (rows,)
    notes: tuple[str, ...] = ()


def set_type(name: str, kind: Kind) -> str:
    return "--set " + shlex.quote(f"data.types.{name}={kind}")


def understand_column(cells: Cells, kind: Kind | None, not_missing: tuple[str, ...] = ()) -> Understood:
    declared = isinstance(cells.series.dtype, pd.CategoricalDtype) or cells.series.dtype.kind == "b"
    if kind == "categorical" or (kind is None and declared and cells.series.notna().any()):
        return as_categories(cells, not_missing, exact=True)
    if kind is None and _only_words(cells):
        return as_categories(cells, not_missing)
    reading = read_quantities(cells)
    if not reading.stray.any():
        if kind is None and not_missing and cells.texts.isin(not_missing).any():
            return as_categories(cells, not_missing)
        return as_numbers(cells, reading)
    if kind == "numeric" or _words_are_strays(cells, reading):
        raise stray_error(
            cells, reading, f", or read the column as categories with {set_type(cells.name, 'categorical')}"
        )
    understood = as_categories(cells, not_missing)
    if np.isfinite(reading.values).sum() < 0.1 * reading.stray.sum():
        return understood
    words = listed(sorted(cells.texts.iloc[np.unique(cells.codes[reading.stray])]), 3)
    note = (
        f"Column {cells.name!r} mixes numbers with {words}, so it is read as categories. "
        "If those words mean unknown, list them in data.missing."
    )
    return Understood(understood.column, understood.values, (note, *understood.notes))


def _only_words(cells: Cells) -> bool:
    """A short cut past the number and date readers. The first cell keeps it cheap for other columns."""
    if cells.series.dtype.kind != "O" or not str(cells.series.iloc[0])[:1].isalpha():
        return False
    return not cells.marked.all() and not any(map(str.isdigit, "".join(cells.texts.tolist())))


def read_quantities(cells: Cells) -> Reading:
    """The column as numbers or as dates, whichever fits more cells."""
    if cells.series.dtype.kind == "M":
        return read_dates(cells)
    numbers = read_numbers(cells)
    if not numbers.stray.any():
        return numbers
    return min(numbers, read_dates(cells), key=lambda reading: int(reading.stray.sum()))


def _words_are_strays(cells: Cells, reading: Reading) -> bool:
    """True for 1.5, 2.7, `oops`. False for 2, 3, 4, `5more`, and for codes of which some are all digits."""
    numbers = reading.values[np.isfinite(reading.values)]
    _, word_counts = np.unique(cells.codes[reading.stray], return_counts=True)
    known = len(numbers) + word_counts.sum()
    if len(word_counts) > 2 * FEW_VALUES and word_counts.sum() > 0.2 * known:
        return False
    if len(pd.unique(numbers)) > max(FEW_VALUES, len(word_counts)):
        return True
    is_level = word_counts.min() >= max(3, 0.03 * known) and bool((numbers % 1 == 0).all())
    return len(numbers) > known / 2 and not is_level


def stray_error(cells: Cells, reading: Reading, other_fix: str = "") -> UserError:
    count = int(reading.stray.sum())
    word = cells.texts.iloc[cells.codes[reading.stray.argmax()]]
    return UserError(
        f"{cells.point_at(reading.stray)}, which is not a {'date' if reading.date_format else 'number'}"
        f"{f' (one of {count:,} such cells)' if count > 1 else ''}. Correct the cell, or count it as unknown "
        f"with --set {shlex.quote(f'data.missing={word[:60]}')}{other_fix}."
    )


def finite_values(name: str, reading: Reading) -> tuple[Floats, list[str]]:
    infinite = np.isinf(reading.values)
    if not infinite.any():
        return reading.values, []
    note = f"Column {name!r} has {counted(int(infinite.sum()), 'infinite value')}, counted as unknown."
    return np.where(infinite, np.nan, reading.values), [note]


def as_numbers(cells: Cells, reading: Reading) -> Understood:
    values, notes = finite_values(cells.name, reading)
    column = Column(
        name=cells.name,
        kind="numeric",
        date_format=reading.date_format,
        unit=reading.unit,
        missing=cells.missing,
    )
    return Understood(column, values, tuple(notes))


def as_categories(cells: Cells, not_missing: tuple[str, ...] = (), exact: bool = False) -> Understood:
    """Unless `exact`, a slip in the spelling of a category counts as that category."""
    name, categories, notes = cells.name, find_categories(cells, not_missing), []
    values, _ = index_categories(cells, categories)
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp)).tolist()
    if not exact and (slips := find_slips(categories, counts)):
        categories = tuple(category for category in categories if category not in slips)
        values, _ = index_categories(cells, categories)
        notes.append(
            f"In column {name!r}, {listed(slips)} counts as {listed(slips.values())}. "
            f"Keep them apart with {set_type(name, 'categorical')}."
        )
    if holes := sorted(set(cells.texts[cells.marked]) - BLANKS - {*categories, *cells.missing}):
        notes.append(
            f"In column {name!r}, {listed(holes)} counts as unknown. "
            "If it is a category, list it in data.not_missing."
        )
    if "NA" in categories and "NA" not in not_missing:
        notes.append(
            f"In column {name!r}, 'NA' is a category. If it means unknown, use --set data.missing=NA."
        )
    twins = pd.Series([likeness(category) for category in categories], dtype=object).duplicated(keep=False)
    if twins.any():
        alike = listed(categories[index] for index in np.flatnonzero(twins))
        notes.append(f"Column {name!r} has categories that look alike and are kept apart: {alike}.")
    column = Column(name=name, kind="categorical", categories=categories, missing=cells.missing)
    return Understood(column, values, tuple(notes))
