"""From a config's table to rows for the search and rows for the test."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evo_core.data.copies import equal_rows, find_copies
from evo_core.data.frames import texts_of, to_pandas
from evo_core.data.inference import infer_schema, read_weights
from evo_core.data.parse import parse_rows
from evo_core.data.privacy import measured, pooled
from evo_core.data.schema import Table
from evo_core.data.splits import COPY_SHIFT, Fold, apart, hold_out, positions
from evo_core.data.structure import find_entity, find_moment
from evo_core.data.task import TableTask
from evo_core.data.texts import Texts
from evo_core.errors import Fix, UserError, counted
from evo_core.io.cells import Origin, cells_at
from evo_core.io.names import find_name, unique_names
from evo_core.io.settings import ReadOptions
from evo_core.io.sources import default_targets, read_source
from evo_core.randomness import stream
from evo_core.types import Floats, Indices

FEWEST_GROUPS = 10  # joining the groups that share a copy must leave this many, or all that there were


def split_table(task: TableTask, given: object = None, *, keep_columns: bool = False) -> tuple[Table, Fold]:
    """A run's table, with its rows for the search and for the test. Those of a test file come last."""
    table = _with_copies(given if isinstance(given, Table) else _read(task, given, keep_columns), task)
    split = task.split
    if split.test_source is None:
        keys = split_keys(table, task)
        parts = apart(hold_out(positions(keys, split, stream(task.seed, "test")), split.test), keys, split)
        if not len(parts.train) or (split.test and not len(parts.validation)):
            raise UserError(too_few(task))
        if lost := len(keys) - len(parts.train) - len(parts.validation):
            reason = "so that the test rows are both later than the others and of other groups"
            table = _noted(table, f"Left out {counted(lost, 'row')}, {reason}.")
        table = pooled(table, parts.train)
    else:
        searched = np.arange(len(table.values))
        table = _with_test_rows(pooled(table, searched), split.test_source, task.data.weight)
        parts = Fold(searched, np.arange(len(searched), len(table.values)))
    table = measured(_blanked(table, task), parts.train, keep_columns)
    if not (split.group or split.time or split.test_source or keep_columns):
        table = replace(table, entity=find_entity(table, parts.train), moment=find_moment(table, parts.train))
    return table, parts


def split_keys(table: Table, task: TableTask) -> Indices:
    """What `positions` needs to split any of a table's rows, (rows,). Keys are not class labels."""
    if task.split.group and task.split.time:
        return table.aside[task.split.time] + ((table.aside[task.split.group] + 1) << COPY_SHIFT)
    if column := task.split.group or task.split.time:
        return table.aside[column]
    keys = np.zeros(len(table.values), np.intp)
    if table.schema.task == "classification":
        keys = table.values[:, -1].astype(np.intp)
    return keys if table.copies is None else keys + ((table.copies + 1) << COPY_SHIFT)


def too_few(task: TableTask) -> str:
    """The message for a table that cannot fill every part of a split."""
    columns = " and ".join(repr(name) for name in (task.split.group, task.split.time) if name)
    what = f"distinct values in {columns}" if columns else "rows"
    return f"There are too few {what} to fill the training, validation and test parts. See split.test."


def _read(task: TableTask, given: object, keep_columns: bool) -> Table:
    data = task.data
    if given is None:
        if data.source is None:
            raise UserError("No data is named.", Fix("name a table", "data.source"))
        given = read_source(data.source, data, task.seed, data.target)
        if not data.target and data.task != "completion":
            data = data.model_copy(update={"target": default_targets(data.source, given)})
    if (frame := to_pandas(given)) is None:
        raise UserError(f"The data must be a pandas DataFrame or the like, not {type(given).__name__}.")
    if not data.target and data.task != "completion":
        raise UserError(
            "No target is named.",
            Fix("name the column to predict", "data.target", tuple(map(str, frame.columns))),
            Fix("fill missing values instead", "data.task", ("completion",)),
        )
    aside = [name for name in (task.split.group, task.split.time) if name]
    time = None if keep_columns else task.split.time  # a date is no pixel
    return infer_schema(frame, data, aside=aside, time=time, keep_columns=keep_columns)


def _noted(table: Table, *notes: str) -> Table:
    return replace(table, schema=table.schema.model_copy(update={"notes": (*table.schema.notes, *notes)}))


