"""From raw columns to parsed rows and encoded units, as `evo_core.data` does it."""

from collections.abc import Sequence

import numpy as np

from evo.export.categories import category_indices
from evo.export.dates import MARCH_OF_YEAR_0, days
from evo.export.signature import Input
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.encoding import FARTHEST, SQUASH
from evo_core.data.parse import only_value
from evo_core.data.schema import Column
from evo_core.io.cells import missing_codes
from evo_core.onnx_graph import Graph, Tensor, concatenate


def parsed_rows(graph: Graph, columns: Sequence[Column]) -> Tensor:
    """Declare an input for each column, and return the values (rows, columns), as `parse_rows` would."""
    values = concatenate([_values(graph, column).unsqueeze() for column in columns])
    is_flag = [column.range is not None and column.range[0] == column.range[1] for column in columns]
    only = [only_value(column) for column in columns]
    values = values.where(values.isnan().op("Not").op("And", is_flag), only)
    values = values.where(graph.constant([column.constant for column in columns], bool), only)
    return values.where(values.op("IsInf"), np.nan)


def _values(graph: Graph, column: Column) -> Tensor:
    given = Input.of(column)
    cells = graph.input(column.name, object if given.type == "string" else float, ["rows"], given.meaning)
    if column.constant:  # its cells are not looked at
        return cells.op("Shape").op("ConstantOfShape").astype(float)
    if column.kind != "numeric":
        return category_indices(cells, column)
    if column.is_date:
        return days(cells, column, f"{column.name} takes {given.meaning}")
    for code in missing_codes(column.missing):
        cells = cells.where(cells.op("Equal", code), np.nan)
    return cells


def _first_of_march(years: Tensor) -> Tensor:
    return 365 * years + years // 4 - years // 100 + years // 400 - MARCH_OF_YEAR_0


def date_parts(days: Tensor) -> Tensor:
    """(rows, dates) -> (rows, dates × 4): each one's place in the year, the month, the week and the day."""
    whole = days.op("Floor")
    years = (whole + (MARCH_OF_YEAR_0 + 2)) // 365.2425  # from March, and at most one too many
    years = years.where(_first_of_march(years) > whole, years - 1)
    since_march = whole - _first_of_march(years)
    in_month = since_march - (153 * ((5 * since_march + 2) // 153) + 2) // 5
    in_year = (whole - _first_of_march(years - 1)).where(since_march > 305, since_march) - 306
    shares = [in_year / 365, in_month / 30, (whole + 3) % 7 / 6, days - whole]
    return (3 * concatenate([share.unsqueeze() for share in shares]) - 1.5).reshape(0, -1)


def encoded_units(values: Tensor, encoded: EncodedSchema) -> Tensor:
    """Parsed rows -> the features' units (rows, units).

    They are computed in float64 and then rounded to float32, as in training. So a value falls on the same
    side of every bin edge.
    """
    features = encoded.schema.features
    codings, parts = encoded.encoder.codings[: len(features)], []
    numbers = [at for at, coding in enumerate(codings) if not coding.categories]
    others = [at for at, coding in enumerate(codings) if coding.categories]
    if own := [codings[at] for at in numbers]:
        units = (values.take(numbers) - [each.centres[0] for each in own]) / [each.scale for each in own]
        units = units.clip(-FARTHEST, FARTHEST)
        if any(is_squashed := [each.squashed for each in own]):
            size = units.op("Abs") / SQUASH  # runtimes have `Asinh` for float32 alone
            squashed = SQUASH * units.op("Sign") * (size + (size * size + 1).op("Sqrt")).op("Log")
            units = units.where(
                values.graph.constant(is_squashed, bool), squashed.where(units.isnan(), np.nan)
            )
        if any(is_flat := [each.degenerate is not None for each in own]):
            known, missing = np.hstack([each.encode(np.array([0, np.nan])) for each in own])
            units = units.where(
                values.graph.constant(is_flat, bool), units.like(known).where(units.isnan(), missing)
            )
        parts.append(units)
    for at in others:
        table = codings[at].encode(np.append(np.arange(len(features[at].categories)), np.nan))
        parts.append(values.like(table.astype(np.float32)).take(values.take(at).filled(-1), axis=0))
    owners = np.concatenate([np.flatnonzero(encoded.owners == at) for at in numbers + others])
    return concatenate(parts).take(owners.argsort()).astype(np.float32)
