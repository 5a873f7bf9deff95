"""From a user's frame, through a model of tables, and back to a frame."""

import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from evo_core.data.output import SPELLINGS, fill_holes, typed_labels
from evo_core.data.parse import locate, parse_records, parse_rows, record_cells
from evo_core.data.schema import Column, Schema
from evo_core.data.texts import Texts
from evo_core.data.values import Same
from evo_core.errors import DataWarning, UserError
from evo_core.io.cells import MARKERS, spell
from evo_core.io.frames import Records, records_frame
from evo_core.io.frames import to_pandas as to_pandas
from evo_core.types import Floats, Indices


def prediction_frame(
    schema: Schema, table: pd.DataFrame | Records, predicted: Floats, said: Indices | None
) -> pd.DataFrame:
    """Predictions (outputs, rows) for a table: a column for each target, then `p_<class>` for each class."""
    index = table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(table))
    names, labels, spellings = _outputs(Same(schema.targets))
    if said is None:
        return pd.DataFrame(predicted.T, index, names.copy())
    # For one row a slice will do, and Arrow's `take` is slow.
    said_labels = labels[said[0] : said[0] + 1].copy() if len(said) == 1 else labels.take(said)
    frame = pd.DataFrame(dict(enumerate([said_labels, *predicted])), index, copy=False)
    frame.columns = names.copy()
    if spellings:
        frame.attrs[SPELLINGS] = {names[0]: list(spellings)}
    return frame


@lru_cache(maxsize=8)
def _outputs(targets: Same) -> tuple[pd.Index, Any, list[str]]:
    """The columns' names, the typed labels, and how training spelt False and True. One row must be quick."""
    first = targets.columns[0]
    names = [*(target.name for target in targets.columns), *(f"p_{name}" for name in first.categories)]
    labels = typed_labels(first)
    spellings = sorted(first.categories, key=str.lower) if labels.dtype == bool else []
    return pd.Index(names), pd.Series(labels).values, spellings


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
