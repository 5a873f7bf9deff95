"""Deciding whether one column holds numbers, durations, dates or categories, and how they are written."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evo_core.data.prose import is_prose
from evo_core.data.schema import Column, LabelType
from evo_core.data.values import finite_values, stray_error
from evo_core.errors import Fix, UserError, counted, listed
from evo_core.io.cells import (
    BLANKS,
    Cells,
    category_indices,
    find_categories,
    find_slips,
    likeness,
    missing_codes,
)
from evo_core.io.dates import ISO, find_last_year, find_order, split_date, to_timestamps
from evo_core.io.limits import FEW_VALUES, MAX_CLASSES
from evo_core.io.numbers import NAME_DECIMAL, Number, find_clock, find_unit, read_duration, split_number
from evo_core.io.settings import DecimalMark, Kind, TableSettings
from evo_core.types import Floats, Indices, Mask

RARE_CLASS = 5
SAMPLE = 1000  # distinct cells
_KIND_OF_TASK: dict[str, Kind] = {"classification": "categorical", "regression": "numeric"}
_CODE = r"[A-Za-z]{1,3}-?[0-9]+(?:[./-][0-9]+)?[A-Za-z]?"  # as V57.1 among diagnoses
_RANGE = (
    r"(?i)[0-9]+ ?(?:-|\u2013|to) ?[0-9]+"
    r"|(?:[<>≤≥]=?|over|under|above|below|up to|(?:more|less|fewer) than) ?[0-9]+"
    r"|[0-9]+ ?(?:\+|(?:or|and) (?:more|less|fewer|over|under|above|below))"
)
_LABEL_TYPES: dict[str, LabelType] = {"boolean": "bool", "integer": "int", "floating": "float"}


@dataclass(frozen=True)
class Reading:
    """One way to read a column."""

    column: Column
    values: Floats  # (rows,) NaN where a cell is missing or stray
    stray: Mask  # (rows,) cells that hold something else
    notes: tuple[str, ...] = ()

    def noting(self, *notes: str) -> "Reading":
        """The same with more notes."""
        return replace(self, notes=(*self.notes, *notes))


def infer_column(cells: Cells, kind: Kind | None, not_missing: tuple[str, ...] = ()) -> Reading:
    """Read a column in the way that fits it."""
    declared = isinstance(cells.series.dtype, pd.CategoricalDtype) or cells.series.dtype.kind == "b"
    if kind == "categorical" or (kind is None and declared and cells.series.notna().any()):
        return as_categories(cells, not_missing, exact=True)
    if kind == "text":
        return _as_text(cells, not_missing)
    if kind is None and _has_no_quantity(cells):
        return _as_text(cells, not_missing) if is_prose(cells) else as_categories(cells, not_missing)
    reading = read_quantities(cells, surely=kind == "numeric")
    if not reading.stray.any():
        if kind is None and not_missing and cells.texts.isin(not_missing).any():
            return as_categories(cells, not_missing)
        return _measured(reading)
    if kind is None and reading.stray.sum() > np.isfinite(reading.values).sum() and is_prose(cells):
        return _as_text(cells, not_missing)
    if kind == "numeric" or _words_are_strays(cells, reading):
        fix = Fix("read the column as categories", f"data.types.{cells.name}", ("categorical",))
        raise stray_error(cells, reading.column, reading.stray, fix)
    categories = as_categories(cells, not_missing)
    if np.isfinite(reading.values).sum() < 0.1 * reading.stray.sum():
        return categories
    return categories.noting(
        f"Column {cells.name!r} mixes numbers with words, as in {cells.row_of(reading.stray)}, so it is "
        "read as categories. If those words mean missing, list them in `data.missing`."
    )


def _as_text(cells: Cells, not_missing: tuple[str, ...]) -> Reading:
    reading = as_categories(cells, not_missing, exact=True)
    return replace(reading, column=reading.column.model_copy(update={"kind": "text"}), notes=())


def _has_no_quantity(cells: Cells) -> bool:
    """A short cut past the readers of quantities. Of many texts, the commonest and a sample decide."""
    if cells.series.dtype.kind != "O" or any(map(_is_quantity, map(str, cells.series[:20].dropna()))):
        return False  # before the texts are collected, which costs more than reading plain numbers
    present = np.flatnonzero(~cells.marked)
    present = present[np.argsort(-cells.counts[present], kind="stable")]
    sample = cells.texts.iloc[np.union1d(present[:SAMPLE], present[:: len(present) // SAMPLE + 1])]
    return bool(len(sample)) and not any(map(_is_quantity, sample))


def _is_quantity(text: str) -> bool:
    return bool(split_number(text) or split_date(text)) or read_duration(text, "h:m") is not None


def _words_are_strays(cells: Cells, reading: Reading) -> bool:
    """True for 1.5, 2.7, `oops`. False for 2, 3, `4more`, for 1, `2-10`, and for codes: 250, V57."""
    numbers = reading.values[np.isfinite(reading.values)]
    words, word_counts = np.unique(cells.codes[reading.stray], return_counts=True)
    known = len(numbers) + word_counts.sum()
    if len(word_counts) > 2 * FEW_VALUES and word_counts.sum() > 0.2 * known:
        return False
    texts = cells.texts.iloc[words[:1000]].tolist()
    if sum(bool(re.fullmatch(_CODE, text)) for text in texts) > max(4, 0.8 * len(texts)):
        return False
    is_counted = (
        reading.column.decimal and len(pd.unique(numbers)) <= 2 * FEW_VALUES and not (numbers % 1).any()
    )
    if is_counted and all(re.fullmatch(_RANGE, text) for text in texts):
        return False
    if len(pd.unique(numbers)) > max(FEW_VALUES, len(word_counts)):
        return True
    is_whole = reading.column.clock is not None or bool((numbers % 1 == 0).all())
    return len(numbers) > known / 2 and not (word_counts.min() >= max(3, 0.03 * known) and is_whole)


def _measured(reading: Reading) -> Reading:
    notes: list[str] = []
    values = finite_values(reading.column.name, reading.values, notes)
    column = reading.column
    if len(known := values[~np.isnan(values)]):
        extent = (float(known.min()), float(known.max()))
        column = column.model_copy(update={"range": extent, "whole": bool((known == np.round(known)).all())})
    return replace(reading, column=column, values=values).noting(*notes)


def read_quantities(cells: Cells, surely: bool = False) -> Reading:
    """A column as numbers, dates or durations, whichever fits most cells."""
    decimal, kind = cells.origin.decimal or ".", cells.series.dtype.kind
    if kind != "M" and (values := cells.bare_numbers(decimal)) is not None:
        how = {"clock": "h:m"} if kind == "m" else {"decimal": decimal if cells.is_text else "."}
        return _reading(cells, values, **how)
    if (days := cells.bare_dates()) is not None:
        ends = [np.nanmin(days), np.nanmax(days)] if np.isfinite(days).any() else [0]
        dates = [split_date(str(day.date())) for day in to_timestamps(np.array(ends), False)]
        last_year = find_last_year([date for date in dates if date])
        return _reading(cells, days, date_format=ISO, last_year=last_year, day_first=cells.origin.day_first)
    texts = [text for text, marked in zip(cells.texts.tolist(), cells.marked, strict=True) if not marked]
    best = _as_numbers(cells, texts, surely)
    for read in (_as_dates, _as_durations):
        if best.stray.any() and (rival := read(cells, texts)) and rival.stray.sum() < best.stray.sum():
            best = rival
    return best


def _reading(cells: Cells, read: Floats | Sequence[float | None], **how: Any) -> Reading:
    """`read` has an array with a value for each row, or a list with one for each text that is not missing."""
    column = Column(name=cells.name, kind="numeric", missing=cells.missing, **how)
    if isinstance(read, np.ndarray):
        return Reading(column, read, np.zeros(len(read), bool))
    rest = iter(read)
    return Reading(column, *cells.spread([math.nan if marked else next(rest) for marked in cells.marked]))


def _as_numbers(cells: Cells, texts: list[str], surely: bool) -> Reading:
    numbers = [split_number(text) for text in texts]
    unit = find_unit(texts, numbers)
    decimal = _choose_decimal(cells, numbers, unit)
    values = [number.value(decimal, unit) if number else None for number in numbers]
    bounded = [
        at for at, number in enumerate(numbers) if number and number.bounded and values[at] is not None
    ]
    exact = [
        value for value, n in zip(values, numbers, strict=True) if n and value is not None and not n.bounded
    ]
    if not surely and len(exact) <= FEW_VALUES and not any(value % 1 for value in exact):
        # Beside a few whole numbers, `>2` names a level.
        values = [None if n and n.bounded else value for value, n in zip(values, numbers, strict=True)]
        bounded = []
    codes = missing_codes(cells.missing)
    reading = _reading(
        cells, [math.nan if value in codes else value for value in values], unit=unit, decimal=decimal
    )
    if not bounded:
        return reading
    count = counted(int(cells.counts[~cells.marked][bounded].sum()), "bound")
    where = cells.row_of(cells.codes == np.flatnonzero(~cells.marked)[bounded[0]])
    return reading.noting(f"Column {cells.name!r} has {count}, as in {where}, read as the limit.")


def _choose_decimal(cells: Cells, numbers: Sequence[Number | None], unit: str) -> DecimalMark:
    """The mark under which most cells are numbers. The rest of the file breaks a tie."""
    counts, unclear = cells.counts[~cells.marked], np.zeros(len(cells.texts), bool)
    usable = [number if number and number.unit in ("", unit) else Number(None, None) for number in numbers]
    points = counts[np.array([number.point is not None for number in usable], bool)].sum()
    commas = counts[np.array([number.comma is not None for number in usable], bool)].sum()
    if points != commas:
        return "." if points > commas else ","
    unclear[~cells.marked] = [bool(n.point and n.comma and "." in n.comma) for n in usable]
    if cells.origin.decimal is None and unclear.any() and 2 * points > counts.sum():
        where = cells.point_at(unclear[cells.codes])
        raise UserError(f"{where}, whose comma may mark decimals or thousands.", NAME_DECIMAL)
    return cells.origin.decimal or "."


def _as_dates(cells: Cells, texts: list[str]) -> Reading | None:
    dates, day_first = [split_date(text) for text in texts], cells.origin.day_first
    if not (found := [date for date in dates if date]):
        return None
    if day_first is None:
        day_first = find_order(cells.name, texts, dates, None)
    form = Counter(date.form for date in found).most_common(1)[0][0]
    if day_first is False and form.startswith(("%d/%m", "%d-%m")):
        form = f"%m{form[2]}%d{form[5:]}"
    last_year = cells.origin.last_year or find_last_year(found)
    days = [date.days(day_first is not False, last_year) if date else None for date in dates]
    reading = _reading(cells, days, date_format=form, day_first=day_first, last_year=last_year)
    years = [last_year - (last_year - date.year) % 100 for date in found if date.form.endswith("%y")]
    if not years or cells.origin.last_year:
        return reading
    return reading.noting(
        f"Column {cells.name!r} has two-digit years, read as {min(years)} to {max(years)}. "
        "If that is wrong, give the latest possible year in `data.last_year`."
    )


def _as_durations(cells: Cells, texts: list[str]) -> Reading:
    clock = find_clock(texts)
    return _reading(cells, [read_duration(text, clock) for text in texts], clock=clock)


def as_categories(cells: Cells, not_missing: tuple[str, ...] = (), exact: bool = False) -> Reading:
    """A column as categories."""
    name, notes = cells.name, []
    not_missing += tuple(level for column, level in cells.origin.levels if column == name)
    categories = find_categories(cells, not_missing)
    values, _ = cells.spread(category_indices(cells.texts.tolist(), categories, cells.missing))
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=len(categories))
    twins = _twins(categories)
    if not exact and (slips := find_slips({categories[at]: int(counts[at]) for at in twins})):
        categories = tuple(category for category in categories if category not in slips)
        values, _ = cells.spread(category_indices(cells.texts.tolist(), categories, cells.missing))
        twins = _twins(categories)
        where = cells.row_of(cells.texts.isin(list(slips)).to_numpy()[cells.codes])
        notes.append(
            f"In column {name!r}, a rare spelling, as in {where}, counts as the usual one. "
            f"Keep them apart with `data.types.{name}: categorical`."
        )
    if markers := sorted(set(cells.texts[cells.marked]) - BLANKS - {*categories, *cells.missing}):
        notes.append(
            f"In column {name!r}, {listed(markers)} counts as missing. "
            "If it is a category, list it in `data.not_missing`."
        )
    if "NA" in categories and "NA" not in not_missing:
        notes.append(
            f"In column {name!r}, 'NA' is a category. If it means missing, list it in `data.missing`."
        )
    if len(twins):
        rows = " and ".join(cells.row_of(values == index) for index in twins[:2])
        notes.append(f"Column {name!r} has categories that look alike and are kept apart: see {rows}.")
    held = pd.api.types.infer_dtype(cells.series.dropna().iloc[:SAMPLE].astype(object))
    label_type = None if cells.origin.untyped else _LABEL_TYPES.get(held, "str")
    column = Column(
        name=name, kind="categorical", categories=categories, missing=cells.missing, label_type=label_type
    )
    return Reading(column, values, np.zeros(len(values), bool), tuple(notes))


def _twins(categories: Sequence[str]) -> Indices:
    """The categories that look like another."""
    return np.flatnonzero(pd.Series(list(map(likeness, categories)), dtype=object).duplicated(keep=False))


def infer_targets(
    targets: Sequence[Cells], types: Mapping[str, Kind], settings: TableSettings
) -> list[Reading]:
    """Read the targets as classes or as numbers."""
    if settings.task == "completion" and targets:
        raise UserError("Name a target or ask for none (`data.task: completion`), not both.")
    if settings.task in _KIND_OF_TASK and not targets:
        raise UserError(
            f"The task is {settings.task}, but no target is named.", Fix("name one", "data.target")
        )
    readings = [_target(cells, types.get(cells.name), settings, len(targets) == 1) for cells in targets]
    classes = [target.column.name for target in readings if target.column.kind == "categorical"]
    if classes and len(targets) > 1:
        raise UserError(
            f"Several targets must all be numbers, but there are classes in {listed(classes)}.",
            Fix("predict the classes of one", "data.target", tuple(classes)),
        )
    return readings


def _target(cells: Cells, kind: Kind | None, settings: TableSettings, alone: bool) -> Reading:
    name, asked = cells.name, _KIND_OF_TASK.get(settings.task)
    if kind and asked and kind != asked:
        raise UserError(f"data.types makes the target {name!r} {kind}, but data.task is {settings.task}.")
    if kind == "text":
        raise UserError(f"data.types makes the target {name!r} text, but a target holds classes or numbers.")
    target = infer_column(cells, kind or asked, settings.not_missing)
    if target.column.kind == "text":
        target = as_categories(cells, settings.not_missing)
    if target.column.is_date:
        raise UserError(
            f"The target {name!r} holds dates. Turn them into numbers, such as days since a start.",
            Fix("predict them as classes", "data.task", ("classification",)),
        )
    known = target.values[~np.isnan(target.values)]
    count, is_free = len(pd.unique(known)), alone and not (kind or asked)
    if target.column.clock:
        if is_free and cells.is_text and count <= FEW_VALUES:
            return as_categories(cells)
        return target.noting(
            f"The target {name!r} holds durations or times of day, and is predicted in days."
        )
    if not is_free or not target.column.whole or count > MAX_CLASSES:
        return target
    note = f"The target {name!r} holds {count} different whole numbers, "
    if count > max(2, min(FEW_VALUES, len(known) / 2)):
        return target.noting(note + "taken as quantities. For classes, set `data.task: classification`.")
    # Categories come from the known cells alone, so that `inf` does not become a class.
    is_known = ~np.isnan(target.values)
    classes = as_categories(cells if is_known.all() else replace(cells, series=cells.series.where(is_known)))
    return classes.noting(
        *target.notes, note + "taken as classes. For quantities, set `data.task: regression`."
    )


def check_target(target: Reading, tidy: bool) -> list[str]:
    """Refuse a target that cannot be learned, and return notes on rare classes."""
    name, classes = target.column.name, target.column.categories
    if target.column.kind == "numeric":
        if tidy and target.values.min() == target.values.max():
            raise UserError(f"The target {name!r} is {target.values[0]:g} in every row: nothing to learn.")
        return []
    if len(classes) == 1:
        raise UserError(f"The target {name!r} has only one class, {classes[0]!r}; at least two are needed.")
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"The target {name!r} has {len(classes):,} classes; the limit is {MAX_CLASSES}. "
            "Merge rare classes.",
            Fix("read them as quantities", "data.task", ("regression",)),
        )
    counts = np.bincount(target.values.astype(np.intp))
    if tidy and counts.max() == 1:
        cause = f"Every row of the target {name!r} has a class of its own."
        raise UserError(cause, Fix("predict another column", "data.target"))
    if rare := [classes[index] for index in np.flatnonzero(counts < RARE_CLASS)]:
        return [f"Classes with fewer than {RARE_CLASS} rows are kept, but hard to learn: {listed(rare)}."]
    return []
