"""From a frame to a table of numbers with a schema."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from evo_core.data.columns import (
    Reading,
    as_categories,
    check_target,
    infer_column,
    infer_targets,
    read_quantities,
)
from evo_core.data.parse import parse_rows
from evo_core.data.schema import Column, Schema, Table
from evo_core.data.screening import as_id, feature_cautions, is_id, reason_to_ignore, target_cautions
from evo_core.data.texts import Texts
from evo_core.data.totals import find_totals
from evo_core.errors import Fix, UserError, counted, listed
from evo_core.io.cells import Cells, Origin, cells_at
from evo_core.io.limits import MIN_ROWS, check_size
from evo_core.io.names import resolve, unique_names
from evo_core.io.numbers import split_number
from evo_core.io.settings import Kind, Missing, ReadOptions, TableSettings
from evo_core.types import Floats, Indices

SUMMED_COLUMNS = 8  # in which totals are looked for


def infer_schema(
    frame: pd.DataFrame,
    settings: TableSettings,
    *,
    aside: Sequence[str] = (),
    time: str | None = None,
    tidy: bool = True,
    keep_columns: bool = False,
) -> Table:
    """Decide what each column holds, and read it.

    The columns `aside` are for splitting and are no features, except for the one that is `time` if it holds
    dates. The schema has every category until `split_table` pools the rare ones.

    Example:
        >>> frame = pd.DataFrame({"price": ["$1.50", "$1,200.00"] * 5, "sold": ["yes", "no"] * 5})
        >>> describe(infer_schema(frame, TableSettings(target="sold")).schema)
        [('price', 'numeric, in $'), ('sold', "target, 2 classes: 'no', 'yes'")]
    """
    check_size(*frame.shape)
    source = _Source(frame, settings)
    names, notes = source.names, source.notes
    target_names = resolve(settings.target, names, "data.target")
    dropped = resolve(settings.drop, names, "data.drop")
    types = {resolve([name], names, "data.types")[0]: kind for name, kind in settings.types.items()}
    aside_names = {name: resolve([name], names, "named for splitting")[0] for name in aside}
    weight = resolve(filter(None, [settings.weight or source.origin.weight]), names, "data.weight")
    for setting, others in (("drop", dropped), ("weight", weight)):
        if both := [name for name in target_names if name in others]:
            raise UserError(f"{listed(both)} is given as both data.target and data.{setting}.")
    reserved = {*target_names, *dropped, *aside_names.values(), *weight, source.origin.weight}
    dates = aside_names[time] if time else None
    if dates and dates not in target_names + dropped and read_quantities(source.cells(dates)).column.is_date:
        reserved.remove(dates)
    feature_names = [name for name in names if name not in reserved]
    empty = [name for name in dropped if source.cells(name).series.isna().all()]
    if asked := [name for name in dropped if name not in empty]:
        notes.append(f"Left out on request: {listed(asked, 20)}.")

    _check_rows(len(frame), "row", tidy)
    if tidy and not keep_columns:
        source.drop_totals(
            [name for name in target_names + feature_names if types.get(name) != "categorical"]
        )
    unlabelled = source.drop_unlabelled(target_names, types, tidy)
    weights = source.drop_weightless(weight[0], tidy) if weight else None
    targets = (
        infer_targets([source.cells(name) for name in target_names], types, settings)
        if weight
        else source.targets
    )
    for target in targets:
        notes += [*target.notes, *check_target(target, tidy)]
        if target.column.kind == "numeric":
            notes += target_cautions(target.column.name, target.values, source.rows)

    features, ignored = [], [f"Column {name!r} is ignored: it is empty." for name in empty]
    for name in feature_names:
        feature = infer_column(cells := source.cells(name), types.get(name), settings.not_missing)
        feature = feature if name in types or keep_columns else as_id(feature, cells)
        if tidy and not keep_columns and (reason := reason_to_ignore(feature, chosen=name in types)):
            ignored.append(f"Column {name!r} is ignored: {reason}.")
        else:
            features.append(_marked_if_constant(feature))
            notes += [*feature.notes, *feature_cautions(feature, cells, chosen=name in types)]
    if not features:
        raise UserError(" ".join(["The table has no usable feature column.", *ignored[:5]]))

    values = np.stack([each.values for each in features + targets]).T.copy()  # faster than by columns
    if tidy and not targets and (blank := np.isnan(values).all(axis=1)).any():
        values, source.rows = values[~blank], source.rows[~blank]
        weights = None if weights is None else weights[~blank]
        _check_rows(len(values), "filled row", tidy)
        notes.append(f"Left out {counted(int(blank.sum()), 'empty row')}.")
    columns = _with_positions([each.column for each in features + targets], names, target_names)
    schema = Schema(
        features=columns[: len(features)],
        targets=columns[len(features) :],
        notes=(*notes, *ignored),
        dialect=ReadOptions(
            **source.origin.model_dump(include={"encoding", "separator", "decimal", "header", "sheet"})
        ),
    )
    ranks = {asked: _ranks(source.cells(name)) for asked, name in aside_names.items()}
    texts = Texts.of({at: source.cells(schema.features[at].name).strings() for at in schema.text_columns})
    unlabelled_values = source.parse(unlabelled, schema.features)
    return Table(schema, values, source.rows, ranks, weights, unlabelled_values, texts=texts)


class _Source:
    """A frame, and those of its rows that are still in use."""

    def __init__(self, frame: pd.DataFrame, settings: TableSettings) -> None:
        self.frame, self.settings, self.rows = frame, settings, np.arange(len(frame))
        given = settings.model_dump(include={"decimal", "day_first", "last_year"}, exclude_none=True)
        self.origin = Origin.of(frame).model_copy(update=given)
        self.names, renamings = unique_names(frame.columns)
        self.notes = [*self.origin.notes, *renamings]
        self.targets: list[Reading] = []
        self.missing: Missing = settings.missing or self.origin.missing
        if isinstance(self.missing, dict):
            self.missing = {
                name if name == "*" else resolve([name], self.names, "data.missing")[0]: spellings
                for name, spellings in self.missing.items()
            }

    def cells(self, name: str) -> Cells:
        whole = cells_at(self.frame, self.names.index(name), name, self.origin, self.missing)
        return (
            whole
            if len(self.rows) == len(self.frame)
            else replace(whole, series=whole.series.iloc[self.rows])
        )

    def drop_totals(self, names: Sequence[str]) -> None:
        columns: list[Floats] = []
        for name in names[:200]:
            cells = self.cells(name)
            sample = cells.series.iloc[:: max(1, len(self.rows) // 20)].dropna().tolist()
            if len(columns) < SUMMED_COLUMNS and any(split_number(str(cell).strip()) for cell in sample):
                with suppress(UserError):  # it gets its message when it is read for good
                    reading = read_quantities(cells)
                    if len(pd.unique(reading.values)) > 3 and not reading.column.is_date:
                        columns.append(reading.values)
        if columns and len(totals := find_totals(np.column_stack(columns))):
            self.rows = np.delete(self.rows, totals)
            where = ", ".join(str(row + 1) for row in totals[:5]) + (", ..." if len(totals) > 5 else "")
            self.notes.append(
                f"Skipped {counted(len(totals), 'row')} of totals, the sums of other rows: row {where}."
            )
            _check_rows(len(self.rows), "row", True)

    def drop_unlabelled(self, names: Sequence[str], types: dict[str, Kind], tidy: bool) -> Indices:
        targets = infer_targets([self.cells(name) for name in names], types, self.settings)
        known = ~np.isnan([target.values for target in targets]).reshape(-1, len(self.rows)).any(axis=0)
        self.targets = [replace(target, values=target.values[known]) for target in targets]
        unlabelled, self.rows = self.rows[~known], self.rows[known]
        if len(unlabelled):
            _check_rows(len(self.rows), "labelled row", tidy)
            self.notes.append(f"Left out {counted(len(unlabelled), 'row')} with no {listed(names)}.")
        return unlabelled

    def drop_weightless(self, name: str, tidy: bool) -> Floats:
        weights = read_weights(self.cells(name))
        if zeros := int((weights == 0).sum()):
            self.rows = self.rows[weights > 0]
            _check_rows(len(self.rows), "weighted row", tidy)
            self.notes.append(f"Left out {counted(zeros, 'row')} of weight 0.")
        self.notes.append(f"Rows are weighted by {name!r}.")
        return weights[weights > 0]

    def parse(self, rows: Indices, features: Sequence[Column]) -> Floats | None:
        if not len(rows):
            return None
        frame = self.origin.stamp(
            self.frame.iloc[rows].set_axis(self.names, axis=1), decimal=None, missing=()
        )
        values, _ = parse_rows(frame, features, strict=False)
        values = values[~np.isnan(values).all(axis=1)]
        return values if len(values) else None


def read_weights(cells: Cells) -> Floats:
    """A column of row weights, (rows,)."""
    reading = read_quantities(cells, surely=True)
    if (bad := ~(np.isfinite(reading.values) & (reading.values >= 0)) | reading.column.is_date).any():
        raise UserError(
            f"{cells.point_at(bad)}, but every row needs a weight: a finite number, 0 or more.",
            Fix("take the weights from another column", "data.weight"),
        )
    return reading.values


def _marked_if_constant(feature: Reading) -> Reading:
    if not ((feature.values == feature.values[0]).all() or np.isnan(feature.values).all()):
        return feature
    return replace(feature, column=feature.column.model_copy(update={"constant": True}))


def describe(schema: Schema) -> list[tuple[str, str]]:
    """Each column's name, and what it was found to hold."""
    features = [(column.name, _describe(column, "categories")) for column in schema.features]
    return features + [(column.name, f"target, {_describe(column, 'classes')}") for column in schema.targets]


