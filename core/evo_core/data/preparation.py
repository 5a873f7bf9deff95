"""From a config's table to rows for the search and rows for the test."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evo_core.data.inference import infer_schema
from evo_core.data.schema import Table
from evo_core.data.sources import default_targets, read_source
from evo_core.data.splits import Fold, hold_out, positions
from evo_core.errors import UserError
from evo_core.families.interface import TableTask
from evo_core.randomness import stream
from evo_core.types import Floats, Indices


def split_table(task: TableTask, given: object = None, *, keep_columns: bool = False) -> tuple[Table, Fold]:
    """The table with its cells blanked, and its rows for the search and for the test."""
    table = given if isinstance(given, Table) else _read(task, given, keep_columns)
    position = positions(split_keys(table, task), task.split, stream(task.seed, "test"))
    parts = hold_out(position, task.split.test)
    if not len(parts.train) or (task.split.test and not len(parts.validation)):
        raise UserError(too_few(task))
    return replace(table, values=_blanked(table, task)), parts


def _read(task: TableTask, frame: object, keep_columns: bool) -> Table:
    data = task.data
    if frame is None:
        if data.source is None:
            raise UserError("No data is named. Set data.source in the config, or give --data.")
        frame = read_source(data.source, data, task.seed, data.target)
        if not data.target and data.task != "completion":
            data = data.model_copy(update={"target": default_targets(data.source, frame)})
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"The data must be a pandas DataFrame, not {type(frame).__name__}.")
    if not data.target and data.task != "completion":
        names = ", ".join(repr(str(name)) for name in frame.columns[:40])
        raise UserError(f"Name the column to predict with --target, or use --no-target. There are: {names}.")
    aside = [name for name in (task.split.group, task.split.time) if name]
    return infer_schema(frame, data, aside=aside, keep_columns=keep_columns)


def _blanked(table: Table, task: TableTask) -> Floats:
    if not task.data.blank:
        return table.values
    values = table.values.copy()
    features = values[:, : len(table.schema.features)]
    features[stream(task.seed, "blank").random(features.shape, np.float32) < task.data.blank] = np.nan
    return values


def split_keys(table: Table, task: TableTask) -> Indices:
    if column := task.split.group or task.split.time:
        return table.aside[column]
    if table.schema.task == "classification":
        return table.values[:, -1].astype(np.intp)
    return np.zeros(len(table.values), np.intp)


def too_few(task: TableTask) -> str:
    column = task.split.group or task.split.time
    what = f"distinct values in {column!r}" if column else "rows"
    return f"There are too few {what} to fill the training, validation and test parts. See split.test."
