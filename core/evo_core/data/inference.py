"""From a frame to a table of numbers with a schema."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from evo_core.data.cells import Cells, cells_at
from evo_core.data.columns import Understood, as_categories, read_quantities, understand_column
from evo_core.data.limits import MIN_ROWS, check_size
from evo_core.data.names import resolve, unique_names
from evo_core.data.origin import Origin
from evo_core.data.parse import parse_rows
from evo_core.data.schema import Column, Schema, Table
from evo_core.data.screening import cautions, reason_to_ignore
from evo_core.data.settings import TableSettings
from evo_core.data.targets import check_target, understand_targets
from evo_core.data.wording import counted, listed
from evo_core.errors import UserError
from evo_core.types import Indices


def infer_schema(
    frame: pd.DataFrame,
    settings: TableSettings,
    *,
    aside: Sequence[str] = (),
    tidy: bool = True,
    keep_columns: bool = False,
) -> Table:
    """`aside` names group or time columns. Without `tidy`, every column is used, however few the rows.

    `keep_columns` spares only the columns, as an image's constant pixels need.
    """
    check_size(*frame.shape)
    given = settings.model_dump(include={"decimal", "day_first"}, exclude_none=True)
    origin = Origin.of(frame).model_copy(update=given)
    names, renamings = unique_names(frame.columns)
    notes = [*origin.notes, *renamings]
    target_names = resolve(settings.target, names, "--target")
    dropped = resolve(settings.drop, names, "--drop")
    types = {resolve([name], names, "data.types")[0]: kind for name, kind in settings.types.items()}
    aside_names = {name: resolve([name], names, "named for splitting")[0] for name in aside}
    if both := [name for name in target_names if name in dropped]:
        raise UserError(f"{listed(both)} is given to both --target and --drop.")
    if dropped:
        notes.append(f"Left out on request: {listed(dropped, 20)}.")

    def cells(name: str, rows: Indices | None = None) -> Cells:
        whole = cells_at(frame, names.index(name), name, origin, settings.missing or origin.missing)
        return whole if rows is None or len(rows) == len(frame) else replace(whole, series=whole.series[rows])

    _check_rows(len(frame), "row", tidy)
    targets = understand_targets([cells(name) for name in target_names], types, settings)
    rows = _labelled_rows(targets, len(frame))
    if len(rows) < len(frame):
        _check_rows(len(rows), "labelled row", tidy)
        notes.append(f"Left out {counted(len(frame) - len(rows), 'row')} with no {listed(target_names)}.")
    targets = [replace(target, values=target.values[rows]) for target in targets]
    for target in targets:
        notes += [*target.notes, *check_target(target, tidy)]

    features, ignored = [], []
    weight = resolve([settings.weight] if settings.weight else [], names, "data.weight")
    weights = read_quantities(cells(weight[0], rows)).values if weight else None
    if weights is not None and (bad := ~(np.isfinite(weights) & (weights > 0))).any():
        raise UserError(f"{cells(weight[0], rows).point_at(bad)}, but a weight must be a positive number.")
    reserved = {*weight, *target_names, *dropped, *aside_names.values()}
    for name in (name for name in names if name not in reserved):
        feature = understand_column(cells(name, rows), types.get(name), settings.not_missing)
        if tidy and not keep_columns and (reason := reason_to_ignore(feature, chosen=name in types)):
            ignored.append(f"Column {name!r} is ignored: {reason}.")
        else:
            features.append(feature)
            notes += [*feature.notes, *cautions(feature)]
    if not features:
        raise UserError(" ".join(["The table has no usable feature column.", *ignored[:5]]))

    values = np.stack([each.values for each in features + targets]).T.copy()  # faster than by columns
    if tidy and not targets and (empty := np.isnan(values).all(axis=1)).any():
        values, rows = values[~empty], rows[~empty]
        _check_rows(len(rows), "filled row", tidy)
        notes.append(f"Left out {counted(int(empty.sum()), 'empty row')}.")
    columns = _with_positions([each.column for each in features + targets], names, target_names)
    schema = Schema(
        features=columns[: len(features)], targets=columns[len(features) :], notes=(*notes, *ignored)
    )
    ranks = {asked: _ranks(cells(name, rows)) for asked, name in aside_names.items()}
    others = np.setdiff1d(np.arange(len(frame)), rows)
    unlabelled = None
    if targets and len(others):
        with suppress(UserError):
            unlabelled = parse_rows(frame.iloc[others], schema.features)[0]
    return Table(schema, values, rows, ranks, weights, unlabelled)


def describe(schema: Schema) -> list[tuple[str, str]]:
    """Each column's name, and how it was understood."""
    features = [(column.name, _describe(column, "categories")) for column in schema.features]
    return features + [(column.name, f"target, {_describe(column, 'classes')}") for column in schema.targets]


def _describe(column: Column, plural: str) -> str:
    if len(column.categories) == 1:
        return f"{listed(column.categories)} or unknown"
    if column.kind == "categorical":
        return f"{len(column.categories):,} {plural}: {listed(column.categories)}"
    if column.date_format:
        return f"date ({column.date_format}), as a number of days"
    return f"numeric, in {column.unit}" if column.unit else "numeric"


def _check_rows(count: int, noun: str, tidy: bool) -> None:
    if count < (least := MIN_ROWS if tidy else 1):
        raise UserError(f"The table has {counted(count, noun)}; learning needs at least {least}.")


def _labelled_rows(targets: Sequence[Understood], count: int) -> Indices:
    labelled = np.ones(count, dtype=bool)
    for target in targets:
        labelled &= ~np.isnan(target.values)
    return np.flatnonzero(labelled)


def _with_positions(columns: list[Column], names: list[str], targets: list[str]) -> tuple[Column, ...]:
    """A headerless file may later hold all the columns, all but the targets, or only the features."""
    features = [column.name for column in columns if column.name not in targets]
    layouts = [names, [name for name in names if name not in targets], features]
    places = {len(layout): {name: index for index, name in enumerate(layout)} for layout in layouts}

    def positions(name: str) -> tuple[tuple[int, int], ...]:
        return tuple((width, place[name]) for width, place in places.items() if name in place)

    return tuple(each.model_copy(update={"headerless_positions": positions(each.name)}) for each in columns)


def _ranks(cells: Cells) -> Indices:
    reading = read_quantities(cells)
    values = reading.values
    if reading.date_format and 0 < reading.stray.mean() < 0.5:
        raise UserError(f"{cells.point_at(reading.stray)}, which is not a date. Correct the cell.")
    if reading.stray.any() or (np.abs(values) > 2**53).any():  # floats would merge long IDs
        values = as_categories(cells, exact=True).values
    if (unknown := np.isnan(values)).any():
        raise UserError(
            f"{cells.point_at(unknown)}, but splitting by this column needs a value in every row."
        )
    return np.unique(values, return_inverse=True)[1]
