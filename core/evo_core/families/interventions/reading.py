"""From a user's frame to measurements and actions, before anything is learned from them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evo_core.data.categories import likeness
from evo_core.data.cells import Cells, cells_at
from evo_core.data.inference import infer_schema
from evo_core.data.names import loose_name, resolve, unique_names
from evo_core.data.origin import Origin
from evo_core.data.schema import Column
from evo_core.data.settings import TableSettings
from evo_core.data.wording import listed
from evo_core.errors import UserError
from evo_core.families.interventions.conditions import Vocabulary, find_actions, read_switch
from evo_core.families.interventions.limits import MAX_ACTIONS, MAX_ROWS, MAX_VARIABLES, check_count
from evo_core.families.interventions.settings import InterventionsData
from evo_core.types import Floats, Mask

USUAL_CONDITION = "condition"


@dataclass(frozen=True)
class Experiment:
    header: list[str]
    columns: list[Column]  # of the measurements
    values: Floats  # (rows, measurements); NaN is unknown, and a category is its index
    condition: str | None
    vocabulary: Vocabulary
    actions: Mask  # (rows, actions)
    notes: list[str]


def read_experiment(frame: pd.DataFrame, data: InterventionsData) -> Experiment:
    header, notes = unique_names(frame.columns)
    own, has_condition = _action_columns(data, header)
    dropped = resolve(data.drop, header, "--drop")
    if both := [name for name in own if name in dropped]:
        raise UserError(f"{listed(both)} holds actions, so it cannot be dropped.")
    if not (count := len(header) - len(own) - len(dropped)):
        raise UserError("The table has no column of measurements beside its actions.")
    check_count(len(frame), MAX_ROWS, "rows", "Use a sample of the rows.")
    check_count(count, MAX_VARIABLES, "measurements", "Leave some out with --drop.")

    shared = data.model_dump(include=set(TableSettings.model_fields))
    shared["types"] = {name: kind for name, kind in data.types.items() if name not in own}
    table = infer_schema(frame.set_axis(header, axis=1).drop(columns=own), TableSettings(**shared))
    notes += table.schema.notes
    is_date = np.array([column.date_format is not None for column in table.schema.features])
    if dates := [column.name for column in table.schema.features if column.date_format]:
        notes.append(f"Left out {listed(dates)}: a date is no measurement.")
    if is_date.all():
        raise UserError("The table has only dates beside its actions, and no column of measurements.")

    def cells(name: str) -> Cells:
        whole = cells_at(frame, header.index(name), name, Origin.of(frame), data.missing)
        return replace(whole, series=whole.series.iloc[table.rows])

    if has_condition:
        names, control, remarks = find_actions(conditions := cells(own[0]), data.control)
        vocabulary = Vocabulary([*names, *_only_declared(data, names)], control)
        actions, notes = vocabulary.read(conditions), notes + remarks
    else:
        vocabulary = Vocabulary(own, None)
        actions = np.column_stack([read_switch(cells(name)) for name in own])
    check_count(actions.shape[1], MAX_ACTIONS, "actions", "Use fewer.")
    if (actions == actions[0]).all():
        raise UserError(f"Every row has the same condition in {listed(own)}, so no effect can be learned.")
    columns = [column for column in table.schema.features if not column.date_format]
    condition = own[0] if has_condition else None
    return Experiment(header, columns, table.values[:, ~is_date], condition, vocabulary, actions, notes)


def _action_columns(data: InterventionsData, header: list[str]) -> tuple[list[str], bool]:
    """Their names, and whether the one column names conditions."""
    if data.actions and (data.condition is not None or data.control is not None):
        raise UserError("Give data.actions, or else data.condition and perhaps data.control, but not both.")
    if data.actions:
        return resolve(data.actions, header, "data.actions"), False
    if data.condition is not None:
        return resolve([data.condition], header, "data.condition"), True
    if usual := [name for name in header if loose_name(name) == USUAL_CONDITION]:
        return usual[:1], True
    raise UserError(
        "Name the columns that are actions with data.actions, or the one that names each row's condition "
        f"with data.condition. There are: {listed(header, 40)}."
    )


def _only_declared(data: InterventionsData, found: list[str]) -> list[str]:
    """Actions that no row has, but for which `acts_on` gives the value of every target."""
    keys = set(map(likeness, found))
    return [
        name
        for name, targets in data.acts_on.items()
        if likeness(name) not in keys and targets and None not in targets.values()
    ]