def _with_copies(table: Table, task: TableTask) -> Table:
    split = task.split
    if split.copies == "ignore" or (copies := find_copies(table.values, split.copies == "auto")) is None:
        return table
    found = f"The table has {counted(len(copies) - int(copies.max()) - 1, 'duplicate row')} (copies)"
    if split.time:  # a copy tells nothing that was not known when the row first came
        earliest = pd.Series(table.aside[split.time]).groupby(copies).transform("min").to_numpy()
        table = replace(table, aside=table.aside | {split.time: earliest})
    if split.group:
        groups = table.aside[split.group]
        joined = _joined(groups, copies)
        if joined.max() < min(FEWEST_GROUPS - 1, groups.max()) and split.copies == "auto":
            return _noted(table, f"{found}, some in other groups, which may flatter the scores.")
        table = replace(table, aside=table.aside | {split.group: joined})
    note = (
        f"{found}. Equal rows stay on one side of every split. To let them part, set `split.copies: ignore`."
    )
    return _noted(replace(table, copies=copies), note)


def _joined(groups: Indices, copies: Indices) -> Indices:
    """Groups that share a copy become one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    firsts = groups[np.unique(copies, return_index=True)[1]][copies]
    links = coo_array((np.ones(len(groups)), (groups, firsts)), shape=(groups.max() + 1,) * 2)
    return np.asarray(connected_components(links, directed=False)[1][groups], np.intp)


def _with_test_rows(table: Table, source: str, weight: str | None) -> Table:
    schema, count = table.schema, len(table.values)
    try:
        frame = read_source(source, ReadOptions(), like=schema.dialect)
        values, doubts = parse_rows(frame, schema.columns)
        texts = texts_of(frame, schema)
        weights: Floats = np.ones(len(frame))
        names, _ = unique_names(frame.columns)
        if weight := find_name(weight or Origin.of(frame).weight or "", names):
            weights = read_weights(cells_at(frame, names.index(weight), weight, Origin.of(frame)))
    except UserError as error:
        raise UserError(f"In the test file (split.test_source): {error.cause}") from None
    notes = list(Origin.of(frame).notes)
    if others := len(doubts) - len(notes):  # they may quote test rows, which no model is to hold
        notes.append(f"`evo predict` on it has {counted(others, 'note')} on its cells.")
    rows = np.flatnonzero(~np.isnan(values[:, len(schema.features) :]).any(axis=1) & (weights > 0))
    if not len(rows):
        raise UserError("The test file (split.test_source) has no row with a known target.")
    if len(rows) < len(values):
        notes.append(
            f"Left out {counted(len(values) - len(rows), 'row')} without a known target, or of weight 0."
        )
    values = np.vstack([table.values, values[rows]])
    sets = equal_rows(values)
    if (shared := int(np.isin(sets[count:], sets[:count]).sum())) and find_copies(values) is not None:
        notes.append(f"Found {counted(shared, 'row')} of the training table, which may flatter the scores.")

    def extended(keys: Indices) -> Indices:
        return np.append(keys, keys.max() + 1 + np.arange(len(rows)))

    table = replace(
        table,
        values=values,
        rows=np.append(table.rows, rows),
        aside={name: extended(ranks) for name, ranks in table.aside.items()},
        weights=None if table.weights is None else np.append(table.weights, weights[rows]),
        copies=None if table.copies is None else extended(table.copies),
        texts=Texts.joined([table.texts, texts.only(rows)]),
    )
    return _noted(table, *(f"In the test file: {note}" for note in notes))


def _blanked(table: Table, task: TableTask) -> Table:
    if not task.data.blank:
        return table
    values, rng = table.values.copy(), stream(task.seed, "blank")
    unlabelled = None if table.unlabelled is None else table.unlabelled.copy()
    for features in (values[:, : len(table.schema.features)], unlabelled):
        if features is not None:
            features[rng.random(features.shape, np.float32) < task.data.blank] = np.nan
    texts = {
        at: np.where(np.isnan(values[:, at]), "", np.array(table.texts.strings(at), object)).tolist()
        for at in table.schema.text_columns
    }
    return replace(table, values=values, unlabelled=unlabelled, texts=Texts.of(texts))