def _describe(column: Column, plural: str) -> str:
    if column.kind == "text":
        return "text"
    if is_id(column):
        count = len(column.categories) + column.rare
        return f"ID, with {counted(count, 'value')}" if count else "ID, and numeric"
    if column.rare:
        common = f"; the commoner: {listed(column.categories)}" if column.categories else ""
        return f"{len(column.categories) + column.rare:,} {plural}, {column.rare:,} of them rare{common}"
    if len(column.categories) == 1:
        return f"{listed(column.categories)} or missing"
    if column.kind == "categorical":
        return f"{len(column.categories):,} {plural}: {listed(column.categories)}"
    if column.is_date:
        return f"date ({column.date_format}), as a number of days"
    if column.clock:
        return "duration or time of day, as a number of days"
    return f"numeric, in {column.unit}" if column.unit else "numeric"


def _check_rows(count: int, noun: str, tidy: bool) -> None:
    if count < (least := MIN_ROWS if tidy else 1):
        raise UserError(f"The table has {counted(count, noun)}; learning needs at least {least}.")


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
    if reading.column.is_date and 0 < reading.stray.mean() < 0.5:
        raise UserError(f"{cells.point_at(reading.stray)}, which is not a date. Correct the cell.")
    if reading.stray.any() or (np.abs(values) > 2**53).any():  # floats would merge long IDs
        values = as_categories(cells, exact=True).values
    if (unknown := np.isnan(values)).any():
        raise UserError(
            f"{cells.point_at(unknown)}, but splitting by this column needs a value in every row."
        )
    return np.unique(values, return_inverse=True)[1]
