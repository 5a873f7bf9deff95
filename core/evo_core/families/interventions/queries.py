"""A user's new rows, read as the training table was."""

import re

import numpy as np
import pandas as pd

from evo_core.data.cells import cells_at
from evo_core.data.names import loose_name, unique_names
from evo_core.data.origin import Origin
from evo_core.data.parse import locate
from evo_core.data.schema import Column
from evo_core.data.wording import counted, listed
from evo_core.errors import UserError
from evo_core.families.interventions.conditions import Vocabulary, read_switch
from evo_core.families.interventions.layout import Layout
from evo_core.types import Mask

_ROW_NAME = re.compile(r"(?i)(.*[\W_])?(id|row|index|unnamed: \d+)")  # in a short file, such a column is 0, 1


def with_header(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """A file without a header holds all the training table's columns, or those of the actions."""
    if not (origin := Origin.of(table)).headerless:
        return table
    for names in (layout.header, layout.action_columns):
        if len(names) == table.shape[1]:
            return origin.model_copy(update={"headerless": False}).stamp(table.set_axis(list(names), axis=1))
    raise UserError(
        f"The file has no header and {counted(table.shape[1], 'column')}. Add a header that names "
        f"{listed(layout.action_columns)} or, if it has one, use --set data.header=true."
    )


def read_actions(table: pd.DataFrame, layout: Layout) -> tuple[Mask, list[int]]:
    """(rows, actions), and the positions of the columns that they came from."""
    wanted = [Column(name=name, kind="categorical") for name in layout.action_columns]
    _, positions, cells = zip(
        *locate(table, wanted, "Add a column of zeros for an action that is off."), strict=True
    )
    if layout.condition is not None:
        return Vocabulary([each.name for each in layout.actions], layout.control).read(cells[0]), [*positions]
    _refuse_new_actions(table, layout)
    return np.column_stack([read_switch(each) for each in cells]), [*positions]


def _refuse_new_actions(table: pd.DataFrame, layout: Layout) -> None:
    """To pass over a new column that is switched on would be to answer another question."""
    familiar = set(map(loose_name, layout.header))
    for position, name in enumerate(unique_names(table.columns)[0]):
        if loose_name(name) in familiar or _ROW_NAME.fullmatch(name):
            continue
        try:
            is_on = read_switch(cells_at(table, position, name, Origin.of(table)))
        except UserError:
            continue
        if is_on.any():
            raise UserError(
                f"The action {name!r} was never seen: the model knows {listed(layout.action_columns, 12)}. "
                "If that column is no action, remove it."
            )
