"""From raw columns to parsed rows, as `evo_core.data` does it."""

from collections.abc import Sequence

import numpy as np

from evo.export.categories import category_indices
from evo.export.dates import days
from evo.export.signature import Input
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
