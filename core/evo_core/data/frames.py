"""From a user's frame, through a model of tables, and back to a frame."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np
import pandas as pd

from evo_core.data.output import SPELLINGS, fill_holes, typed_labels
from evo_core.data.parse import Records, locate, parse_records, parse_rows, record_cells, records_frame
from evo_core.data.schema import Column, Schema
from evo_core.data.texts import Texts
from evo_core.errors import DataWarning, UserError
from evo_core.io.cells import MARKERS, spell
from evo_core.types import Floats


def as_records(table: object) -> Records | None:
    """One record or a list of them as a list; None for anything else."""
    if isinstance(table, Mapping):
        return [table]
    is_list = isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table)
    return cast(Records, table) if is_list else None


def to_pandas(table: object) -> pd.DataFrame | None:
    """A pandas, Polars or Arrow table, or records, as a DataFrame; None for others, such as an array."""
    if isinstance(table, pd.DataFrame):
        return table
    if (records := as_records(table)) is not None:
        return records_frame(records)
    if type(table).__module__.startswith("polars") and hasattr(table, "collect"):
        table = table.collect()
    if not (hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema")):
        return None
    try:
        import pyarrow as pa
    except ImportError:
        raise UserError("Polars and Arrow tables need pyarrow: install `causal-evo[files]`.") from None
    # Nullable types, or one missing value would turn long IDs into floats and flags into objects.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    arrow = pa.table(table)
    frame: pd.DataFrame = arrow.to_pandas(types_mapper=nullable.get)
    return frame


def prediction_frame(
    schema: Schema, table: pd.DataFrame, predict: Callable[[Floats], Floats]
) -> pd.DataFrame:
    """A row for each row of a table: a column for each target, then `p_<class>` for each class."""
    if not schema.targets:
        raise UserError("This model was trained without a target. It can fill missing values: use impute.")
    predicted = predict(parsed(table, schema.features))
    names = [target.name for target in schema.targets]
    if schema.task != "classification":
        return pd.DataFrame(predicted.T, index=table.index, columns=names)
    classes = schema.targets[0].categories
    frame = pd.DataFrame(predicted.T, index=table.index, columns=[f"p_{name}" for name in classes])
    labels = typed_labels(schema.targets[0])
    frame.insert(0, names[0], labels[predicted.argmax(axis=0)], allow_duplicates=True)
    if labels.dtype == bool:
        frame.attrs[SPELLINGS] = {names[0]: sorted(classes, key=str.lower)}
    return frame


def filled_frame(schema: Schema, table: pd.DataFrame, complete: Callable[[Floats], Floats]) -> pd.DataFrame:
    """A copy of a table with its missing values filled."""
    return filled_frames(schema, table, lambda values: [complete(values)])[0]


def filled_frames(
    schema: Schema, table: pd.DataFrame, draw: Callable[[Floats], Sequence[Floats]]
) -> list[pd.DataFrame]:
    """Like `filled_frame`, for several completions."""
    given = [target for target in schema.targets if _holds(table, [*schema.features, target])]
    columns = [*schema.features, *given]
    places = {column.name: place for place, column in enumerate(schema.columns)}
    positions = [places[column.name] for column in columns]
    values = np.full((len(table), len(schema.columns)), np.nan)
    values[:, positions] = parsed(table, columns)
    return [fill_holes(table, columns, each[:, positions]) for each in draw(values)]


def parsed(table: pd.DataFrame | Records, columns: Sequence[Column]) -> Floats:
    """A table's values, (rows, columns). Each note on them is a `DataWarning`."""
    values, notes = (
        parse_rows(table, columns) if isinstance(table, pd.DataFrame) else parse_records(table, columns)
    )
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=4)
    return values


def texts_of(table: pd.DataFrame | Records, schema: Schema) -> Texts:
    """The cells of a table's text columns."""
    if not (wanted := schema.text_columns):
        return Texts()
    if not isinstance(table, pd.DataFrame):
        if (few := record_cells(table, schema.features)) is not None:
            return Texts.of({at: [_text(cell, schema.features[at]) for cell in few[at]] for at in wanted})
        table = records_frame(table)
    found = enumerate(locate(table, schema.features))
    return Texts.of({at: cells.strings() for at, (_, _, cells) in found if at in wanted})


def _text(cell: object, column: Column) -> str:
    text = spell(cell).strip()
    return "" if text in MARKERS or text in column.missing else text


def _holds(table: pd.DataFrame, columns: Sequence[Column]) -> bool:
    try:
        next(locate(table, columns))
    except UserError:
        return False
    return True
