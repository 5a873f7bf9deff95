"""How a run would understand a table, for a user to check before it starts."""

from collections.abc import Sequence

import pandas as pd

from evo.config import RunConfig
from evo.running import prepare
from evo.service.schemas import Column, Columns
from evo.service.tables import read_table, reading, table_work
from evo.service.uploads import ARRAYS
from evo_core.data.inference import describe, infer_schema
from evo_core.data.names import unique_names
from evo_core.data.settings import ReadOptions, TableSettings
from evo_core.data.sources import default_targets
from evo_core.errors import UserError


def with_default_target(settings: TableSettings, frame: pd.DataFrame) -> TableSettings:
    if settings.target or settings.task == "completion":
        return settings
    return settings.model_copy(update={"target": default_targets(str(settings.source), frame)})


def explain_columns(config: RunConfig) -> Columns:
    data, source, target = config.data, str(config.data.source), list[str]()
    if source.endswith(ARRAYS) or not isinstance(data, ReadOptions):
        raise UserError("Only a table has columns. Arrays are for the family `carving`.")
    with table_work():
        frame = read_table(source, data)
        notes: Sequence[str]
        if isinstance(data, TableSettings):  # this works before a target is chosen, too
            schema = infer_schema(frame, with_default_target(data, frame)).schema
            meanings, notes = dict(describe(schema)), schema.notes
            target = [column.name for column in schema.targets]
        else:
            with reading(source):
                prepared = prepare(config)
            meanings, notes = dict(prepared.columns), prepared.notes
    names, _ = unique_names(frame.columns)
    columns = [
        Column(name=name, understood_as=meanings.get(name), examples=_examples(frame.iloc[:200, position]))
        for position, name in enumerate(names)
    ]
    return Columns(rows=len(frame), columns=columns, target=target, notes=list(notes))


def _examples(cells: pd.Series) -> list[str]:
    texts = (f"{cell:.6g}" if isinstance(cell, float) else str(cell)[:40] for cell in cells.dropna())
    return list(dict.fromkeys(filter(None, texts)))[:3]
